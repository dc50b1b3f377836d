//! How to reach a target: a `[cijoe.transport.NAME]`, as options of OpenSSH.

use crate::config::INITIATOR;
use crate::plan::duration;
use crate::{text_of, truth};
use feedbench_core::{Error, Result, suggest};
use serde_json::{Map, Value};
use std::time::Duration;

const KEYS: [&str; 17] = [
    "hostname",
    "port",
    "username",
    "password",
    "key_filename",
    "passphrase",
    "timeout",
    "banner_timeout",
    "auth_timeout",
    "allow_agent",
    "look_for_keys",
    "compress",
    "jump",
    "known_hosts",
    "accept_new_host_key",
    "lost_after",
    "binary",
];
const USUAL_TIMEOUT: Duration = Duration::from_secs(15);
const USUAL_LOST_AFTER: Duration = Duration::from_secs(60);
/// Signs of life within `lost_after`.
pub const BEATS: u32 = 4;

#[derive(Clone)]
pub struct Login {
    pub name: String,
    pub hostname: String,
    /// Its user, host and port.
    pub identity: String,
    pub password: Option<String>,
    pub passphrase: Option<String>,
    /// Another transport, through which this one is reached.
    pub via: Option<String>,
    pub options: Vec<String>,
    /// For connecting and logging in.
    pub patience: Duration,
    pub lost_after: Duration,
    pub binary: Option<String>,
}

/// OpenSSH splits an option's value at spaces, and expands `%` in it.
pub fn as_option_value(path: &str) -> String {
    format!("\"{}\"", path.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
}

impl Login {
    pub fn all_of(tables: &Map<String, Value>) -> Result<Vec<Self>> {
        let of = |(name, table): (&String, _)| {
            Self::of(name, table, tables)
                .map_err(|error| error.within(format!("cijoe.transport.{name}")))
        };
        let all: Vec<Self> = tables.iter().map(of).collect::<Result<_>>()?;
        let via = |login: &&Self| all.iter().find(|other| Some(&other.name) == login.via.as_ref());
        match all
            .iter()
            .find(|login| std::iter::successors(Some(*login), via).nth(all.len()).is_some())
        {
            Some(login) => {
                Err(Error::input(format!("the jumps to {} go round in a circle", login.name))
                    .within(format!("cijoe.transport.{}.jump", login.name)))
            }
            None => Ok(all),
        }
    }

    fn of(name: &str, table: &Value, all: &Map<String, Value>) -> Result<Self> {
        if name == INITIATOR {
            return Err(Error::input("this name stands for the host that runs the workflow"));
        }
        if let Some(key) = table
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .find(|key| !KEYS.contains(&key.as_str()))
        {
            return Err(suggest::unknown("key", key, &KEYS).within(key));
        }
        let text = |key: &str| table.get(key).map(text_of);
        let time = |key: &str, usual| {
            text(key).map_or(Ok(usual), |text| duration(&text).map_err(|error| error.within(key)))
        };
        let is_on = |key: &str, usual| {
            table.get(key).map_or(Ok(usual), |value| {
                truth(value).ok_or(Error::input("give true or false").within(key))
            })
        };
        let is_word = |word: &String| {
            !word.is_empty()
                && !word.starts_with('-')
                && word.chars().all(|c| c.is_alphanumeric() || "._-:@%[],\\".contains(c))
        };
        if let Some(key) = ["hostname", "username", "jump"]
            .into_iter()
            .find(|key| text(key).is_some_and(|word| !is_word(&word)))
        {
            return Err(
                Error::input("it has a character that is not allowed in such a name").within(key)
            );
        }
        if text("port").is_some_and(|port| !port.parse::<u16>().is_ok_and(|port| port > 0)) {
            return Err(Error::input("give a number from 1 to 65535").within("port"));
        }
        let connecting = time("timeout", USUAL_TIMEOUT)? + time("banner_timeout", Duration::ZERO)?;
        let lost_after = time("lost_after", USUAL_LOST_AFTER)?;
        let (via, jump) = text("jump").map_or((None, None), |jump| {
            if all.contains_key(&jump) { (Some(jump), None) } else { (None, Some(jump)) }
        });
        let password = text("password");
        let passphrase = text("passphrase");
        let mut options = vec![
            format!("ConnectTimeout={}", connecting.as_secs_f64().ceil()),
            format!("ServerAliveInterval={}", (lost_after / BEATS).as_secs_f64().ceil()),
            format!("ServerAliveCountMax={}", BEATS - 1),
            format!(
                "StrictHostKeyChecking={}",
                if is_on("accept_new_host_key", false)? { "accept-new" } else { "yes" }
            ),
            format!(
                "BatchMode={}",
                if password.is_some() || passphrase.is_some() { "no" } else { "yes" }
            ),
            "NumberOfPasswordPrompts=1".into(),
        ];
        let plain = [("Port", text("port")), ("User", text("username")), ("ProxyJump", jump)];
        options.extend(
            plain.into_iter().filter_map(|(option, value)| Some(format!("{option}={}", value?))),
        );
        options.extend(
            text("known_hosts")
                .map(|path| format!("UserKnownHostsFile={}", as_option_value(&path))),
        );
        let keys = crate::plan::texts_of(&table["key_filename"]);
        options.extend(keys.iter().map(|path| format!("IdentityFile={}", as_option_value(path))));
        options.extend((!is_on("allow_agent", true)?).then(|| "IdentityAgent=none".into()));
        options.extend(
            (!is_on("look_for_keys", true)? && keys.is_empty()).then(|| "IdentityFile=none".into()),
        );
        options.extend(is_on("compress", false)?.then(|| "Compression=yes".into()));
        options.extend(
            password
                .is_none()
                .then(|| {
                    ["PasswordAuthentication=no".into(), "KbdInteractiveAuthentication=no".into()]
                })
                .into_iter()
                .flatten(),
        );
        Ok(Self {
            name: name.into(),
            identity: ["username", "hostname", "port"]
                .map(|key| text(key).unwrap_or_default())
                .join(" "),
            hostname: text("hostname").ok_or_else(|| Error::input("it needs a hostname"))?,
            patience: connecting + time("auth_timeout", USUAL_TIMEOUT)?,
            binary: text("binary"),
            password,
            passphrase,
            via,
            options,
            lost_after,
        })
    }
}
