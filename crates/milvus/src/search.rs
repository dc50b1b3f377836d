//! Clients in a closed loop: each asks its next query when the last is answered.

use crate::collection::{Collection, VECTOR_FIELD, metric_name};
use crate::connection::{Connection, Refusal};
use crate::messages::{self as m, pairs};
use feedbench_core::{Error, Result, clock};
use feedbench_plan::vectordb::IndexType;
use feedbench_vectors::Watch;
use feedbench_vectors::exam::{Exam, Sheet};
use prost::Message;
use serde_json::json;
use std::sync::{Arc, Mutex};
use tokio::task::JoinSet;

/// One connection is served by one thread at each end.
const CLIENTS_PER_CONNECTION: u64 = 16;

struct Shared {
    exam: Arc<Exam>,
    watch: Arc<Watch>,
    request: m::Search,
    sheet: Mutex<Sheet>,
}

async fn ask_until_over(shared: Arc<Shared>, connection: Connection) -> Result<(), Refusal> {
    let Shared { exam, watch, request, sheet } = &*shared;
    while let Some(number) = exam.next(clock::now()).filter(|_| watch.check().is_ok()) {
        let began = clock::now();
        let bytes = exam.query(number).iter().flat_map(|value| value.to_le_bytes()).collect();
        let placeholder =
            m::Placeholder { tag: "$0".into(), data_type: m::FLOAT_VECTOR, values: vec![bytes] };
        let placeholders = m::Placeholders { all: vec![placeholder] }.encode_to_vec();
        let answer = connection
            .call::<m::Results>("Search", m::Search { placeholders, ..request.clone() })
            .await;
        let (ended, sheet) =
            (clock::now(), &mut *sheet.lock().expect("no holder of the sheet panics"));
        match answer
            .map(|results| results.found.and_then(|found| found.ids?.ids).unwrap_or_default().data)
        {
            Ok(ids) if ids.is_empty() => exam.fail(sheet, ended, "it found nothing".into()),
            Ok(ids) => exam.answer(
                sheet,
                number,
                [began, ended],
                ids.into_iter().map(|id| id.try_into().unwrap_or(u32::MAX)),
            ),
            Err(Refusal::Declined { reason, .. }) => exam.fail(sheet, ended, reason),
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
        exam: &Arc<Exam>,
        clients: u64,
        watch: &Arc<Watch>,
    ) -> Result<Sheet> {
        let params = match kind {
            IndexType::Diskann | IndexType::Aisaq => json!({"search_list": exam.list_size}),
            IndexType::Hnsw => json!({"ef": exam.list_size}),
            IndexType::Flat => json!({}),
        };
        let request = m::Search {
            name: self.name.clone(),
            placeholders: Vec::new(),
            expression_type: m::BOOLEAN_EXPRESSION,
            params: pairs([
                ("anns_field", VECTOR_FIELD.into()),
                ("topk", exam.top_k.to_string()),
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
            exam: exam.clone(),
            watch: watch.clone(),
            request,
            sheet: Mutex::default(),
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
        Ok(shared.sheet.lock().expect("no holder of the sheet panics").clone())
    }
}
