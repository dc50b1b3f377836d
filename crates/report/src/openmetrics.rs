//! Results as OpenMetrics. All are gauges without timestamps, which is the part of that format that
//! is also Prometheus's older one, as node_exporter reads it.

use crate::Entry;
use crate::entry::{grouped, latest};
use crate::requirements::{Assessment, State};
use crate::terminal::printable;
use feedbench_core::record::{Record, Status};
use feedbench_core::stats;
use std::collections::BTreeMap;

const PREFIX: &str = "feedbench_";
const END: &str = "# EOF\n";
/// The current rate is that of the time between two saves of a record.
const RECENT_SECONDS: f64 = 5.0;

type Labels = BTreeMap<String, String>;

/// By name, each metric's help and its samples by their labels.
#[derive(Default)]
struct Families(BTreeMap<String, (String, BTreeMap<Labels, f64>)>);

fn plain_name(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_lowercase()
}

fn with(labels: &Labels, more: &[(&str, &str)]) -> Labels {
    let more = more.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    labels.clone().into_iter().chain(more).collect()
}

impl Families {
    fn add(&mut self, name: &str, help: &str, labels: &Labels, value: impl Into<Option<f64>>) {
        let Some(value) = value.into() else { return };
        // The two formats escape these differently in a help text.
        let family = || (help.replace(['\\', '"', '`'], ""), BTreeMap::new());
        self.0.entry(plain_name(name)).or_insert_with(family).1.insert(labels.clone(), value);
    }

    fn add_state(&mut self, record: &Record, labels: &Labels) {
        let started = record.started_at.parse::<jiff::Timestamp>().ok();
        let started = started.map(|time| time.as_millisecond() as f64 / 1e3);
        let is = |status| Some(f64::from(u8::from(record.status == status)));
        let passed = record.passed.map(|passed| f64::from(u8::from(passed)));
        let doubt = Some(f64::from(record.doubt() as u8));
        for (name, help, value) in [
            ("running", "1 while the command runs, or if it was killed.", is(Status::Running)),
            ("completed", "1 if the command completed.", is(Status::Completed)),
            ("passed", "1 if the workload's target was met, and 0 if it was missed.", passed),
            (
                "doubt",
                "1 if a warning casts doubt, and 2 if memory served I/O in place of the storage.",
                doubt,
            ),
            ("start_time_seconds", "When the command began, in Unix time.", started),
            ("elapsed_seconds", "How long the command has run.", Some(record.elapsed_seconds)),
        ] {
            self.add(name, help, labels, value);
        }
        for warning in &record.warnings {
            let labels = with(labels, &[("code", warning.code.name())]);
            self.add("warning", "1 for each kind of warning that the result has.", &labels, 1.0);
        }
        for limit in &record.limits {
            let cause = serde_json::json!(limit.cause);
            let cause = cause.as_str().unwrap_or_default();
            let labels = with(labels, &[("subject", &limit.subject), ("cause", cause)]);
            self.add("limit", "1 for what limited each part of the work.", &labels, 1.0);
        }
    }

    fn add_progress(&mut self, record: &Record, labels: &Labels) {
        let points = &record.series.points;
        let Some(last) = points.last() else { return };
        let earlier = points.iter().rfind(|point| last.seconds - point.seconds >= RECENT_SECONDS);
        let earlier = earlier.unwrap_or(&points[0]);
        let totals = [
            ("read", earlier.read_bytes, last.read_bytes),
            ("written", earlier.write_bytes, last.write_bytes),
        ];
        for (word, before, total) in totals {
            let help = format!("The bytes {word} so far, set-up included.");
            self.add(&format!("progress_{word}_bytes"), &help, labels, total as f64);
            let growth = total.saturating_sub(before) as f64;
            let rate = stats::ratio(growth, last.seconds - earlier.seconds);
            let rate = if record.status == Status::Running { rate } else { Some(0.0) };
            let help = format!(
                "The bytes {word} per second in the latest interval; it is 0 after the command ends."
            );
            self.add(&format!("progress_{word}_bytes_per_second"), &help, labels, rate);
        }
    }

    fn add_result(&mut self, Entry { record, description, .. }: &Entry, labels: &Labels) {
        self.add_state(record, labels);
        self.add_progress(record, labels);
        for name in record.metrics.names() {
            let Some(metric) = description.metric(name) else { continue };
            let family = format!("{}_{name}", record.workload);
            self.add(&family, metric.definition, labels, record.metrics.named(name));
        }
    }

    fn text(&self) -> String {
        let quoted = |(name, value): (&String, &String)| {
            let value = printable(value).replace('\\', r"\\").replace('"', "\\\"");
            format!("{name}=\"{}\"", value.replace('\n', r"\n"))
        };
        let mut out = String::new();
        for (name, (help, samples)) in &self.0 {
            out += &format!("# HELP {PREFIX}{name} {help}\n# TYPE {PREFIX}{name} gauge\n");
            for (labels, value) in samples {
                let labels: Vec<String> = labels.iter().map(quoted).collect();
                out += &format!("{PREFIX}{name}{{{}}} {value}\n", labels.join(","));
            }
        }
        out + END
    }
}

fn labels_of(entry: &Entry) -> Labels {
    let Record { workload, command, plan, labels, .. } = &entry.record;
    // Only what is known from the start can name the system, or a running series would change its name.
    let target = || plan["targets"][0].as_str().or(plan["data_dir"].as_str());
    let system = entry.given_name().or(entry.data_dir()).or_else(target).unwrap_or("unnamed");
    let selectors = entry.description.selectors().iter();
    let selected = selectors.filter_map(|it| Some((it.key.into(), it.shown(entry)?)));
    let own =
        labels.iter().map(|(key, value)| (plain_name(&format!("label_{key}")), value.clone()));
    let all = selected.chain(own).collect();
    with(&all, &[("system", system), ("workload", workload), ("command", command)])
}

/// Of the results that repeat one plan, the latest is given.
pub fn render(entries: &[Entry], requirements: &[Assessment]) -> String {
    let mut families = Families::default();
    for (labels, alike) in grouped(entries, labels_of) {
        let newest = latest(&alike);
        for (_, repeats) in grouped(alike, crate::compare::likeness::plan_of) {
            let entry = latest(&repeats);
            let labels = match std::ptr::eq(entry, newest) {
                true => labels.clone(),
                false => with(&labels, &[("result", &entry.source)]),
            };
            families.add_result(entry, &labels);
        }
    }
    for Assessment { name, outcomes } in requirements {
        for it in outcomes {
            let labels = with(&Labels::new(), &[("requirement", name), ("system", &it.system)]);
            let [met, shown] = [it.state == State::Met, it.state != State::NotShown]
                .map(|holds| f64::from(u8::from(holds)));
            families.add("requirement_met", "1 if the requirement is met.", &labels, met);
            families.add("requirement_shown", "1 if a result settles it.", &labels, shown);
            let help = "The margin by which the requirement is met, as a share of its limit; it is negative if the requirement is missed.";
            families.add("requirement_margin_ratio", help, &labels, it.margin);
        }
    }
    families.text()
}

/// Returns true if `render` could have written the text.
pub fn is_own(text: &str) -> bool {
    let is_ours = |line: &str| {
        ["", "# HELP ", "# TYPE "]
            .iter()
            .any(|lead| line.strip_prefix(lead).is_some_and(|rest| rest.starts_with(PREFIX)))
    };
    text.strip_suffix(END).is_some_and(|rest| !rest.is_empty() && rest.lines().all(is_ours))
}
