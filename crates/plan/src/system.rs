//! What a user says of a storage system: its name, and what it takes of rack, power and money.

use crate::foreign::system_description;
use crate::keys::{self, Key};
use crate::settings::{self, Setting};
use feedbench_core::{Error, Result, units};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct System {
    /// The `--systemname` of the results that it describes; without one, all.
    pub name: Option<String>,
    /// True for MLPerf's description, which its tree ties to the results by the file's name.
    pub goes_by_file_name: bool,
    pub organization: Option<String>,
    pub description: Option<String>,
    pub kind: Option<String>,
    pub protocol: Option<String>,
    pub availability: Option<String>,
    pub currency: Option<String>,
    pub rack_units: Option<f64>,
    pub watts: Option<f64>,
    pub capacity_bytes: Option<f64>,
    pub client_storage_bytes: Option<f64>,
    pub price: Option<f64>,
}

macro_rules! field {
    ($name:literal, $field:ident, $parse:expr) => {
        Key {
            name: $name,
            free_in: feedbench_core::record::Division::Closed,
            get: |system| format!("{:?}", system.$field),
            set: |system, text| $parse(text).map(|value| system.$field = Some(value)),
        }
    };
}

const KEYS: &[Key<System>] = &[
    field!("name", name, as_text),
    field!("organization", organization, as_text),
    field!("description", description, as_text),
    field!("type", kind, as_text),
    field!("access_protocol", protocol, as_text),
    field!("availability", availability, as_text),
    field!("currency", currency, as_text),
    field!("rack_units", rack_units, |text| amount(text, &[("ru", 1.0), ("u", 1.0)])),
    field!("watts", watts, |text| amount(text, &[("kw", 1000.0), ("w", 1.0)])),
    field!("capacity", capacity_bytes, parse_capacity),
    field!("client_storage", client_storage_bytes, parse_capacity),
    field!("price", price, |text| amount(text, &[])),
];

fn as_text(text: &str) -> Result<String> {
    Ok(text.into())
}

/// Figures are divided by it, so it is above 0.
fn amount(text: &str, units: &[(&str, f64)]) -> Result<f64> {
    let lower = text.to_lowercase();
    let with_unit =
        units.iter().find_map(|(unit, factor)| Some((lower.strip_suffix(unit)?, *factor)));
    let (digits, factor) = with_unit.unwrap_or((text, 1.0));
    match units::parse_number(digits)? * factor {
        0.0 => Err(Error::input("give more than 0, or leave it out")),
        f64::INFINITY => Err(Error::input(format!("'{text}' is too large"))),
        number => Ok(number),
    }
}

fn parse_capacity(text: &str) -> Result<f64> {
    let petabytes = [("pib", (1u64 << 50) as f64), ("pb", 1e15)];
    if !text.ends_with(char::is_alphabetic) {
        return Err(Error::input(format!("'{text}' needs a unit, such as TiB or TB")));
    }
    amount(text, &petabytes)
        .or_else(|_| amount(&units::parse_fractional_size(text)?.to_string(), &[]))
}

impl System {
    pub fn from_file(bytes: &[u8], origin: &str) -> Result<Self> {
        let mut system = Self::default();
        let tree = settings::parse(bytes).map_err(|error| error.within(origin))?;
        let as_setting =
            |(key, value): (&str, _)| Setting { key: key.into(), value, origin: origin.into() };
        let fields = system_description::fields(&tree);
        system.goes_by_file_name = fields.is_some();
        let settings = match fields {
            Some(fields) => fields.into_iter().map(as_setting).collect(),
            None => settings::from_file(bytes, origin)?,
        };
        for mut setting in settings {
            setting.key = setting.key.replace([' ', '-'], "_");
            keys::apply(KEYS, &mut system, &setting)?;
        }
        Ok(system)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mlperfs_description_gives_the_power_of_the_storage_alone() {
        let text = "system_under_test:\n  total_rack_units: 5\n  \
            solution: {submission_name: lab, usable_capacity_tib: '1.5'}\n  \
            clients: [{quantity: 9, chassis: &two {power: {psus_configured: \
                [{unit_count: 2, nameplate_power_watts: 800}]}}}]\n  \
            product_nodes: [{quantity: '2', chassis: *two}]\n  \
            product_switches: [{unit_count: 1, power: {psus_configured: \
                [{unit_count: 1, nameplate_power_watts: 300}]}}]";
        let system = System::from_file(text.as_bytes(), "f").unwrap();
        let amounts = [system.rack_units, system.watts, system.capacity_bytes];
        assert_eq!(amounts, [5.0, 3500.0, 1.5 * 2f64.powi(40)].map(Some));
        assert_eq!(system.name.as_deref(), Some("lab"));
        let unclear = System::from_file(text.replace("1.5", "1,200").as_bytes(), "f");
        assert!(unclear.unwrap_err().to_string().contains("1,200"));
    }

    #[test]
    fn amounts_take_their_units_and_mistakes_are_named() {
        let system =
            System::from_file(b"Rack Units: 2U\nwatts: 1.5 kW\ncapacity: 20 PB\nprice: 9e4", "f")
                .unwrap();
        let amounts = [system.rack_units, system.watts, system.capacity_bytes, system.price];
        assert_eq!(amounts, [2.0, 1500.0, 2e16, 90_000.0].map(Some));
        for (text, cause) in [
            ("wats: 1", "did you mean 'watts'"),
            ("watts: 0", "more than 0"),
            ("capacity: 100", "needs a unit"),
        ] {
            assert!(
                System::from_file(text.as_bytes(), "f").unwrap_err().to_string().contains(cause),
                "{text}"
            );
        }
    }
}
