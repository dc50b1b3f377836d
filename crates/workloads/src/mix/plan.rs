//! A mix's plan: its members, each with the plan of its own workload.

use feedbench_core::{Result, suggest};
use feedbench_harness::Plan;
use serde::{Deserialize, Serialize};
use std::sync::Mutex;

#[derive(Serialize, Deserialize)]
pub struct Mix {
    pub members: Vec<Member>,
}

#[derive(Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    /// When its command starts, after the mix does.
    pub start_seconds: f64,
    /// These four are as in its records.
    pub command_line: Vec<String>,
    pub workload: String,
    pub command: String,
    pub plan: serde_json::Value,
    /// Unlike the stored plan, this has a bucket's endpoints and credentials.
    #[serde(skip)]
    pub resolved: Mutex<Option<Box<dyn Plan>>>,
}

impl Member {
    pub fn with_plan<T>(&self, work: impl FnOnce(&dyn Plan) -> Result<T>) -> Result<T> {
        let resolved = self.resolved.lock().expect("a member that panics ends the mix");
        if let Some(plan) = &*resolved {
            return work(&**plan);
        }
        let unknown = || suggest::unknown("workload", &self.workload, &[]);
        let workload = crate::find(&self.workload).ok_or_else(unknown)?;
        work(&*workload.read_plan(&self.command, &self.plan)?.plan)
    }
}
