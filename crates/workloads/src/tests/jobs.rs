//! Plans that are read back, and jobs that run side by side.

use crate::WORKLOADS;
use crate::testing::job;
use feedbench_core::record::{Record, Status};
use feedbench_core::{Error, ErrorKind, Result};
use feedbench_harness::{Invocation, Job};
use feedbench_host::cpus;
use std::sync::{Barrier, Mutex};

fn invocation(line: &str) -> Invocation {
    let workload = crate::find(line.split(' ').next().unwrap()).unwrap();
    let matches = workload.flags().try_get_matches_from(line.split_whitespace()).unwrap();
    workload.resolve(&matches, &mut Vec::new()).unwrap_or_else(|error| panic!("{line}: {error}"))
}

fn preview(invocation: &Invocation) -> Record {
    let mut job = job();
    job.record.dry_run = true;
    job.carry_out(&*invocation.plan).unwrap();
    job.record
}

#[test]
fn a_stored_plan_is_the_same_plan_when_it_is_read_back() {
    let lines = [
        "quick /mnt --seed 7",
        "training datasize -m flux --num-accelerators 3",
        "training datagen -m resnet50 --data-dir s3://bucket/data",
        "training run -m retinanet --data-dir /mnt --io-mode buffered -p reader.read_threads=3",
        "training run -m unet3d --data-dir /mnt --loader pytorch",
        "training search -m unet3d --data-dir s3://bucket/data --max-accelerators 2 --buffer-memory 1g",
        "training run -m dlrm --data-dir null://?latency=1ms --runs 5",
        "checkpointing datasize -m llama3-70b --num-processes 8",
        "checkpointing run -m llama3-8b --data-dir /mnt --scale 0.01 --keep 2",
        "weights datasize -m gpt-oss-120b --scale 0.5",
        "weights datagen -m llama3-8b --data-dir s3://bucket/data --seed 7",
        "weights run -m llama3-70b --data-dir null:// --loader eager,mmap --tensor-parallel 8",
        "kvcache datasize --model qwen3-32b",
        "kvcache run --data-dir /mnt --closed-loop --find-users --p95 2s",
        "kvcache run --data-dir /mnt --storage-capacity 90%",
        "vectordb datasize --num-vectors 5000 --dimension 16",
        "vectordb datagen --data-dir /mnt --num-vectors 5000 --dimension 16 --max-degree 8",
        "vectordb run --data-dir /mnt --milvus localhost --target-recall 95",
        "metadata run --data-dir /mnt --files 1000 --depth 1",
        "io run null:// --pattern randrw --frequency 2.5",
        "io sweep null:// --queue-depth 1,8 --frequency performance,3",
        "dataset generate --preset tiktokish --data-dir /mnt",
        "dataset load --data-dir /mnt --backend posix,extent",
        concat!("mix ", env!("CARGO_MANIFEST_DIR"), "/../../docs/examples/mix.yaml"),
        "device hugepages 8",
        "clean /",
        "doctor /mnt",
    ];
    for workload in WORKLOADS {
        let own = lines.iter().filter(|line| line.starts_with(workload.name));
        assert_ne!(own.clone().count(), 0, "{} has no line here", workload.name);
        for line in own {
            let given = invocation(line);
            let read = workload.read_plan(&given.command, &given.settings).unwrap();
            assert_eq!((&read.command, &read.settings), (&given.command, &given.settings));
            if !["clean", "doctor", "device"].contains(&workload.name) {
                let [given, read] = [given, read].map(|invocation| preview(&invocation));
                assert_eq!(
                    (read.metrics, read.conformance),
                    (given.metrics, given.conformance),
                    "{line}"
                );
            }
        }
    }
    let refused = crate::find("training").unwrap().read_plan("run", &serde_json::json!({}));
    assert!(refused.err().unwrap().to_string().contains("no plan of `training run`"));
}

type Work<'a> = Box<dyn FnOnce(&mut Job) -> Result<()> + Send + 'a>;

fn side_by_side(works: [Work; 2]) -> Vec<(Record, Result<()>)> {
    job().side_by_side(works.into()).unwrap()
}

#[test]
fn jobs_side_by_side_have_their_own_processors_memory_and_record() {
    let both_are_running = Barrier::new(2);
    let seen = Mutex::new(Vec::new());
    let work = |line: &'static str| -> Work {
        let both_are_running = &both_are_running;
        let seen = &seen;
        Box::new(move |job| {
            both_are_running.wait();
            seen.lock().unwrap().push((cpus::permitted(), job.share.available_memory().unwrap()));
            job.carry_out(&*invocation(line).plan)
        })
    };
    let ended = side_by_side([
        work(
            "training run -m retinanet --data-dir null:// -p dataset.num_files_train=240 train.epochs=1 train.computation_time=1ms",
        ),
        work(
            "checkpointing run -m llama3-8b --data-dir null:// --scale 1e-4 --num-checkpoints-write 1 --num-checkpoints-read 0 -p checkpoint.time_between_checkpoints=0",
        ),
    ]);
    let [(training, Ok(())), (checkpointing, Ok(()))] = &ended[..] else { panic!("{ended:?}") };
    assert_eq!(training.metrics.named("files_read"), Some(240.0));
    assert_eq!(training.hosts[0].share.named("write_bytes"), Some(0.0));
    assert_eq!(checkpointing.hosts[0].share.named("read_bytes"), Some(0.0));
    assert_eq!(
        checkpointing.metrics.named("write_bytes"),
        checkpointing.metrics.named("checkpoint_bytes")
    );

    let [(first, first_bytes), (second, second_bytes)] = &seen.into_inner().unwrap()[..] else {
        panic!()
    };
    let mut together = [&first[..], second].concat();
    together.sort_unstable();
    // A lone processor is shared.
    together.truncate(if cpus::permitted().len() == 1 { 1 } else { usize::MAX });
    assert_eq!(together, cpus::permitted());
    assert!(
        first_bytes + second_bytes <= feedbench_host::inventory::this_host().memory_bytes.unwrap()
    );
}

#[test]
fn a_job_that_fails_interrupts_the_one_beside_it() {
    let endless = "training run -m retinanet --data-dir null:// -p train.epochs=10000";
    let ended = side_by_side([
        Box::new(|job| job.carry_out(&*invocation(endless).plan)),
        Box::new(|_| Err(Error::failed("the storage is gone"))),
    ]);
    assert_eq!(ended[0].1.as_ref().unwrap_err().kind, ErrorKind::Interrupted);
    assert_eq!([ended[0].0.status, ended[1].0.status], [Status::Interrupted, Status::Failed]);
}
