//! Each kind of action, on its step's target.

use super::log::Log;
use super::{Runner, own_files, watcher};
use crate::config::INITIATOR;
use crate::output::ARTIFACTS;
use crate::plan::{Action, Invocation, Party, Script, Source};
use crate::state::{Command, Outcome};
use crate::transport::{Ending, Target};
use feedbench_core::suggest::shell_word;
use feedbench_core::units::show_seconds;
use feedbench_core::{Error, ErrorKind, Result, clock, secrets};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);

fn quoted(words: &[String]) -> String {
    words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
}

/// As `"$@"`, no word can be taken for anything but text.
fn call(words: &[String]) -> String {
    format!("set -- {}; \"$@\"", quoted(words))
}

fn at_home(path: &Path) -> PathBuf {
    let inside = path.strip_prefix("~").ok().zip(std::env::home_dir());
    inside.map_or(path.into(), |(rest, home)| home.join(rest))
}

fn on_path(folder: &str) -> String {
    format!("export PATH={}:\"$PATH\"\n", shell_word(folder))
}

impl Runner<'_> {
    pub(super) fn target(&mut self, step: usize) -> Result<&mut Target> {
        let name = if self.stays_here { INITIATOR } else { &self.plan.steps[step].transport };
        self.targets.reach(name, &watcher(self.caller, self.deadline))
    }

    pub(super) fn act(&mut self, step: usize, action: &Action) -> Result<()> {
        let watch = watcher(self.caller, self.deadline);
        let artifacts = self.folder.path.join(ARTIFACTS);
        watch()?;
        match action {
            Action::Shell(command) => {
                let target = self.target(step)?;
                let binary =
                    command.contains("feedbench ").then(|| target.binary(&watch)).transpose()?;
                let path = binary
                    .as_deref()
                    .and_then(|path| path.rsplit_once('/'))
                    .map(|parts| on_path(parts.0));
                // As in CIJOE.
                let shell = if target.is_here() { "/bin/sh" } else { "\"${SHELL:-sh}\"" };
                self.execute(
                    step,
                    command,
                    &format!("{}{shell} -c -- {}", path.unwrap_or_default(), shell_word(command)),
                )
            }
            Action::ShellHere(command) => {
                self.stays_here = true;
                let done = self.act(step, &Action::Shell(command.clone()));
                self.stays_here = false;
                done
            }
            Action::Program(words) => {
                self.execute(step, &quoted(&secrets::mask_arguments(words)), &call(words))
            }
            Action::Feedbench(invocation) => self.invoke(step, invocation),
            Action::Compare(invocation, parties) => {
                let invocation = self.comparison(invocation, parties)?;
                self.stays_here = true;
                let done = self.invoke(step, &invocation);
                self.stays_here = false;
                done
            }
            Action::Script(script, arguments) => self.script(step, script, arguments),
            Action::Wait { up, limit } => self.wait(step, *up, *limit),
            Action::Get { from, to } => {
                self.target(step)?.get(from, &artifacts.join(at_home(to)), &watch)
            }
            Action::Put { from, to } => {
                let source = Some(artifacts.join(at_home(from)))
                    .filter(|path| path.exists())
                    .unwrap_or(from.clone());
                self.target(step)?.put(&source, to, &watch)
            }
            Action::Report { earlier, to } => {
                self.earlier_results =
                    earlier.clone().filter(|path| path.is_dir()).or(self.earlier_results.take());
                let own: Vec<PathBuf> =
                    self.state.results().map(|name| self.folder.path.join(name)).collect();
                let places = if own.is_empty() {
                    self.earlier_results.iter().cloned().collect()
                } else {
                    own
                };
                let name = own_files::default_report(to);
                name.iter().try_for_each(|name| self.check_own(name))?;
                self.caller.report(&places, &artifacts.join(to))?;
                name.iter().try_for_each(|name| self.note_as_own(name))
            }
        }
    }

    /// Runs `body`, and notes it as `shown`.
    fn execute(&mut self, step: usize, shown: &str, body: &str) -> Result<()> {
        let caller = self.caller;
        let watch = watcher(self.caller, self.deadline);
        self.target(step)?;
        let own = &mut self.state.steps[step];
        let stem = format!("{}/cmd_{:02}", own.id, own.commands.len() + 1);
        let shown = secrets::mask(shown);
        own.commands.push(Command {
            cmd: shown.clone(),
            begin: clock::unix_seconds(),
            output: format!("{stem}.output"),
            ..Command::default()
        });
        self.folder.save(&mut self.state, false)?;
        caller.show(format!("$ {shown}\n").as_bytes());
        let show = |output: &[u8]| caller.show(output);
        let mut log = Log::create(&self.folder.path.join(format!("{stem}.output")), &show)?;
        // As in CIJOE, a value may use other variables.
        let exports: String = self
            .config
            .env
            .iter()
            .map(|(name, value)| format!("export {name}=\"{}\"\n", escaped(value)))
            .collect();
        let began = Instant::now();
        let ending = self.target(step)?.run(&(exports + body), &mut |bytes| log.add(bytes), &watch);
        let last_lines = log.finish();

        let command = self.state.steps[step].commands.last_mut().expect("it was just added");
        command.err = if let Ok(Ending::Code(code)) = ending { Some(code) } else { None };
        command.elapsed = began.elapsed().as_secs_f64();
        command.is_done = true;
        self.folder.write(
            &format!("{stem}.state"),
            &serde_json::to_vec_pretty(command).expect("it is plain data"),
            false,
        )?;
        match (ending?, last_lines?) {
            (Ending::Code(0), _) => Ok(()),
            (Ending::Code(code), lines) => Err(Error::failed(
                lines
                    .iter()
                    .fold(format!("exit code {code}"), |text, line| format!("{text}\n  {line}")),
            )),
            // A reboot.
            (Ending::Lost(_), _) if self.may_reboot => Ok(()),
            (Ending::Lost(why), _) => {
                Err(Error::failed(format!("the connection was lost. {why}").trim_end()))
            }
        }
    }

    /// Returns the path of a file on the target that has these bytes.
    fn place(&mut self, step: usize, name: &str, bytes: &[u8]) -> Result<String> {
        let watch = watcher(self.caller, self.deadline);
        let folder = match self.target(step)? {
            target if target.is_here() => self.scratch.path().to_string_lossy().into(),
            target => target.cache(&watch).map(|cache| self.own_folder(&cache))?,
        };
        let path = format!("{folder}/{name}");
        self.target(step)?.write(&path, (bytes, bytes.len() as u64), &watch).map(|()| path)
    }

    fn script(&mut self, step: usize, script: &Script, arguments: &[String]) -> Result<()> {
        let name = script.path.file_name().unwrap_or_default().to_string_lossy();
        let path = match self.target(step)?.is_here() && script.is_as_saved {
            true => script.path.to_string_lossy().into(),
            false => self.place(step, &name, &script.text)?,
        };
        let shown = quoted(&secrets::mask_arguments(&[&[name.into()], arguments].concat()));
        self.execute(step, &shown, &call(&[&script.interpreter[..], &[path], arguments].concat()))
    }

    fn invoke(&mut self, step: usize, invocation: &Invocation) -> Result<()> {
        let watch = watcher(self.caller, self.deadline);
        let binary = self.target(step)?.binary(&watch)?;
        let mut options = Vec::new();
        if let Some(text) = self.config.for_commands().filter(|_| invocation.takes_config) {
            options.push(format!(
                "--config-file={}",
                self.place(step, "config.toml", text.as_bytes())?
            ));
        }
        let result =
            invocation.has_result.then(|| self.result_place(step, invocation)).transpose()?;
        options.extend(result.iter().flat_map(|(folder, name)| {
            [format!("--results-dir={folder}"), format!("--result-folder-name={name}")]
        }));
        let mut body = invocation.programs.as_deref().map(on_path).unwrap_or_default();
        if !self.config.devices.blacklist.is_empty() {
            body += &format!(
                "export PCI_BLACKLIST=\"${{PCI_BLACKLIST:-}} {}\"\n",
                self.config.devices.blacklist.join(" ")
            );
        }
        let shown =
            format!("feedbench {}", quoted(&feedbench_plan::uri::redact(invocation.words.clone())));
        let ran = self.execute(
            step,
            &shown,
            &(body + &call(&[vec![binary], invocation.words_with(options)].concat())),
        );
        let Some((folder, name)) = result else { return ran };
        // A command that failed may have made no folder.
        let fetched =
            self.fetch(step, &format!("{folder}/{name}"), invocation.collection.as_deref());
        ran.and(fetched)
    }

    /// Gives `compare` the folders of its steps' results, and puts its file among the artifacts.
    fn comparison(&self, invocation: &Invocation, parties: &[Party]) -> Result<Invocation> {
        let in_output = |name: &Path| self.folder.path.join(name).to_string_lossy().into_owned();
        let moved = |word: &String| match word.strip_prefix("--output=") {
            Some(file) => {
                let file = Path::new(ARTIFACTS).join(at_home(file.as_ref()));
                format!("--output={}", in_output(&file))
            }
            None => word.clone(),
        };
        let mut words: Vec<String> = invocation.words.iter().map(moved).collect();
        for Party { name, source } in parties {
            let folders = match source {
                Source::Folder => vec![name.clone()],
                Source::Step { place, cells } => {
                    let step = &self.state.steps[*place];
                    if step.outcome != Outcome::Passed || step.results.is_empty() {
                        let why = format!("the step {} has not passed with a result", step.name);
                        return Err(Error::failed(why));
                    }
                    let is_meant = |cell: &usize| cells.as_ref().is_none_or(|it| it.contains(cell));
                    let own = step.results.iter().enumerate().filter(|(cell, _)| is_meant(cell));
                    own.map(|(_, folder)| in_output(folder.as_ref())).collect()
                }
            };
            let name = secrets::mask(name);
            words.extend(folders.into_iter().flat_map(|it| ["--side".into(), name.clone(), it]));
        }
        Ok(Invocation { words, ..Invocation::default() })
    }

    fn wait(&mut self, step: usize, up: bool, limit: Duration) -> Result<()> {
        let watch = watcher(self.caller, self.deadline);
        let began = Instant::now();
        loop {
            let answer = self.targets.answers(&self.plan.steps[step].transport, &watch);
            let next = Instant::now() + PROBE_INTERVAL;
            watch()?;
            match answer {
                Err(error) if error.kind == ErrorKind::Input => return Err(error),
                answer if answer.is_ok() == up => return Ok(()),
                answer if began.elapsed() > limit => {
                    let why = answer.err().map_or("up".into(), |error| format!("down: {error}"));
                    return Err(Error::failed(format!(
                        "after {} the target is still {why}",
                        show_seconds(limit.as_secs_f64())
                    )));
                }
                _ => {}
            }
            while Instant::now() < next {
                watch()?;
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }
}

/// For double quotes, in which only `$NAME` and `${NAME}` keep their meaning.
fn escaped(value: &str) -> String {
    let is_name = |name: &str| name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    let is_variable = |rest: &str| match rest.strip_prefix('{').map(|rest| rest.split_once('}')) {
        Some(inner) => inner.is_some_and(|(name, _)| {
            is_name(name) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        }),
        None => is_name(rest),
    };
    let each = value.char_indices().map(|(at, c)| match c {
        '$' if is_variable(&value[at + 1..]) => c.to_string(),
        '$' | '\\' | '"' | '`' => format!("\\{c}"),
        _ => c.to_string(),
    });
    each.collect()
}
