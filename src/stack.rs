//! A stack's identity, and where it keeps things in the store. `docs/store.md` describes the layout.

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::store::Location;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stack {
    pub name: String,
    pub environment: Option<String>,
    pub store: Location,
}

impl Stack {
    /// The ownership mark. gpuplan changes or deletes only what carries it.
    pub fn mark(&self) -> String {
        format!("v1-{}", Digest::of_json(&(&self.store, &self.name, &self.environment)).half())
    }

    /// The name, then the environment's. Neither can hold a dot.
    pub fn label(&self) -> String {
        match &self.environment {
            Some(environment) => format!("{}.{environment}", self.name),
            None => self.name.clone(),
        }
    }

    pub fn root(&self) -> Location {
        self.store.join(self.label())
    }

    pub fn lock(&self) -> Location {
        self.root().join("lock.json")
    }

    pub fn folder(&self, folder: Folder) -> Location {
        self.root().join(folder.name())
    }
}

#[derive(Clone, Copy)]
pub enum Folder {
    Uploads,
    Receipts,
    Scripts,
    Runs,
    Outputs,
    Work,
    Places,
    Launches,
    EmrLogs,
}

impl Folder {
    /// Everything that a purge removes. A file of the user's beside these is not gpuplan's to delete.
    pub const ALL: [Self; 9] = [
        Self::Runs,
        Self::Outputs,
        Self::Uploads,
        Self::Receipts,
        Self::Scripts,
        Self::Work,
        Self::EmrLogs,
        Self::Launches,
        Self::Places,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Uploads => "uploads",
            Self::Receipts => "receipts",
            Self::Scripts => "scripts",
            Self::Runs => "runs",
            Self::Outputs => "outputs",
            Self::Work => "work",
            Self::Places => "places",
            Self::Launches => "launches",
            Self::EmrLogs => "emr-logs",
        }
    }
}
