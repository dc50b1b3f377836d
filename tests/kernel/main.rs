//! The real binary against the kernel's throttles and counters. `scripts/test kernel` runs it.

mod checkpointing;
mod evidence;
mod filesystems;
mod fuse;
mod gate;
mod kvcache;
mod metadata;
mod mix;
mod throttled;
mod training_checkpoints;
mod vectordb;
mod weights;

use feedbench_testkit::Feedbench;

const BINARY: &str = env!("CARGO_BIN_EXE_feedbench");

fn feedbench() -> Feedbench {
    Feedbench::new(BINARY, env!("CARGO_TARGET_TMPDIR"))
}

/// The build folder may be closed to other users, so this runs a copy.
fn feedbench_as_nobody() -> (Feedbench, tempfile::TempDir) {
    use std::os::unix::fs::PermissionsExt;
    let open_to_all = std::fs::Permissions::from_mode(0o777);
    let folder = tempfile::Builder::new().permissions(open_to_all.clone()).tempdir().unwrap();
    std::fs::set_permissions(folder.path(), open_to_all).unwrap();
    std::fs::copy(BINARY, folder.path().join("feedbench")).unwrap();
    let mut feedbench = Feedbench::new(folder.path().join("feedbench"), folder.path());
    let temporary = format!("TMPDIR={}", folder.path().display());
    feedbench.launch_with([
        "setpriv",
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
        "env",
        &temporary,
    ]);
    (feedbench, folder)
}

fn retinanet(command: &str, data_dir: impl std::fmt::Display, files: u64) -> String {
    format!(
        "training {command} -m retinanet --data-dir {data_dir} --params dataset.num_files_train={files}"
    )
}
