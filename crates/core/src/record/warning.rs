//! Warnings. Each code is declared once, with its meaning and how far it puts the figures in doubt.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a warning says of the figures beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    None,
    /// They say less about the storage than they seem to.
    Some,
    /// They are, in part at least, those of this host's memory.
    NotTheStorage,
}

macro_rules! codes {
    ($($variant:ident = $name:literal, $doubt:ident, $meaning:literal;)*) => {
        /// The kind of a warning. Its name is stable, for scripts.
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Code {
            $(#[serde(rename = $name)] $variant,)*
            /// A code from a newer feedbench.
            #[serde(untagged)]
            Other(String),
        }

        impl Code {
            /// Every code with its meaning, for the manual.
            pub const ALL: &[(Self, &str)] = &[$((Self::$variant, $meaning)),*];

            pub fn name(&self) -> &str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other(name) => name,
                }
            }

            pub fn doubt(&self) -> Doubt {
                match self {
                    $(Self::$variant => Doubt::$doubt,)*
                    Self::Other(_) => Doubt::Some,
                }
            }
        }
    };
}

codes! {
    ReadAhead = "read_ahead", Some, "the epoch was so short that read-ahead inflates the result, so the run neither passes nor fails";
    PageCache = "page_cache", NotTheStorage, "a counter that sees all traffic showed that under 95% of the bytes read came from the storage, or files were in the page cache before buffered reads; the run cannot pass";
    WriteCache = "write_cache", NotTheStorage, "a counter that sees all traffic showed that under 95% of the bytes written reached the storage";
    ClientCache = "client_cache", NotTheStorage, "the client's kernel answered over 10% of the sampled metadata operations without asking the storage";
    MemoryFilesystem = "memory_filesystem", NotTheStorage, "the folder is on a memory-backed filesystem; the run cannot pass";
    NoReads = "no_reads", NotTheStorage, "a vector search found every graph node that it visited in the node cache";
    Holes = "holes", Some, "files take less space than their size";
    Unverified = "unverified", Some, "no counter confirms or rules out that the bytes came from the storage or reached it";
    ClientLimited = "client_limited", Some, "feedbench was short of CPU time; [the diagnosis](diagnosis.md) calls this cause `client_cpu`";
    ConcurrencyCut = "concurrency_cut", Some, "a limit on memory, file descriptors or threads allowed fewer requests in flight than the workload would make";
    TransferCut = "transfer_cut", Some, "a checkpoint's transfers or buffers were reduced to fit in memory";
    SmallDataset = "small_dataset", Some, "the dataset is small enough for a server's cache to hold";
    ServerCache = "server_cache", Some, "probes showed that a cache below this host served much of the run";
    Unsteady = "unsteady", Some, "the storage's speed changed during the run; a search cannot pass";
    Indicative = "indicative", None, "the result comes from `quick`, whose data may fit in a server's cache";
    FilesShrunk = "files_shrunk", None, "`quick` did not have the space or time for full-size files";
    ServerOverrides = "server_overrides", None, "Milvus may have built its index with settings other than those requested";
    SearchUnfinished = "search_unfinished", Some, "a search used up its trials before its answer was confirmed";
    LimitNotReached = "limit_not_reached", Some, "the largest number of accelerators or users that was tried still met the target";
    ShortOverlap = "short_overlap", Some, "a workload in a mix did under 3 s of timed work while all the others ran";
    ShortInterval = "short_interval", None, "a checkpoint took longer to write than the training time between two checkpoints";
    CheckpointOutlasted = "checkpoint_outlasted", Some, "no checkpoint was written from start to finish during the training; the run cannot pass";
    ExceedsMemory = "exceeds_memory", None, "a model is larger than a host's memory, so that loaders which share it through the page cache may read it again";
    FewRequests = "few_requests", Some, "a KV cache trial completed under 100 requests";
    ColdCache = "cold_cache", Some, "a KV cache run ended before its hit rate came near that of the whole load";
    ChunksMissed = "chunks_missed", Some, "over 1% of the chunks that another host should have written were not there in time";
    ReadsSkipped = "reads_skipped", Some, "over 1% of the reads were skipped, which inflates tokens/s";
    StorageFull = "storage_full", Some, "the storage filled up before the KV cache's capacity was reached";
    RowsSkipped = "rows_skipped", None, "a trace has rows that cannot be replayed";
    QueriesFailed = "queries_failed", Some, "Milvus rejected some queries";
    FewQueries = "few_queries", Some, "the runs ended before every query with a ground truth was asked";
    Unfilled = "unfilled", Some, "a target has holes or deallocated blocks, so reads are an upper bound";
    NoIommu = "no_iommu", None, "a controller was bound to uio_pci_generic";
    Retries = "retries", None, "requests to the bucket were retried, and the figures include that time";
    OutputLocation = "output_location", None, "the output location or its parameters have a likely mistake";
    Publishing = "publishing", None, "a file was not published, or was not checked at the destination";
    DoesNotAddUp = "does_not_add_up", Some, "a figure in a result tree of MLPerf's reference does not match the figures that it is computed from";
    NarrowAffinity = "narrow_affinity", Some, "the launcher bound a process to only some of the host's CPUs";
    SharedHost = "shared_host", Some, "the launcher put two processes on one host";
    ReadByWriter = "read_by_writer", Some, "a later invocation read checkpoint files on the host that wrote them";
    SharingUnchecked = "sharing_unchecked", Some, "no test file could be written to confirm that all hosts see the same storage";
    MemoryUnderstated = "memory_understated", None, "`datasize` was given less memory than this host has";
    GpuClock = "gpu_clock", Some, "the mean of a GPU clock is more than 5% below its highest value";
    GpuThrottled = "gpu_throttled", Some, "power or heat slowed the GPU";
    GpuReplays = "gpu_replays", Some, "the replay counter of the GPU's link grew";
    GpuLink = "gpu_link", Some, "the GPU's link ran below its maximum generation or width";
    GpuIdle = "gpu_idle", Some, "no sample showed the GPU transferring";
    GpuTelemetry = "gpu_telemetry", Some, "the GPU's telemetry samples ended before the run did, or paused for over a second";
}

impl Code {
    /// Returns true if the storage may do more than the figures say. Other doubts can only have
    /// flattered it.
    pub fn may_understate(&self) -> bool {
        use Code::*;
        matches!(
            self,
            ClientLimited
                | ConcurrencyCut
                | TransferCut
                | SearchUnfinished
                | LimitNotReached
                | FewRequests
                | FewQueries
                | DoesNotAddUp
                | NarrowAffinity
                | SharedHost
                | GpuClock
                | GpuThrottled
                | GpuReplays
                | GpuLink
                | Other(_)
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    /// Stable, for scripts.
    #[schemars(with = "String")]
    pub code: Code,
    /// The part of the work that it is about, such as `option 2`. Absent if it is about all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The host that gave it, if that is not rank 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// For people. It names the subject and the host too.
    pub message: String,
}

impl Warning {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, subject: None, host: None, message: message.into() }
    }

    /// An empty subject stands for all of the work.
    pub fn about(self, subject: &str) -> Self {
        if subject.is_empty() {
            return self;
        }
        Self {
            subject: Some(subject.into()),
            message: format!("{subject}: {}", self.message),
            ..self
        }
    }

    /// An empty subject stands for all of the work, which every warning concerns.
    pub fn concerns(&self, subject: &str) -> bool {
        subject.is_empty() || self.subject.as_ref().is_none_or(|own| own == subject)
    }

    /// Version 0.1.0 told the subject of a limit only by how the message began.
    pub(super) fn upgrade(&mut self) {
        let Some((start, _)) = self.message.split_once(": ") else { return };
        if self.code != Code::ClientLimited || self.subject.is_some() {
            return;
        }
        self.subject = match start {
            "Writes" => Some("checkpoint writes".into()),
            "Reads" => Some("checkpoint reads".into()),
            _ if !start.contains(' ') => Some(start.into()),
            _ => start.strip_prefix("In ").map(String::from),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_code_is_stored_by_its_name_and_an_unknown_one_is_kept_and_doubted() {
        for (name, doubt) in [("page_cache", Doubt::NotTheStorage), ("from_2030", Doubt::Some)] {
            let stored = json!({ "code": name, "message": "m" });
            let warning: Warning = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!((warning.code.name(), warning.code.doubt()), (name, doubt));
            assert_eq!(json!(warning), stored);
        }
    }

    #[test]
    fn the_first_releases_warnings_get_their_subjects() {
        for (message, subject) in [
            ("Writes: The client was the limit: busy.", Some("checkpoint writes")),
            ("In option 2: The client was the limit: busy.", Some("option 2")),
            ("io-uring: The client was the limit: busy.", Some("io-uring")),
            ("The client was the limit: busy.", None),
        ] {
            let mut warning = Warning::new(Code::ClientLimited, message);
            warning.upgrade();
            assert_eq!(warning.subject.as_deref(), subject);
        }
    }
}
