//! What the renderers are told of the KV cache's records.

use super::chunks::description as chunks;
use super::metric::{self, Metric, Table, Unit};
use feedbench_core::record::{Phase, Record};
use feedbench_core::units::show_seconds;
use feedbench_report::charts::{self, Axis, Plot, Scale, Stack};
use feedbench_report::compare::{Ranked, Ranking, repeats_in};
use feedbench_report::requirements::{Bound, Place, Requirement};
use feedbench_report::sheet::{PER_GIB, Row};
use feedbench_report::summary::Summary;
use feedbench_report::{Card, Description, Entry, Selector};

pub struct Records;

/// They are those of the first option, as the metrics without a prefix are.
const SELECTORS: [Selector; 5] = [
    Selector::name("layout", "/layout"),
    Selector::amount("option", "/configurations/0/option", Unit::Number),
    Selector::name("model", "/configurations/0/model"),
    Selector::amount("num_users", "/configurations/0/users", Unit::Number),
    Selector::amount("p95", "/target/p95_seconds", Unit::Seconds).in_title(),
];

/// `is_alone` is true if no other option needs to be told from this one.
fn ranked_columns(prefix: &'static str, number: u32, is_alone: bool) -> [Ranked; 4] {
    let label =
        |words: &str| if is_alone { words.into() } else { format!("{words} of option {number}") };
    let [tokens, read, write, latency] = metric::COLUMNS.map(|column| column.behind(prefix));
    [
        Ranked::headline(label("Tokens/s"), tokens),
        Ranked::detail(label("Read rate"), read),
        Ranked::detail(label("Write rate"), write),
        Ranked::detail(label("P95 read latency"), latency),
    ]
}

impl Description for Records {
    fn metrics(&self) -> &'static [Table] {
        metric::TABLES
    }

    fn summarize(&self, summary: &mut Summary) {
        match chunks::applies(summary.record) {
            true => chunks::summarize(summary),
            false => super::summary::summarize(summary),
        }
    }

    fn parts(&self) -> Vec<(&'static str, &'static [Table])> {
        metric::OPTIONS
            .into_iter()
            .chain(metric::CLASSES)
            .map(|prefix| (prefix, metric::TABLES))
            .collect()
    }

    fn cards(&self, record: &Record) -> Vec<Card> {
        if chunks::applies(record) {
            return chunks::CARDS.into();
        }
        vec![
            ("Most users", metric::MAX_USERS),
            ("Tokens/s", metric::TOKENS_PER_SECOND),
            ("Read rate", metric::READ_BYTES_PER_SECOND),
            ("Write rate", metric::WRITE_BYTES_PER_SECOND),
            ("P95 read latency", metric::READ_P95_SECONDS),
        ]
    }

    fn columns(&self, row: &mut Row) {
        if chunks::applies(row.record) {
            return chunks::columns(row);
        }
        let all = &row.record.plan["configurations"];
        let is_alone = all[1].is_null();
        row.model = all[0]["model"].as_str().filter(|_| is_alone);
        row.scale = all[0]["scale"].as_f64();
        row.extensive("Most Users", metric::MAX_USERS, 1.0);
        for made in all.as_array().into_iter().flatten() {
            // A changed model or tier does not belong under the option's heading.
            let group = match made["name"].as_str() {
                Some(name) => format!("{name}: "),
                None if is_alone => String::new(),
                None => format!("Changed option {}: ", made["option"]),
            };
            let prefix = prefix_of(made["option"].as_f64()).filter(|_| !is_alone);
            let [tokens, read, write, latency] =
                metric::COLUMNS.map(|column| column.behind(prefix.unwrap_or_default()));
            row.extensive(&format!("{group}Throughput (tok/s)"), tokens, 1.0);
            row.extensive(&format!("{group}Read B/W (GiB/s)"), read, PER_GIB);
            row.extensive(&format!("{group}Write B/W (GiB/s)"), write, PER_GIB);
            row.metric(&format!("{group}P95 Read Latency (ms)"), latency, 1e3);
        }
    }

    fn ranking(&self, entries: &[&Entry]) -> Ranking {
        if entries[0].record.command != "run" {
            return Ranking::default();
        }
        if chunks::applies(&entries[0].record) {
            return chunks::ranking(&entries[0].record);
        }
        let defining = [
            "layout",
            "option",
            "architecture",
            "scale",
            "personas",
            "gpu_bytes",
            "memory_bytes",
            "allocations",
            "multi_turn",
            "prefix_cache",
            "rag",
            "context_window_tokens",
            "seconds_per_token",
            "load",
            "target",
        ];
        if entries[0].record.plan["target"].is_object() {
            let users = Ranked::headline("Most users", metric::MAX_USERS);
            return Ranking::new([users], &defining);
        }
        let is_alone = entries[0].record.plan["configurations"][1].is_null();
        let options = metric::OPTIONS.into_iter().zip(1..);
        let columns = options.flat_map(|(prefix, number)| ranked_columns(prefix, number, is_alone));
        Ranking::new(columns, &[&defining[..], &["users"]].concat())
    }

    /// A search tries whole counts, so the storage's capacity lies anywhere below the next one.
    fn range(&self, record: &Record, answer: Metric) -> Option<[f64; 2]> {
        let ends = [metric::MAX_USERS_LOW, metric::MAX_USERS_HIGH];
        let [low, high] = ends.map(|end| record.metrics.get(end));
        (answer == metric::MAX_USERS).then_some([low?, high? + 1.0])
    }

    fn shrinkage(&self, record: &Record, _: Option<&Requirement>) -> Option<String> {
        let setup =
            if chunks::applies(record) { &record.plan } else { &record.plan["configurations"][0] };
        let scale = setup["scale"].as_f64().filter(|&it| it < 1.0)?;
        Some(format!("it is scaled by {scale}"))
    }

    fn selectors(&self) -> &'static [Selector] {
        &SELECTORS
    }

    fn commands(&self, requirement: &Requirement, place: &Place) -> Vec<String> {
        let is_of_search = |bound: &Bound| bound.metric.name.starts_with(metric::MAX_USERS.name);
        let is_search =
            requirement.setting("p95").is_some() || requirement.bounds.iter().any(is_of_search);
        let search = if is_search { "--find-users " } else { "" };
        vec![requirement.command("run", &format!("{search}{}", place.flags()))]
    }

    fn repeats(&self, record: &Record, column: Metric) -> Vec<f64> {
        let is_its =
            |trial: &&Phase| prefix_of(trial.metrics.get(metric::OPTION)) == Some(column.prefix);
        repeats_in(record.phases_of("trial").filter(is_its), column.behind(""))
    }

    fn plots(&self, record: &Record) -> Vec<Plot> {
        if chunks::applies(record) {
            return chunks::plots(record);
        }
        // These nearly repeat others, and stay in the record.
        let is_drawn = |name: &&str| !["read_device", "write_device", "request"].contains(name);
        let of_all = charts::latencies(record, "Latency", charts::REACTOR_NOTE, |name| {
            Some(name).filter(is_drawn).filter(|name| !name.starts_with("option"))
        });
        let of_options = metric::OPTIONS.into_iter().zip(1..).map(|(prefix, number)| {
            let note = "Latencies of whole objects, and of the requests of each service class.";
            charts::latencies(record, &format!("Latency: option {number}"), note, |name| {
                name.strip_prefix(prefix).filter(is_drawn)
            })
        });
        [user_search(record), charts::throughput(record), of_all]
            .into_iter()
            .chain(of_options)
            .flatten()
            .collect()
    }

    fn stacks(&self, record: &Record) -> Vec<Stack> {
        let note = "Whole objects: where reads were served, and which tier new ones entered.";
        let mut tiers = Stack::new("Cache tiers", note, vec!["GPU", "Memory", "Storage"]);
        for phase in record.phases_of("option") {
            for (what, counts) in [
                ("reads", [metric::GPU_READS, metric::MEMORY_READS, metric::STORAGE_READS]),
                ("writes", [metric::GPU_WRITES, metric::MEMORY_WRITES, metric::STORAGE_WRITES]),
            ] {
                let counts = counts.map(|count| phase.metrics.get(count).unwrap_or(0.0));
                tiers.add(
                    format!("{}, {what}", phase.name),
                    &counts,
                    counts.iter().sum(),
                    charts::count,
                );
            }
        }
        vec![tiers]
    }
}

fn prefix_of(option: Option<f64>) -> Option<&'static str> {
    metric::OPTIONS.get((option? as usize).checked_sub(1)?).copied()
}

fn user_search(record: &Record) -> Option<Plot> {
    let points = charts::curve(
        record.trials.iter().map(|trial| &trial.metrics),
        metric::USERS,
        metric::JUDGED_P95_SECONDS,
    );
    let axes = [
        Axis { label: "Users", scale: Scale::Log, show: charts::count },
        Axis { label: "P95", scale: Scale::Log, show: show_seconds },
    ];
    let note = "Each point is a trial, and the dashed line the target.";
    Plot::new(
        "The search",
        note,
        axes,
        vec![charts::series("P95", points)],
        record.plan["target"]["p95_seconds"].as_f64().map(|time| ("target", time)).as_slice(),
    )
}
