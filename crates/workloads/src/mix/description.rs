//! What the renderers are told of the records of `mix`.

use super::metric::{self, Metric, Table};
use feedbench_core::record::{Member, Phase, Point, Record};
use feedbench_core::units::show_rate;
use feedbench_report::charts::{self, Axis, Plot, Scale, Stack};
use feedbench_report::compare::{Ranked, Ranking};
use feedbench_report::sheet::Row;
use feedbench_report::summary::{Summary, grid};
use feedbench_report::words::listed;
use feedbench_report::{Card, Description, Entry, terminal};

const LEAST_KEPT: Card = ("Least speed kept", metric::LEAST_KEPT_PERCENT);
const COLUMNS: [(&str, Metric); 3] = [
    ("Alone", metric::ALONE_BYTES_PER_SECOND),
    ("Together", metric::TOGETHER_BYTES_PER_SECOND),
    ("Speed kept", metric::KEPT_PERCENT),
];

pub struct Records;

fn loss_words(member: &Phase) -> String {
    match member.metrics.get(metric::KEPT_PERCENT).map(|kept| (100.0 - kept).round()) {
        Some(lost) if lost > 0.0 => format!("{} lost {lost}%", member.name),
        Some(_) => format!("{} lost nothing", member.name),
        None => format!("{} did no timed work", member.name),
    }
}

fn answer(summary: &Summary) -> String {
    let record = summary.record;
    let losses: Vec<String> = record.phases_of("member").map(loss_words).collect();
    let overlap = summary.metric(metric::OVERLAP_SECONDS).filter(|&seconds| seconds > 0.0);
    let by_client = match summary.metric(metric::LIMITED_BY_CLIENT) == Some(1.0) {
        true => ", but they competed for this client's resources",
        false => "",
    };
    match (summary.unfinished(), overlap) {
        (Some(why), _) => format!("The mix: {why}."),
        (None, None) => "The members never ran all at once.".into(),
        (None, Some(seconds)) => {
            let time = metric::OVERLAP_SECONDS.show(seconds);
            format!("In the {time} in which all ran, {}{by_client}.", listed(&losses))
        }
    }
}

fn own_answer(run: &Record) -> Option<String> {
    Some(terminal::answer(run, crate::description_of(run))).filter(|answer| !answer.is_empty())
}

impl Description for Records {
    fn metrics(&self) -> &'static [Table] {
        metric::TABLES
    }

    fn has_summary(&self, record: &Record) -> bool {
        record.dry_run || !record.metrics.is_empty()
    }

    fn summarize(&self, summary: &mut Summary) {
        let record = summary.record;
        if record.dry_run {
            let names: Vec<&String> = record.members.iter().map(|member| &member.name).collect();
            summary.row("Members", listed(&names));
            return summary.dry_run();
        }
        summary.answer(answer(summary));
        let rows = record.phases_of("member").map(|it| (vec![it.name.clone()], &it.metrics));
        let rows: Vec<_> = rows.collect();
        if summary.metric(metric::OVERLAP_SECONDS) > Some(0.0) {
            summary.table(grid(&["Member"], &COLUMNS, rows));
            summary.gap();
        }
        for Member { alone, together, name } in &record.members {
            let alone = alone.as_ref().and_then(own_answer);
            summary.row("Member", alone.as_ref().map(|_| format!("{name}, over its whole run")));
            summary.row("  alone", alone);
            summary.row("  together", together.as_ref().and_then(own_answer));
        }
        summary.client_row();
        summary.evidence_rows();
    }

    fn cards(&self, _: &Record) -> Vec<Card> {
        vec![LEAST_KEPT, ("All ran for", metric::OVERLAP_SECONDS)]
    }

    fn columns(&self, row: &mut Row) {
        row.metric("Overlap (secs)", metric::OVERLAP_SECONDS, 1.0);
        for member in row.record.phases_of("member") {
            let kept = member.metrics.get(metric::KEPT_PERCENT);
            row.number(&format!("Speed Kept (%): {}", member.name), kept);
        }
    }

    /// Two mixes are alike if they differ only in where their members work.
    fn ranking(&self, entries: &[&Entry]) -> Ranking {
        let defining = ["workload", "command", "start_seconds"];
        let mut ranking = Ranking::new([Ranked::headline(LEAST_KEPT.0, LEAST_KEPT.1)], &defining);
        for member in entries[0].record.plan["members"].as_array().into_iter().flatten() {
            let [workload, command] =
                ["workload", "command"].map(|key| member[key].as_str().unwrap_or_default().into());
            let record =
                Record { workload, command, plan: member["plan"].clone(), ..Record::default() };
            let own = crate::entry(String::new(), record);
            ranking.defining.append(&mut own.description.ranking(&[&own]).defining);
        }
        ranking
    }

    fn plots(&self, record: &Record) -> Vec<Plot> {
        let line = |member: &Member| {
            let bytes = |point: &Point| point.read_bytes as f64 + point.write_bytes as f64;
            Some(charts::series(&member.name, charts::rates(member.together.as_ref()?, bytes)))
        };
        let lines = record.members.iter().filter_map(line).take(charts::MOST_LINES).collect();
        let axes = [charts::TIME, Axis { label: "", scale: Scale::Bytes, show: show_rate }];
        let note = "What each member read and wrote beside the others, on the first host.";
        Plot::new("All together", note, axes, lines, &[]).into_iter().collect()
    }

    fn stacks(&self, record: &Record) -> Vec<Stack> {
        let note = "In the time in which all ran, as a share of the member's speed alone.";
        let mut stack = Stack::new("Speed beside the others", note, vec!["Kept", "Lost"]);
        for member in record.phases_of("member") {
            if let Some(kept) = member.metrics.get(metric::KEPT_PERCENT).map(|it| it.min(100.0)) {
                stack.add(member.name.clone(), &[kept, 100.0 - kept], 100.0, charts::percent);
            }
        }
        vec![stack]
    }
}
