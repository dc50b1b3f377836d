//! Configuration files: YAML and DLIO's keys, TOML, host files and workflows.

use crate::{assert_figures, reader_and_file};
use feedbench_plan::foreign::dlio::{self, Benchmark};
use feedbench_plan::io::DeviceConfig;
use feedbench_plan::system::System;
use feedbench_plan::{hosts, settings};
use feedbench_workflow::Document;
use feedbench_workloads::checkpointing::plan as checkpointing;
use feedbench_workloads::dataset::plan::Shape;
use feedbench_workloads::kvcache::plan as kvcache;
use feedbench_workloads::training::plan as training;

pub fn check(input: &[u8]) -> Option<()> {
    let (reader, file) = reader_and_file(input)?;
    let settings = || settings::from_file(file, "f").ok();
    let adapted = |benchmark| Some(dlio::adapt(settings()?, benchmark).ok()?.0);
    match reader {
        "training" => {
            let file = adapted(Benchmark::Training)?;
            let workload = training::Selection { file, ..Default::default() }.resolve().ok()?;
            assert!(workload.batch_size > 0);
            assert_figures([workload.computation_seconds, workload.dataset.nominal_file_bytes()]);
        }
        "checkpointing" => {
            let file = adapted(Benchmark::Checkpointing)?;
            let selection = checkpointing::Selection { file, ..Default::default() };
            let layout = selection.resolve().ok()?.layout;
            assert!(layout.rank_bytes(layout.ranks - 1) > 0);
        }
        "kvcache" => {
            let selection = kvcache::Selection { settings: settings()?, ..Default::default() };
            assert!(!selection.resolve().ok()?.is_empty());
        }
        "system" => {
            let found = System::from_file(file, "f").ok()?;
            let amounts = [found.rack_units, found.watts, found.capacity_bytes, found.price];
            assert!(!amounts.contains(&Some(0.0)));
            assert_figures(amounts.into_iter().flatten());
        }
        "requirements" => {
            for requirement in feedbench_workloads::requirements(file).ok()? {
                assert_figures(requirement.bounds.iter().map(|bound| bound.limit));
                assert!(!requirement.plain_commands().is_empty());
            }
        }
        "devices" => {
            let mut config = DeviceConfig::default();
            config.add_file(file).ok()?;
            let targets = config.targets(Vec::new()).ok()?;
            assert!(targets.iter().all(|target| !config.blacklist.contains(target)));
        }
        "datasets" => {
            for (shape, _) in Shape::from_file(file).ok()? {
                assert!(!shape.name.contains('/') && shape.file_bytes.is_sorted());
            }
        }
        "hosts" => {
            for host in hosts::from_file(file).ok()? {
                assert!(!host.name.starts_with('-') && host.count != Some(0));
            }
        }
        "workflow" => {
            for step in Document::read(file, "f", None).ok()?.steps {
                assert!(!step.name.contains('/'));
            }
        }
        _ => return None,
    }
    Some(())
}
