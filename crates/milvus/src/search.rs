//! Clients in a closed loop: each asks its next batch of queries when the last is answered.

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
    batch_size: usize,
    query_stats: Mutex<QueryStats>,
}

async fn ask_until_over(shared: Arc<Shared>, connection: Connection) -> Result<(), Refusal> {
    let Shared { query_run, watch, request, batch_size, query_stats } = &*shared;
    let next = || query_run.next(clock::now()).filter(|_| watch.check().is_ok());
    loop {
        let numbers: Vec<usize> = std::iter::from_fn(next).take(*batch_size).collect();
        if numbers.is_empty() {
            return Ok(());
        }
        let began = clock::now();
        let bytes = |&number: &usize| {
            query_run.query(number).iter().flat_map(|value| value.to_le_bytes()).collect()
        };
        let values = numbers.iter().map(bytes).collect();
        let placeholder = m::Placeholder { tag: "$0".into(), data_type: m::FLOAT_VECTOR, values };
        let placeholders = m::Placeholders { all: vec![placeholder] }.encode_to_vec();
        let search = m::Search { placeholders, queries: numbers.len() as i64, ..request.clone() };
        let answer = connection.call::<m::Results>("Search", search).await;
        let ended = clock::now();
        let (found, reason) = match answer {
            Ok(results) => (results.found.unwrap_or_default(), "it found nothing".into()),
            Err(Refusal::Declined { reason, .. }) => (m::Found::default(), reason),
            Err(lost) => return Err(lost),
        };
        // The queries' ids follow one another in one list.
        let ids = found.ids.and_then(|found| found.ids).unwrap_or_default().data;
        let mut rest = &ids[..];
        let query_stats = &mut *query_stats.lock().expect("no holder of the statistics panics");
        for (place, number) in numbers.into_iter().enumerate() {
            let count = found.counts.get(place).map_or(0, |&count| count as usize);
            match rest.split_off(..count).filter(|ids| !ids.is_empty()) {
                Some(ids) => {
                    let ids = ids.iter().map(|&id| id.try_into().unwrap_or(u32::MAX));
                    query_run.answer(query_stats, number, [began, ended], ids);
                }
                None => query_run.fail(query_stats, ended, reason.clone()),
            }
        }
    }
}

fn search_params(kind: IndexType, list_size: usize) -> serde_json::Value {
    match kind {
        IndexType::Diskann => json!({"search_list": list_size}),
        // Milvus's manual names the first key. Its index reads only the second, and ignores others.
        IndexType::Aisaq => json!({"search_list": list_size, "search_list_size": list_size}),
        IndexType::Hnsw => json!({"ef": list_size}),
        IndexType::Flat => json!({}),
    }
}

impl Collection {
    /// A query that the server declines is counted; a server that is gone ends the run.
    pub fn search(
        &self,
        kind: IndexType,
        query_run: &Arc<QueryRun>,
        clients: u64,
        batch_size: usize,
        watch: &Arc<Watch>,
    ) -> Result<QueryStats> {
        let params = search_params(kind, query_run.list_size);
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
            batch_size,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aisaq_gets_its_list_under_the_key_that_its_index_reads() {
        assert_eq!(search_params(IndexType::Aisaq, 50)["search_list_size"], 50);
    }
}
