//! Other programs' files under feedbench's names, and what lies behind links and mount points.

use crate::kills::kill_in;
use crate::scene::{Scene, Way, assert_completed};
use crate::workloads::{
    CHECKPOINTING, DATASET_GENERATE, KVCACHE, TRAINING_DATAGEN, VECTORDB_DATAGEN, Workload,
};
use feedbench_testkit::{Call, Effect, Ended, Fault, run_tool};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

const KEEPERS: [&Workload; 4] =
    [&TRAINING_DATAGEN, &CHECKPOINTING, &VECTORDB_DATAGEN, &DATASET_GENERATE];

fn clean(scene: &Scene) -> Ended {
    let ended = scene.start_other("clean DIR", &Way::default()).end();
    assert_completed(&ended);
    ended
}

fn contents_of(files: &[PathBuf]) -> Vec<Vec<u8>> {
    files.iter().map(|path| fs::read(path).unwrap()).collect()
}

/// Gives every file but the marker other contents, of its size times `factor`. Returns all files.
fn replace_files(scene: &Scene, factor: usize) -> Vec<PathBuf> {
    let mut files = scene.files_in("");
    files.retain(|path| !path.ends_with(".feedbench.json"));
    let is_note = |path: &Path| path.extension().is_some_and(|it| it == "json" || it == "txt");
    for path in files.iter().filter(|path| !is_note(path)) {
        let size = path.metadata().unwrap().len().max(1) as usize * factor;
        fs::write(path, b"PRECIOUS".iter().copied().cycle().take(size).collect::<Vec<u8>>())
            .unwrap();
    }
    files.retain(|path| path.extension().is_none_or(|it| it != "json"));
    files
}

#[test]
fn files_of_the_same_names_and_sizes_survive_clean() {
    for workload in KEEPERS {
        let scene = Scene::new(workload);
        scene.right(&Way::default());
        let files = replace_files(&scene, 1);
        let before = contents_of(&files);
        assert!(clean(&scene).stderr.contains("cannot show to be its own"));
        assert_eq!(scene.files_in(""), files);
        assert!(contents_of(&files) == before, "{}", workload.command);
    }
}

#[test]
fn a_second_run_replaces_no_file_of_another_programs() {
    for workload in KEEPERS {
        let scene = Scene::new(workload);
        scene.right(&Way::default());
        let files = replace_files(&scene, 2);
        let before = contents_of(&files);
        let refused = scene.run(&Way::default());
        refused.assert_error(2, &["feedbench"]);
        assert!(
            ["did not make", "not what feedbench wrote"]
                .iter()
                .any(|it| refused.stderr.contains(it))
        );
        assert!(contents_of(&files) == before, "{}", workload.command);
    }
}

#[test]
fn a_file_that_was_added_to_is_the_users() {
    for workload in KEEPERS {
        let scene = Scene::new(workload);
        scene.right(&Way::default());
        let is_written = |path: &&PathBuf| {
            path.ends_with(workload.writes.unwrap().replace("step1", "global_epoch1_step1"))
        };
        let file = scene.files_in("").iter().find(is_written).unwrap().clone();
        fs::write(&file, [fs::read(&file).unwrap(), b"more".to_vec()].concat()).unwrap();
        clean(&scene);
        // With the file that every scene has.
        assert!(file.exists() && scene.files_in("").len() == 2, "{}", workload.command);
    }
}

#[test]
fn of_a_killed_cache_only_its_own_objects_go() {
    let scene = Scene::new(&KVCACHE);
    kill_in(&scene, Fault { after: 6, ..Fault::on(Call::Sync, ".kv", Effect::Stall) });
    let objects = || {
        let mut files = scene.files_in("");
        files.retain(|path| path.extension().is_some_and(|it| it == "kv"));
        files
    };
    let [replaced, _, ..] = &objects()[..] else { panic!("the run left too few objects") };
    fs::write(replaced, [7; 140_544]).unwrap();
    clean(&scene);
    assert_eq!(objects(), std::slice::from_ref(replaced));
}

#[test]
fn removal_stops_at_mount_points_and_links() {
    for place in ["retinanet", "retinanet/train"] {
        for is_link in [true, false] {
            let scene = Scene::new(&TRAINING_DATAGEN);
            scene.right(&Way::default());
            let here = scene.data.join(place);
            let elsewhere = scene.path("elsewhere");
            fs::rename(&here, &elsewhere).unwrap();
            if is_link {
                symlink(&elsewhere, &here).unwrap();
            } else {
                // A bind mount of the same filesystem has the same device number.
                fs::create_dir(&here).unwrap();
                run_tool(Command::new("mount").arg("--bind").arg(&elsewhere).arg(&here));
            }
            let count = || walkdir::WalkDir::new(&elsewhere).into_iter().count();
            let before = count();
            let cleaned = scene.start_other("clean DIR", &Way::default()).end();
            if !is_link {
                run_tool(Command::new("umount").arg(&here));
            }
            assert_completed(&cleaned);
            assert!(count() == before && before > 48, "{place} {is_link}");
            assert!(cleaned.stderr.contains(place), "{}", cleaned.stderr);
        }
    }
}
