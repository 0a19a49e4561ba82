//! What gpuplan has created for any stack, and which of it has expired. In doubt, a resource stays.
//!
//! Each platform's `gc` finds its resources, judges them and removes them. This is what they share.

use anyhow::Result;
use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::World;
use crate::model::blueprint::check_name;
use crate::model::location::Location;
use crate::model::stack::Stack;
use crate::store::Lease;
use crate::util::progress::Progress;

#[derive(Default)]
pub struct Findings {
    pub resources: Vec<Resource>,
    /// The regions and clusters that answered.
    pub looked_in: Vec<String>,
    /// The reads that failed. What they would have found is missing here, and not absent.
    pub unread: Vec<String>,
}

pub struct Resource {
    pub owner: Owner,
    pub kind: String,
    /// A stack's security groups go together, and so do its roles.
    pub ids: Vec<String>,
    pub place: String,
    pub deadline: Option<Timestamp>,
    pub leftover: Box<dyn Leftover>,
}

/// In each method, `world` is its owner's.
#[async_trait(?Send)]
pub trait Leftover {
    /// Only a cluster can be ended without regard to what its stack is doing, and it is the one that bills.
    fn needs_lock(&self) -> bool {
        true
    }

    /// Whatever holds its stack's lock.
    async fn verdict(&self, world: &World, grace: SignedDuration) -> Result<Verdict>;

    async fn hourly_usd(&self, _world: &World) -> Option<f64> {
        None
    }

    async fn remove(&self, world: &World, progress: &Progress) -> Result<()>;
}

/// The stack that a resource's tags name. Its JSON form is public.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Owner {
    pub name: Option<String>,
    pub environment: Option<String>,
    pub store: Option<String>,
    pub mark: String,
}

impl Owner {
    /// Only if the mark vouches for the other tags, which anyone may have edited.
    pub fn stack(&self) -> Option<Stack> {
        let store = self.store.as_ref()?.parse::<Location>().ok().filter(|store| store.bucket().is_some())?;
        let stack = Stack { name: self.name.clone()?, environment: self.environment.clone(), store };
        let are_names = stack.environment.iter().chain([&stack.name]).all(|name| check_name("a stack", name).is_none());
        (are_names && stack.mark() == self.mark).then_some(stack)
    }
}

pub enum Verdict {
    Expired(String),
    Stays(String),
}

impl Verdict {
    pub fn stays(reason: impl Into<String>) -> Self {
        Self::Stays(reason.into())
    }

    /// What has nothing else to speak for it expires once `deadline` is `grace` in the past.
    pub fn by_deadline(world: &World, whose: &str, deadline: Timestamp, grace: SignedDuration) -> Self {
        let time = deadline.strftime("%Y-%m-%d %H:%M UTC");
        match world.clock.now().duration_since(deadline) {
            late if late > grace => Self::Expired(format!("{whose} deadline passed at {time}")),
            late if late.is_positive() => Self::Stays(format!("{whose} deadline, {time}, is less than {grace:#} ago")),
            _ => Self::Stays(format!("{whose} deadline is {time}")),
        }
    }
}

impl Resource {
    /// `world` is its owner's.
    pub async fn verdict(&self, world: &World, grace: SignedDuration) -> Result<Verdict> {
        let verdict = self.leftover.verdict(world, grace).await?;
        if matches!(verdict, Verdict::Expired(_))
            && self.leftover.needs_lock()
            && let Some(Lease { holder, command, .. }) = Lease::in_force(world).await?
        {
            return Ok(Verdict::Stays(format!("{holder} is running `gpuplan {command}` on its stack")));
        }
        Ok(verdict)
    }
}
