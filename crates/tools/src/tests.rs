use super::*;
use feedbench_plan::IoMode;
use feedbench_plan::io::{AxisWords, Run, Targets};

const PAIR: [&str; 2] = ["0000:4b:00.0", "0000:4c:00.0"];

const BDEVPERF: &str = "Running I/O for 5 seconds...\n 9.00 IOPS, 0.04 MiB/s\r\n\
    \x20Device Information : runtime(s) IOPS MiB/s Fail/s TO/s Average min max\r\n\
    \x20Job: nvme1n1 (Core Mask 0x10, workload: randread, depth: 128, IO size: 4096)\r\n\
    \t nvme1n1 : 5.00 2560.00 10.00 0.00 0.00 50.00 1.00 90.00\r\n\
    \x20Job: nvme0n1 (Core Mask 0x1, workload: randread, depth: 128, IO size: 4096)\r\n\
    \t nvme0n1 : 5.00 5120.00 20.00 0.00 0.00 25.00 1.00 90.00\r\n =====\r\n\
    \x20Total : 7680.00 30.00 0.00 0.00 33.33 1.00 90.00\r\n";

const PERF: &str = "Device Information : IOPS MiB/s Average min max\n\
    PCIE (0000:4b:00.0) NSID 1 from core  0: 256.00 1.00 7.00 1.00 9.00\n\
    PCIE (0000:4b:00.0) NSID 1 from core  4: 256.00 1.00 7.00 1.00 9.00\n\
    PCIE (0000:4c:00.0) NSID 1 from core  4: 1024.00 4.00 7.00 1.00 9.00\n=====\n\
    Total : 1536.00 6.00 7.00 1.00 9.00\n";

fn with_order<T>(engine: &str, names: &[&str], work: impl FnOnce(&Order) -> T) -> T {
    let names: Vec<String> = names.iter().map(|name| name.to_string()).collect();
    let options = Options {
        targets: Targets { names: names.clone(), ..Targets::default() },
        read_percent: 50,
        seconds: 5.0,
        warm_up_seconds: 0.0,
        seed: 0,
        verify: false,
        io_mode: IoMode::Direct,
        io_timeout_seconds: 1.0,
        cpu_list: None,
    };
    let run = Run::new(options, &AxisWords { engine: vec![engine.into()], ..Default::default() })
        .unwrap();
    let targets = names.into_iter().map(|name| (name, 1 << 30)).collect();
    work(&Order { options: &run.options, point: &run.point, targets, cpus: &[0, 5], gpu: 1 })
}

#[test]
fn the_command_lines_are_aisios() {
    let line =
        |engine| with_order(engine, &PAIR, |order| order.invocation().unwrap().arguments.join(" "));
    let spdk = "-q 128 -o 4096 -t 5 -w randread";
    let xnvme = "--qdepth 128 --iosize 4096 --runtime 5 --iopattern randread";
    assert_eq!(line("bdevperf"), format!("-c CONFIG -m 0x21 {spdk}"));
    assert_eq!(
        line("spdk_nvme_perf"),
        format!(
            "-c 0x21 {spdk} -r trtype:PCIe traddr:{} -r trtype:PCIe traddr:{}",
            PAIR[0], PAIR[1]
        )
    );
    let pair = PAIR.join(" ");
    assert_eq!(
        line("xnvmeperf-upcie-hip"),
        format!("run --cpumask 0x21 --nqueues 1 {xnvme} --be upcie-hip --gpu_id 1 {pair}")
    );
    assert_eq!(
        line("xnvmeperf-cuda-run"),
        format!("cuda-run --nqueues 1 {xnvme} --be upcie-cuda --gpu_id 1 {pair}")
    );
}

#[test]
fn xnvmeperf_gets_a_queue_for_each_processor_and_no_flag_for_gpu_0() {
    let line = with_order("xnvmeperf-upcie-cuda", &PAIR, |order| {
        let point = feedbench_plan::io::Point { cpus: 3, ..order.point.clone() };
        assert_eq!(point.all_queues(), 4);
        let order = Order { point: &point, gpu: 0, targets: order.targets.clone(), ..*order };
        order.invocation().unwrap().arguments.join(" ")
    });
    assert!(line.contains("--nqueues 2") && !line.contains("--gpu_id"), "{line}");
}

#[test]
fn tables_give_each_targets_figures() {
    let parse = |engine, names, text| with_order(engine, names, |order| order.parse(text).unwrap());
    assert_eq!(parse("bdevperf", &PAIR, BDEVPERF).iops_of_targets, [5120.0, 2560.0]);
    assert_eq!(parse("spdk_nvme_perf", &PAIR, PERF).iops_of_targets, [512.0, 1024.0]);
    assert_eq!(parse("spdk_nvme_perf", &PAIR, PERF).latency_mean_seconds, Some(7e-6));
    let captured = include_str!("../fixtures/xnvmeperf.txt");
    let figures = parse("xnvmeperf-upcie", &["/dev/loop0", "/dev/loop1"], captured);
    assert_eq!((figures.iops, figures.iops_of_targets), (89_124.52, vec![45_085.95, 44_038.57]));
    let from_gpu = captured.replace(" 0      45085", " 45085").replace(" 1      44038", " 44038");
    assert_eq!(
        parse("xnvmeperf-cuda-run", &["/dev/loop0", "/dev/loop1"], &from_gpu).iops,
        89_124.52
    );
}

#[test]
fn output_that_is_cut_or_does_not_add_up_is_refused() {
    for (engine, whole) in [("bdevperf", BDEVPERF), ("spdk_nvme_perf", PERF)] {
        let last_figure = whole.trim_end().rfind(' ').unwrap();
        for end in 0..=last_figure {
            assert!(
                with_order(engine, &PAIR, |order| order.parse(&whole[..end])).is_err(),
                "{end}"
            );
        }
    }
    for (old, new, cause) in [
        ("7680.00 30.00 0.00", "7680.00 30.00 0.20", "failures"),
        ("2560.00", "2561.00", "add up"),
        ("30.00", "3.75", "block size"),
        ("2560.00", "nan", "figures"),
        ("\t nvme1n1", "\t nvme2n1", "no target"),
    ] {
        let error = with_order("bdevperf", &PAIR, |order| order.parse(&BDEVPERF.replace(old, new)));
        assert!(error.unwrap_err().to_string().contains(cause), "{cause}");
    }
}

#[test]
fn gdsio_gets_its_transfer_type_and_must_report_that_work() {
    let line = with_order("gdsio-batch-stream", &["a file"], |order| order.invocation().unwrap());
    assert_eq!(line.arguments.join("|"), "-f|a file|-d|1|-w|128|-s|1048576K|-i|4K|-T|5|-I|2|-x|7");
    assert!(with_order("gdsio-cpu", &["/"], |order| order.invocation().is_err()));
    let output = "IoType: RANDREAD XferType: GPUD Threads: 128 DataSetSize: 2621440/1048576(KiB) \
        IOSize: 4(KiB) Throughput: 0.500000 GiB/sec, Avg_Latency: 250.000000 usecs ops: 655360 \
        total_time 5.000000 secs\n";
    let parsed = |output: &str| with_order("gdsio-direct", &["file"], |order| order.parse(output));
    let figures = parsed(output).unwrap();
    assert_eq!((figures.iops, figures.latency_mean_seconds), (131_072.0, Some(250e-6)));
    for (from, to) in [
        ("GPUD", "CPU_GPU"),
        ("RANDREAD", "READ"),
        ("0.500", "0.600"),
        ("total_time", ""),
        ("\n", "\nError: IO failed"),
    ] {
        assert!(parsed(&output.replace(from, to)).is_err(), "{from}");
    }
}
