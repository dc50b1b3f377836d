//! The `device` commands. Each checks all its targets before it changes the first.

use super::metric;
use super::plan::DeviceTask;
use feedbench_core::record::{Code, Device, Metrics, Phase};
use feedbench_core::stats::ratio;
use feedbench_core::{Error, Result, clock};
use feedbench_devices::admin::Format;
use feedbench_devices::{
    Block, KERNEL_DRIVER, Pci, USER_DRIVERS, huge_pages, restore_drivers, signatures, tuning,
};
use feedbench_harness::Job;
use feedbench_harness::targets::access::Terms;
use feedbench_harness::targets::guard::{
    check_blacklist, holding, in_use, is_named_in_destroy, needs_destroy,
};
use feedbench_harness::targets::layout::fill;
use feedbench_harness::targets::target::{
    Place, Target, describe_block, describe_controller, usual_engine,
};
use feedbench_io::reactor::Totals;
use feedbench_plan::IoMode;
use feedbench_plan::io::{Targets, pci_address};
use std::fs::File;
use std::time::Duration;

pub fn run(task: &DeviceTask, job: &mut Job) -> Result<()> {
    match task {
        DeviceTask::List { .. } => list(job),
        DeviceTask::Bind { targets, driver } => return bind(targets, driver.as_deref(), job),
        DeviceTask::Restore {} => return restore(job),
        DeviceTask::HugePages { count } => return reserve(*count, job),
        DeviceTask::Format { targets, filesystem: Some(kind), .. } => {
            return super::mkfs::run(targets, kind, job);
        }
        DeviceTask::Format { targets, block_bytes, .. } => {
            return format(targets, *block_bytes, job);
        }
        DeviceTask::Fill { targets, io_timeout_seconds } => {
            return fill_all(targets, clock::from_seconds(*io_timeout_seconds), job);
        }
    }
    Ok(())
}

fn examine(block: &Block) -> Device {
    Device {
        in_use: block.claim().err(),
        signatures: signatures::of_block(block),
        ..describe_block(block)
    }
}

fn list(job: &mut Job) {
    let devices = &mut job.record.devices;
    let mut others = Block::all();
    for pci in Pci::all() {
        let namespaces = pci.namespaces();
        others.retain(|block| !namespaces.contains(block));
        devices.push(Device { in_use: pci.claim().err(), ..describe_controller(&pci) });
        devices.extend(namespaces.iter().map(examine));
    }
    devices.extend(others.iter().map(examine));
    job.record.metrics = huge_pages::metrics();
}

fn controllers_of(name: &str) -> Result<Vec<Pci>> {
    let found = match pci_address(name) {
        Some(address) => vec![Pci::at(&address)?],
        None => Place::find(name)?.controllers(),
    };
    if found.is_empty() {
        return Err(Error::input(format!(
            "{name} is not an NVMe device on the PCI bus; see `feedbench device list`"
        )));
    }
    Ok(found)
}

fn bind(targets: &Targets, driver: Option<&str>, job: &mut Job) -> Result<()> {
    let mut moves = Vec::new();
    for name in &targets.names {
        let controllers = controllers_of(name)?;
        check_blacklist(name, &controllers, targets)?;
        for pci in controllers {
            let driver = driver.unwrap_or(USER_DRIVERS[usize::from(!pci.has_iommu())]);
            if pci.driver().as_deref() != Some(driver) {
                pci.claim().map_err(|why| in_use(name, &why))?;
            }
            if !job.record.dry_run {
                pci.prepare(driver)?;
            }
            moves.push((pci, driver));
        }
    }
    for (pci, driver) in moves {
        job.begin_stage(format!("binding {}", pci.address));
        job.check_interrupt()?;
        let before = describe_controller(&pci);
        if !job.record.dry_run {
            pci.bind(driver)?;
        }
        if driver == USER_DRIVERS[1] {
            let message = "Under uio_pci_generic no IOMMU keeps a device from writing anywhere in memory; prefer vfio-pci.";
            job.warn(Code::NoIommu, message);
        }
        job.record.devices.push(Device { driver: Some(driver.into()), ..before });
    }
    Ok(())
}

fn restore(job: &mut Job) -> Result<()> {
    let mut done = Vec::new();
    let results = [tuning::restore, restore_drivers, huge_pages::restore]
        .map(|undo| undo(job.record.dry_run, &mut done));
    let phase = |name| Phase {
        kind: "restored".into(),
        name,
        counted: true,
        seconds: 0.0,
        metrics: Metrics::default(),
    };
    job.record.phases.extend(done.into_iter().map(phase));
    results.into_iter().collect()
}

fn reserve(count: Option<u64>, job: &mut Job) -> Result<()> {
    count.map_or(Ok(()), huge_pages::check)?;
    let result = count.filter(|_| !job.record.dry_run).map_or(Ok(()), huge_pages::reserve);
    job.record.metrics = huge_pages::metrics();
    result
}

struct Formatting {
    block: Block,
    format: Format,
    claim: File,
    signatures: Vec<String>,
}

/// A PCI address stands for all its namespaces.
fn namespaces_of(name: &str) -> Result<Vec<Block>> {
    match (Place::find(name)?, pci_address(name)) {
        (Place::Controller(Pci { address }), _) => Err(Error::input(format!(
            "a format goes through the kernel: `feedbench device bind {address} --driver {KERNEL_DRIVER}`"
        ))),
        (_, Some(address)) => Ok(Pci::at(&address)?.namespaces()),
        (Place::Block(block) | Place::Namespace(block), _) if block.namespace().is_some() => {
            Ok(vec![block])
        }
        _ => Err(Error::input(format!(
            "{name} is not a whole NVMe namespace, so it cannot be given an NVMe format"
        ))),
    }
}

fn plan_format(block: Block, targets: &Targets, block_bytes: Option<u64>) -> Result<Formatting> {
    let name = block.node().display().to_string();
    let signatures = signatures::of_block(&block);
    check_blacklist(&name, &Pci::serving(&block), targets)?;
    let claim = block.claim().map_err(|why| in_use(&name, &why))?;
    if !is_named_in_destroy(&Place::Block(block.clone()), targets) {
        return Err(needs_destroy(&name, &signatures));
    }
    let id = block.namespace().map_or(0, |namespace| namespace.1);
    let format = Format::plan(&claim, id, block_bytes).map_err(|error| error.within(&name))?;
    Ok(Formatting { block, format, claim, signatures })
}

fn format(targets: &Targets, block_bytes: Option<u64>, job: &mut Job) -> Result<()> {
    let mut wanted = Vec::new();
    let mut planned = Vec::<Formatting>::new();
    for name in targets.names.iter().rev() {
        wanted.extend(namespaces_of(name)?.into_iter().rev());
    }
    while let Some(block) = wanted.pop() {
        if planned.iter().any(|known| known.block == block) {
            continue;
        }
        let formatting = plan_format(block, targets, block_bytes)?;
        if formatting.format.erases_all {
            let name = &formatting.block.name;
            let controllers = Pci::serving(&formatting.block);
            if controllers.is_empty() {
                return Err(Error::input(format!(
                    "a format of {name} erases other namespaces, which cannot be checked"
                )));
            }
            job.notice(format!("The controller of {name} formats all its namespaces together"));
            wanted.extend(controllers.iter().flat_map(Pci::namespaces_of_subsystem));
        }
        planned.push(formatting);
    }
    for Formatting { block, format, claim, signatures } in &planned {
        let before = describe_block(block);
        if !job.record.dry_run {
            job.check_interrupt()?;
            job.notice(format!("Erasing {}, which has {}", before.name, holding(signatures)));
            job.begin_stage(format!("formatting {}", before.name));
            // A format cannot be called off.
            let formatted = std::thread::scope(|scope| {
                let thread = feedbench_host::limits::spawn_in(scope, || format.carry_out(claim))
                    .map_err(|error| Error::failed(error.to_string()))?;
                while !thread.is_finished() {
                    job.report(Totals::default(), None);
                    std::thread::sleep(Duration::from_millis(20));
                }
                thread.join().expect("a format does not panic")
            });
            formatted.map_err(|error| error.within(format!("cannot format {}", before.name)))?;
        }
        job.record.devices.push(Device {
            block_bytes: Some(format.block_bytes),
            signatures: signatures.clone(),
            ..before
        });
    }
    Ok(())
}

fn fill_all(targets: &Targets, io_timeout: u64, job: &mut Job) -> Result<()> {
    let mut all = Target::find_all(targets)?;
    let engine = usual_engine(&all);
    for target in &mut all {
        if matches!(target.place, Place::Null | Place::Folder(_)) {
            return Err(Error::input(format!(
                "{} keeps no data; name a file or a device",
                target.name
            )));
        }
        target.check_reach(engine)?;
        let signatures = target.claim_for_writing(targets, job)?;
        if let Some(signatures) = signatures.as_ref().filter(|_| !job.record.dry_run) {
            job.notice(format!("Writing over {}, which has {}", target.name, holding(signatures)));
        }
        job.record
            .devices
            .push(Device { signatures: signatures.unwrap_or_default(), ..target.describe() });
    }
    if job.record.dry_run {
        return Ok(());
    }
    let terms =
        Terms { engine, io_mode: IoMode::Direct, writes: true, size_bytes: targets.size_bytes };
    let began = clock::now();
    let mut existing = Vec::new();
    let mut bytes = 0;
    for (index, target) in all.iter_mut().enumerate() {
        let is_new = target.make_file(terms, io_timeout, job)?;
        let access = target.open(terms)?;
        access.describe(&mut job.record.devices[index]);
        bytes += access.device.bytes;
        existing.extend((!is_new && access.device.bytes > 0).then_some(access));
    }
    if !existing.is_empty() {
        fill(&existing, engine, io_timeout, job)?;
    }
    let rate = ratio(bytes as f64, clock::seconds(clock::now() - began));
    job.record.metrics =
        Metrics::default().with(metric::WRITE_BYTES, bytes).with(metric::BYTES_PER_SECOND, rate);
    Ok(())
}
