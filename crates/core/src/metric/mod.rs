//! Metrics as types. Each is declared once, with its unit, its direction and its definition, and
//! the tables of the manual are generated from those declarations.

mod common;

pub use common::*;

use crate::Result;
use crate::units::{self, show_count, show_number, show_rate, show_seconds, show_size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A count or a ratio.
    Number,
    /// 1 for yes, and 0 for no.
    Flag,
    PerSecond,
    Bytes,
    BytesPerSecond,
    Seconds,
    Hertz,
    Percent,
    /// A percentage that is held against a threshold, so that it is never rounded up.
    Utilization,
}

/// Which way a figure must move for the storage to have done better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Better {
    Higher,
    Lower,
    Neither,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metric {
    /// Names the part of the work that the figure is of, such as `option1_`. It is usually empty.
    pub prefix: &'static str,
    pub name: &'static str,
    pub unit: Unit,
    pub better: Better,
    /// A whole sentence.
    pub definition: &'static str,
}

/// Metrics that the manual lists under one heading.
pub struct Table {
    pub heading: &'static str,
    pub metrics: &'static [Metric],
}

/// Declares a constant for each metric, and `TABLES` with them all.
#[macro_export]
macro_rules! metrics {
    ($($heading:literal {
        $($constant:ident = $name:literal, $unit:ident, $better:ident, $definition:literal;)*
    })*) => {
        $($(
            #[doc = $definition]
            pub const $constant: $crate::metric::Metric = $crate::metric::Metric {
                prefix: "",
                name: $name,
                unit: $crate::metric::Unit::$unit,
                better: $crate::metric::Better::$better,
                definition: $definition,
            };
        )*)*

        pub const TABLES: &[$crate::metric::Table] =
            &[$($crate::metric::Table { heading: $heading, metrics: &[$($constant),*] }),*];
    };
}

impl Unit {
    /// Reads a figure as people write it, such as `20 ms`, `95%` or `1.5 GiB/s`.
    pub fn parse(self, text: &str) -> Result<f64> {
        let text = text.trim();
        let without = |ending| text.strip_suffix(ending).unwrap_or(text);
        match self {
            Self::Bytes => units::parse_fractional_size(text),
            Self::BytesPerSecond => units::parse_rate(text),
            Self::Seconds => units::parse_seconds(text),
            Self::Percent | Self::Utilization => units::parse_percent(text),
            Self::Number | Self::Flag | Self::PerSecond | Self::Hertz => {
                units::parse_amount(without("/s"))
            }
        }
    }

    pub fn show(self, value: f64) -> String {
        match self {
            Self::Bytes => show_size(value),
            Self::BytesPerSecond => show_rate(value),
            Self::Seconds if value > 0.0 && value < 1e-6 => {
                format!("{} ns", show_number(value * 1e9))
            }
            Self::Seconds => show_seconds(value),
            Self::Hertz => format!("{} GHz", show_number(value / 1e9)),
            Self::Percent => format!("{value:.1}%"),
            Self::Utilization => format!("{:.1}%", (value * 10.0 + 1e-6).floor() / 10.0),
            Self::Number | Self::Flag | Self::PerSecond if value.fract() == 0.0 => {
                show_count(value as u64)
            }
            Self::Number | Self::Flag | Self::PerSecond => show_number(value),
        }
    }
}

impl Metric {
    /// The same metric, of the part of the work that `prefix` names.
    pub const fn behind(self, prefix: &'static str) -> Self {
        Self { prefix, ..self }
    }

    /// What it is called in a record.
    pub fn key(self) -> String {
        [self.prefix, self.name].concat()
    }

    pub fn show(self, value: f64) -> String {
        self.unit.show(value)
    }

    /// Looks in `tables`, and then among the metrics that all workloads share.
    pub fn find(name: &str, tables: &[Table]) -> Option<Self> {
        let mut all = tables.iter().chain(TABLES).flat_map(|table| table.metrics);
        all.find(|metric| metric.name == name).copied()
    }
}
