//! Inputs that could pass for something else. Each is read rightly, or refused with the cause.

use crate::feedbench;
use serde_json::{Value, json};
use std::fs;
use std::os::unix::fs::PermissionsExt;

fn plan_of(file: &str, flags: &str) -> Value {
    let feedbench = feedbench();
    fs::write(feedbench.path("a.yaml"), file).unwrap();
    let run = format!("training run -c a.yaml --data-dir null:// --dry-run {flags}");
    let plan = &feedbench.record(&run).json["plan"];
    let keys = ["accelerator", "batch_size", "computation_seconds", "epochs", "read_threads"];
    keys.iter().map(|&key| plan[key].clone()).collect()
}

#[test]
fn a_file_of_dlios_has_its_defaults_and_any_other_changes_the_preset() {
    let own = "model: resnet50\ndataset: {num_files_train: 96, num_samples_per_file: 500}\n";
    let dlios = format!("{own}framework: tensorflow\nworkflow: {{train: true}}\n");
    assert_eq!(plan_of(&dlios, ""), json!(["custom", 1, 0.0, 1, 1]));
    assert_eq!(plan_of(&dlios, "--accelerator-type a100"), json!(["a100", 400, 0.435, 1, 1]));
    assert_eq!(plan_of(own, ""), json!(["h100", 400, 0.224, 5, 8]));
}

#[test]
fn an_accelerator_of_ones_own_needs_its_pace() {
    let pace = "--accelerator-type mygpu -p reader.batch_size=7 train.computation_time=0.2";
    assert_eq!(plan_of("model: unet3d", pace), json!(["mygpu", 7, 0.2, 5, 4]));
    feedbench()
        .run("training run -m unet3d --data-dir null:// --accelerator-type mygpu -p reader.batch_size=7")
        .assert_error(2, &["unknown accelerator", "train.computation_time"]);
}

#[test]
fn a_point_that_may_group_thousands_is_refused() {
    let feedbench = feedbench();
    for (key, cause) in
        [("num_files_train", "not a whole number"), ("record_length_bytes", "ambiguous")]
    {
        fs::write(feedbench.path("a.yaml"), format!("# Not 50.0\ndataset:\n  {key}: 50.000\n"))
            .unwrap();
        let datagen = feedbench.run("training datagen -m retinanet -c a.yaml --data-dir data");
        datagen.assert_error(2, &[key, "'50.000'", cause]);
    }
}

#[test]
fn a_job_file_is_no_target_and_a_share_of_reads_needs_writes() {
    let feedbench = feedbench();
    fs::write(feedbench.path("job.fio"), "[global]\nrw=randread\n".repeat(500)).unwrap();
    feedbench.run("io run job.fio --duration 0.1").assert_error(2, &["job.fio looks like a job"]);
    feedbench.run("io run null:// --read-percent 50").assert_error(2, &["needs --pattern randrw"]);
    feedbench.record("io sweep null:// --pattern read,randrw --read-percent 70 --dry-run");
}

#[test]
fn two_hosts_as_schedulers_list_them_share_four_accelerators() {
    let feedbench = feedbench();
    fs::write(feedbench.path("repeated"), "alpha\nalpha\nbeta\nbeta\n").unwrap();
    fs::write(feedbench.path("slots"), "alpha slots=48\nbeta slots=48\n").unwrap();
    // feedbench asks the launcher for its version, to know how to start it.
    let launcher = feedbench.path("mpirun");
    fs::write(&launcher, "#!/bin/sh\necho 'mpirun (Open MPI) 4.1.4'\n").unwrap();
    fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755)).unwrap();
    for (hosts, names, counts) in [
        ("--hostfile repeated", "beta", "2,2"),
        ("--hostfile slots", "beta", "0,0"),
        ("--hosts gpu[01-02]", "gpu02", "0,0"),
    ] {
        let run = "training run -m retinanet --data-dir null:// --num-accelerators 4 --dry-run";
        let said = feedbench.record(&format!("{run} {hosts} --mpi-bin ./mpirun")).stderr;
        assert!(said.contains(names) && said.contains(&format!("counts={counts}")), "{said}");
    }
    // The first option has 200 users in each of the reference's processes.
    let run = "closed kvcache run --cache-dir kv --mpi-bin ./mpirun --dry-run --hosts";
    feedbench.run(&format!("{run} alpha alpha beta -np 3")).assert_error(2, &["same number"]);
    for (processes, users) in
        [("alpha beta -np 2", 200), ("gpu[1-2] -np 2", 200), ("alpha beta --npernode 4", 800)]
    {
        let record = feedbench.record(&format!("{run} {processes}")).json;
        assert_eq!(record["plan"]["configurations"][0]["users"], users);
        assert_eq!(record["conformance"]["parameters"], "closed");
    }
}

#[test]
fn a_workflows_list_of_params_is_no_sweep() {
    let feedbench = feedbench();
    let step = "doc: Tries threads.\nsteps:\n- name: a\n  uses: training.run\n  with:\n    model: unet3d\n    data_dir: null://\n    \
                params: [reader.read_threads=2, train.epochs=1, reader.read_threads=4]\n";
    fs::write(feedbench.path("a.yaml"), step).unwrap();
    feedbench.run("workflow lint a.yaml").assert_error(2, &["reader.read_threads", "use a matrix"]);
}

#[test]
fn a_point_that_may_group_thousands_is_refused_in_a_workflow_too() {
    let feedbench = feedbench();
    let step = "doc: Makes files.\nsteps:\n- name: a\n  uses: metadata.run\n  with: {data_dir: d, files: 50.000}\n";
    fs::write(feedbench.path("a.yaml"), step).unwrap();
    feedbench.run("workflow lint a.yaml").assert_error(2, &["'50.000'"]);
    fs::write(feedbench.path("a.toml"), "[sizes]\nfiles = 50.000\n").unwrap();
    feedbench
        .run("workflow lint -c a.toml a.yaml")
        .assert_error(2, &["line 2: 50.000 is ambiguous"]);
}

#[test]
fn parts_of_cijoes_configuration_fail_only_the_step_that_uses_them() {
    let feedbench = feedbench();
    let config = "[[devices]]\nuri = '/dev/example0n1'\n[images.base]\nseed = \"{{ resources.auxiliary['seed'].path }}\"\n";
    fs::write(feedbench.path("a.toml"), config).unwrap();
    let lint = |command: &str| {
        let task = format!("doc: Runs it.\nsteps:\n- name: a\n  run: {command}\n");
        fs::write(feedbench.path("a.yaml"), task).unwrap();
        feedbench.run("workflow lint -c a.toml a.yaml")
    };
    assert_eq!(lint("ls {{ config.devices[0].uri }}").code, Some(0));
    for used in ["config.images.base.seed", "config.images['base'].seed | default('other')"] {
        lint(&format!("cat {{{{ {used} }}}}")).assert_error(2, &["seed needs CIJOE's resources"]);
    }
}

#[test]
fn a_dry_run_refuses_a_batch_that_no_memory_holds() {
    let feedbench = feedbench();
    fs::create_dir(feedbench.path("files")).unwrap();
    fs::File::create(feedbench.path("files/large")).unwrap().set_len(1 << 30).unwrap();
    let load = "dataset load --data-dir files --batches 1 --dry-run --batch-size";
    feedbench.run(&format!("{load} 100000")).assert_error(2, &["lower --batch-size"]);
    fs::write(feedbench.path("files/large"), "small").unwrap();
    feedbench.record(&format!("{load} 100"));
}
