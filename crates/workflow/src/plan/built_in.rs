//! The steps that are no command of feedbench's: CIJOE's own, and the table of all.

use super::with::{Checked, Mistake, With, switch};
use super::{Action, Setting, aisio, duration};
use crate::text_of;
use feedbench_core::suggest;
use feedbench_core::suggest::shell_word;

pub const REQUIRE: &str = "require";

pub struct BuiltIn {
    name: &'static str,
    about: &'static str,
    pub keys: &'static [&'static str],
    pub plan: fn(&mut With, &Setting) -> Checked<Vec<Action>>,
}

pub const fn step(
    name: &'static str,
    about: &'static str,
    keys: &'static [&'static str],
    plan: fn(&mut With, &Setting) -> Checked<Vec<Action>>,
) -> BuiltIn {
    BuiltIn { name, about, keys, plan }
}

const OWN: [BuiltIn; 6] = [
    step(
        REQUIRE,
        "End the workflow unless the target has these programs and paths, or is root",
        &["programs", "paths", "root"],
        require,
    ),
    step("core.cmdrunner", "Run commands, as run does", &["commands"], |with, _| {
        Ok(with.list("commands").into_iter().map(Action::Shell).collect())
    }),
    step(
        "core.wait_for_transport",
        "Wait until the target is down, or up again",
        &["state", "timeout"],
        wait,
    ),
    step("core.get", "Copy a file or folder from the target", &["src", "dst"], |with, _| {
        Ok(vec![Action::Get { from: with.needed("src")?, to: with.or("dst", ".")?.into() }])
    }),
    step("core.put", "Copy a file or folder to the target", &["src", "dst"], |with, _| {
        Ok(vec![Action::Put { from: with.needed("src")?.into(), to: with.or("dst", ".")? }])
    }),
    step(
        "core.repository_prep",
        "Clone or update each [NAME.repository] of the configuration",
        &["depth", "single_branch", "recursive"],
        repositories,
    ),
];

fn all() -> impl Iterator<Item = &'static BuiltIn> {
    OWN.iter().chain(&aisio::STEPS)
}

/// Their names, and what they do.
pub fn listing() -> impl Iterator<Item = (&'static str, &'static str)> {
    all().map(|step| (step.name, step.about))
}

pub fn find(name: &str) -> Option<&'static BuiltIn> {
    all().find(|step| step.name == name)
}

fn wait(with: &mut With, _: &Setting) -> Checked<Vec<Action>> {
    let state = with.or("state", "up")?;
    if !["up", "down"].contains(&state.as_str()) {
        return Err(Mistake::at("state", suggest::unknown("state", &state, &["up", "down"])));
    }
    let limit =
        duration(&with.or("timeout", "60")?).map_err(|error| Mistake::at("timeout", error))?;
    Ok(vec![Action::Wait { up: state == "up", limit }])
}

/// Names all that is missing, and not just the first.
fn require(with: &mut With, _: &Setting) -> Checked<Vec<Action>> {
    let test = |condition: String, lack: String| {
        format!("{condition} || {{ printf '%s\\n' {}; lacks=1; }}", shell_word(&lack))
    };
    let mut lines = Vec::new();
    if with.switch("root")? {
        lines.push(test("[ \"$(id -u)\" = 0 ]".into(), "This needs root.".into()));
    }
    for program in with.list("programs") {
        lines.push(test(
            format!("command -v -- {}", shell_word(&program)),
            format!("This needs {program} on the PATH."),
        ));
    }
    for path in with.list("paths") {
        lines.push(test(format!("[ -e {} ]", shell_word(&path)), format!("This needs {path}.")));
    }
    lines.push("exit ${lacks:-0}".into());
    Ok(vec![Action::Shell(lines.join("\n"))])
}

fn repositories(with: &mut With, setting: &Setting) -> Checked<Vec<Action>> {
    let depth = with.text("depth")?;
    let single = with.switch("single_branch")?;
    let recursive = with.text("recursive")?.map_or(Ok(true), |text| switch("recursive", &text))?;
    let mut actions = Vec::new();
    for (name, table) in setting.config.values.as_object().into_iter().flatten() {
        let Some(repository) = table.get("repository") else { continue };
        let word = |key: &str| repository.get(key).map(|value| shell_word(&text_of(value)));
        let is_set = |key: &str, usual| repository.get(key).and_then(crate::truth).unwrap_or(usual);
        let (remote, path) = word("remote")
            .zip(word("path"))
            .ok_or_else(|| Mistake::lacking(&format!("remote and path in [{name}.repository]")))?;
        let mut commands = Vec::new();
        let depth = word("depth")
            .or(depth.as_deref().map(shell_word))
            .map_or(String::new(), |depth| format!(" --depth={depth}"));
        let single = if is_set("single_branch", single) {
            " --single-branch"
        } else {
            " --no-single-branch"
        };
        commands.push(format!("if [ -e {path}/.git ]; then git -C {path} fetch --all --tags{depth}; else git clone{depth}{single} -- {remote} {path}; fi"));
        commands.extend(
            word("branch")
                .or(word("tag"))
                .map(|version| format!("git -C {path} checkout {version} --")),
        );
        commands.extend(word("branch").map(|_| format!("git -C {path} pull --ff-only")));
        commands.extend(
            is_set("recursive", recursive)
                .then(|| format!("git -C {path} submodule update --init --recursive")),
        );
        commands.push(format!("git -C {path} describe --always --tags"));
        actions.extend(commands.into_iter().map(if is_set("run_local", false) {
            Action::ShellHere
        } else {
            Action::Shell
        }));
    }
    Ok(actions)
}
