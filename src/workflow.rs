//! The `workflow` commands: finds the files, runs the steps, and leaves a record and a report.

use crate::cli::ReportFlags;
use crate::cli::workflow::{Command, RunFlags, Source, catalog, check};
use crate::publishing::Delivery;
use crate::results;
use crate::{console, saved};
use feedbench_core::record::{Metrics, Phase, Record};
use feedbench_core::units::show_plural;
use feedbench_core::{Error, Result, suggest};
use feedbench_harness::Job;
use feedbench_harness::flags::read_settings_file;
use feedbench_report::{Collection, Findings, html, terminal};
use feedbench_workflow::{
    Caller, Config, Document, Folder, Outcome, PAGE, Plan, Runner, State, built_in_steps, metric,
    page, shipped,
};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

const USUAL_CONFIG: &str = "cijoe-config.toml";

pub fn execute(command: Command) -> Result<u8> {
    let text = match command {
        Command::Run(flags) => return run(&flags).map(|()| 0),
        Command::Check { words } => return check(&words, None).map(|()| 0),
        Command::Lint(source) => lint(&source)?,
        Command::List { workflow: None } => listing(),
        Command::List { workflow: Some(path) } => {
            let document = find(&path)?;
            let steps: Vec<&str> = document.steps.iter().map(|step| step.name.as_str()).collect();
            terminal::printable(&format!(
                "{}\n\nSteps: {}\n",
                document.doc.trim(),
                steps.join(", ")
            ))
        }
        Command::Show { name } => shipped::find(&name)
            .ok_or_else(|| suggest::unknown("workflow", &name, &shipped::names()))?
            .into(),
    };
    console::print(std::io::stdout(), &text).map(|()| 0)
}

/// A file comes before a shipped workflow of its name.
fn find(path: &Path) -> Result<Document> {
    let name = path.to_string_lossy();
    if path.is_file() || name.contains('/') {
        let folder =
            std::path::absolute(path).ok().and_then(|path| path.parent().map(PathBuf::from));
        return Document::read(&read_settings_file("the workflow", path)?, &name, folder);
    }
    let unknown =
        || suggest::unknown("workflow", &name, &shipped::names()).within("there is no such file");
    Document::read(shipped::find(&name).ok_or_else(unknown)?.as_bytes(), &name, None)
}

fn config_files(source: &Source) -> Result<Vec<(String, Vec<u8>)>> {
    let usual =
        std::env::var_os("CIJOE_DEFAULT_CONFIG")
            .map(PathBuf::from)
            .or(Path::new(USUAL_CONFIG).is_file().then(|| USUAL_CONFIG.into()));
    let usual = usual
        .filter(|_| source.config.is_empty())
        .inspect(|path| console::tell(&format!("Using {}", path.display())));
    source
        .config
        .iter()
        .chain(&usual)
        .map(|path| Ok((path.display().to_string(), read_settings_file("--config", path)?)))
        .collect()
}

fn lint(source: &Source) -> Result<String> {
    let document = find(&source.workflow)?;
    let files = config_files(source)?;
    let plan = Plan::new(
        &document,
        &Config::merge(&document, &files)?,
        &catalog(),
        &source.steps,
        files.is_empty(),
    )?;
    let unchecked = match &plan.unchecked[..] {
        [] => String::new(),
        names => format!(
            "Only the keys of {} were checked; give -c to check their values.\n",
            names.join(", ")
        ),
    };
    Ok(terminal::printable(&format!(
        "{}: no mistake in {}.\n{unchecked}",
        document.origin,
        show_plural(plan.steps.len() as u64, "step")
    )))
}

fn listing() -> String {
    let row = |name: &str, about: &str| format!("  {name:<31} {about}\n");
    let describe = |name: &&str| {
        let document =
            shipped::find(name).and_then(|text| Document::read(text.as_bytes(), name, None).ok());
        row(
            name,
            document.as_ref().and_then(|document| document.doc.lines().next()).unwrap_or_default(),
        )
    };
    format!(
        "Shipped workflows\n{}\nCommands that a step can use\n{}\nBuilt-in steps, most of them for workflows that were written for the CIJOE test runner\n{}",
        shipped::names().iter().map(describe).collect::<String>(),
        catalog()
            .commands
            .iter()
            .map(|command| row(&command.name(), &command.about))
            .collect::<String>(),
        built_in_steps().map(|(name, about)| row(name, about)).collect::<String>(),
    )
}

struct Terminal {
    monitor: bool,
    signalled: Arc<AtomicBool>,
}

impl Caller for Terminal {
    fn tell(&self, text: &str) {
        console::tell(text);
    }

    fn show(&self, output: &[u8]) {
        if self.monitor {
            // Nobody may be reading any more, and that is no reason to stop.
            let _ = std::io::stderr().write_all(output);
        }
    }

    fn is_interrupted(&self) -> bool {
        self.signalled.load(Ordering::Relaxed)
    }

    fn report(&self, places: &[PathBuf], file: &Path) -> Result<()> {
        let _ = file.parent().map(std::fs::create_dir_all);
        ReportFlags::to_file(places, file).execute().map(drop)
    }
}

fn describe(state: &State, record: &mut Record) {
    record.workload = "workflow".into();
    record.command = "run".into();
    record.plan = serde_json::json!({"workflow": state.workflow, "tag": state.tag, "results": state.results().collect::<Vec<_>>()});
    record.metrics = Metrics::default()
        .with(metric::STEPS, state.steps.len() as u64)
        .with(metric::STEPS_PASSED, state.status.passed)
        .with(metric::STEPS_FAILED, state.status.failed)
        .with(metric::STEPS_SKIPPED, state.status.skipped);
    for step in &state.steps {
        let kind = format!("step {}", step.outcome.word());
        let counted = step.outcome == Outcome::Passed;
        record.phases.push(Phase {
            kind,
            name: step.name.clone(),
            counted,
            seconds: step.status.elapsed,
            metrics: Metrics::default(),
        });
    }
}

fn summary(state: &State, results: &Collection) -> String {
    let answers =
        results.entries.iter().filter(|_| results.entries.len() <= html::MOST_SECTIONS).map(
            |entry| {
                format!(
                    "  {}: {}\n",
                    entry.source.rsplit('/').next().unwrap_or_default(),
                    terminal::answer(&entry.record, entry.description)
                )
            },
        );
    terminal::printable(&format!(
        "{}: {}.\n{}",
        state.workflow,
        state.summary(),
        answers.collect::<String>()
    ))
}

fn run(flags: &RunFlags) -> Result<()> {
    let document = find(&flags.source.workflow)?;
    let destination = flags.destination()?;
    let config = Config::merge(&document, &config_files(&flags.source)?)?;
    let plan = Plan::new(&document, &config, &catalog(), &flags.source.steps, false)?;
    let id = format!(
        "{}-{}",
        jiff::Timestamp::now().strftime("%Y%m%d_%H%M%S"),
        results::unique_ending()
    );
    let mut job = Job::default();
    crate::introduce(&mut job.record, destination.as_ref());
    let (folder, earlier) = match flags.resume {
        true => Folder::reopen(&flags.output).map(|(folder, state)| (folder, Some(state)))?,
        false => {
            let (folder, archived) = Folder::create(&flags.output)?;
            archived.inspect(|place| {
                console::tell(&format!("Moved the earlier output to {}", place.display()))
            });
            (folder, None)
        }
    };
    let deliver = |output| {
        Delivery::named(&flags.output, format!("workflow-{id}"), output)
            .and_then(|mut delivery| delivery.prove().map(|()| delivery))
    };
    let delivery = destination.as_ref().map(deliver).transpose()?;
    job.record.output_location = delivery.as_ref().map(|delivery| delivery.location().into());
    let caller =
        Terminal { monitor: flags.monitor, signalled: crate::supervisor::catch_signals()? };
    let mut runner = Runner::new(&plan, &config, &folder, &caller, id.clone())?;
    earlier.map(|state| runner.resume(state)).transpose()?;
    runner.state.tag = flags.tag.clone().or(runner.state.tag);
    let outcome = runner.run(&document);

    let state = &runner.state.clone();
    describe(state, &mut job.record);
    let (record, outcome) = job.conclude(outcome);
    let places: Vec<PathBuf> = state.results().map(|name| flags.output.join(name)).collect();
    let found = saved::load(&places, html::MOST_SECTIONS).unwrap_or_default();
    let preface = page::render(state, &runner.shown_config(), &folder.path);
    let report =
        html::render_below(Some(&state.workflow), &preface, &found, &Findings::of(&found, &[]));
    let saved = runner.conclude(&report, &results::json(&record));
    let shown = console::print(
        std::io::stdout(),
        &if flags.json { results::json(&record) } else { summary(state, &found) },
    );
    if saved.is_ok() {
        console::tell(&format!("Report: {}", flags.output.join(PAGE).display()));
    }
    let published = delivery.filter(|_| saved.is_ok()).map_or(Ok(()), Delivery::after_run);
    if let (Err(_), Err(also)) = (&outcome, &published) {
        console::tell_error(also);
    }
    let last = state.steps.iter().rfind(|step| step.outcome != Outcome::Skipped);
    let advise = |error: Error| match last.map(|step| step.outcome) {
        Some(Outcome::Passed) => error,
        _ => error.and_then_say(
            "The same command with --resume goes on after the last step that passed.",
        ),
    };
    outcome.map_err(advise).and(saved).and(shown).and(published)
}
