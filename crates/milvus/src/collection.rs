//! A collection's life before it is searched: create, insert, flush, index, compact, load.

use crate::connection::{Refusal, Server};
use crate::messages::{self as m, Reply, pairs, value_of};
use feedbench_core::units::{MIB, show_seconds};
use feedbench_core::{Error, Result};
use feedbench_plan::vectors::{Graph, IndexType, Metric};
use feedbench_vectors::Watch;
use feedbench_vectors::files::VectorFile;
use prost::Message;
use serde_json::json;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) const VECTOR_FIELD: &str = "vector";
/// The description holds the label too, for people; Milvus Lite does not keep that.
const LABEL_PROPERTY: &str = "made_by";
const ID_FIELD: &str = "id";
/// The reference's batch, unless that would near the server's limit for a message.
const ROWS_PER_INSERT: u64 = 1000;
const BYTES_PER_INSERT: u64 = 16 * MIB;
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Collection {
    pub server: Server,
    pub name: String,
    pub metric: Metric,
}

/// What the server says of a collection.
#[derive(Clone, Debug)]
pub struct Description {
    id: i64,
    /// Tells who made it, and from what.
    pub label: String,
    pub rows: u64,
    /// `None` if it has no index of a type that we know.
    pub index_type: Option<IndexType>,
}

/// One stage's calls, which share a deadline.
pub struct Step<'a> {
    of: &'a Collection,
    watch: &'a Watch,
    name: &'static str,
    give_up_at: Instant,
}

pub(crate) fn metric_name(metric: Metric) -> String {
    metric.name().to_uppercase()
}

impl Collection {
    pub fn step<'a>(&'a self, name: &'static str, watch: &'a Arc<Watch>) -> Step<'a> {
        watch.begin(format!("Milvus: {name}"), 0);
        let time = Duration::from_secs_f64(self.server.settings.stage_timeout_seconds);
        Step { of: self, watch, name, give_up_at: Instant::now() + time }
    }
}

impl Step<'_> {
    fn about(&self) -> m::AboutCollection {
        m::AboutCollection { name: self.of.name.clone() }
    }

    /// `last_word` is what the server last gave as a reason.
    fn check(&self, last_word: &str) -> Result<()> {
        if Instant::now() < self.give_up_at {
            return self.watch.check();
        }
        let time = show_seconds(self.of.server.settings.stage_timeout_seconds);
        let reason =
            if last_word.is_empty() { String::new() } else { format!(" (it says: {last_word})") };
        Err(Error::failed(format!(
            "Milvus did not finish {} within {time}{reason}; check its log, or raise --stage-timeout",
            self.name
        )))
    }

    fn wait(&self, last_word: &str) -> Result<()> {
        std::thread::sleep(POLL_INTERVAL);
        self.check(last_word)
    }

    fn try_call<R: Reply>(
        &self,
        method: &str,
        message: impl Message + Clone + 'static,
    ) -> Result<Result<R, Refusal>> {
        let server = &self.of.server;
        loop {
            match server.runtime.block_on(server.connection.call(method, message.clone())) {
                Err(Refusal::Declined { reason, is_rate_limit: true }) => self.wait(&reason)?,
                answer => return Ok(answer),
            }
        }
    }

    fn call<R: Reply>(&self, method: &str, message: impl Message + Clone + 'static) -> Result<R> {
        self.try_call(method, message)?.map_err(|refusal| self.of.server.explain(method, refusal))
    }

    fn index_state(&self) -> Result<Option<m::IndexState>> {
        match self.try_call::<m::Indexes>("DescribeIndex", self.about())? {
            Ok(indexes) => Ok(indexes.all.into_iter().next()),
            // Versions differ in how they say that there is none.
            Err(Refusal::Declined { .. }) => Ok(None),
            Err(lost) => Err(self.of.server.explain("DescribeIndex", lost)),
        }
    }

    /// `None` if there is no such collection.
    pub fn describe(&self) -> Result<Option<Description>> {
        if !self.call::<m::Flag>("HasCollection", self.about())?.value {
            return Ok(None);
        }
        let described: m::Described = self.call("DescribeCollection", self.about())?;
        let statistics: m::Statistics = self.call("GetCollectionStatistics", self.about())?;
        Ok(Some(Description {
            id: described.id,
            label: value_of(&described.properties, LABEL_PROPERTY).unwrap_or_default().into(),
            rows: value_of(&statistics.pairs, "row_count")
                .and_then(|rows| rows.parse().ok())
                .unwrap_or(0),
            index_type: self
                .index_state()?
                .and_then(|index| value_of(&index.params, "index_type")?.parse().ok()),
        }))
    }

    pub fn drop_collection(&self) -> Result<()> {
        self.call::<m::Status>("DropCollection", self.about()).map(drop)
    }

    pub fn create(&self, label: &str, dimension: u64, shards: u64) -> Result<()> {
        let name = self.of.name.clone();
        let id = m::Field {
            name: ID_FIELD.into(),
            is_primary_key: true,
            data_type: m::INT64,
            type_params: Vec::new(),
        };
        let type_params = pairs([("dim", dimension.to_string())]);
        let vector = m::Field {
            name: VECTOR_FIELD.into(),
            is_primary_key: false,
            data_type: m::FLOAT_VECTOR,
            type_params,
        };
        let schema =
            m::Schema { name: name.clone(), description: label.into(), fields: vec![id, vector] }
                .encode_to_vec();
        let create = m::Create {
            name,
            schema,
            shards: shards as i32,
            consistency: m::BOUNDED_CONSISTENCY,
            properties: pairs([(LABEL_PROPERTY, label.into())]),
        };
        self.call::<m::Status>("CreateCollection", create).map(drop)
    }

    /// Each vector's id is its number in the file.
    pub fn insert(&self, vectors: &VectorFile) -> Result<()> {
        let at_once = (BYTES_PER_INSERT / (4 * vectors.dimension)).min(ROWS_PER_INSERT);
        for first in (0..vectors.count).step_by(at_once as usize) {
            self.check("")?;
            self.watch.reach(first, vectors.count);
            let rows = at_once.min(vectors.count - first);
            let mut data = vec![0.0; (rows * vectors.dimension) as usize];
            vectors.read(first, &mut data, self.watch)?;
            let ids = m::Scalars {
                longs: Some(m::Ids { data: (first as i64..(first + rows) as i64).collect() }),
            };
            let floats = m::Vectors {
                dimension: vectors.dimension as i64,
                floats: Some(m::Floats { data }),
            };
            let columns = vec![
                m::Column {
                    data_type: m::INT64,
                    name: ID_FIELD.into(),
                    scalars: Some(ids),
                    vectors: None,
                },
                m::Column {
                    data_type: m::FLOAT_VECTOR,
                    name: VECTOR_FIELD.into(),
                    scalars: None,
                    vectors: Some(floats),
                },
            ];
            let inserted: m::Inserted = self.call(
                "Insert",
                m::Insert { name: self.of.name.clone(), columns, rows: rows as u32 },
            )?;
            if inserted.count as u64 != rows {
                return Err(Error::failed(format!(
                    "Milvus took {} of {rows} vectors",
                    inserted.count
                )));
            }
        }
        Ok(())
    }

    pub fn flush(&self) -> Result<()> {
        let flushed: m::Flushed = self.call("Flush", self.about())?;
        let state = m::AboutFlush {
            segments: flushed
                .segments
                .into_iter()
                .flat_map(|entry| entry.ids.unwrap_or_default().data)
                .collect(),
            timestamp: flushed.times.first().map_or(0, |entry| entry.timestamp),
            name: self.of.name.clone(),
        };
        while !self.call::<m::Flag>("GetFlushState", state.clone())?.value {
            self.wait("")?;
        }
        Ok(())
    }

    pub fn create_index(&self, kind: IndexType, graph: Graph) -> Result<()> {
        let params = match kind {
            IndexType::Diskann | IndexType::Aisaq => {
                json!({"max_degree": graph.degree, "search_list_size": graph.build_list})
            }
            IndexType::Hnsw => json!({"M": graph.degree, "efConstruction": graph.build_list}),
            IndexType::Flat => json!({}),
        };
        let params = pairs([
            ("index_type", kind.name().into()),
            ("metric_type", metric_name(self.of.metric)),
            ("params", params.to_string()),
        ]);
        let create =
            m::CreateIndex { name: self.of.name.clone(), field: VECTOR_FIELD.into(), params };
        self.call::<m::Status>("CreateIndex", create).map(drop)
    }

    pub fn await_index(&self) -> Result<()> {
        loop {
            let index =
                self.index_state()?.ok_or_else(|| Error::failed("Milvus has lost the index"))?;
            self.watch.reach(index.indexed_rows as u64, index.total_rows as u64);
            match index.state {
                m::INDEX_FINISHED if index.pending_rows == 0 => return Ok(()),
                m::INDEX_FAILED => {
                    return Err(Error::failed(format!(
                        "Milvus could not build the index: {}",
                        index.failure
                    )));
                }
                _ => self.wait(&index.failure)?,
            }
        }
    }

    /// Merged segments get an index of their own, so this waits for that too.
    pub fn compact(&self) -> Result<()> {
        let collection_id = self.describe()?.map_or(0, |found| found.id);
        let id = self
            .call::<m::Number>(
                "ManualCompaction",
                m::Compact { collection_id, name: self.of.name.clone() },
            )?
            .value;
        while self.call::<m::Number>("GetCompactionState", m::AboutCompaction { id })?.value
            == m::COMPACTION_EXECUTING
        {
            self.wait("")?;
        }
        self.await_index()
    }

    pub fn load(&self) -> Result<()> {
        self.call::<m::Status>("LoadCollection", self.about())?;
        loop {
            let percent = self
                .call::<m::Number>(
                    "GetLoadingProgress",
                    m::AboutLoading { name: self.of.name.clone() },
                )?
                .value;
            self.watch.reach(percent as u64, 100);
            if percent >= 100 {
                return Ok(());
            }
            self.wait("")?;
        }
    }
}
