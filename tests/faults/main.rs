//! Every workload under every fault. `scripts/test faults` runs it.
//!
//! Each run has a deadline, must not panic, and must leave the user's file beside its data alone.

mod kills;
mod limits;
mod memory;
mod mixes;
mod mounts;
mod outputs;
mod ownership;
mod places;
mod quick;
mod scene;
mod server;
mod workloads;

/// Makes a test, `fault::workload`, of each function of a `&'static Workload` and each workload.
macro_rules! for_every_workload {
    ($($fault:ident),* $(,)?) => {$(
        mod $fault {
            crate::for_every_workload!(@each $fault:
                training_datagen TRAINING_DATAGEN, training_run TRAINING_RUN,
                training_search TRAINING_SEARCH, training_checkpoints TRAINING_CHECKPOINTS,
                training_tokens TRAINING_TOKENS, training_shards TRAINING_SHARDS,
                checkpointing CHECKPOINTING, kvcache KVCACHE, kvcache_chunks KVCACHE_CHUNKS,
                vectordb_datagen VECTORDB_DATAGEN, vectordb_run VECTORDB_RUN, io_run IO_RUN,
                io_sweep IO_SWEEP, dataset_generate DATASET_GENERATE, dataset_load DATASET_LOAD,
                metadata METADATA, weights WEIGHTS, weights_mapped WEIGHTS_MAPPED
            );
        }
    )*};
    (@each $fault:ident: $($name:ident $workload:ident),*) => {$(
        #[test]
        fn $name() {
            super::$fault(&crate::workloads::$workload);
        }
    )*};
}
use for_every_workload;

/// Numbers below `bound`: the same each time, and as many as `FAULT_ROUNDS` says, or else `usual`.
fn draws(topic: &str, usual: u64, bound: u64) -> impl Iterator<Item = u64> + use<> {
    use feedbench_core::seed;
    let rounds = std::env::var("FAULT_ROUNDS").map_or(usual, |text| text.parse().unwrap());
    let seed = seed::derive_from_text(0, topic);
    (0..rounds).map(move |round| seed::derive(seed, round) % bound)
}
