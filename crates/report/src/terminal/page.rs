//! Lines, labelled rows and wrapped bullets, and the rows that all workloads share.

use feedbench_core::record::Record;
use feedbench_core::units::{show_count, show_number, show_seconds, show_size};

const WIDTH: usize = 96;
const LABEL_WIDTH: usize = 14;

/// File names can hold escape sequences, which a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

pub struct Page<'a> {
    pub record: &'a Record,
    text: String,
    /// The labelled rows, for other renderers.
    pub rows: Vec<(String, String)>,
    /// Likewise the cells of its table, the headings first.
    pub table: Vec<Vec<String>>,
    pub gpu_tables: Vec<Vec<Vec<String>>>,
}

impl<'a> Page<'a> {
    pub fn new(record: &'a Record) -> Self {
        Self {
            record,
            text: String::new(),
            rows: Vec::new(),
            table: Vec::new(),
            gpu_tables: Vec::new(),
        }
    }

    pub fn finish(self) -> String {
        printable(&self.text)
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        self.text += line.as_ref();
        self.text.push('\n');
    }

    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    /// A row whose value is unknown is left out.
    pub fn row(&mut self, label: &str, value: impl Into<Option<String>>) {
        if let Some(value) = value.into() {
            self.wrap(&format!("  {label:LABEL_WIDTH$}"), &value);
            self.rows.push((label.into(), value));
        }
    }

    /// Aligns the first `left` columns to the left, and the others to the right.
    pub fn columns(&mut self, rows: &[Vec<String>], left: usize) {
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
        let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).filter_map(width).collect();
        for row in rows {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
                if column < left { format!("  {cell:width$}") } else { format!("  {cell:>width$}") }
            });
            self.line(cells.collect::<String>().replace('\n', " ").trim_end());
        }
    }

    pub fn bullet(&mut self, text: &str) {
        self.wrap("  - ", text);
    }

    pub fn wrap(&mut self, lead: &str, text: &str) {
        let indent = lead.chars().count();
        let mut line = lead.to_string();
        for word in text.split(' ') {
            let length = line.chars().count();
            if length > indent && length + word.chars().count() > WIDTH {
                self.line(line.trim_end());
                line = " ".repeat(indent);
            }
            line += word;
            line.push(' ');
        }
        self.line(line.trim_end());
    }

    pub fn metric(&self, name: &str) -> Option<f64> {
        self.record.metrics.get(name)
    }

    pub fn shown(&self, name: &str, show: impl Fn(f64) -> String) -> Option<String> {
        self.metric(name).map(show)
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
        let count = |name, what| self.shown(name, |n| format!("{} {what}", show_count(n as u64)));
        let requests = [
            count("http_requests", "sent"),
            count("retries", "of them repeats"),
            count("throttled_requests", "throttled"),
        ];
        self.row("Requests", joined(requests));
        self.latency_row("First byte", "first_byte");
    }

    pub fn client_row(&mut self) {
        let client = &self.record.client;
        let parts = [
            Some(format!("{} CPU-s", show_number(client.cpu_seconds))),
            self.shown("cpu_seconds_per_gib", |cost| format!("{} a GiB", show_seconds(cost))),
            self.shown("cpu_cores", |cores| format!("{} cores", show_number(cores))),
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
