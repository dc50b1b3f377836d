//! What `device` found or changed. A record that did not complete holds only what was done.

use super::metric;
use feedbench_core::record::{Device, Status};
use feedbench_core::units::{show_count, show_plural, show_size};
use feedbench_report::summary::{Summary, joined};
use feedbench_report::sweep::exact_size;

pub fn summarize(summary: &mut Summary) {
    let record = summary.record;
    let is_complete = record.status == Status::Completed;
    let verb = |done, planned| if record.dry_run { planned } else { done };
    match record.command.as_str() {
        "list" => list(summary),
        "bind" => {
            if record.devices.is_empty() && is_complete {
                summary.line("There is no controller to bind.");
            }
            for device in &record.devices {
                let driver = device.driver.as_deref().unwrap_or("no driver");
                summary.line(format!(
                    "{} {} to {driver}.",
                    verb("Bound", "Would bind"),
                    named(device)
                ));
            }
        }
        "restore" => {
            let mut steps =
                record.phases.iter().filter(|phase| phase.kind == "restored").peekable();
            if steps.peek().is_none() && is_complete {
                summary.line("There is nothing to restore.");
            }
            for step in steps {
                summary.line(format!("{} {}.", verb("Restored", "Would restore"), step.name));
            }
        }
        "hugepages" => {
            if let Some(pages) = huge_pages(summary) {
                summary.line(format!("{} {pages}.", verb("The host has", "Would have")));
            }
        }
        "format" => {
            for device in &record.devices {
                let blocks =
                    device.block_bytes.map(|b| format!(" with blocks of {}", exact_size(b)));
                let blocks = summary.record.plan["filesystem"]
                    .as_str()
                    .map(|kind| format!(" with {kind}"))
                    .or(blocks);
                let line = format!("{} {}", verb("Formatted", "Would format"), named(device));
                summary
                    .wrap("", &format!("{line}{}{}.", blocks.unwrap_or_default(), erasing(device)));
            }
        }
        _ => fill(summary),
    }
}

fn named(device: &Device) -> String {
    device.name.clone() + &device.model.as_ref().map(|m| format!(" ({m})")).unwrap_or_default()
}

fn erasing(device: &Device) -> String {
    match &device.signatures[..] {
        [] => String::new(),
        found => format!(", erasing {}", found.join(", ")),
    }
}

fn huge_pages(summary: &Summary) -> Option<String> {
    let count = summary.metric(metric::HUGE_PAGES)? as u64;
    let size = summary
        .worded(metric::HUGE_PAGE_BYTES, |bytes| format!(" of {}", exact_size(bytes as u64)));
    let free = summary.metric(metric::HUGE_PAGES_FREE).filter(|_| count > 0);
    joined([
        Some(show_plural(count, "huge page") + &size.unwrap_or_default()),
        free.map(|free| format!("{} free", show_count(free as u64))),
    ])
}

fn fill(summary: &mut Summary) {
    let record = summary.record;
    let amount = joined([
        summary.metric(metric::WRITE_BYTES).filter(|&bytes| bytes > 0.0).map(show_size),
        summary.shown(metric::BYTES_PER_SECOND),
    ]);
    if record.status != Status::Completed {
        if let Some(bytes) = summary.metric(metric::WRITE_BYTES).filter(|&bytes| bytes > 0.0) {
            summary.line(format!("The fill stopped after {}.", show_size(bytes)));
        }
        return;
    }
    let verb = if record.dry_run { "Would fill" } else { "Filled" };
    let count = show_plural(record.devices.len() as u64, "device");
    summary
        .line(format!("{verb} {count}{}.", amount.map(|a| format!(": {a}")).unwrap_or_default()));
    for device in &record.devices {
        let size = device.bytes.map(|bytes| format!(", {}", show_size(bytes as f64)));
        summary.bullet(&format!(
            "{}{}{}",
            named(device),
            size.unwrap_or_default(),
            erasing(device)
        ));
    }
}

fn list(summary: &mut Summary) {
    let record = summary.record;
    if record.devices.is_empty() && record.status == Status::Completed {
        summary.line("No device was found.");
    }
    let blacklist = record.plan["blacklist"].as_array().map_or(&[][..], Vec::as_slice);
    let mut rows = vec![
        ["Device", "Driver", "Model", "Serial", "Size", "Block", "State"]
            .map(String::from)
            .to_vec(),
    ];
    let mut controller = None;
    for device in &record.devices {
        let address = device.pci_address.as_deref();
        let is_controller = device.kind == "controller";
        let is_below = !is_controller
            && controller.is_some_and(|above| {
                address == above || address.is_none() && device.kind == "nvme"
            });
        if !is_below {
            controller = is_controller.then_some(address);
        }
        let is_barred = address.is_some_and(|address| blacklist.iter().any(|item| item == address));
        let state = joined([
            (is_barred && !is_below).then(|| "blacklisted".into()),
            device.in_use.as_ref().map(|why| format!("in use: {why}")),
            (!device.signatures.is_empty())
                .then(|| format!("holds {}", device.signatures.join(", "))),
        ]);
        // A namespace shares these with the controller above it.
        let own = |text: &Option<String>| text.clone().filter(|_| !is_below).unwrap_or_default();
        let place = address.filter(|address| !is_below && *address != device.name);
        let place = place.map(|address| format!(" at {address}")).unwrap_or_default();
        rows.push(vec![
            format!("{}{}{place}", if is_below { "  " } else { "" }, device.name),
            own(&device.driver),
            own(&device.model),
            own(&device.serial),
            device.bytes.map(|bytes| show_size(bytes as f64)).unwrap_or_default(),
            device.block_bytes.map(exact_size).unwrap_or_default(),
            state.unwrap_or_default(),
        ]);
    }
    if rows.len() > 1 {
        summary.listing(rows, usize::MAX);
    }
    if let Some(pages) = huge_pages(summary) {
        summary.gap();
        summary.line(format!("The host has {pages}."));
    }
}
