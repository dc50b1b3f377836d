//! AiSIO's device files, and the PCI addresses that must be left alone.

use crate::syntax::parse_toml;
use feedbench_core::{Error, Result};
use toml::Value;

const BLACKLIST_VARIABLES: [&str; 2] = ["PCI_BLACKLIST", "PCI_BLOCKED"];

/// In full and in lower case, from `0000:01:00.0` or `01:00.0`.
pub fn pci_address(text: &str) -> Option<String> {
    let (rest, function) = text.trim().rsplit_once('.')?;
    let fields: Vec<&str> = rest.split(':').collect();
    let (domain, bus, device) = match fields[..] {
        [bus, device] => ("0000", bus, device),
        [domain, bus, device] => (domain, bus, device),
        _ => return None,
    };
    let is_hex = |field: &str, digits: std::ops::RangeInclusive<usize>| {
        digits.contains(&field.len()) && field.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let fits = is_hex(domain, 4..=8) && is_hex(bus, 2..=2) && is_hex(device, 2..=2);
    (fits && is_hex(function, 1..=1))
        .then(|| format!("{domain}:{bus}:{device}.{function}").to_lowercase())
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceConfig {
    pub devices: Vec<String>,
    /// Why the files' devices cannot be used. Other tools' files list devices in other ways, which
    /// is no mistake while nothing asks for them.
    unusable: Option<Error>,
    pub blacklist: Vec<String>,
}

fn address(text: &str, place: &str) -> Result<String> {
    pci_address(text).ok_or_else(|| {
        Error::input(format!(
            "{place} has '{text}', which is not a PCI address such as 0000:01:00.0"
        ))
    })
}

impl DeviceConfig {
    pub fn from_environment(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut config = Self::default();
        for name in BLACKLIST_VARIABLES {
            config.block(&variable(name).unwrap_or_default(), name)?;
        }
        Ok(config)
    }

    /// A list that cannot be read would protect nothing, so it is refused.
    fn block(&mut self, list: &str, place: &str) -> Result<()> {
        for word in list.split([' ', ',', '\t']).filter(|word| !word.is_empty()) {
            self.blacklist.push(address(word, place)?);
        }
        Ok(())
    }

    /// A later file's devices replace an earlier one's, as in CIJOE. Blacklists add up.
    pub fn add_file(&mut self, bytes: &[u8]) -> Result<()> {
        let file = parse_toml(bytes)?;
        if let Some(devices) = file.get("devices") {
            let malformed = || Error::input("each [[devices]] needs a pci_addr in quotes");
            let of = |entry: &Value| {
                address(
                    entry.get("pci_addr").and_then(Value::as_str).ok_or_else(malformed)?,
                    "pci_addr",
                )
            };
            let entries = devices.as_array().ok_or_else(malformed);
            let found: Result<Vec<_>> = entries.and_then(|all| all.iter().map(of).collect());
            self.unusable = found.as_ref().err().cloned();
            self.devices = found.unwrap_or_default();
        }
        let prefix =
            file.get("xnvme").and_then(|table| table.get("driver")?.get("prefix")?.as_str());
        // The prefix stands before a shell command, and may set other variables too.
        for name in BLACKLIST_VARIABLES {
            if file.contains_key(name) {
                return Err(Error::input(format!(
                    "{name} belongs in [xnvme.driver], as prefix = \"{name}=ADDRESS\""
                )));
            }
            for rest in prefix.unwrap_or_default().split(&format!("{name}=")).skip(1) {
                let list = match rest.chars().next() {
                    Some(quote @ ('"' | '\'')) => {
                        rest[1..].split(quote).next().unwrap_or_default().into()
                    }
                    _ => rest
                        .split(' ')
                        .take_while(|word| !word.contains('='))
                        .collect::<Vec<_>>()
                        .join(" "),
                };
                self.block(&list, name)?;
            }
        }
        Ok(())
    }

    /// Those that were named; or else the files' devices that are not blacklisted.
    pub fn targets(&self, named: Vec<String>) -> Result<Vec<String>> {
        if let Some(error) = self.unusable.as_ref().filter(|_| named.is_empty()) {
            return Err(error.clone());
        }
        let listed = self.devices.iter().filter(|device| !self.blacklist.contains(device)).cloned();
        let in_full = |name: String| pci_address(&name).unwrap_or(name);
        let targets: Vec<String> = if named.is_empty() {
            listed.collect()
        } else {
            named.into_iter().map(in_full).collect()
        };
        if targets.is_empty() {
            return Err(Error::input(
                "name a target, or give a --config-file that has [[devices]]",
            ));
        }
        Ok(targets)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blacklisted_device_of_a_file_is_left_out() {
        let mut config = DeviceConfig::default();
        let file = "\u{feff}[xnvme.driver]\r\nprefix = \"HUGEMEM=4 PCI_BLACKLIST='0000:01:00.0 0A:00.0' X=1\"\r\n\
                    [[devices]]\r\npci_addr = \"0000:0a:00.0\"\r\n[[devices]]\r\npci_addr = '4B:00.0'\r\n";
        config.add_file(file.as_bytes()).unwrap();
        assert_eq!(config.blacklist, ["0000:01:00.0", "0000:0a:00.0"]);
        assert_eq!(config.targets(Vec::new()).unwrap(), ["0000:4b:00.0"]);
    }

    #[test]
    fn mistakes_are_named() {
        let error =
            |text: &str| DeviceConfig::default().add_file(text.as_bytes()).unwrap_err().to_string();
        assert!(error("\n[[devices]\n").starts_with("line 2"));
        let mut others = DeviceConfig::default();
        others.add_file(b"[[devices]]\npci_addr = '01:00.0'\n[[devices]]\npci = 1").unwrap();
        assert!(others.targets(Vec::new()).unwrap_err().to_string().contains("pci_addr"));
        assert_eq!(others.targets(vec!["a".into()]).unwrap(), ["a"]);
        assert!(error("xnvme.driver.prefix = 'PCI_BLACKLIST=nvme0'").contains("'nvme0'"));
        assert!(!error(&format!("a = {}", "[".repeat(100_000))).is_empty());
    }
}
