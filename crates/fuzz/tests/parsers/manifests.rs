use crate::{assert_refused, cases, seed, seeds};
use feedbench_fuzz::manifests::read;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

const MANIFEST: &str = "feedbench-manifest.json";

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn a_manifest_is_read_as_it_stands_or_is_out_of_range(
        format in select(&["npz", "npy", "hdf5", "tfrecord"][..]), seed: u64,
        files in 0..20_000_000_000u64, samples in 0..40u64, power in 0..42, prefix in "[a-z/]{1,4}",
    ) {
        let bytes = 1u64 << power;
        let recipe = json!({ "model": "m", "seed": seed, "dataset": {
            "format": format, "files": files, "samples_per_file": samples, "record_bytes": bytes as f64,
            "record_stdev_bytes": 0.0, "subfolders": 0, "file_prefix": prefix,
        }});
        let text = json!({ "format": 1, "recipe": recipe, "bytes": 1, "added_later": true }).to_string();
        let is_valid = (1..=10_000_000_000).contains(&files)
            && (1..=1u64 << 40).contains(&(samples * bytes))
            && !prefix.contains('/');
        assert_eq!(read(MANIFEST, text.as_bytes()).ok(), is_valid.then(|| Some(json!({ "recipe": recipe }))));
    }

    #[test]
    fn a_note_that_is_cut_is_refused(which: Index, end: Index) {
        let (name, whole) = seed("manifests", &which.get(&seeds("manifests")).0);
        let cut = &whole[..1 + end.index(whole.trim_end().len() - 1)];
        assert_refused(read(&name, cut.as_bytes()), "is damaged");
    }
}

#[test]
fn excess_is_named() {
    let padding = " ".repeat(2 << 20) + "}";
    let nested = "[".repeat(128);
    for (which, right, wrong, cause) in [
        ("vectors", r#""degree":16"#, r#""degree":18446744073709551615"#, "out of range"),
        ("npz", r#""npz","files":3"#, r#""files","files":0"#, "format 'files'"),
        ("marker-training", "tfrecord", "files", "format 'files'"),
        ("npz", r#""format":1"#, r#""format":2"#, "newer feedbench"),
        ("npz", "}\n", &padding, "over the limit of 2 MiB"),
        ("npz", "2700", &nested, "recursion limit"),
    ] {
        let (name, whole) = seed("manifests", which);
        assert_refused(read(&name, whole.replace(right, wrong).as_bytes()), cause);
    }
}
