//! A disk with a workload's inputs and a user's file, and runs of the binary on it.

use crate::workloads::{INPUTS, Workload};
use feedbench_testkit::{Behaviour, Cgroup, Disk, Ended, Fault, Mounted, SlowMount};
use rustix::thread::{CpuSet, sched_setaffinity};
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

const BINARY: &str = env!("CARGO_BIN_EXE_feedbench");
/// Generous: only a hang takes this long.
const DEADLINE: Duration = Duration::from_secs(120);
pub const USERS_FILE: &str = "thesis.txt";
pub const USERS_TEXT: &str = "irreplaceable";

/// How one run differs from a plain one.
#[derive(Clone, Default)]
pub struct Way {
    /// Another path to the data.
    pub dir: Option<PathBuf>,
    pub flags: String,
    pub launcher: Vec<String>,
    pub forbids_io_uring: bool,
}

impl Way {
    pub fn through(dir: &Path) -> Self {
        Self { dir: Some(dir.into()), ..Self::default() }
    }

    pub fn with(self, flags: &str) -> Self {
        Self { flags: format!("{} {flags}", self.flags), ..self }
    }

    pub fn launched_by(mut self, words: &str) -> Self {
        self.launcher.extend(words.split(' ').map(String::from));
        self
    }

    pub fn within(mut self, group: &Cgroup) -> Self {
        self.launcher.extend(group.launcher());
        self
    }

    pub fn by_user(self, user: u32) -> Self {
        self.launched_by(&format!("setpriv --reuid={user} --regid={user} --clear-groups"))
    }
}

pub struct Scene {
    pub workload: &'static Workload,
    pub data: PathBuf,
    /// The build folder may be closed to other users.
    programs: Mounted,
    pub disk: Disk,
}

impl Scene {
    pub fn new(workload: &'static Workload) -> Self {
        Self::on(Disk::ext4(256), workload)
    }

    pub fn on(disk: Disk, workload: &'static Workload) -> Self {
        // What a limit allows depends on the number of processors. Children inherit these.
        let mut two = CpuSet::new();
        feedbench_host::cpus::permitted().into_iter().take(2).for_each(|cpu| two.set(cpu));
        sched_setaffinity(None, &two).unwrap();
        let binary = std::env::var("FEEDBENCH").unwrap_or(BINARY.into());
        let folder = Path::new(&binary).parent().unwrap().to_str().unwrap();
        let programs = Mounted::new(&["-o", "bind,ro", folder]);
        let scene = Self { workload, data: disk.mount.path().join("data"), programs, disk };
        for (name, text) in INPUTS {
            fs::write(scene.path(name), text()).unwrap();
        }
        scene.prepare();
        scene
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.disk.mount.path().join(name)
    }

    fn prepare(&self) {
        fs::create_dir(&self.data).unwrap();
        fs::write(self.data.join(USERS_FILE), USERS_TEXT).unwrap();
        if let Some(maker) = self.workload.maker {
            assert_completed(&self.start_other(maker.command, &Way::default()).end());
        }
    }

    /// Takes back what the workload wrote.
    pub fn reset(&self) {
        if self.workload.writes.is_some() {
            fs::remove_dir_all(&self.data).unwrap();
            self.prepare();
        }
    }

    pub fn serve(&self, fault: Fault) -> SlowMount {
        SlowMount::new(&self.data, Behaviour { fault: Some(fault), ..Behaviour::default() })
    }

    /// `DIR` at the start of a word stands for the data's folder.
    pub fn command(&self, words: &str, way: &Way) -> Command {
        let binary = self.programs.path().join("feedbench");
        let mut programs = way.launcher.iter().map(PathBuf::from).chain([binary]);
        let mut command = Command::new(programs.next().unwrap());
        command.args(programs).current_dir(self.path("")).stdin(Stdio::null());
        for word in format!("{words} {} --json", way.flags).split_whitespace() {
            let mut dir = way.dir.as_ref().unwrap_or(&self.data).clone().into_os_string();
            match word.strip_prefix("DIR") {
                Some(rest) => dir.push(rest),
                None => dir = word.into(),
            }
            command.arg(dir);
        }
        if way.forbids_io_uring {
            feedbench_testkit::forbid_io_uring(&mut command);
        }
        command
    }

    pub fn spawn(&self, mut command: Command) -> Running {
        // Shown if the test fails.
        eprintln!("{command:?}");
        Running { child: command.spawn().unwrap(), outputs: None, data: self.data.clone() }
    }

    pub fn start_other(&self, words: &str, way: &Way) -> Running {
        let outputs = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let mut command = self.command(words, way);
        command.stdout(outputs[0].try_clone().unwrap()).stderr(outputs[1].try_clone().unwrap());
        let mut running = self.spawn(command);
        running.outputs = Some(outputs);
        running
    }

    pub fn start(&self, way: &Way) -> Running {
        self.start_other(self.workload.command, way)
    }

    pub fn run(&self, way: &Way) -> Ended {
        self.start(way).end()
    }

    #[track_caller]
    pub fn assert_right(&self, ended: &Ended) {
        assert_completed(ended);
        (self.workload.check)(self, ended);
    }

    #[track_caller]
    pub fn right(&self, way: &Way) -> Ended {
        let ended = self.run(way);
        self.assert_right(&ended);
        ended
    }

    /// All but folders, in order.
    pub fn files_in(&self, folder: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.data.join(folder)).sort_by_file_name();
        let entries = entries.into_iter().map(Result::unwrap);
        entries.filter(|entry| !entry.file_type().is_dir()).map(|file| file.into_path()).collect()
    }
}

#[track_caller]
pub fn assert_completed(ended: &Ended) {
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    assert_eq!(ended.json["status"], "completed");
}

/// For an error that may come before the work or during it. Holds one of `causes`.
#[track_caller]
pub fn assert_failed(ended: &Ended, causes: &[&str]) {
    assert!(matches!(ended.code, Some(1 | 2)), "{:?}: {}", ended.code, ended.stderr);
    let error = ended.stderr.split_once("error: ").map_or("", |(_, error)| error);
    assert!(causes.iter().any(|cause| error.contains(cause)), "no {causes:?} in {}", ended.stderr);
    assert_ne!(ended.json["status"], "completed");
}

pub struct Running {
    child: Child,
    outputs: Option<[File; 2]>,
    data: PathBuf,
}

impl Running {
    /// So far.
    pub fn stderr(&self) -> String {
        let mut text = vec![0; 1 << 16];
        let len = self.outputs.as_ref().map_or(0, |files| files[1].read_at(&mut text, 0).unwrap());
        String::from_utf8_lossy(&text[..len]).into()
    }

    /// Returns false if the command ended without it.
    #[track_caller]
    pub fn wait_for(&mut self, condition: impl Fn(&Self) -> bool) -> bool {
        let began = Instant::now();
        while self.child.try_wait().unwrap().is_none() && !condition(self) {
            assert!(began.elapsed() < DEADLINE, "it hangs: {}", self.stderr());
            std::thread::sleep(Duration::from_millis(2));
        }
        condition(self)
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
    }

    #[track_caller]
    pub fn end(mut self) -> Ended {
        self.wait_for(|_| false);
        let read = |mut file: File| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
            bytes
        };
        let [stdout, stderr] = self.outputs.take().map(|files| files.map(read)).unwrap_or_default();
        let ended = Ended::from(Output { status: self.child.wait().unwrap(), stdout, stderr });
        assert!(!ended.stderr.contains("panicked"), "{}", ended.stderr);
        assert_eq!(fs::read_to_string(self.data.join(USERS_FILE)).unwrap(), USERS_TEXT);
        ended
    }
}

impl Drop for Running {
    /// Does not wait: the process cannot end while a server stalls it.
    fn drop(&mut self) {
        self.kill();
    }
}
