//! NVIDIA's gdsio on one file. Each transfer type is an engine, and the depth is its threads.

use crate::table::{Parsed, figures, lines};
use crate::{Figures, Invocation, Order, words};
use feedbench_core::{Error, Result};
use feedbench_plan::IoMode;
use feedbench_plan::io::{Engine, Pattern};

/// gdsio's number for a pattern, and the name that it prints.
fn mode(pattern: Pattern) -> Option<(u8, &'static str)> {
    match pattern {
        Pattern::Read => Some((0, "READ")),
        Pattern::Write => Some((1, "WRITE")),
        Pattern::RandomRead => Some((2, "RANDREAD")),
        Pattern::RandomWrite => Some((3, "RANDWRITE")),
        Pattern::RandomMix => None,
    }
}

pub fn invocation(order: &Order) -> Result<Invocation> {
    let options = order.options;
    let point = order.point;
    let refuse = |why: &str| Err(Error::input(why));
    let [(path, bytes)] = &order.targets[..] else { return refuse("it takes one target") };
    let Some((mode, _)) = mode(point.pattern) else { return refuse("it has no pattern randrw") };
    if std::fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return refuse("its target must be a file");
    }
    if options.seconds.fract() != 0.0 {
        return refuse("it takes a --duration of whole seconds");
    }
    if options.io_mode == IoMode::Buffered && point.engine != Engine::GdsioPageCache {
        return refuse("it has no buffered --io-mode; gdsio-page-cache has");
    }
    if !point.block_bytes.is_multiple_of(1024) {
        return refuse("it takes a block size of whole KiB");
    }
    // The threads share the file out among them.
    let round = point.block_bytes * point.queue_depth;
    if *bytes < round {
        return refuse("its file must hold a block for each thread");
    }
    let mut arguments = vec!["-f".into(), path.clone()];
    arguments.extend(words(&format!(
        "-d {} -w {} -s {}K -i {}K -T {} -I {mode} -x {}",
        order.gpu,
        point.queue_depth,
        (bytes - bytes % round) / 1024,
        point.block_bytes / 1024,
        options.seconds,
        point.engine.transfer_type().unwrap_or_default(),
    )));
    Ok(Invocation { arguments, config: None })
}

pub fn parse(order: &Order, output: &str) -> Parsed<Figures> {
    let is_complaint =
        |line: &&str| ["error", "failed"].iter().any(|word| line.to_lowercase().contains(word));
    if let Some(line) = lines(output).find(is_complaint) {
        return Err(format!("shows a failure: {}", line.trim()));
    }
    let results: Vec<&str> = lines(output).filter(|line| line.contains("IoType:")).collect();
    let [line] = results[..] else { return Err("has not exactly one line of results".into()) };
    let words: Vec<&str> = line.split_whitespace().collect();
    // A time without its unit may have lost digits too.
    if let [.., "total_time", _] = words[..] {
        return Err("is cut short".into());
    }
    let after = |label: &str| {
        let pair = words.windows(2).find(|pair| pair[0] == label);
        pair.map(|pair| pair[1].trim_end_matches("(KiB)")).ok_or_else(|| format!("lacks {label}"))
    };
    let [kibibytes, gibibytes, microseconds, requests, seconds] = figures(
        &[
            after("IOSize:")?,
            after("Throughput:")?,
            after("Avg_Latency:")?,
            after("ops:")?,
            after("total_time")?,
        ],
        line,
    )?;
    let point = order.point;
    let block = kibibytes * 1024.0;
    let way = after("XferType:")?;
    let is_our_way = match point.engine {
        Engine::GdsioDirect => way == "GPUD",
        Engine::GdsioCpu => way == "CPUONLY",
        Engine::GdsioViaCpu => way == "CPU_GPU",
        // The names of the others are not documented.
        _ => true,
    };
    let is_our_pattern = mode(point.pattern).map(|mode| mode.1) == Some(after("IoType:")?);
    if !is_our_way || !is_our_pattern || block != point.block_bytes as f64 {
        return Err(format!("is of other work than was asked for: {}", line.trim()));
    }
    if requests == 0.0 || seconds < 1e-6 {
        return Err("shows no request".into());
    }
    let iops = requests / seconds;
    let expected = iops * block / f64::from(1 << 30);
    if (expected - gibibytes).abs() > expected / 100.0 + 1e-6 {
        return Err(format!("has {gibibytes} GiB/s, which is not its IOPS times the block size"));
    }
    let latency_mean_seconds = Some(microseconds / 1e6);
    Ok(Figures { iops, latency_mean_seconds, iops_of_targets: vec![iops], ..Figures::default() })
}
