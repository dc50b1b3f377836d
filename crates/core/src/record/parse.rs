//! Reads a record from its JSON.

use super::Record;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

impl Record {
    pub fn from_json(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    /// Passes over the detail that only charts need. That is most of the text.
    pub fn brief_from_json(text: &str) -> serde_json::Result<Self> {
        let mut json = serde_json::Deserializer::from_str(text);
        let record = json.deserialize_map(Brief)?;
        json.end().map(|()| record)
    }
}

struct Brief;

impl<'de> Visitor<'de> for Brief {
    type Value = Record;

    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("a record")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Record, A::Error> {
        let mut kept = serde_json::Map::new();
        let blank = serde_json::json!(Record::default());
        while let Some(name) = fields.next_key::<String>()? {
            if ["series", "histograms"].contains(&name.as_str()) {
                fields.next_value::<IgnoredAny>()?;
                kept.insert(name.clone(), blank[name].clone());
            } else if ["ranks", "members"].contains(&name.as_str()) {
                fields.next_value::<IgnoredAny>()?;
            } else {
                kept.insert(name, fields.next_value()?);
            }
        }
        serde_json::from_value(kept.into()).map_err(serde::de::Error::custom)
    }
}
