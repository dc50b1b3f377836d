//! The marker of a folder, which says what it was made for. Each workload declares its own kinds.

use super::{MARKER, Recogniser, read_note};
use crate::Job;
use crate::volume::Volume;
use feedbench_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::path::Path;

/// What a folder was made for, which tells the files that are ours from any that a user added.
pub trait Purpose: Send + Sync + 'static {
    /// Tells what feedbench makes in the marked `folder`.
    fn recogniser(&self, folder: &Path, job: &mut Job) -> Result<Recogniser>;

    /// Refuses stored values that no feedbench would have written.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The files that say that the data is whole. They are removed first.
    fn seals(&self) -> Vec<String> {
        Vec::new()
    }

    /// The file, beside the marker, without which the others cannot be told. It is removed last.
    fn inventory(&self) -> Option<&'static str> {
        None
    }

    /// Completes "The folder holds", for a command that wants to put other data there.
    fn conflict(&self) -> String {
        "other data of feedbench;".into()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    holds: String,
    #[serde(flatten)]
    details: Map<String, Value>,
}

type Understood = (Marker, Box<dyn Purpose>);

/// A kind of marked folder.
pub struct Kind {
    /// Its name in a marker.
    holds: &'static str,
    understand: fn(&Self, &Marker, &Path) -> Result<Understood>,
}

/// A short-lived folder, which holds at most the files of a probe.
#[derive(Serialize, Deserialize)]
struct Scratch {}

const SCRATCH: Kind = Kind::of::<Scratch>("nothing");
const OWN_KINDS: &[Kind] = &[SCRATCH, crate::targets::file::FOLDER];

impl Purpose for Scratch {
    fn recogniser(&self, _: &Path, _: &mut Job) -> Result<Recogniser> {
        Ok(Box::new(|_| None))
    }
}

impl Kind {
    pub const fn of<P: Purpose + Serialize + DeserializeOwned>(holds: &'static str) -> Self {
        Self {
            holds,
            understand: |kind, marker, folder| {
                let purpose: P = marker.purpose(folder)?;
                Ok((kind.marker(&purpose), Box::new(purpose)))
            },
        }
    }

    pub fn marker(&self, purpose: &(impl Purpose + Serialize)) -> Marker {
        let Ok(Value::Object(details)) = serde_json::to_value(purpose) else {
            unreachable!("a purpose is a struct of plain data");
        };
        Marker { holds: self.holds.into(), details }
    }
}

impl Marker {
    pub fn scratch() -> Self {
        SCRATCH.marker(&Scratch {})
    }

    pub fn is(&self, kind: &Kind) -> bool {
        self.holds == kind.holds
    }

    fn purpose<P: Purpose + DeserializeOwned>(&self, folder: &Path) -> Result<P> {
        let purpose = serde_json::from_value::<P>(self.details.clone().into());
        let purpose =
            purpose.map_err(|error| Error::input(format!("{error}; restore or remove it")));
        let checked = purpose.and_then(|purpose| purpose.check().map(|()| purpose));
        checked
            .map_err(|error| error.within(format!("{} is damaged", folder.join(MARKER).display())))
    }

    /// Returns the marker as this feedbench would write it, and the purpose that it states.
    pub fn understand(&self, folder: &Path, job: &Job) -> Result<Understood> {
        let of_workloads = job.process.workloads.iter().flat_map(|workload| workload.folders);
        let kind = OWN_KINDS.iter().chain(of_workloads).find(|kind| self.is(kind));
        let kind = kind.ok_or_else(|| {
            Error::input(format!(
                "{} is damaged, or from a newer feedbench: no workload makes '{}'",
                folder.join(MARKER).display(),
                self.holds
            ))
        })?;
        (kind.understand)(kind, self, folder)
    }
}

/// `None` if the folder has no marker.
pub fn read_marker(volume: &Volume, folder: &Path) -> Result<Option<Marker>> {
    read_note(volume, &folder.join(MARKER))
}

/// `None` unless the folder has a marker of this kind.
pub fn read_purpose<P: Purpose + DeserializeOwned>(
    volume: &Volume,
    folder: &Path,
    kind: &Kind,
) -> Result<Option<P>> {
    let marker = read_marker(volume, folder)?.filter(|marker| marker.is(kind));
    marker.map(|marker| marker.purpose(folder)).transpose()
}
