//! The workflows that are built into the binary.

macro_rules! shipped {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../shipped/", $name, ".yaml")))),*] };
}

const ALL: [(&str, &str); 13] = shipped!(
    "example",
    "mlperf",
    "bench_io",
    "bench_tools",
    "bench_pcie",
    "bench_cuda_iosize",
    "bench_cuda_qdepth",
    "setup_dataset",
    "bench_aisio",
    "bench_posix",
    "bench_gds",
    "compare_gds_xfermodes",
    "setup_tools"
);

pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|workflow| workflow.0).collect()
}

/// With or without `.yaml`.
pub fn find(name: &str) -> Option<&'static str> {
    ALL.iter()
        .find(|workflow| workflow.0 == name.trim_end_matches(".yaml"))
        .map(|workflow| workflow.1)
}
