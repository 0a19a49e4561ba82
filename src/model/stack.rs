//! A stack's identity, and where it keeps things in the store. `docs/reference/store.md` describes the layout.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::attempt_id::AttemptId;
use crate::model::location::Location;
use crate::util::digest::Digest;

const LOCK_FILE: &str = "lock.json";
pub const CURRENT_FILE: &str = "current.json";
pub const SEARCH_FILE: &str = "search.json";
pub const SALT_FILE: &str = "salt.json";
pub const INDEX_FILE: &str = "index.json.gz";
pub const RESERVATION_FILE: &str = "reservation.json";
/// In `runs/`. It is there to outlast a purge, so that folder does not own it.
pub const SPENT_FILE: &str = "spent.json";
pub const UNREPORTED_FILE: &str = "unreported.json";
pub const FILE_SET_PREFIX: &str = "files-";
pub const ORIGIN_PREFIX: &str = "blueprint-";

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
        self.root().join(LOCK_FILE)
    }

    /// The files that a growing input had at the last apply.
    pub fn file_set(&self, artifact: &str) -> Location {
        self.folder(Folder::Places).join(format!("{FILE_SET_PREFIX}{artifact}.json"))
    }

    /// Whether the file at this path below [`root`](Self::root) is gpuplan's.
    pub fn owns(path: &str) -> bool {
        path == LOCK_FILE || Folder::ALL.iter().any(|folder| folder.owns_below_root(path))
    }

    /// Whether the file at this path below a store is gpuplan's, in any stack and environment.
    pub fn any_owns(path: &Path) -> bool {
        path.to_str().and_then(|path| path.split_once('/')).is_some_and(|(_label, rest)| Self::owns(rest))
    }

    pub fn folder(&self, folder: Folder) -> Location {
        self.root().join(folder.name())
    }

    /// The name of the folder in `uploads/` that a place is in, if it is in one.
    pub fn upload_holding<'a>(&self, place: &'a Location) -> Option<&'a str> {
        let name = place.path_below(&self.folder(Folder::Uploads))?.iter().next()?.to_str()?;
        Folder::Uploads.owns(name).then_some(name)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Folder {
    Uploads,
    Receipts,
    Unfinished,
    Scripts,
    Runs,
    Outputs,
    Work,
    Checkpoints,
    Places,
    Launches,
    EmrLogs,
    SparkEvents,
}

impl Folder {
    /// In the order of a purge: what says where to look goes last.
    pub const ALL: [Self; 12] = [
        Self::Runs,
        Self::Outputs,
        Self::Uploads,
        Self::Receipts,
        Self::Unfinished,
        Self::Scripts,
        Self::Work,
        Self::Checkpoints,
        Self::EmrLogs,
        Self::SparkEvents,
        Self::Launches,
        Self::Places,
    ];

    /// Whether gpuplan could have named this file. A store may be a folder or a prefix that its user also fills.
    pub fn owns(self, path: &str) -> bool {
        let is_digest = |text: &str| text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_attempt = |text: &str| text.trim_end_matches("_$folder$").parse::<AttemptId>().is_ok();
        let mut parts = path.split('/');
        let (first, second) = (parts.next().unwrap_or_default(), parts.next());
        match self {
            Self::Uploads | Self::Scripts | Self::Checkpoints => is_digest(first),
            Self::Receipts | Self::Unfinished => first.strip_suffix(".json").is_some_and(is_digest),
            Self::Runs if path == INDEX_FILE => true,
            Self::Runs | Self::Outputs | Self::Work => {
                second.is_some_and(|it| is_attempt(it) || [CURRENT_FILE, SEARCH_FILE, SALT_FILE].contains(&it))
            }
            Self::Places if [RESERVATION_FILE, UNREPORTED_FILE].contains(&path) => true,
            Self::Places if first.strip_prefix(ORIGIN_PREFIX).is_some_and(is_digest) => true,
            Self::Places => {
                ["emr-", "kubernetes-", FILE_SET_PREFIX].iter().any(|start| first.starts_with(start))
                    && first.ends_with(".json")
            }
            Self::Launches => first
                .strip_suffix(".json")
                .and_then(|token| token.split_once('-'))
                .is_some_and(|(time, _)| time.parse::<jiff::civil::DateTime>().is_ok()),
            Self::EmrLogs => first.starts_with("j-") || first.starts_with("gpuplan-"),
            Self::SparkEvents => {
                ["application_", "eventlog_v2_", "spark-"].iter().any(|start| first.starts_with(start))
            }
        }
    }

    /// The same for a path below [`Stack::root`].
    pub fn owns_below_root(self, path: &str) -> bool {
        path.split_once('/').is_some_and(|(name, rest)| name == self.name() && self.owns(rest))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uploads => "uploads",
            Self::Receipts => "receipts",
            Self::Unfinished => "unfinished",
            Self::Scripts => "scripts",
            Self::Runs => "runs",
            Self::Outputs => "outputs",
            Self::Work => "work",
            Self::Checkpoints => "checkpoints",
            Self::Places => "places",
            Self::Launches => "launches",
            Self::EmrLogs => "emr-logs",
            Self::SparkEvents => "spark-events",
        }
    }
}
