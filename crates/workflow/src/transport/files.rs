//! Files to and from a target, as streams through its shell.

use super::{Target, Watch};
use feedbench_core::suggest::shell_word;
use feedbench_core::{Error, Result};
use feedbench_host::child::{end_with_us, in_own_session};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::process::{ChildStdin, Stdio};
use std::time::Duration;

/// Comes after whatever a login prints.
const MARK: &str = "feedbench-stream";

impl Target {
    /// Runs `code`, while `work` writes its input and reads its output.
    fn exchange<T: Send>(
        &self,
        code: &str,
        watch: Watch,
        work: impl FnOnce(ChildStdin, &mut dyn BufRead) -> io::Result<T> + Send,
    ) -> Result<T> {
        let failed = |error| Error::cannot("run a shell", error);
        let mut shell = self.shell_with(&format!("printf '\\n{MARK}\\n'; {code}"));
        let mut log = tempfile::tempfile().map_err(failed)?;
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone().map_err(failed)?);
        let mut child = in_own_session(end_with_us(&mut shell)).spawn().map_err(failed)?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are pipes");
        let (done, watched) = std::thread::scope(|scope| {
            let worker = feedbench_host::limits::spawn_in(scope, || {
                let mut output = BufReader::new(output);
                (&mut output)
                    .split(b'\n')
                    .map_while(Result::ok)
                    .find(|line| line == MARK.as_bytes());
                let done = work(input, &mut output)?;
                io::copy(&mut output, &mut io::sink()).map(|_| done)
            });
            let worker = worker.map_err(failed)?;
            let mut watched = Ok(());
            while !worker.is_finished() {
                watched = watched.and_then(|()| watch()).inspect_err(|_| drop(child.kill()));
                std::thread::sleep(Duration::from_millis(2));
            }
            Ok::<_, Error>((worker.join().expect("copying does not panic"), watched))
        })?;
        let status = child.wait().map_err(failed)?;
        let mut said = String::new();
        let _ = log.rewind().and_then(|()| log.take(2000).read_to_string(&mut said));
        match (watched, done) {
            (Err(error), _) => Err(error),
            (_, Ok(done)) if status.success() => Ok(done),
            (_, Err(error))
                if status.success()
                    || error.kind() != io::ErrorKind::BrokenPipe && said.is_empty() =>
            {
                Err(Error::failed(error.to_string()))
            }
            _ if said.trim().is_empty() => {
                Err(Error::failed(format!("the shell there ended with {status}")))
            }
            _ => Err(Error::failed(said.trim())),
        }
    }

    /// What `code` prints.
    pub fn ask(&self, code: &str, watch: Watch) -> Result<String> {
        self.exchange(code, watch, |_, output| io::read_to_string(output.take(1 << 16)))
            .map(|text| text.trim_end().into())
    }

    /// As a file that only the user can read and run, whole or not at all.
    pub fn write(
        &self,
        path: &str,
        (mut bytes, len): (impl Read + Send, u64),
        watch: Watch,
    ) -> Result<()> {
        let folder = shell_word(path.rsplit_once('/').map_or(".", |parts| parts.0));
        let file = shell_word(path);
        let draft = format!("{file}.$$");
        let code = format!(
            "umask 077; mkdir -p {folder} && cat >{draft} && [ $(wc -c <{draft}) = {len} ] && chmod u+x {draft} && mv {draft} {file} || {{ rm -f {draft}; exit 1; }}"
        );
        self.exchange(&code, watch, |mut input, _| io::copy(&mut bytes, &mut input).map(drop))
            .map_err(|error| error.within(format!("cannot write {path}")))
    }

    /// As `cp -r` does: into `to` if that is a folder, and else as it.
    pub fn get(&self, from: &str, to: &Path, watch: Watch) -> Result<()> {
        let refuse =
            |why: String| Error::failed(format!("cannot copy {from} to {}: {why}", to.display()));
        let (source, name) = split(from).ok_or_else(|| refuse("it has no name".into()))?;
        let to = if to.is_dir() || to.as_os_str().as_encoded_bytes().ends_with(b"/") {
            to.join(name)
        } else {
            to.into()
        };
        let parent = to.parent().unwrap_or(".".as_ref());
        let landing = std::fs::create_dir_all(parent)
            .and_then(|()| tempfile::tempdir_in(parent))
            .map_err(|error| refuse(error.to_string()))?;
        let code = format!(
            "cd -- {} && tar -chf - {}",
            path_word(source),
            shell_word(&format!("./{name}"))
        );
        self.exchange(&code, watch, |_, output| tar::Archive::new(output).unpack(landing.path()))
            .map_err(|error| error.within(format!("cannot copy {from}")))?;
        feedbench_host::output::move_over(&landing.path().join(name), &to)
            .map_err(|error| refuse(error.to_string()))
    }

    /// Likewise.
    pub fn put(&self, from: &Path, to: &str, watch: Watch) -> Result<()> {
        let refuse = |why: String| Error::failed(format!("cannot copy {}: {why}", from.display()));
        let is_folder = from.metadata().map_err(|error| refuse(error.to_string()))?.is_dir();
        let into = to.ends_with('/')
            || self.ask(&format!("[ ! -d {} ] || echo folder", path_word(to)), watch)? == "folder";
        let own = from.file_name().and_then(|name| name.to_str()).map(|name| (to, name));
        let (folder, name) =
            if into { own } else { split(to) }.ok_or_else(|| refuse("it has no name".into()))?;
        let code = format!("mkdir -p -- {0} && cd -- {0} && tar -xof -", path_word(folder));
        let pack = |input: ChildStdin, _: &mut dyn BufRead| {
            let mut archive = tar::Builder::new(input);
            if is_folder {
                archive.append_dir_all(name, from)
            } else {
                archive.append_path_with_name(from, name)
            }?;
            archive.into_inner()?.flush()
        };
        self.exchange(&code, watch, pack)
            .map_err(|error| error.within(format!("cannot copy {}", from.display())))
    }
}

/// As a word of the shell's, in which only a leading `~` has a meaning.
fn path_word(path: &str) -> String {
    let below = path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/'));
    below.map_or(shell_word(path), |rest| format!("\"$HOME\"{}", shell_word(rest)))
}

/// Its folder, and its name.
fn split(path: &str) -> Option<(&str, &str)> {
    let path = Path::new(path);
    Some((
        path.parent()?.to_str().filter(|folder| !folder.is_empty()).unwrap_or("."),
        path.file_name()?.to_str()?,
    ))
}
