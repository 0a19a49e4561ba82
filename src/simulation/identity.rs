//! The stacks that one blueprint may be, as its name, its store and its environments are edited.

use std::fmt;
use std::sync::LazyLock;

use crate::model::blueprint::JobResult;
use crate::model::location::Location;
use crate::model::run::{AttemptRef, Status};
use crate::model::stack::Stack;

pub const NAME: &str = "sim";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Identity {
    First,
    Renamed,
    InOtherStore,
    WithEnvironment,
}

impl Identity {
    pub const ALL: [Self; 4] = [Self::First, Self::Renamed, Self::InOtherStore, Self::WithEnvironment];

    pub fn stack(self) -> &'static Stack {
        &self.known().0
    }

    pub fn mark(self) -> &'static str {
        &self.known().1
    }

    pub fn marked(mark: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|identity| identity.mark() == mark)
    }

    /// Whose part of the store has this key.
    pub fn holding(key: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|identity| key.starts_with(&identity.known().2))
    }

    /// Its stack, its mark, and how its keys start.
    fn known(self) -> &'static (Stack, String, String) {
        static KNOWN: LazyLock<[(Stack, String, String); 4]> = LazyLock::new(|| {
            Identity::ALL.map(|identity| {
                let (name, store, environment) = match identity {
                    Identity::First => (NAME, "gpuplan", None),
                    Identity::Renamed => ("renamed", "gpuplan", None),
                    Identity::InOtherStore => (NAME, "moved", None),
                    Identity::WithEnvironment => (NAME, "gpuplan", Some("prod".to_owned())),
                };
                let store = format!("s3://store/{store}").parse().unwrap();
                let stack = Stack { name: name.to_owned(), environment, store };
                (stack.clone(), stack.mark(), format!("{}/", stack.root().key()))
            })
        });
        &KNOWN[self as usize]
    }
}

/// An attempt of one of the stacks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    pub identity: Identity,
    pub at: AttemptRef,
}

impl Run {
    /// From a path or an annotation that ends in `JOB/ATTEMPT`.
    pub fn of(identity: Identity, path: &str) -> Option<Self> {
        let mut parts = path.rsplit('/');
        Some(Self { identity, at: AttemptRef { id: parts.next()?.parse().ok()?, job: parts.next()?.to_owned() } })
    }

    /// From the URI of its records or its output.
    pub fn at(uri: &str) -> Option<Self> {
        Self::of(Identity::holding(uri.strip_prefix("s3://store/")?)?, uri)
    }

    pub fn record(&self, file: &str) -> Location {
        self.at.records(self.identity.stack()).join(file)
    }

    pub fn outcome(&self, status: Status) -> Location {
        self.at.outcome(self.identity.stack(), status)
    }

    pub fn result(&self, result: JobResult) -> Location {
        self.at.result(self.identity.stack(), result, None)
    }

    pub fn is_of_same_job(&self, other: &Self) -> bool {
        (self.identity, &self.at.job) == (other.identity, &other.at.job)
    }

    pub fn has_same_key(&self, other: &Self) -> bool {
        self.is_of_same_job(other) && self.at.id.short_key() == other.at.id.short_key()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} of {:?}", self.at, self.identity)
    }
}
