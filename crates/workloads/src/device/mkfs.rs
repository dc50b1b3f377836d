//! `device format --filesystem`: mkfs, behind the guards.

use feedbench_core::record::Device;
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::program::{self, Call};
use feedbench_harness::targets::guard::holding;
use feedbench_harness::targets::target::{Target, describe_block};
use feedbench_plan::io::Targets;

/// It prints nothing while it discards a large device.
const PATIENCE_SECONDS: f64 = 3600.0;

pub fn run(targets: &Targets, kind: &str, job: &mut Job) -> Result<()> {
    let name = format!("mkfs.{kind}");
    let mut planned = Vec::new();
    // Without reflinks, as AiSIO has it, no two files share an extent.
    let options: &[&str] = if kind == "xfs" { &["-f", "-m", "reflink=0"] } else { &["-F"] };
    program::find(&name)?;
    for mut target in Target::find_all(targets)? {
        let block = target.place.block().cloned();
        let block = block
            .ok_or_else(|| Error::input(format!("{} is not a kernel block device", target.name)))?;
        let signatures = target.claim_for_writing(targets, job)?.unwrap_or_default();
        planned.push((target, block, signatures));
    }
    for (target, block, signatures) in planned {
        let before = describe_block(&block);
        if !job.record.dry_run {
            job.notice(format!("Erasing {}, which has {}", before.name, holding(&signatures)));
            job.begin_stage(format!("making {kind} on {}", before.name));
            // mkfs opens the device exclusively itself.
            drop(target);
            let arguments = options
                .iter()
                .map(|word| word.to_string())
                .chain([block.node().display().to_string()])
                .collect();
            Call { name: &name, arguments, seconds: None, patience_seconds: PATIENCE_SECONDS }
                .run(job, |_| (), |_| Ok(()))?;
        }
        job.record.devices.push(Device { signatures, ..before });
    }
    Ok(())
}
