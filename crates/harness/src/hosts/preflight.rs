//! What the hosts check of each other before they measure.

use crate::owned::{self, Marker, OwnedFolder, scratch_name};
use crate::site::Site;
use crate::{Actors, Job};
use feedbench_core::record::{Code, Host};
use feedbench_core::units::show_plural;
use feedbench_core::{Error, Result};
use feedbench_host::{cpus, inventory, usage};
use feedbench_plan::hosts::Scope;
use serde_json::{Value, json};
use std::collections::HashSet;

/// The first place where two plans part, and what each has there.
fn difference<'a>(ours: &'a Value, theirs: &'a Value) -> Option<(String, &'a Value, &'a Value)> {
    let (Some(own), Some(other)) = (ours.as_object(), theirs.as_object()) else {
        return (ours != theirs).then(|| (String::new(), ours, theirs));
    };
    own.keys().chain(other.keys()).find_map(|key| {
        let (inner, ours, theirs) = difference(&ours[key], &theirs[key])?;
        Some((format!("{key}.{inner}").trim_end_matches('.').into(), ours, theirs))
    })
}

impl Job {
    /// Fails unless every host gets some of the plan's accelerators or ranks.
    pub(crate) fn share_out(&mut self, actors: Option<Actors>) -> Result<()> {
        let Some(Actors { count, noun, metric }) = actors else {
            self.comm.hosts.counts.fill(None);
            return Ok(());
        };
        self.comm.hosts.check(count, noun)?;
        let own = self.comm.block_of(count);
        self.host().share.set(metric, own.end - own.start);
        self.on_a_host = self.comm.spread_of(count);
        Ok(())
    }

    /// Fails unless all hosts have one version and one plan.
    pub fn compare_plans(&mut self) -> Result<()> {
        if self.comm.cluster.is_none() {
            return Ok(());
        }
        let record = &self.record;
        let command = format!("{} {}", record.workload, record.command);
        let own = json!({
            "version": record.version, "command": command,
            "hosts": self.comm.hosts, "plan": record.plan,
        });
        let first = self.try_all_reduce(own.clone(), |_, _| ())?;
        if let Some((key, ours, theirs)) = difference(&own, &first) {
            return Err(Error::input(format!(
                "{key} is {ours} here and {theirs} on rank 0; give all hosts the same build, \
                 arguments and files"
            )));
        }
        self.barrier()
    }

    /// Gives rank 0 every host's inventory.
    pub(crate) fn introduce_hosts(&mut self) -> Result<()> {
        let allowed = cpus::permitted().len();
        let all = usage::host_processors().unwrap_or(0);
        if self.comm.is_launched && allowed < all {
            let message = format!(
                "The launcher lets feedbench use {allowed} of the host's {all} processors. Give \
                 mpirun --bind-to none, or srun --exclusive --cpu-bind=none."
            );
            self.notice(format!("warning: {message}"));
            self.warn(Code::NarrowAffinity, message);
        }
        self.compare_plans()?;
        // Machines cloned from one image can have one name.
        let own = vec![(self.host().clone(), inventory::boot_id())];
        let boots: Vec<Option<String>>;
        (self.record.hosts, boots) =
            self.reduce(own, |all, more| all.extend(more)).into_iter().unzip();
        let mut seen = HashSet::new();
        let mut boots = boots.iter();
        let (machines, repeats): (Vec<&Host>, Vec<&Host>) =
            self.record.hosts.iter().partition(|host| seen.insert((&host.name, boots.next())));
        let memory = machines.iter().map(|host| host.memory_bytes).sum();
        if let Some(Host { name, .. }) = repeats.first() {
            let message = format!(
                "{name} runs more than one of the processes, which compete there; start one for \
                 each of the {}.",
                show_plural(machines.len() as u64, "host")
            );
            self.warn(Code::SharedHost, message);
        }
        self.clients_memory_bytes = self.try_all_reduce(memory, |_, _| ())?;
        self.save();
        Ok(())
    }

    /// Fails unless all hosts can read what rank 0 writes, where the storage is said to be shared;
    /// or none can, where it is said to be local and all are about to write.
    pub fn check_scope(&mut self, site: &Site, writes: bool) -> Result<()> {
        let is_shared = self.comm.hosts.storage_scope == Scope::Shared;
        let matters = self.comm.cluster.is_some() && (is_shared || writes);
        let Some(root) = site.root().filter(|_| matters) else { return Ok(()) };
        let volume = site.volume();
        let name = scratch_name("token");
        let token = (self.comm.rank() == 0)
            .then(|| OwnedFolder::create(&volume, &root.join(&name), &Marker::scratch(), self));
        if let Some(Err(error)) = &token {
            let message = format!("It is not known which hosts see the same storage: {error}.");
            self.warn(Code::SharingUnchecked, message);
        }
        let token = token.and_then(Result::ok);
        let seen =
            self.try_all_reduce(token.is_some().then_some(name), |_, _| ()).and_then(|name| {
                let Some(folder) = name.map(|name| root.join(name)) else { return Ok(()) };
                let is_visible = || Ok(owned::read_marker(&volume, &folder)?.is_some());
                if !is_shared && self.comm.rank() > 0 && is_visible()? {
                    return Err(Error::input(format!(
                        "{} is shared with rank 0; leave out --storage-scope local",
                        root.display()
                    )));
                }
                if is_shared && !site.wait_for(&folder, is_visible, self)? {
                    return Err(Error::input(format!(
                        "{} does not show what rank 0 wrote there; mount the same storage on all \
                     hosts, or give --storage-scope local",
                        root.display()
                    )));
                }
                self.barrier()
            });
        let seen = self.share_outcome(seen);
        seen.and(token.map_or(Ok(()), |token| token.remove(self, false).map(drop)))
    }
}
