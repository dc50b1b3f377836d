//! Examines the host, and tries a folder.

use feedbench_core::payload::Instructions;
use feedbench_core::record::{Diagnosis, Health};
use feedbench_core::units::{GIB, show_count, show_plural, show_size};
use feedbench_core::{Error, Result};
use feedbench_harness::Job;
use feedbench_harness::owned::{MARKER, Marker, OwnedFolder, scratch_name};
use feedbench_harness::probe::{self, Abilities};
use feedbench_harness::volume::{Volume, refusal, require_folder};
use feedbench_host::mounts::{Backing, Filesystem};
use feedbench_host::traffic::Meter;
use feedbench_host::{cpus, direct, limits, memory};
use feedbench_io::local::{Caching, Tail};
use feedbench_io::{Backend, Capacity, Operation, Waker, local};
use std::path::Path;

/// What RetinaNet keeps open for 16 accelerators.
const AMPLE_OPEN_FILES: u64 = 8192;
/// A quarter of it holds the buffers of one Unet3D accelerator.
const AMPLE_MEMORY_BYTES: u64 = 2 * GIB;
/// One accelerator's RetinaNet buffers.
const LOCKED_BYTES_TRIED: usize = 160 << 20;

/// Fails only if `folder` cannot be benchmarked at all.
pub fn run(folder: Option<&Path>, job: &mut Job) -> Result<()> {
    job.record.diagnoses = host();
    let Some(folder) = folder else { return Ok(()) };
    examine_folder(folder, job).map_err(|error| {
        let unusable =
            Diagnosis { health: Health::Unusable, ..Diagnosis::good("folder", error.to_string()) };
        job.record.diagnoses.push(unusable);
        Error::failed(format!("{} cannot be benchmarked", folder.display()))
    })
}

fn host() -> Vec<Diagnosis> {
    let available = memory::available_bytes();
    let huge_pages = memory::transparent_huge_pages().unwrap_or("absent".into());
    let open_files = limits::open_files();
    let uring = local::uring_availability();
    let mut found = vec![
        Diagnosis::good("processors", show_plural(cpus::usable() as u64, "usable core")),
        Diagnosis::good("payload", format!("made with {} instructions", Instructions::best().name())),
        Diagnosis::good("memory", available.map_or("unknown".into(), |b| show_size(b as f64) + " available"))
            .limited_if(
                available.is_some_and(|bytes| bytes < AMPLE_MEMORY_BYTES),
                "Fewer requests will be in flight. Free some memory, or raise the container's limit.",
            ),
        Diagnosis::good("huge pages", format!("transparent huge pages: {huge_pages}")).limited_if(
            !matches!(&*huge_pages, "always" | "madvise"),
            "Large transfers cost more CPU. As root: \
             echo madvise > /sys/kernel/mm/transparent_hugepage/enabled",
        ),
        Diagnosis::good("open files", open_files.map_or("no limit".into(), |n| format!("up to {}", show_count(n))))
            .limited_if(
                open_files.is_some_and(|limit| limit < AMPLE_OPEN_FILES),
                "RetinaNet keeps 512 files open for each accelerator. Raise the hard limit \
                 (nofile in /etc/security/limits.conf, or docker run --ulimit nofile=1048576).",
            ),
        Diagnosis::good("io_uring", uring.clone().map_or_else(|why| format!("unavailable: {why}"), |()| "available".into()))
            .limited_if(
                uring.is_err(),
                "The thread engine runs everything, at more CPU. To allow io_uring, set the sysctl \
                 kernel.io_uring_disabled=0 and permit the io_uring_* calls in the seccomp profile.",
            ),
    ];
    if uring.is_ok() {
        let registers = registers_buffers();
        let finding =
            if registers { "buffers can be registered" } else { "too little to register buffers" };
        found.push(Diagnosis::good("locked memory", finding).limited_if(
            !registers,
            "Each transfer pins its own pages, at a little more CPU. Raise memlock in \
             /etc/security/limits.conf, or docker run --ulimit memlock=-1.",
        ));
    }
    // Most hosts need none, so its lack limits nothing.
    let gpu = feedbench_gpu::availability(0).unwrap_or_else(|why| format!("none ({why})"));
    found.push(Diagnosis::good(
        "GPU",
        format!("{gpu}; feedbench's GPU paths have not met hardware"),
    ));
    found
}

/// Tries it, since a capability can lift the limit.
fn registers_buffers() -> bool {
    let backend = local::Local {
        roots: Vec::new(),
        engine: local::Engine::Uring,
        caching: Caching::Buffered,
        tail: Tail::default(),
        evict_on_close: false,
        remote: false,
    };
    let capacity = Capacity {
        requests: 1,
        workers: 1,
        buffers: 1,
        buffer_bytes: LOCKED_BYTES_TRIED,
        cpus: Vec::new(),
    };
    let store = Waker::new().and_then(|waker| backend.connect(&capacity, waker));
    store.is_ok_and(|store| store.has_registered_buffers())
}

fn examine_folder(folder: &Path, job: &mut Job) -> Result<()> {
    require_folder(folder)?;
    let filesystem =
        Filesystem::holding(folder).map_err(|error| refusal(Operation::Open, folder, &error))?;
    let mount = &filesystem.mount;
    let free = mount.free_bytes.map_or("unknown space".into(), |bytes| show_size(bytes as f64));
    let counter = Meter::start(std::slice::from_ref(&filesystem)).map(|meter| meter.source());
    job.host().mounts.push(mount.clone());
    job.record.diagnoses.extend([
        Diagnosis::good(
            "filesystem",
            format!("{} on {}, {free} free", mount.filesystem, mount.source),
        )
        .limited_if(
            filesystem.backing() == Backing::Memory,
            "This is memory. Choose a folder on the storage that you want to measure.",
        ),
        Diagnosis::good("byte counter", counter.unwrap_or("none").replace('_', " ")).limited_if(
            counter.is_none(),
            "Results are marked unverified. Compare their bytes with the storage's own counters.",
        ),
    ]);
    let scratch = folder.join(scratch_name("doctor"));
    let found = match OwnedFolder::create(&Volume::Mounted, &scratch, &Marker::scratch(), job) {
        Ok(scratch) => {
            let found = try_writes(&scratch.path);
            let removed = scratch.remove(job, false);
            found.and_then(|found| removed.map(|_| found))
        }
        Err(error) => Err(error),
    };
    job.record.diagnoses.extend(found.unwrap_or_else(|error| {
        let remedy = "Only `training run` and `training search` work here, on existing files.";
        vec![Diagnosis::good("writing", error.to_string()).limited_if(true, remedy)]
    }));
    Ok(())
}

/// Does in a marked folder what runs do. Fails if nothing can be written there.
fn try_writes(folder: &Path) -> Result<Vec<Diagnosis>> {
    probe::try_writing(folder, Caching::Buffered)?;
    let marker = folder.join(MARKER);
    let alignment = direct::alignment(&marker).map_err(|e| refusal(Operation::Open, folder, &e))?;
    let direct = alignment.ok_or_else(|| Error::input("not supported")).and_then(|alignment| {
        let tail = match probe::try_writing(folder, Caching::Direct { alignment })? {
            Tail::SameDescriptor => "",
            Tail::Reopened => "; a file is reopened to write its unaligned end",
        };
        Ok(format!("in units of {alignment} bytes{tail}"))
    });
    let overwrites = Abilities::of(folder)?.overwrites;
    Ok(vec![
        Diagnosis::good("writing", "a file was written, read back and deleted"),
        Diagnosis::good("direct I/O", direct.clone().unwrap_or_else(|error| error.to_string()))
            .limited_if(direct.is_err(), "Give --io-mode buffered."),
        Diagnosis::good("overwriting", if overwrites { "works" } else { "not supported" })
            .limited_if(
                !overwrites,
                "`io run` and `io sweep` can only read here, and `vectordb datagen` builds in \
                 TMPDIR. All else writes each file once, from start to end.",
            ),
    ])
}
