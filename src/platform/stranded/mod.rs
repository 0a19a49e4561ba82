//! Compute that a blueprint started, and no longer names.
//!
//! Another name, store or set of environments makes another stack, and the old one goes on billing. It is shown and
//! counted here, and ended only by `destroy --stack`. Each target's `stranded` finds the candidates.

mod origin;

use anyhow::Result;

pub use self::origin::Origin;
use super::{World, is_transient};
use crate::model::blueprint::{Loaded, has_format};
use crate::model::compute::{LiveCompute, Relation, Stranded};
use crate::model::location::Location;
use crate::model::stack::{Folder, ORIGIN_PREFIX, Stack};
use crate::util::unread::Unread;

pub struct Search<'a> {
    pub world: &'a World,
    pub loaded: &'a Loaded,
    pub command: &'a dyn Fn(&Stack) -> String,
    pub origin: Origin,
}

impl Search<'_> {
    /// An environment that the blueprint still has looks after its own compute.
    pub fn is_sibling(&self, other: &Stack) -> bool {
        other.environment != self.world.stack.environment
            && other.environment.as_ref().is_some_and(|name| self.loaded.environments.contains(name))
    }

    /// `None` for a stack that is no concern of this one's.
    pub async fn relation(&self, other: &Stack, unread: &mut Unread) -> Option<Relation> {
        let own = &self.world.stack;
        match (other.name == own.name, other.store == own.store) {
            _ if self.is_sibling(other) => None,
            (false, false) => None,
            (true, true) => Some(Relation::Former),
            (has_name, _) => match self.origin_of(other).await {
                Ok(Made::Here) => Some(Relation::Former),
                Ok(Made::Elsewhere) => has_name.then_some(Relation::Namesake),
                Ok(Made::Unrecorded | Made::Never) => Some(Relation::Unknown),
                Err(error) => {
                    // Another team's store may well be closed.
                    unread.0.extend(is_transient(&error).then_some(error));
                    Some(Relation::Unknown)
                }
            },
        }
    }

    /// Whether the store has this stack, and it may be this blueprint's.
    pub async fn may_have_made(&self, other: &Stack) -> Result<bool> {
        Ok(matches!(self.origin_of(other).await?, Made::Here | Made::Unrecorded))
    }

    async fn origin_of(&self, other: &Stack) -> Result<Made> {
        let (storage, places) = (&self.world.storage, other.folder(Folder::Places));
        let files = storage.list(&places).await?;
        if files.contains_key(&self.origin.file_name()) {
            return Ok(Made::Here);
        }
        let mut markers = Vec::new();
        for file in files.keys().filter(|file| file.starts_with(ORIGIN_PREFIX)) {
            markers.extend(storage.read(&places.join(file)).await?);
        }
        Ok(match () {
            () if files.is_empty() => Made::Never,
            () if self.origin.was(&markers) => Made::Here,
            () if markers.is_empty() || markers.iter().any(|note| self.origin.may_have_been(note)) => Made::Unrecorded,
            () => Made::Elsewhere,
        })
    }

    /// Without the figures that policies need.
    pub fn found(&self, stack: Stack, relation: Relation, compute: LiveCompute) -> Stranded {
        let own = &self.world.stack;
        let key = if stack.store == own.store { "name" } else { "store" };
        let command = (self.command)(&stack);
        Stranded {
            compute,
            stack,
            relation,
            command,
            key,
            launch_token: None,
            gpus: None,
            max_runtime: None,
            hours_left: None,
        }
    }
}

enum Made {
    Here,
    Elsewhere,
    /// By no known blueprint, or by one that has been moved or renamed.
    Unrecorded,
    Never,
}

/// The stack whose [`label`](Stack::label) this is, in `store`.
pub fn stack_labelled(label: &str, store: Location) -> Option<Stack> {
    let (name, environment) = label.split_once('.').map_or((label, None), |(name, rest)| (name, Some(rest)));
    let are_names = environment.into_iter().chain([name]).all(|name| has_format("name", name));
    are_names.then(|| Stack { name: name.to_owned(), environment: environment.map(str::to_owned), store })
}
