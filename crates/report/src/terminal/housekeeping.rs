//! What `doctor` found, what `clean` removed and what `publish` sent.

use super::page::Page;
use feedbench_core::record::{Health, Status};
use feedbench_core::units::{show_plural, show_size};

pub fn doctor(page: &mut Page) {
    for diagnosis in &page.record.diagnoses {
        let health = match diagnosis.health {
            Health::Good => "ok",
            Health::Limited => "limited",
            Health::Unusable => "unusable",
        };
        let lead = format!("{health:10}{:15}", diagnosis.subject);
        page.wrap(&lead, &diagnosis.finding);
        if let Some(remedy) = &diagnosis.remedy {
            page.wrap(&" ".repeat(lead.len()), remedy);
        }
    }
}

pub fn clean(page: &mut Page) {
    let record = page.record;
    if record.phases.is_empty() && record.status == Status::Completed {
        page.line(format!("Nothing in {} was made by feedbench.", page.plan_text("folder")));
    }
    for folder in &record.phases {
        let count = |name| folder.metrics.get(name).unwrap_or(0.0) as u64;
        let verb = if record.dry_run { "Would remove" } else { "Removed" };
        let kept = match count("kept") {
            0 => String::new(),
            kept => format!(", leaving {} that may be someone else's", show_plural(kept, "item")),
        };
        page.line(format!(
            "{verb} {} from {}{kept}.",
            show_plural(count("files"), "file"),
            folder.name
        ));
    }
}

pub fn publish(page: &mut Page) {
    let record = page.record;
    let figure = |name| record.metrics.get(name).unwrap_or(0.0);
    page.line(format!(
        "{} {}, {}, to {}",
        if record.dry_run { "Would publish" } else { "Published" },
        show_plural(figure("files") as u64, "file"),
        show_size(figure("bytes")),
        record.output_location.as_deref().unwrap_or_default()
    ));
}
