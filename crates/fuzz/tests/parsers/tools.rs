use crate::{assert_refused, cases, seed};
use feedbench_fuzz::tools::read;
use proptest::prelude::*;

/// What each program prints of two devices with these IOPS, in blocks of 4 KiB.
fn tables([first, second]: [f64; 2]) -> [(&'static str, String); 3] {
    let [first, second, total] =
        [first, second, first + second].map(|iops| format!("{iops:12.2} {:10.2}", iops / 256.0));
    let bdevperf = format!(
        "Device Information : runtime(s) IOPS MiB/s Fail/s TO/s Average min max\n\
         nvme1n1 : 5.00 {second} 0.00 0.00 2.00 1.00 3.00\n\
         nvme0n1 : 5.00 {first} 0.00 0.00 2.00 1.00 3.00\n===\n\
         Total : {total} 0.00 0.00 2.00 1.00 3.00\n"
    );
    let perf = format!(
        "Device Information : IOPS MiB/s Average min max\n\
         PCIE (0000:4b:00.0) NSID 1 from core 0: {first} 2.00 1.00 3.00\n\
         PCIE (0000:4c:00.0) NSID 1 from core 0: {second} 2.00 1.00 3.00\n===\n\
         Total : {total} 2.00 1.00 3.00\n"
    );
    let xnvme = format!(
        "xnvmeperf (elapsed: 5.00s)\nDevice CPUs IOPS MiB/s Failed\n\
         0000:4b:00.0 0 {first} 0\n0000:4c:00.0 0 {second} 0\n---\nTotal: {total} 0\n"
    );
    [("bdevperf", bdevperf), ("spdk_nvme_perf", perf), ("xnvmeperf-upcie", xnvme)]
}

fn iops() -> impl Strategy<Value = [f64; 2]> {
    let one = || (0..4_000_000_000u32).prop_map(|hundredths| f64::from(hundredths) / 100.0);
    [one(), one()]
}

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn a_table_gives_each_devices_figure(iops in iops(), chatter in "[ -~\n]{0,40}", end in "\n|\r\n") {
        for (engine, table) in tables(iops) {
            let output = format!("{chatter}\n{table}").replace('\n', &end);
            assert_eq!(read(engine, &output).unwrap().iops_of_targets, iops);
        }
    }

    #[test]
    fn a_row_that_does_not_fit_the_total_is_refused(iops in iops(), excess in 0.05..1000.0) {
        for (engine, table) in tables(iops) {
            let [right, wrong] = [iops[0], iops[0] + excess].map(|iops| format!("{iops:12.2}"));
            assert_refused(read(engine, &table.replacen(&right, &wrong, 1)), "add up");
        }
    }
}

#[test]
fn output_that_is_cut_gives_the_same_figures_or_none() {
    for engine in ["fio", "gdsio-direct", "bdevperf", "spdk_nvme_perf", "xnvmeperf-upcie"] {
        let (_, whole) = seed("tools", engine);
        let due = read(engine, &whole).unwrap();
        for cut in (0..whole.len()).map(|end| &whole[..end]) {
            assert!(read(engine, cut).ok().is_none_or(|found| found == due), "{cut}");
        }
    }
}

#[test]
fn figures_that_no_device_gives_are_refused() {
    for (engine, right, wrong, cause) in [
        ("fio", "2560.5", "-1", "as /iops"),
        ("gdsio-direct", "5.010000", "1e-320", "no request"),
        ("xnvmeperf-upcie", "768.00", "1e308", "figures"),
    ] {
        assert_refused(read(engine, &seed("tools", engine).1.replace(right, wrong)), cause);
    }
}
