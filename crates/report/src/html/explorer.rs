//! The points of all sweeps and matrices on a page: as columns for `explorer.js`, and the best as a table.

use crate::Entry;
use crate::entry::pairs;
use crate::sweep::{self, Settings, VARIABLES, Variable};
use feedbench_core::metric::{self, Metric, Unit};
use feedbench_core::record::{Metrics, Status};
use minijinja::context;
use serde_json::{Value, json};
use std::collections::{BTreeSet, HashMap};

/// Shared by the sweeps, each of which gets at least its best point.
const MOST_ROWS: usize = 40;

/// Each one's label, and its deviation if it has one. A metric without a label is only exported.
const METRICS: [(Metric, &str, Option<Metric>); 12] = [
    (metric::IOPS, "IOPS", Some(metric::IOPS_STDEV)),
    (metric::IOPS_STDEV, "", None),
    (metric::BYTES_PER_SECOND, "Bandwidth", Some(metric::STDEV_BYTES_PER_SECOND)),
    (metric::STDEV_BYTES_PER_SECOND, "", None),
    (metric::LATENCY_MEAN_SECONDS, "Mean latency", None),
    (metric::LATENCY_P50_SECONDS, "Median latency", None),
    (metric::LATENCY_P99_SECONDS, "P99 latency", None),
    (metric::CPU_SECONDS_PER_IO, "CPU per I/O", None),
    (metric::CPU_CORES, "Cores busy", None),
    (metric::CPU_FREQUENCY_HERTZ, "CPU frequency", None),
    (metric::REPETITIONS, "", None),
    (metric::IS_KNEE, "", None),
];

struct Point<'a> {
    set: &'a Value,
    settings: &'a Settings,
    metrics: &'a Metrics,
    /// True if its settings are the labels of a result.
    is_cell: bool,
}

/// Seven digits, or all of the whole ones. The rest would double the page.
fn rounded(figure: f64) -> Value {
    match figure {
        0.0..1e18 if figure >= 1e6 || figure.fract() == 0.0 => json!(figure.round() as u64),
        _ => json!(format!("{figure:.6e}").parse::<f64>().ok()),
    }
}

/// A variable's distinct values, and each point's place among them. Names keep the sweep's order.
fn coded<'a>(
    key: &str,
    label: &str,
    column: impl Iterator<Item = &'a Value> + Clone,
    words: impl Fn(&Value) -> [String; 2],
) -> Value {
    let mut places = HashMap::new();
    let mut values: Vec<&Value> =
        column.clone().filter(|&value| places.insert(value, 0).is_none()).collect();
    let rank = |value: &Value| (!value.is_null(), value.as_bool(), value.as_f64());
    values.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).expect("JSON has no NaN"));
    places.extend(values.iter().copied().zip(0usize..));
    let level = |value: &&Value| {
        let [text, phrase] = words(value);
        json!({"value": value, "text": text, "phrase": phrase})
    };
    json!({
        "key": key,
        "label": label,
        "is_label": key == label,
        "levels": values.iter().map(level).collect::<Vec<_>>(),
        "codes": column.map(|value| places[value]).collect::<Vec<_>>(),
    })
}

/// `figures` are the main ones of the results that are cells of a matrix.
fn columns(points: &[Point], figures: &[(String, Metric)]) -> String {
    let name = |set: &Value| [(); 2].map(|()| set.as_str().unwrap_or_default().to_string());
    let sets = coded("result", "Result", points.iter().map(|point| point.set), name);
    let is_new = |key: &&str| VARIABLES.iter().all(|known| known.key != *key);
    let labels = points.iter().filter(|point| point.is_cell).flat_map(|it| it.settings.keys());
    let labels: BTreeSet<&str> = labels.map(String::as_str).filter(is_new).collect();
    let labels: Vec<Variable> =
        labels.into_iter().map(|key| Variable { key, label: key }).collect();
    let settings = VARIABLES.iter().chain(&labels).map(|variable| {
        let column = points.iter().map(|point| variable.of(point.settings));
        coded(variable.key, variable.label, column, |v| [variable.text(v), variable.phrase(v)])
    });
    let mut metrics: Vec<(Metric, &str, Option<Metric>)> = METRICS.into();
    for (label, metric) in figures.iter().rev() {
        let known = metrics.iter().position(|known| known.0.key() == metric.key());
        let known = known.map(|place| metrics.remove(place));
        metrics.insert(0, known.unwrap_or((*metric, label, None)));
    }
    let metrics = metrics.iter().filter_map(|&(metric, label, deviation)| {
        let unit = match metric.unit {
            Unit::BytesPerSecond => "rate",
            Unit::Seconds => "seconds",
            Unit::Hertz => "hertz",
            _ => "count",
        };
        let deviation = deviation.map(Metric::key);
        let figures = points.iter().map(|point| point.metrics.get(metric).map(rounded));
        let figures = Some(figures.collect::<Vec<_>>()).filter(|all| all.iter().any(Option::is_some))?;
        Some(json!({"key": metric.key(), "label": label, "unit": unit, "deviation": deviation, "figures": figures}))
    });
    let data = json!({
        "variables": std::iter::once(sets).chain(settings).collect::<Vec<_>>(),
        "metrics": metrics.collect::<Vec<_>>(),
    });
    // Nothing else can end a script element, or change how it is read.
    data.to_string().replace('<', "\\u003c")
}

/// The system's name where that tells the results apart, or else where each was found.
fn names(sets: &[&Entry]) -> Vec<Value> {
    let name = |entry: &&Entry| {
        let own = &entry.record.systemname;
        let is_shared = sets.iter().filter(|other| other.record.systemname == *own).count() > 1;
        let labels = &entry.record.labels;
        let labels = pairs(labels, &labels.keys().cloned().collect::<Vec<_>>());
        let name = match own.as_ref().filter(|_| !is_shared) {
            Some(name) => name.clone(),
            None if labels.is_empty() => entry.source.clone(),
            None => labels.join(", "),
        };
        match entry.record.status {
            Status::Completed => name,
            _ => format!("{name} ({})", crate::words::status_word(&entry.record)),
        }
    };
    let names: Vec<String> = sets.iter().map(name).collect();
    let distinct = |(place, name): (usize, &String)| match names[..place].contains(name) {
        true => json!(format!("{name} #{}", place + 1)),
        false => json!(name),
    };
    names.iter().enumerate().map(distinct).collect()
}

fn best_points(sweeps: &[(&&Entry, &Value)]) -> Vec<Vec<String>> {
    let all = sweeps.iter().flat_map(|(entry, _)| &entry.record.points);
    let varying = sweep::varying(all.map(|point| &point.settings));
    let is_merged = sweeps.len() > 1;
    let headings = [""].into_iter().chain(is_merged.then_some("Result"));
    let headings: Vec<&str> = headings.chain(varying.iter().map(|v| v.label)).collect();
    let mut rows = Vec::new();
    for (entry, name) in sweeps {
        let points = &entry.record.points;
        let name = name.as_str().filter(|_| is_merged);
        let leaders = [sweep::best(points), sweep::most_iops(points)];
        for point in sweep::notable(points, MOST_ROWS.div_ceil(sweeps.len())) {
            let mut cells = vec![sweep::remark(point, leaders)];
            cells.extend(name.map(String::from));
            cells.extend(varying.iter().map(|v| v.text(v.of(&point.settings))));
            rows.push((cells, &point.metrics));
        }
    }
    sweep::table(&headings, rows)
}

/// For each result, the name of its set and its labels as settings. A repeat begins another set.
fn cells_of(entries: &[&Entry]) -> Vec<(Value, Settings)> {
    let mut counts = HashMap::new();
    let cell = |entry: &&Entry| {
        let kind = entry.kind();
        let set = entry.given_name().map_or(kind.clone(), |name| format!("{name}: {kind}"));
        let count = counts.entry((set.clone(), entry.record.labels.clone())).or_insert(0);
        *count += 1;
        let settings = entry.record.labels.iter().map(|(key, text)| {
            (key.clone(), text.parse().map_or_else(|_| json!(text), Value::Number))
        });
        (json!(if *count == 1 { set } else { format!("{set} #{count}") }), settings.collect())
    };
    entries.iter().map(cell).collect()
}

/// `None` without a sweep or results of different labels. Beside a sweep, each completed `io run` is
/// a result of one point.
pub fn of(entries: &[Entry]) -> Option<minijinja::Value> {
    let has_sweep = entries.iter().any(|entry| !entry.record.points.is_empty());
    let (sets, mut labelled): (Vec<&Entry>, Vec<&Entry>) = entries.iter().partition(|entry| {
        let Entry { record, description, .. } = entry;
        !record.points.is_empty() || has_sweep && description.as_point(record).is_some()
    });
    labelled.retain(|entry| entry.is_completed() && !entry.record.labels.is_empty());
    labelled.sort_by_key(|entry| &entry.record.started_at);
    if labelled.iter().all(|entry| entry.record.labels == labelled[0].record.labels) {
        labelled.clear();
    }
    if sets.is_empty() && labelled.is_empty() {
        return None;
    }
    let names = names(&sets);
    let mut points = Vec::new();
    for (Entry { record, description, .. }, set) in sets.iter().zip(&names) {
        let swept = record.points.iter().map(|point| (&point.settings, &point.metrics));
        let lone = description.as_point(record);
        let all = swept.chain(lone.map(|plan| (plan, &record.metrics)));
        points.extend(all.map(|(settings, metrics)| Point {
            set,
            settings,
            metrics,
            is_cell: false,
        }));
    }
    let cells = cells_of(&labelled);
    let mut figures: Vec<(String, Metric)> = Vec::new();
    for (entry, (set, settings)) in labelled.iter().zip(&cells) {
        points.push(Point { set, settings, metrics: &entry.record.metrics, is_cell: true });
        for figure in entry.main_figures() {
            figures.extend(figures.iter().all(|known| known.1 != figure.1).then_some(figure));
        }
    }
    let sweeps: Vec<_> =
        sets.iter().zip(&names).filter(|(entry, _)| !entry.record.points.is_empty()).collect();
    let swept: usize = sweeps.iter().map(|(entry, _)| entry.record.points.len()).sum();
    Some(context! {
        data => minijinja::Value::from_safe_string(columns(&points, &figures)),
        script => minijinja::Value::from_safe_string(include_str!("../../page/explorer.js").into()),
        table => has_sweep.then(|| best_points(&sweeps)),
        points => feedbench_core::units::show_plural(swept as u64, "point"),
    })
}
