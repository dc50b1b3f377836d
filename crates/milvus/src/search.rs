//! Clients in a closed loop: each asks its next query when the last is answered.

use crate::collection::{Collection, VECTOR_FIELD, metric_name};
use crate::connection::{Connection, Refusal};
use crate::messages::{self as m, pairs};
use feedbench_core::{Error, Result, clock};
use feedbench_plan::vectors::IndexType;
use feedbench_vectors::Watch;
use feedbench_vectors::query_run::{QueryRun, QueryStats};
use prost::Message;
use serde_json::json;
use std::sync::{Arc, Mutex};
use tokio::task::JoinSet;

/// One connection is served by one thread at each end.
const CLIENTS_PER_CONNECTION: u64 = 16;

struct Shared {
    query_run: Arc<QueryRun>,
    watch: Arc<Watch>,
    request: m::Search,
    query_stats: Mutex<QueryStats>,
}

async fn ask_until_over(shared: Arc<Shared>, connection: Connection) -> Result<(), Refusal> {
    let Shared { query_run, watch, request, query_stats } = &*shared;
    while let Some(number) = query_run.next(clock::now()).filter(|_| watch.check().is_ok()) {
        let began = clock::now();
        let bytes = query_run.query(number).iter().flat_map(|value| value.to_le_bytes()).collect();
        let placeholder =
            m::Placeholder { tag: "$0".into(), data_type: m::FLOAT_VECTOR, values: vec![bytes] };
        let placeholders = m::Placeholders { all: vec![placeholder] }.encode_to_vec();
        let answer = connection
            .call::<m::Results>("Search", m::Search { placeholders, ..request.clone() })
            .await;
        let ended = clock::now();
        let query_stats = &mut *query_stats.lock().expect("no holder of the statistics panics");
        match answer
            .map(|results| results.found.and_then(|found| found.ids?.ids).unwrap_or_default().data)
        {
            Ok(ids) if ids.is_empty() => {
                query_run.fail(query_stats, ended, "it found nothing".into())
            }
            Ok(ids) => query_run.answer(
                query_stats,
                number,
                [began, ended],
                ids.into_iter().map(|id| id.try_into().unwrap_or(u32::MAX)),
            ),
            Err(Refusal::Declined { reason, .. }) => query_run.fail(query_stats, ended, reason),
            Err(lost) => return Err(lost),
        }
    }
    Ok(())
}

impl Collection {
    /// A query that the server declines is counted; a server that is gone ends the run.
    pub fn search(
        &self,
        kind: IndexType,
        query_run: &Arc<QueryRun>,
        clients: u64,
        watch: &Arc<Watch>,
    ) -> Result<QueryStats> {
        let params = match kind {
            IndexType::Diskann | IndexType::Aisaq => json!({"search_list": query_run.list_size}),
            IndexType::Hnsw => json!({"ef": query_run.list_size}),
            IndexType::Flat => json!({}),
        };
        let request = m::Search {
            name: self.name.clone(),
            placeholders: Vec::new(),
            expression_type: m::BOOLEAN_EXPRESSION,
            params: pairs([
                ("anns_field", VECTOR_FIELD.into()),
                ("topk", query_run.top_k.to_string()),
                ("metric_type", metric_name(self.metric)),
                ("round_decimal", "-1".into()),
                ("params", params.to_string()),
            ]),
            queries: 1,
            use_default_consistency: true,
        };
        let connections =
            (0..clients.div_ceil(CLIENTS_PER_CONNECTION)).map(|_| self.server.another_connection());
        let connections = connections.collect::<Result<Vec<_>>>()?;
        let shared = Arc::new(Shared {
            query_run: query_run.clone(),
            watch: watch.clone(),
            request,
            query_stats: Mutex::default(),
        });
        self.server.runtime.block_on(async {
            let each = connections.iter().cycle().take(clients as usize);
            let mut running: JoinSet<_> =
                each.map(|connection| ask_until_over(shared.clone(), connection.clone())).collect();
            while let Some(ended) = running.join_next().await {
                let ended =
                    ended.map_err(|_| Error::failed("a client panicked; please report this"))?;
                ended.map_err(|refusal| self.server.explain("Search", refusal))?;
            }
            watch.check()
        })?;
        Ok(shared.query_stats.lock().expect("no holder of the statistics panics").clone())
    }
}
