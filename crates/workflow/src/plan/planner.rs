//! Works a plan out of a document and checks it, before anything runs.

use super::matrix::{self, Cell};
use super::with::{Cause, Checked, Mistake, With};
use super::{
    Action, Catalog, Command, Invocation, Plan, Script, Setting, Step, built_in, comparing,
    duration, scripts,
};
use crate::document::{self, Body, Document};
use crate::template::{Templates, is_template};
use crate::{Config, text_of, truth};
use feedbench_core::{Error, Result, secrets, suggest};
use serde_json::{Map, Value};
use tempfile::NamedTempFile;

const MOST_MISTAKES_TOLD: usize = 20;

struct Planner<'a> {
    setting: Setting<'a>,
    templates: Templates,
    /// Lets a template that cannot be filled in pass.
    is_lenient: bool,
    unchecked: Vec<String>,
    config_file: Option<NamedTempFile>,
}

impl Plan {
    /// Steps that `chosen` leaves out are checked too, but need no configuration.
    pub fn new(
        document: &Document,
        config: &Config,
        catalog: &Catalog,
        chosen: &[String],
        is_lenient: bool,
    ) -> Result<Self> {
        let names: Vec<&str> = document.steps.iter().map(|step| step.name.as_str()).collect();
        if let Some(name) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
            return Err(suggest::unknown("step", name, &names).within(&document.origin));
        }
        let setting = Setting { document, config, catalog };
        let templates = Templates::new(&config.values, &config.left_out);
        let write = |text: String| {
            NamedTempFile::new().and_then(|file| std::fs::write(&file, text).map(|()| file))
        };
        let config_file = config
            .for_commands()
            .map(write)
            .transpose()
            .map_err(|error| Error::cannot("write a temporary file", error))?;
        let mut planner =
            Planner { config_file, setting, templates, is_lenient, unchecked: Vec::new() };
        let mut steps = Vec::new();
        let mut mistakes = Vec::new();
        for step in &document.steps {
            let is_chosen = chosen.is_empty() || chosen.contains(&step.name);
            planner.is_lenient = is_lenient || !is_chosen;
            match planner.step(step, &steps) {
                Ok(planned) => {
                    steps.push(Step { actions: planned.actions.filter(|_| is_chosen), ..planned })
                }
                Err(Mistake { key, error, .. }) => {
                    let error = document.at(&step.lines, &key, error.within(&step.name));
                    mistakes.push(error.to_string());
                    // A later step that names this one has made no mistake of its own.
                    let cells = vec!["a".into(), "b".into()];
                    steps.push(Step { name: step.name.clone(), cells, ..Step::default() });
                }
            }
        }
        let Planner { templates, unchecked, .. } = planner;
        if !mistakes.is_empty() {
            mistakes.truncate(MOST_MISTAKES_TOLD);
            return Err(Error::input(mistakes.join("\n")));
        }
        let doc = templates.text(&document.doc).unwrap_or(document.doc.clone());
        Ok(Self { doc, steps, unchecked })
    }
}

impl Planner<'_> {
    /// `None` if it needs a configuration that there is not.
    fn fill(&self, key: &str, value: &Value) -> Result<Option<Value>, Mistake> {
        let needs_config = |text: &str| is_template(text) && text.contains("config");
        match self.templates.value(value) {
            Err(error)
                if self.is_lenient
                    && needs_config(&value.to_string())
                    && !["syntax error", "limits"]
                        .iter()
                        .any(|word| error.to_string().contains(word)) =>
            {
                Ok(None)
            }
            filled => filled
                .map(Some)
                .map_err(|error| Mistake::at(key, crate::template::discreet(key, error))),
        }
    }

    /// Fills in the templates, and says whether that could be done for all.
    fn fill_all(
        &self,
        options: &Map<String, Value>,
    ) -> Result<(Map<String, Value>, bool), Mistake> {
        let mut values = Map::new();
        let mut is_whole = true;
        for (key, value) in options {
            let filled = self.fill(key, value)?;
            is_whole &= filled.is_some();
            secrets::learn(key, filled.as_ref().unwrap_or(&Value::Null));
            values.insert(key.clone(), filled.unwrap_or_default());
        }
        Ok((values, is_whole))
    }

    /// The actions of all cells, in order.
    fn cells(
        &self,
        name: &str,
        cells: &[Cell],
        step: &str,
        earlier: &[Step],
    ) -> Checked<Vec<Action>> {
        let mut all = Vec::new();
        for cell in cells {
            let labels = cell.labels.iter().cloned();
            let labels = labels.chain((!cell.labels.is_empty()).then(|| format!("step={step}")));
            let labels: Vec<String> = labels.map(|label| format!("--label={label}")).collect();
            for action in self.uses(name, &mut With::new(cell.options.clone()))? {
                all.push(match action {
                    Action::Feedbench(own) if own.words[0] == "compare" => {
                        comparing::action(own, earlier, self.setting.document)?
                    }
                    Action::Feedbench(own) if own.has_result => Action::Feedbench(Invocation {
                        words: own.words_with(labels.clone()),
                        ..own
                    }),
                    other => other,
                });
            }
        }
        Ok(all)
    }

    fn step(&mut self, step: &document::Step, earlier: &[Step]) -> Result<Step, Mistake> {
        let uses = if let Body::Uses(name) = &step.body { Some(name.clone()) } else { None };
        let mut planned = Step { name: step.name.clone(), uses, ..Step::default() };
        let when = step.when.as_ref().map(|when| self.fill("when", when)).transpose()?.flatten();
        let refuse_when =
            || Mistake::at("when", Error::input("when must come out as true or false"));
        let is_wanted = when.map_or(Ok(true), |when| truth(&when).ok_or_else(refuse_when))?;
        self.is_lenient |= !is_wanted;
        if let Some(timeout) =
            step.timeout.as_ref().map(|time| self.fill("timeout", time)).transpose()?.flatten()
        {
            planned.timeout =
                Some(duration(&text_of(&timeout)).map_err(|error| Mistake::at("timeout", error))?);
        }
        let (values, is_with_whole) = self.fill_all(&step.with)?;
        let (mut matrix, is_matrix_whole) = self.fill_all(&step.matrix)?;
        let mut is_whole = is_with_whole && is_matrix_whole;
        // Without the configuration, a stand-in lets the option's name be checked.
        let unknown = matrix.values_mut().filter(|values| values.is_null() && !is_matrix_whole);
        unknown.for_each(|values| *values = serde_json::json!(["1", "2"]));
        let mut with = With::new(values);
        let transport = with.text("transport")?.or(with.text("transport_name")?);
        let known = self.setting.config.transports();
        planned.transport = transport.unwrap_or(known[0].into());
        if !known.contains(&planned.transport.as_str()) && !self.is_lenient {
            return Err(Mistake::at(
                "transport",
                suggest::unknown("transport", &planned.transport, &known),
            ));
        }
        let actions = match &step.body {
            Body::Run(run) => {
                let lines = document::commands_of(run).into_iter().map(|line| {
                    self.fill(line.lines().next().unwrap_or_default(), &line.as_str().into())
                });
                let lines: Option<Vec<Value>> = lines.collect::<Result<_, _>>()?;
                is_whole &= lines.is_some();
                lines.iter().flatten().for_each(|line| secrets::learn("", line));
                Ok(lines.iter().flatten().map(|line| Action::Shell(text_of(line))).collect())
            }
            Body::Uses(name) => {
                planned.is_required = name == built_in::REQUIRE;
                let cells = matrix::cells(with.take_rest(), &matrix)?;
                let actions = self.cells(name, &cells, &step.name, earlier);
                if self.setting.catalog.find(name).is_some_and(Command::saves_results) {
                    planned.cells = cells.into_iter().map(|cell| cell.labels.join(", ")).collect();
                }
                planned.description = match actions.as_deref() {
                    Ok([Action::Script(script, _), ..]) => script.description(),
                    _ => built_in::listing().find(|step| step.0 == name).map(|step| step.1.into()),
                }
                .or_else(|| Some(self.setting.catalog.find(name)?.about.clone()));
                actions.and_then(|actions| self.check(&actions).map(|()| actions))
            }
        };
        if matches!(step.body, Body::Run(_)) {
            with.allow_only(&[])?;
        }
        match actions {
            Err(mistake)
                if mistake.cause == Cause::Name
                    || is_whole && !(self.is_lenient && mistake.cause == Cause::Configuration) =>
            {
                return Err(mistake);
            }
            Ok(actions) if is_whole => planned.actions = is_wanted.then_some(actions),
            _ => self.unchecked.extend(is_wanted.then(|| step.name.clone())),
        }
        Ok(planned)
    }

    fn check(&self, actions: &[Action]) -> Result<(), Mistake> {
        let config = self.config_file.as_ref().map(|file| file.path());
        actions.iter().try_for_each(|action| match action {
            Action::Feedbench(invocation) => invocation.check(self.setting.catalog, config),
            Action::Compare(invocation, _) => {
                let words = [&invocation.words[..], &["a".into(), "b".into()]].concat();
                Invocation { words, ..Invocation::default() }.check(self.setting.catalog, config)
            }
            _ => Ok(()),
        })
    }

    fn uses(&self, name: &str, with: &mut With) -> Result<Vec<Action>, Mistake> {
        let setting = &self.setting;
        let is_taken = built_in::find(name).is_some() || setting.catalog.find(name).is_some();
        // AiSIO's own scripts are no plain ones, and stay hidden.
        if let (true, Ok(Some(script))) =
            (is_taken, Script::find(name, setting.document.folder.as_deref()))
        {
            let path = script.path.display();
            let file = script.path.file_name().unwrap_or_default().display();
            let why = format!(
                "{name} is both feedbench's and the script {path}; write ./{file} for that, or rename it"
            );
            return Err(Mistake::of_name("uses", Error::input(why)));
        }
        if let Some(built_in) = built_in::find(name) {
            with.allow_only(built_in.keys)?;
            return (built_in.plan)(with, setting);
        }
        let values = with.take_rest();
        if let Some(command) = setting.catalog.find(name) {
            return command
                .invocation(values)
                .map(|invocation| vec![Action::Feedbench(invocation)]);
        }
        let refuse = |error| Mistake::of_name("uses", error);
        match Script::find(name, setting.document.folder.as_deref()).map_err(refuse)? {
            Some(script) => Ok(vec![Action::Script(script, scripts::arguments(&values))]),
            None => {
                let commands: Vec<String> =
                    setting.catalog.commands.iter().map(Command::name).collect();
                let own = scripts::names_in(setting.document.folder.as_deref());
                let known: Vec<&str> = built_in::listing()
                    .map(|step| step.0)
                    .chain(commands.iter().chain(&own).map(String::as_str))
                    .collect();
                let guess = suggest::nearest(name, &known)
                    .map_or("`feedbench workflow list` shows them".into(), |near| {
                        format!("did you mean '{near}'?")
                    });
                Err(refuse(Error::input(format!(
                    "'{name}' is not a command, built-in step or script beside the workflow; {guess}"
                ))))
            }
        }
    }
}
