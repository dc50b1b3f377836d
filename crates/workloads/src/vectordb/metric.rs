//! The metrics of vector search, beside those that all workloads share.

pub use feedbench_core::metric::*;

feedbench_core::metrics! {
    "`vectordb datasize` and `vectordb datagen`" {
        VECTORS = "vectors", Number, Neither, "The number of vectors in the dataset.";
        DIMENSION = "dimension", Number, Neither, "The number of dimensions of each vector.";
        VECTOR_BYTES = "vector_bytes", Bytes, Neither, "The size of the file of vectors.";
        INDEX_BYTES = "index_bytes", Bytes, Neither, "The size of the index on the storage.";
        COMPRESSED_BYTES = "compressed_bytes", Bytes, Neither, "The memory that the compressed vectors take during a search.";
        NODE_READ_BYTES = "node_read_bytes", Bytes, Neither, "The size of one read of a node.";
        BUILD_MEMORY_BYTES = "build_memory_bytes", Bytes, Neither, "The memory that the build may use on this host.";
        BUILD_MEMORY_LEAST_BYTES = "build_memory_least_bytes", Bytes, Neither, "The least memory in which the graph can be built in parts.";
        BUILD_MEMORY_AMPLE_BYTES = "build_memory_ample_bytes", Bytes, Neither, "The memory in which the graph can be built in one piece.";
    }
    "`vectordb run`, of the longest search list or the one found for a recall" {
        SEARCH_LIST = "search_list", Number, Neither, "The size of the search list that the other metrics describe; `trials` has the whole curve.";
        SEARCH_LIST_LOW = "search_list_low", Number, Neither, "With `--target-recall`, the low end of the answer's range: the shortest list that reached the recall once or was not ruled out.";
        QUERIES_PER_SECOND = "queries_per_second", PerSecond, Higher, "The answered queries, divided by the time from each run's first start to its last end.";
        QUERIES_STDEV_PER_SECOND = "queries_stdev_per_second", PerSecond, Neither, "The standard deviation of `queries_per_second` over the runs.";
        RECALL_PERCENT = "recall_percent", Percent, Higher, "The share of the true nearest neighbours among the ids returned, with each distinct query weighted equally.";
        QUERIES_SCORED = "queries_scored", Number, Neither, "The number of distinct queries with a ground truth over which the recall is averaged.";
        QUERIES_ANSWERED = "queries_answered", Number, Neither, "The number of queries that were answered.";
        QUERIES_FAILED = "queries_failed", Number, Lower, "The number of queries that the server rejected.";
        LATENCY_P50_SECONDS = "latency_p50_seconds", Seconds, Lower, "The median time of an answered query, over all runs.";
        LATENCY_P99_SECONDS = "latency_p99_seconds", Seconds, Lower, "The 99th percentile of the time of an answered query, over all runs.";
        READ_BYTES_PER_SECOND = "read_bytes_per_second", BytesPerSecond, Higher, "The bytes read from the index per second; for Milvus they are those of `--device`, or null.";
        READ_IOPS = "read_iops", PerSecond, Higher, "The reads of the index per second; for Milvus they are those of `--device`, or null.";
        READS_PER_QUERY = "reads_per_query", Number, Neither, "The mean number of reads that a query made.";
        HOPS_PER_QUERY = "hops_per_query", Number, Neither, "The mean number of rounds of reads that a query made.";
        CACHE_HITS_PER_QUERY = "cache_hits_per_query", Number, Neither, "The mean number of nodes that a query took from `--cache-nodes`.";
        QUERIES_WAITING_MEAN = "queries_waiting_mean", Number, Neither, "The mean number of queries that were waiting for a read from the storage; the other queries were being processed by the client.";
        WORKING_SET_BYTES = "working_set_bytes", Bytes, Neither, "An upper bound on the bytes that the runs' distinct queries read; a cache of this size in the storage serves the whole run.";
        NODE_CACHE_BYTES = "node_cache_bytes", Bytes, Neither, "The memory that `--cache-nodes` takes.";
    }
}
