//! Workflows in CIJOE's format: read, checked, and run here or over SSH. Internal: no stable API.
//!
//! A `Document` and a `Config` give a `Plan`, whose actions a `Runner` carries out and notes in a `State`.

mod config;
mod document;
pub mod metric;
mod output;
pub mod page;
mod plan;
mod run;
pub mod shipped;
mod state;
mod template;
mod transport;

pub use config::Config;
pub use document::Document;
pub use output::{Folder, PAGE};
pub use plan::{Catalog, Command, Flag, Kind, Plan, built_in_steps};
pub use run::{Caller, Runner};
pub use state::{Outcome, State};
pub use transport::answer_prompt;

/// `true`, `yes`, `on` and `1` mean the same.
fn truth(value: &serde_json::Value) -> Option<bool> {
    feedbench_core::units::parse_switch(&text_of(value)).ok()
}

fn text_of(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
