//! A record's answer and the figures behind it, as blocks that the terminal and the page lay out.

mod gpu;
pub(crate) mod hosts;

use crate::Description;
use feedbench_core::metric::{self, Metric};
use feedbench_core::record::{Cause, Doubt, Metrics, Record, Status};
use feedbench_core::units::{show_count, show_number, show_plural, show_seconds, show_size};

pub(crate) enum Block {
    /// Text that is wrapped behind its lead.
    Text {
        lead: String,
        text: String,
    },
    Gap,
    Row {
        label: String,
        value: String,
    },
    /// The first row has the headings, and the first `left` columns are aligned to the left.
    Table {
        rows: Vec<Vec<String>>,
        left: usize,
        is_on_page: bool,
    },
}

pub struct Summary<'a> {
    pub record: &'a Record,
    /// One sentence, which is empty if nothing was measured.
    pub(crate) answer: String,
    /// What must be read with the answer.
    pub(crate) caveat: Option<&'static str>,
    /// Takes the answer's place where the rows do not follow it at once, as on a page.
    pub standalone_answer: Option<String>,
    /// Says what the figure is by which the slowest host was found.
    pub delay_words: &'static str,
    /// What holds for each of several hosts.
    pub of_each_host: Option<&'static str>,
    /// The commands with which the output ends, for the user to paste.
    pub next_commands: Vec<String>,
    pub(crate) blocks: Vec<Block>,
}

impl<'a> Summary<'a> {
    /// `None` if the command ended before there was anything to show.
    pub(crate) fn of(record: &'a Record, description: &dyn Description) -> Option<Self> {
        let is_in_doubt = record.doubt() == Doubt::NotTheStorage;
        let mut summary = description.has_summary(record).then(|| Self {
            record,
            answer: String::new(),
            caveat: is_in_doubt
                .then_some("This is not the storage's speed alone: see the warnings."),
            standalone_answer: None,
            delay_words: "it took",
            of_each_host: None,
            next_commands: Vec::new(),
            blocks: Vec::new(),
        })?;
        description.summarize(&mut summary);
        if record.is_imported() {
            hosts::imported_rows(&mut summary);
        } else {
            hosts::rows(&mut summary);
        }
        gpu::rows(&mut summary);
        Some(summary)
    }

    /// The answer with its caveat, to be read without the rows.
    pub(crate) fn sentence(&self) -> String {
        let answer = self.standalone_answer.as_ref().unwrap_or(&self.answer);
        self.caveat.map_or(answer.clone(), |caveat| format!("{answer} {caveat}"))
    }

    pub fn answer(&mut self, sentence: impl Into<String>) {
        self.answer = sentence.into();
    }

    /// What to say in place of an answer, if the command did not complete.
    pub fn unfinished(&self) -> Option<&'static str> {
        match self.record.status {
            Status::Completed => None,
            Status::Interrupted => Some("interrupted; these figures cover the part that ran"),
            Status::Running => Some("unfinished; these figures cover the part that ran"),
            Status::Failed => Some("failed; these figures cover the part that ran"),
        }
    }

    /// Adds a line that is never wrapped, as one that holds a path or a command should not be.
    pub fn line(&mut self, line: impl Into<String>) {
        self.blocks.push(Block::Text { lead: line.into(), text: String::new() });
    }

    pub fn wrap(&mut self, lead: &str, text: &str) {
        self.blocks.push(Block::Text { lead: lead.into(), text: text.into() });
    }

    pub fn bullet(&mut self, text: &str) {
        self.wrap("  - ", text);
    }

    pub fn gap(&mut self) {
        self.blocks.push(Block::Gap);
    }

    /// A row whose value is unknown is left out.
    pub fn row(&mut self, label: &str, value: impl Into<Option<String>>) {
        self.blocks.extend(value.into().map(|value| Block::Row { label: label.into(), value }));
    }

    /// The first row has the headings, and the first column the names.
    pub fn table(&mut self, rows: Vec<Vec<String>>) {
        self.blocks.push(Block::Table { rows, left: 1, is_on_page: true });
    }

    /// A table for the terminal alone, whose first `left` columns are aligned to the left.
    pub fn listing(&mut self, rows: Vec<Vec<String>>, left: usize) {
        self.blocks.push(Block::Table { rows, left, is_on_page: false });
    }

    pub fn metric(&self, metric: Metric) -> Option<f64> {
        self.record.metrics.get(metric)
    }

    /// The figure with its unit, if it is known.
    pub fn shown(&self, metric: Metric) -> Option<String> {
        self.record.metrics.shown(metric)
    }

    pub fn worded(&self, metric: Metric, words: impl Fn(f64) -> String) -> Option<String> {
        self.metric(metric).map(words)
    }

    /// Says what limited the subject, whose metrics stand behind `prefix`.
    pub fn limited_by(&self, subject: &str, prefix: &'static str) -> Option<String> {
        if self.metric(metric::FLATTERED.behind(prefix)) == Some(1.0) {
            return Some("but not from storage (see the warnings)".into());
        }
        let limit = self.record.limits.iter().find(|limit| limit.subject == subject);
        // A record of version 0.1.0 has no limits, and tells only of the client.
        let by_client = self.metric(metric::LIMITED_BY_CLIENT.behind(prefix)) == Some(1.0);
        let cause = limit.map(|limit| limit.cause).or(by_client.then_some(Cause::ClientCpu));
        crate::limits::clause(cause?).map(String::from)
    }

    /// Such as " (6 to 7)", or nothing if the two are the same or not known.
    pub fn range(&self, ends: [Metric; 2]) -> String {
        let [low, high] = ends.map(|end| self.shown(end));
        let range = low.zip(high).filter(|(low, high)| low != high);
        range.map_or(String::new(), |(low, high)| format!(" ({low} to {high})"))
    }

    /// Summarizes a dry run, below any rows that the workload has added.
    pub fn dry_run(&mut self) {
        let Record { workload, command, output_location, .. } = self.record;
        self.answer(
            format!("Dry run of {workload} {command} {}", self.plan_text("model")).trim_end(),
        );
        self.row("Files", self.shown(metric::FILES));
        self.row("Data", self.shown(metric::BYTES));
        self.row("Space", self.shown(metric::SPACE_BYTES));
        self.row("Pauses", self.shown(metric::PAUSE_SECONDS));
        self.row("Demand", self.shown(metric::DEMAND_BYTES_PER_SECOND));
        self.row("Buffers", self.shown(metric::BUFFER_BYTES).map(|size| format!("up to {size}")));
        self.row("Publishing", output_location.clone());
        let time = self.shown(metric::ESTIMATED_SECONDS);
        self.row("Time", time.map(|time| format!("about {time}, if the storage keeps up")));
    }

    /// Summarizes the writing of the dataset `name`.
    pub fn generated(&mut self, name: &str) {
        let made = joined([self.worded(metric::FILES, files), self.shown(metric::BYTES)])
            .unwrap_or_default();
        self.answer(match self.unfinished() {
            Some(_) => {
                format!("{name}: unfinished after {made}. The same command carries on from there.")
            }
            None => format!("{name}: {made}."),
        });
        self.row(
            "Already there",
            self.metric(metric::FILES_KEPT).filter(|&kept| kept > 0.0).map(files),
        );
        let rate =
            self.shown(metric::WRITE_BYTES_PER_SECOND).map(|rate| format!("{rate}, sync included"));
        self.row("Written", joined([self.shown(metric::WRITE_BYTES), rate]));
        self.client_row();
        self.storage_row();
        self.evidence_rows();
    }

    pub fn plan_text(&self, key: &str) -> &'a str {
        self.record.plan[key].as_str().unwrap_or_default()
    }

    pub fn plan_count(&self, key: &str) -> u64 {
        self.record.plan[key].as_u64().unwrap_or(0)
    }

    pub fn latency_row(&mut self, label: &str, histogram: &str) {
        let row = self.record.histograms.get(histogram).map(|found| {
            let [median, p99, most] =
                [found.p50_seconds, found.p99_seconds, found.max_seconds].map(show_seconds);
            format!("median {median}, p99 {p99}, max {most}")
        });
        self.row(label, row);
    }

    pub fn storage_row(&mut self) {
        let Some(host) = self.record.hosts.first() else { return };
        let Some(engine) = &host.engine else { return };
        let mode =
            self.record.plan["storage"]["io_mode"].as_str().unwrap_or(self.plan_text("io_mode"));
        let row = host.mounts.first().map_or("none (null://)".into(), |mount| {
            match engine.name.as_str() {
                "http" => format!("{} at {}", mount.mount_point, mount.source),
                name => {
                    format!("{} on {}, {mode} I/O through {name}", mount.filesystem, mount.source)
                }
            }
        });
        self.row("Storage", row);
        let count =
            |metric, what| self.worded(metric, |n| format!("{} {what}", show_count(n as u64)));
        let requests = [
            count(metric::HTTP_REQUESTS, "sent"),
            count(metric::RETRIES, "of them repeats"),
            count(metric::THROTTLED_REQUESTS, "throttled"),
        ];
        self.row("Requests", joined(requests));
        self.latency_row("First byte", "first_byte");
    }

    pub fn client_row(&mut self) {
        let client = &self.record.client;
        let parts = [
            Some(format!("{} CPU-s", show_number(client.cpu_seconds))),
            self.worded(metric::CPU_SECONDS_PER_GIB, |cost| {
                format!("{} of CPU per GiB", show_seconds(cost))
            }),
            self.worded(metric::CPU_CORES, |cores| format!("{} cores", show_number(cores))),
            client.peak_rss_bytes.map(|bytes| format!("{} of memory", show_size(bytes as f64))),
        ];
        self.row("Client", joined(parts));
    }

    pub fn evidence_rows(&mut self) {
        for evidence in &self.record.evidence {
            let row = evidence.kernel_bytes.map(|seen| {
                let [seen, counted] = [seen, evidence.counted_bytes].map(|b| show_size(b as f64));
                let counter = evidence.source.replace('_', " ");
                format!("{counter} counter saw {seen} for our {counted} of {}", evidence.subject)
            });
            let cached = evidence
                .page_cache_percent
                .map(|percent| format!("the page cache held {percent:.0}% of the files looked at"));
            self.row("Kernel", joined([row, cached]));
        }
    }
}

/// The known parts, with commas between; `None` if there are none.
pub fn joined<const N: usize>(parts: [Option<String>; N]) -> Option<String> {
    let known: Vec<String> = parts.into_iter().flatten().collect();
    (!known.is_empty()).then(|| known.join(", "))
}

pub fn files(count: f64) -> String {
    show_plural(count as u64, "file")
}

/// The headings, then each row's own cells and its figures. Columns without a figure are left out.
pub fn grid(
    headings: &[&str],
    columns: &[(&str, Metric)],
    rows: Vec<(Vec<String>, &Metrics)>,
) -> Vec<Vec<String>> {
    let is_known = |metric| rows.iter().any(|row| row.1.get(metric).is_some());
    let columns: Vec<_> = columns.iter().filter(|column| is_known(column.1)).collect();
    let headings = headings.iter().copied().chain(columns.iter().map(|column| column.0));
    let rows = rows.into_iter().map(|(mut cells, metrics)| {
        cells.extend(columns.iter().map(|column| metrics.shown(column.1).unwrap_or("-".into())));
        cells
    });
    std::iter::once(headings.map(String::from).collect()).chain(rows).collect()
}
