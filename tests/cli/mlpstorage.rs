use crate::feedbench;
use serde_json::json;
use std::fs;

#[test]
fn the_lines_of_v2_and_v3_give_the_plan_of_our_own() {
    let feedbench = feedbench();
    for (theirs, ours) in [
        (
            "closed training retinanet run file -na 2 -at mi355 -cm 64 -dd d -rd r -sn lab -s 127.0.0.1 --allow-run-as-root --dry-run",
            "training run -m retinanet --num-accelerators 2 --accelerator-type mi355 --data-dir d --dry-run",
        ),
        (
            "training run --closed -m unet3d -g h100 -na=4 -nc 1 -et mpi -dd d --loops 6 -p reader.read_threads=8 --what-if",
            "training run -m unet3d --accelerator-type h100 --num-accelerators 4 --data-dir d --runs 5 -p reader.read_threads=8 --dry-run",
        ),
        (
            "open training unet3d datasize -ma 8 -at b200 -cm 184 -s a b,c -rd r -dd d",
            "training datasize -m unet3d --num-accelerators 8 --client-host-memory-in-gb 184 --num-client-hosts 3",
        ),
        (
            "whatif training unet3d configview",
            "training run -m unet3d --data-dir null:// --dry-run",
        ),
        (
            "closed checkpointing llama3-70b run file -np 8 --subset -cf d -ncw 3 -ncr 0 -cm 512 --dry-run",
            "checkpointing run -m llama3-70b --num-processes 8 --data-dir d --num-checkpoints-write 3 --num-checkpoints-read 0 --dry-run",
        ),
        (
            "vectordb datagen -s db -p 19531 --num-vectors 1000 --chunk-size 10 --what-if",
            "vectordb datagen --milvus http://db:19531 --num-vectors 1000 --data-dir feedbench-vectors --dry-run",
        ),
        (
            "open vectordb datagen file --host 127.0.0.1 --port 19530 --config default --collection demo --dry-run",
            "vectordb datagen --milvus http://127.0.0.1:19530 --preset 1m --collection demo --data-dir feedbench-vectors --dry-run",
        ),
        (
            "open vectordb run file --config default --batch-size 8 --search-ef 50 --npernode 2 --num-query-processes 3 --dry-run",
            "vectordb run --milvus http://127.0.0.1:19530 --batch-size 8 --search-list 50 --concurrency 6 --data-dir feedbench-vectors --dry-run",
        ),
        ("open vectordb datasize --index-type DISKANN", "vectordb datasize"),
        (
            "closed kvcache run --cache-dir d -np 4 --performance-profile latency --dry-run",
            "kvcache run --data-dir d --instances 4 --dry-run",
        ),
        (
            "training datagen -m unet3d --param storage.storage_root=s3://b/p --dry-run",
            "training datagen -m unet3d --data-dir s3://b/p --dry-run",
        ),
        (
            "training datagen -m unet3d -p storage.storage_root=s3://b/p storage.storage_options.endpoint_url=http://127.0.0.1:9 --dry-run",
            "training datagen -m unet3d --data-dir s3://b/p --data-endpoint http://127.0.0.1:9 --dry-run",
        ),
    ] {
        assert_eq!(
            feedbench.record(theirs).json["plan"],
            feedbench.record(ours).json["plan"],
            "{theirs}"
        );
    }
}

#[test]
fn no_flag_is_dropped_without_a_word() {
    let feedbench = feedbench();
    let ended = feedbench
        .run("training run -m unet3d -dd d -cm 64 --debug -dp /bin -s localhost --what-if");
    for flag in [
        "--client-host-memory-in-gb",
        "--debug",
        "--dlio-bin-path",
        "--hosts",
        "--io-mode buffered",
    ] {
        assert!(
            ended.stderr.lines().any(|line| line.starts_with("note: ") && line.contains(flag)),
            "{flag}: {}",
            ended.stderr
        );
    }
    for (line, cause) in [
        ("kvcache run --cache-dir d --enable-autoscaling", "--enable-autoscaling"),
        ("closed training unet3d run object -dd d", "s3://"),
        ("training run -m unet3d -dd d -et docker", "--exec-type"),
        ("checkpointing run -m llama3-8b -cf d --loops 2", "--loops"),
        ("vectordb run-search --mode sweep", "--target-recall"),
        ("kvcache run --cache-dir d --hosts a b -np 3", "same number on each"),
        ("closed training unet3d run file -dd d --nonsense", "--nonsense"),
        ("history show", "command_line"),
    ] {
        feedbench.run(line).assert_error(2, &[cause]);
    }
}

#[test]
fn dlios_files_load_in_each_spelling() {
    let feedbench = feedbench();
    let rest = "framework: pytorch\ntrain: {epochs: 5, computation_time: 0.636}\nworkflow: {train: True, checkpoint: True}\n\
                checkpoint: {checkpoint_after_epoch: 5}\n";
    let plan = |text: &str| {
        fs::write(feedbench.path("w.yaml"), format!("{text}{rest}")).unwrap();
        feedbench.record("training run -c w.yaml --data-dir d --dry-run").json["plan"].take()
    };
    let old = plan(
        "model: unet3d\ndataset: {data_folder: x, record_length: 1000, record_length_stdev: 7}\ndata_reader: {batch_size: 7}\n",
    );
    let new = plan(
        "model: {name: unet3d, type: cnn}\ndataset: {record_length_bytes: 1000, record_length_bytes_stdev: 7, compression: none}\n\
         reader: {batch_size: 7, data_loader: pytorch}\n",
    );
    assert_eq!(old, new);
    assert_eq!(
        [&new["accelerator"], &new["dataset"]["record_bytes"]],
        [&json!("a100"), &json!(1000.0)]
    );
    let direct = plan(
        "model: unet3d\nstorage: {storage_type: direct_fs, storage_options: {storage_library: s3dlio}}\n\
         reader: {odirect: false}\n",
    );
    assert_eq!(direct["storage"]["io_mode"], "direct");
    let ended = feedbench.run("training datasize -c w.yaml");
    assert!(
        ended.stderr.contains("checkpoint.checkpoint_after_epoch: no effect"),
        "{}",
        ended.stderr
    );
    feedbench
        .run("training datasize -c w.yaml -p dataset.compression=gzip")
        .assert_error(2, &["dataset.compression", "none"]);

    fs::write(
        feedbench.path("c.yaml"),
        "model: {name: llama_70b, num_layers: 80}\ncheckpoint: {fsync: True, checkpoint_folder: c}",
    )
    .unwrap();
    assert_eq!(
        feedbench.record("checkpointing datasize -c c.yaml").metric("bytes"),
        978_406_572_032.0
    );
}

#[test]
fn parquets_columns_give_the_size_of_a_sample() {
    let feedbench = feedbench();
    let with_columns = |columns: &str| {
        let text = format!(
            "model: flux\ndataset:\n  record_length: 1\n  parquet:\n    columns: [{columns}]"
        );
        fs::write(feedbench.path("w.yaml"), text).unwrap();
        feedbench.run("training datasize -c w.yaml --json")
    };
    let ended = with_columns("{name: a, dtype: float16, size: '10', read: false}, {name: b}");
    assert_eq!(ended.json["plan"]["dataset"]["record_bytes"], 24.0);
    with_columns("{dtype: string}").assert_error(2, &["dataset.parquet.columns", "'string'"]);
}

#[test]
fn no_word_vanishes_with_a_dropped_flag() {
    let feedbench = feedbench();
    let line = "closed training unet3d run -dd d --param train.epochs=3 --dry-run";
    assert_eq!(feedbench.record(&format!("{line} file")).json["plan"]["epochs"], 3);
    feedbench.run(&format!("{line} --skip-validation object")).assert_error(2, &["s3://"]);
    feedbench.run(&format!("{line} --verbose banana")).assert_error(2, &["banana"]);
}

#[test]
fn keys_that_the_reference_writes_give_a_plan_and_no_credential_is_kept() {
    let feedbench = feedbench();
    let bucket = "model: retinanet\nstorage:\n  storage_type: s3\n  s3_force_path_style: true\n  endpoint_uris: [a, b]\n  \
        storage_options: {access_key_id: AKIAINVENTED1234, secret_access_key: invented/secret}";
    for (text, key, value) in [
        (bucket, "/model", json!("retinanet")),
        (
            "model: unet3d\ndataset: {num_files_train: 10000, total_disk_bytes: 1466006280000}",
            "/dataset/files",
            json!(10_000),
        ),
        ("model: dlrm\nreader: {read_threads: 0}", "/read_threads", json!(1)),
    ] {
        fs::write(feedbench.path("w.yaml"), text).unwrap();
        let ended = feedbench.record(
            "training run --config w.yaml --data-dir null:// --dry-run \
             -p storage.storage_options.session_token=invented/token",
        );
        assert_eq!(ended.json["plan"].pointer(key), Some(&value));
        assert!(ended.stderr.contains("note: w.yaml: "), "{}", ended.stderr);
        assert!(!(ended.stdout + &ended.stderr).to_lowercase().contains("invented"));
    }
}
