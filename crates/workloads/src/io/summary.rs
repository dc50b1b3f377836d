//! The summaries of `io run` and `io sweep`.

use super::metric::{self, Metric};
use feedbench_core::record::{Device, Metrics, Record, SweepPoint};
use feedbench_core::units::{show_count, show_number, show_plural, show_seconds, show_size};
use feedbench_report::summary::{Summary, joined};
use feedbench_report::sweep::{self, Settings, VARIABLES, Variable};
use serde_json::Value;

const MOST_POINTS: usize = 20;
const MOST_DEVICES: usize = 32;

pub fn is_sweep(record: &Record) -> bool {
    record.command == "sweep"
}

pub fn summarize(summary: &mut Summary) {
    summary.delay_words = "its requests' p99 was";
    match summary.record {
        record if record.dry_run => dry_run(summary),
        record if is_sweep(record) => sweep(summary),
        _ => run(summary),
    }
}

/// Such as `p99 1.2 ms`, from the words before and after the figure.
fn worded(metrics: &Metrics, before: &str, metric: Metric, after: &str) -> Option<String> {
    metrics.shown(metric).map(|figure| format!("{before} {figure} {after}").trim().into())
}

fn speed(metrics: &Metrics) -> Option<String> {
    joined([
        worded(metrics, "", metric::IOPS, "IOPS"),
        worded(metrics, "", metric::BYTES_PER_SECOND, ""),
        worded(metrics, "p99", metric::LATENCY_P99_SECONDS, ""),
    ])
}

/// Leaves out what nobody set.
fn described<'a>(
    variables: impl IntoIterator<Item = &'a Variable<'static>>,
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

fn target_rows(summary: &mut Summary) {
    let mode =
        summary.record.plan["io_mode"].as_str().filter(|_| !sweep::moves_no_data(summary.record));
    summary
        .row("Targets", joined([sweep::targets(summary.record), mode.map(|m| format!("{m} I/O"))]));
    // Rounds down, so that 100% means all.
    let filled = sweep::filled_percents(summary.record).map(|(least, most)| {
        match (least.floor(), most.floor()) {
            (least, most) if least == most => format!("{least}% of the sampled blocks held data"),
            (least, most) => format!("{least}% to {most}% of the sampled blocks held data"),
        }
    });
    let unknown = "unknown; blocks that were never written read faster";
    let is_real = !summary.record.devices.is_empty() && !sweep::moves_no_data(summary.record);
    summary.row("Filled", filled.or((is_real && !summary.record.dry_run).then(|| unknown.into())));
}

fn dry_run(summary: &mut Summary) {
    let record = summary.record;
    let is_bound = record.plan["find_knee"] == true;
    let points = summary.metric(metric::POINTS_PLANNED).filter(|_| is_sweep(record));
    let extent = joined([
        points.map(|count| {
            format!(
                "{}{}",
                if is_bound { "up to " } else { "" },
                show_plural(count as u64, "point")
            )
        }),
        summary.worded(metric::ESTIMATED_SECONDS, |seconds| {
            format!("{} {}", if is_bound { "at most" } else { "about" }, show_seconds(seconds))
        }),
    ]);
    let extent = extent.map(|extent| format!(": {extent}")).unwrap_or_default();
    summary.answer(format!("Dry run of io {}{extent}.", record.command));
    if is_sweep(record) {
        for variable in &VARIABLES {
            summary.row(variable.label, axis(variable, &record.plan["axes"][variable.key]));
        }
    } else {
        summary
            .row("Settings", record.plan.as_object().and_then(|plan| described(&VARIABLES, plan)));
    }
    summary.row(if is_sweep(record) { "Each point" } else { "Measured" }, duration(record));
    target_rows(summary);
    let destroyed = record.plan["destroy"].as_array().into_iter().flatten();
    let destroyed: Vec<&str> = destroyed.filter_map(Value::as_str).collect();
    summary.row("May overwrite", (!destroyed.is_empty()).then(|| destroyed.join(", ")));
    summary.row(
        "Buffers",
        summary.worded(metric::BUFFER_BYTES, |bytes| format!("up to {}", show_size(bytes))),
    );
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
    let total =
        record.metrics.only(&[metric::IOPS, metric::BYTES_PER_SECOND, metric::LATENCY_P99_SECONDS]);
    let label = match record.devices.len() {
        ..=MOST_DEVICES => "Total".into(),
        count => format!("Total of all {}", show_count(count as u64)),
    };
    rows.push((vec![label, String::new()], &total));
    sweep::table(&["Device", "Filled"], rows)
}

fn cpu_row(summary: &mut Summary, metrics: &Metrics) {
    let cost = joined([
        worded(metrics, "", metric::CPU_SECONDS_PER_IO, "per I/O"),
        metrics.get(metric::CPU_CORES).map(|cores| format!("{} cores", show_number(cores))),
        worded(metrics, "at", metric::CPU_FREQUENCY_HERTZ, ""),
    ]);
    summary.row("CPU", cost);
}

fn run(summary: &mut Summary) {
    let record = summary.record;
    let metrics = &summary.record.metrics;
    let block = sweep::exact_size(summary.plan_count("block_bytes"));
    let answer = joined([summary.unfinished().map(String::from), speed(metrics)]);
    let answer = answer.unwrap_or("nothing was measured".into());
    summary.answer(format!("{block} {}: {answer}.", summary.plan_text("pattern")));
    if record.devices.len() > 1 {
        summary.table(device_table(record));
        summary.gap();
    }
    let is_mixed = summary.plan_text("pattern") == "randrw";
    let mix = joined([
        worded(metrics, "", metric::READ_IOPS, "reads/s"),
        worded(metrics, "", metric::WRITE_IOPS, "writes/s"),
    ]);
    summary.row("Mix", mix.filter(|_| is_mixed));
    let latency = joined([
        worded(metrics, "mean", metric::LATENCY_MEAN_SECONDS, ""),
        worded(metrics, "median", metric::LATENCY_P50_SECONDS, ""),
        worded(metrics, "p99", metric::LATENCY_P99_SECONDS, ""),
        worded(metrics, "p99.9", metric::LATENCY_P999_SECONDS, ""),
        worded(metrics, "max", metric::LATENCY_MAX_SECONDS, ""),
    ]);
    summary.row("Latency", latency);
    if is_mixed {
        summary.latency_row("  of reads", "read_latency");
        summary.latency_row("  of writes", "write_latency");
    }
    cpu_row(summary, metrics);
    let rest = VARIABLES.iter().filter(|v| !["pattern", "block_bytes", "devices"].contains(&v.key));
    let settings = record.plan.as_object().and_then(|plan| described(rest, plan));
    let verified = (record.plan["verify"] == true).then(|| "with --verify".into());
    summary.row("Settings", joined([settings, verified]));
    summary.row("Command", record.plan["tool_command"].as_str().map(String::from));
    summary.row("Measured", duration(record));
    target_rows(summary);
    summary.evidence_rows();
}

fn sweep(summary: &mut Summary) {
    let record = summary.record;
    let points = &summary.record.points;
    let varying = sweep::varying(points.iter().map(|point| &point.settings));
    let Some(best) = sweep::best(points) else {
        return summary.answer("The sweep measured no point.");
    };
    let settings_of = |point: &SweepPoint| {
        let at: Vec<_> = varying.iter().map(|v| v.phrase(v.of(&point.settings))).collect();
        if at.is_empty() { String::new() } else { format!(", with {}", at.join(", ")) }
    };
    let count = show_plural(points.len() as u64, "point");
    let why = summary.unfinished().map(|why| format!(" ({why})")).unwrap_or_default();
    let most_iops = sweep::most_iops(points);
    let leaders = match most_iops.filter(|other| !std::ptr::eq(*other, best)) {
        None => speed(&best.metrics).unwrap_or_default() + &settings_of(best),
        Some(other) => format!(
            "{} IOPS{}; and {}{}",
            other.metrics.shown(metric::IOPS).unwrap_or_default(),
            settings_of(other),
            best.metrics.shown(metric::BYTES_PER_SECOND).unwrap_or_default(),
            settings_of(best)
        ),
    };
    summary.answer(format!("Best of {count}{why}: {leaders}."));

    let shown = sweep::notable(points, MOST_POINTS);
    let headings: Vec<&str> = [""].into_iter().chain(varying.iter().map(|v| v.label)).collect();
    let rows = shown.iter().map(|point| {
        let settings = varying.iter().map(|variable| variable.text(variable.of(&point.settings)));
        let cells = [sweep::remark(point, [Some(best), most_iops])].into_iter().chain(settings);
        (cells.collect(), &point.metrics)
    });
    // The page has the explorer in its place.
    summary.listing(sweep::table(&headings, rows.collect()), 1);
    if shown.len() < points.len() {
        let more = show_count((points.len() - shown.len()) as u64);
        summary.line(format!("  and {more} more, in the report's explorer"));
    }
    summary.gap();

    let knees: Vec<_> = points.iter().filter(|point| sweep::is_knee(&point.metrics)).collect();
    let rule = "the cheapest setting within 95% of";
    match knees[..] {
        [] => {}
        [knee] => {
            let cost =
                VARIABLES.iter().filter(|v| ["queue_depth", "queues", "cpus"].contains(&v.key));
            let found = joined([described(cost, &knee.settings), speed(&knee.metrics)]);
            summary.row("Knee", found.map(|found| format!("{found}: {rule} its group's best")));
        }
        _ => {
            let count = show_count(knees.len() as u64);
            summary.row("Knees", format!("{count}, each {rule} its group's best"));
        }
    }
    let fixed = VARIABLES.iter().filter(|v| varying.iter().all(|other| other.key != v.key));
    summary.row("All points", described(fixed, &best.settings));
    let planned =
        summary.metric(metric::POINTS_PLANNED).filter(|&planned| planned > points.len() as f64);
    let resumed = summary.metric(metric::POINTS_RESUMED).filter(|&resumed| resumed > 0.0);
    let progress = joined([
        planned.map(|planned| format!("{count} of {}", show_count(planned as u64))),
        resumed.map(|resumed| format!("{} from earlier runs", show_count(resumed as u64))),
    ]);
    summary.row("Measured", progress);
    summary.row("Each point", duration(record));
    target_rows(summary);
    summary.evidence_rows();
}
