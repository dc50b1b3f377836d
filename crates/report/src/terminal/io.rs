//! The summaries of `io run` and `io sweep`.

use super::page::{Page, joined};
use super::unfinished;
use crate::glossary::show;
use crate::sweep::{self, Settings, VARIABLES, Variable};
use feedbench_core::record::{Device, Metrics, Record};
use feedbench_core::units::{show_count, show_number, show_plural, show_seconds, show_size};
use serde_json::Value;

const MOST_POINTS: usize = 20;
const MOST_DEVICES: usize = 32;

/// Such as `p99 1.2 ms`, from the words before and after the figure.
fn worded(metrics: &Metrics, before: &str, name: &str, after: &str) -> Option<String> {
    metrics.get(name).map(|value| format!("{before} {} {after}", show(name, value)).trim().into())
}

fn speed(metrics: &Metrics) -> Option<String> {
    joined([
        worded(metrics, "", "iops", "IOPS"),
        worded(metrics, "", "bytes_per_second", ""),
        worded(metrics, "p99", "latency_p99_seconds", ""),
    ])
}

/// Leaves out what nobody set.
fn described<'a>(
    variables: impl IntoIterator<Item = &'a Variable>,
    settings: &Settings,
) -> Option<String> {
    let phrase = |variable: &Variable| {
        let value = variable.of(settings);
        let is_unset = value.is_null() || variable.key == "stress" && *value == false;
        (!is_unset).then(|| variable.phrase(value))
    };
    let phrases: Vec<String> = variables.into_iter().filter_map(phrase).collect();
    (!phrases.is_empty()).then(|| phrases.join(", "))
}

fn duration(record: &Record) -> Option<String> {
    let time = |key| record.plan[key].as_f64().filter(|&seconds| seconds > 0.0).map(show_seconds);
    let warm_up = time("warm_up_seconds").map(|time| format!(" after {time} of warm-up"));
    let repetitions = record.plan["repetitions"].as_u64().filter(|&count| count > 1);
    let times = repetitions.map(|count| format!("{count} × ")).unwrap_or_default();
    Some(format!("{times}{}{}", time("seconds")?, warm_up.unwrap_or_default()))
}

fn target_rows(page: &mut Page) {
    let mode = page.record.plan["io_mode"].as_str().filter(|_| !sweep::moves_no_data(page.record));
    page.row("Targets", joined([sweep::targets(page.record), mode.map(|m| format!("{m} I/O"))]));
    // Rounds down, so that 100% means all.
    let filled = sweep::filled_percents(page.record).map(|(least, most)| {
        match (least.floor(), most.floor()) {
            (least, most) if least == most => format!("{least}% of the sampled blocks held data"),
            (least, most) => format!("{least}% to {most}% of the sampled blocks held data"),
        }
    });
    let unknown = "unknown; blocks that were never written read faster";
    let is_real = !page.record.devices.is_empty() && !sweep::moves_no_data(page.record);
    page.row("Filled", filled.or((is_real && !page.record.dry_run).then(|| unknown.into())));
}

pub fn dry_run(page: &mut Page) {
    let record = page.record;
    let is_bound = record.plan["find_knee"] == true;
    let points = page.metric("points_planned").filter(|_| sweep::is_sweep(record));
    let extent = joined([
        points.map(|count| {
            format!(
                "{}{}",
                if is_bound { "up to " } else { "" },
                show_plural(count as u64, "point")
            )
        }),
        page.shown("estimated_seconds", |seconds| {
            format!("{} {}", if is_bound { "at most" } else { "about" }, show_seconds(seconds))
        }),
    ]);
    let extent = extent.map(|extent| format!(": {extent}")).unwrap_or_default();
    page.line(format!("Dry run of io {}{extent}.", record.command));
    page.gap();
    if sweep::is_sweep(record) {
        for variable in &VARIABLES {
            page.row(variable.label, axis(variable, &record.plan["axes"][variable.key]));
        }
    } else {
        page.row("Settings", record.plan.as_object().and_then(|plan| described(&VARIABLES, plan)));
    }
    page.row(if sweep::is_sweep(record) { "Each point" } else { "Measured" }, duration(record));
    target_rows(page);
    let destroyed = record.plan["destroy"].as_array().into_iter().flatten();
    let destroyed: Vec<&str> = destroyed.filter_map(Value::as_str).collect();
    page.row("May overwrite", (!destroyed.is_empty()).then(|| destroyed.join(", ")));
    page.row("Buffers", page.shown("buffer_bytes", |bytes| format!("up to {}", show_size(bytes))));
}

fn axis(variable: &Variable, values: &Value) -> Option<String> {
    let values = values.as_array().filter(|values| !values.iter().all(Value::is_null))?;
    let texts: Vec<String> = values.iter().map(|value| variable.text(value)).collect();
    Some(match &texts[..] {
        [first, second, .., last] if texts.len() > 16 => {
            format!("{first}, {second} … {last} ({})", show_plural(texts.len() as u64, "value"))
        }
        _ => texts.join(", "),
    })
}

fn device_table(record: &Record) -> Vec<Vec<String>> {
    let row = |device: &Device| {
        let host = record.hosts.get(device.host as usize).filter(|_| record.hosts.len() > 1);
        let host = host.map(|host| format!("{}:", host.name)).unwrap_or_default();
        let filled = device.filled_percent.map(|percent| format!("{}%", percent.floor()));
        vec![host + &device.name, filled.unwrap_or("-".into())]
    };
    let listed = record.devices.iter().take(MOST_DEVICES);
    let mut rows: Vec<_> = listed.map(|device| (row(device), &device.metrics)).collect();
    let total = record.metrics.only(&["iops", "bytes_per_second", "latency_p99_seconds"]);
    let label = match record.devices.len() {
        ..=MOST_DEVICES => "Total".into(),
        count => format!("Total of all {}", show_count(count as u64)),
    };
    rows.push((vec![label, String::new()], &total));
    sweep::table(&["Device", "Filled"], rows)
}

fn cpu_row(page: &mut Page, metrics: &Metrics) {
    let cost = joined([
        worded(metrics, "", "cpu_seconds_per_io", "per I/O"),
        metrics.get("cpu_cores").map(|cores| format!("{} cores", show_number(cores))),
        worded(metrics, "at", "cpu_frequency_hertz", ""),
    ]);
    page.row("CPU", cost);
}

pub fn run(page: &mut Page) {
    let (record, metrics) = (page.record, &page.record.metrics);
    let block = sweep::exact_size(page.plan_count("block_bytes"));
    let answer = joined([unfinished(record).map(String::from), speed(metrics)]);
    let answer = answer.unwrap_or("nothing was measured".into());
    page.wrap("", &format!("{block} {}: {answer}.", page.plan_text("pattern")));
    page.gap();
    if record.devices.len() > 1 {
        page.table = device_table(record);
        page.columns(&page.table.clone(), 1);
        page.gap();
    }
    let is_mixed = page.plan_text("pattern") == "randrw";
    let mix = joined([
        worded(metrics, "", "read_iops", "reads/s"),
        worded(metrics, "", "write_iops", "writes/s"),
    ]);
    page.row("Mix", mix.filter(|_| is_mixed));
    let latency = joined([
        worded(metrics, "mean", "latency_mean_seconds", ""),
        worded(metrics, "median", "latency_p50_seconds", ""),
        worded(metrics, "p99", "latency_p99_seconds", ""),
        worded(metrics, "p99.9", "latency_p999_seconds", ""),
        worded(metrics, "max", "latency_max_seconds", ""),
    ]);
    page.row("Latency", latency);
    if is_mixed {
        page.latency_row("  of reads", "read_latency");
        page.latency_row("  of writes", "write_latency");
    }
    cpu_row(page, metrics);
    let rest = VARIABLES.iter().filter(|v| !["pattern", "block_bytes", "devices"].contains(&v.key));
    let settings = record.plan.as_object().and_then(|plan| described(rest, plan));
    let verified = (record.plan["verify"] == true).then(|| "with --verify".into());
    page.row("Settings", joined([settings, verified]));
    page.row("Command", record.plan["tool_command"].as_str().map(String::from));
    page.row("Measured", duration(record));
    target_rows(page);
    page.evidence_rows();
}

pub fn sweep(page: &mut Page) {
    let (record, points) = (page.record, &page.record.points);
    let varying = sweep::varying(points.iter().map(|point| &point.settings));
    let Some(best) = sweep::best(points) else {
        return page.line("The sweep measured no point.");
    };
    let at: Vec<_> = varying.iter().map(|v| v.phrase(v.of(&best.settings))).collect();
    let at = if at.is_empty() { String::new() } else { format!(", with {}", at.join(", ")) };
    let count = show_plural(points.len() as u64, "point");
    let why = unfinished(record).map(|why| format!(" ({why})")).unwrap_or_default();
    page.wrap(
        "",
        &format!("Best of {count}{why}: {}{at}.", speed(&best.metrics).unwrap_or_default()),
    );
    page.gap();

    let shown = sweep::notable(points, MOST_POINTS);
    let headings: Vec<&str> = [""].into_iter().chain(varying.iter().map(|v| v.label)).collect();
    let rows = shown.iter().map(|point| {
        let settings = varying.iter().map(|variable| variable.text(variable.of(&point.settings)));
        let cells = [sweep::remark(point, Some(best))].into_iter().chain(settings);
        (cells.collect(), &point.metrics)
    });
    page.columns(&sweep::table(&headings, rows.collect()), 1);
    if shown.len() < points.len() {
        let more = show_count((points.len() - shown.len()) as u64);
        page.line(format!("  and {more} more, in the report's explorer"));
    }
    page.gap();

    let knees: Vec<_> = points.iter().filter(|point| sweep::is_knee(&point.metrics)).collect();
    let rule = "the cheapest setting within 95% of";
    match knees[..] {
        [] => {}
        [knee] => {
            let cost =
                VARIABLES.iter().filter(|v| ["queue_depth", "queues", "cpus"].contains(&v.key));
            let found = joined([described(cost, &knee.settings), speed(&knee.metrics)]);
            page.row("Knee", found.map(|found| format!("{found}: {rule} its group's best")));
        }
        _ => {
            let count = show_count(knees.len() as u64);
            page.row("Knees", format!("{count}, each {rule} its group's best"));
        }
    }
    let fixed = VARIABLES.iter().filter(|v| varying.iter().all(|other| other.key != v.key));
    page.row("All points", described(fixed, &best.settings));
    let planned = page.metric("points_planned").filter(|&planned| planned > points.len() as f64);
    let resumed = page.metric("points_resumed").filter(|&resumed| resumed > 0.0);
    let progress = joined([
        planned.map(|planned| format!("{count} of {}", show_count(planned as u64))),
        resumed.map(|resumed| format!("{} from earlier runs", show_count(resumed as u64))),
    ]);
    page.row("Measured", progress);
    page.row("Each point", duration(record));
    target_rows(page);
}
