//! MLPerf Storage's description of a system, of which a report needs only a few fields.

use serde_json::Value;

/// Submitters write numbers with and without quotes.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// As in MLPerf's table: the nameplate power of every supply in the storage's nodes and switches.
/// It is unknown if one of them does not state its supplies.
fn provisioned_watts(system: &Value) -> Option<f64> {
    let watts = |power: &Value, count: &Value| {
        let supplies = power["psus_configured"].as_array()?.iter();
        let each = supplies.map(|supply| {
            Some(number(&supply["nameplate_power_watts"])? * number(&supply["unit_count"])?)
        });
        Some(each.sum::<Option<f64>>()? * number(count)?)
    };
    let nodes = entries(&system["product_nodes"]);
    let switches = entries(&system["product_switches"]);
    (nodes.map(|node| watts(&node["chassis"]["power"], &node["quantity"])))
        .chain(switches.map(|switch| watts(&switch["power"], &switch["unit_count"])))
        .sum()
}

/// Returns the keys and values of feedbench's own system file, if this is a description of v3.0's or
/// v2.0's. That of v2.0 has no fixed form beyond its names.
pub fn fields(tree: &Value) -> Option<Vec<(&'static str, String)>> {
    let text = |value: &Value| value.as_str().map(String::from);
    let amount = |figure: Option<f64>, unit: &str| {
        figure.filter(|&figure| figure > 0.0).map(|figure| format!("{figure}{unit}"))
    };
    // Text such as "1,200" goes to the key's own parser, which says what is wrong with it.
    let stated = |value: &Value, unit: &str| match (number(value), value.as_str()) {
        (None, Some(text)) if text.starts_with(|c: char| c.is_ascii_digit()) => {
            Some(format!("{text}{}", if text.ends_with(char::is_alphabetic) { "" } else { unit }))
        }
        (figure, _) => amount(figure, unit),
    };
    let fields = if let Some(system) = tree.get("system_under_test") {
        let solution = &system["solution"];
        let protocol = match solution["architecture"]["benchmark_API"].as_str() {
            Some("file") => Some("POSIX".into()),
            Some("object") => Some("S3".into()),
            _ => None,
        };
        vec![
            ("name", text(&solution["submission_name"])),
            ("description", text(&solution["friendly_description"])),
            ("type", text(&solution["architecture"]["storage_location"])),
            ("access_protocol", protocol),
            ("availability", text(&solution["availability"])),
            ("rack_units", stated(&system["total_rack_units"], "")),
            ("watts", amount(provisioned_watts(system), "")),
            ("capacity", stated(&solution["usable_capacity_tib"], " TiB")),
            ("client_storage", stated(&solution["int_client_store_tib"], " TiB")),
        ]
    } else {
        let system = tree.get("System").filter(|system| system.is_object())?;
        ["name", "description", "type"].map(|key| (key, text(&system[key]))).into()
    };
    Some(fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}
