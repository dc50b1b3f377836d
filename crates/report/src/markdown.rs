//! Findings and results as Markdown. What users typed stays text.

use crate::decision::{Bars, Decision, Standing};
use crate::requirements::Assessment;
use crate::sheet::Sheet;
use crate::terminal::printable;
use crate::text::NOT_OFFICIAL;
use crate::{Collection, Findings};

fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' => vec![' '],
        _ if "\\`*_[]<>|&~$".contains(c) => vec!['\\', c],
        _ => vec![c],
    };
    printable(text).chars().flat_map(escape).collect()
}

/// Text that begins a line, where a user's name could begin a heading, a list or a block of code.
fn paragraph(text: &str) -> String {
    let text = escaped(text.trim_start());
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
    let is_markup = rest.starts_with(['#', '-', '+', '=', '.', ')']);
    format!("{digits}{}{rest}", if is_markup { "\\" } else { "" })
}

/// `is_numeric` says which columns are aligned to the right.
fn table(headings: &[String], is_numeric: impl Fn(usize) -> bool, rows: &[Vec<String>]) -> String {
    let line = |cells: &[String]| {
        format!("| {} |\n", cells.iter().map(|it| escaped(it)).collect::<Vec<_>>().join(" | "))
    };
    let rule = (0..headings.len()).map(|at| if is_numeric(at) { "--:" } else { "---" }.into());
    let body: String = rows.iter().map(|row| line(row)).collect();
    line(headings) + &line(&rule.collect::<Vec<_>>()) + &body + "\n"
}

fn requirements(assessments: &[Assessment]) -> String {
    let mut rows = Vec::new();
    let mut commands = String::new();
    for Assessment { name, outcomes } in assessments {
        for it in outcomes {
            rows.push([name, &it.system, it.state.words(), &it.message].map(String::from).into());
            // No line can end an indented block, as one with a fence could.
            let lines = it.commands.iter().flat_map(|command| command.lines());
            commands.extend(lines.map(|line| format!("    {}\n", printable(line))));
        }
    }
    let headings = ["Requirement", "System", "Outcome", "Why"].map(String::from);
    let out = "## Requirements\n\n".to_string() + &table(&headings, |_| false, &rows);
    if commands.is_empty() { out } else { format!("{out}To show the rest:\n\n{commands}\n") }
}

fn standing(system: &Standing) -> String {
    let limits = system.limits.iter().flat_map(|(cause, advice)| [cause, advice]);
    let limits: Vec<&str> = limits.map(String::as_str).filter(|it| !it.is_empty()).collect();
    let trust = format!("Trust: {} {}", system.trust, system.reasons.join(" "));
    let lines = [format!("What limited it: {}", limits.join(" ")), trust];
    let lines = lines.iter().chain(&system.notes).map(|line| format!("  - {}\n", escaped(line)));
    format!("- **{}**\n{}", escaped(&system.name), lines.collect::<String>())
}

fn decision(decision: &Decision) -> String {
    let mut out =
        format!("## {}\n\n{}\n\n", escaped(&decision.title), paragraph(&decision.sentence));
    if decision.systems.is_empty() {
        return out;
    }
    let names = decision.systems.iter().map(|system| system.name.clone());
    let headings: Vec<String> = ["With 95% intervals".into()].into_iter().chain(names).collect();
    let row = |bars: &Bars| {
        let figures = bars.rows.iter().map(|bar| match &bar.interval {
            Some(interval) => format!("{} ({interval})", bar.value),
            None => bar.value.clone(),
        });
        [bars.definition.label.clone()].into_iter().chain(figures).collect()
    };
    let rows: Vec<_> = decision.charts.iter().chain(&decision.details).map(row).collect();
    out += &table(&headings, |column| column > 0, &rows);
    out.extend(decision.systems.iter().map(standing));
    out.extend(decision.cautions.iter().map(|it| format!("- Take care: {}\n", escaped(it))));
    out + "\n"
}

pub fn render(collection: &Collection, findings: &Findings) -> String {
    let mut out = String::new();
    if !findings.decisions.is_empty() || !findings.requirements.is_empty() {
        out += &format!("# {}\n\n", escaped(&findings.title));
    }
    out.extend(findings.decisions.iter().map(decision));
    if !findings.requirements.is_empty() {
        out += &requirements(&findings.requirements);
    }
    for (workload, sheet) in Sheet::by_workload(&collection.entries) {
        let rows = sheet.rows.iter().map(|row| row.iter().map(|cell| cell.shown()).collect());
        out += &format!("## {}\n\n", escaped(workload));
        out += &table(&sheet.columns, |at| sheet.is_numeric(at), &rows.collect::<Vec<_>>());
    }
    out.extend(
        collection.problems.iter().map(|problem| format!("Left out: {}\n\n", escaped(problem))),
    );
    out + NOT_OFFICIAL + "\n"
}
