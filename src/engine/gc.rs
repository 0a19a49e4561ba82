//! Decides which of the resources that were found have expired, and removes those.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::executor::tidy_uploads;
use super::locked::locked;
use super::{Exit, Frontend};
use crate::model::stack::Stack;
use crate::platform::World;
use crate::platform::gc::{Findings, Owner, Resource, Verdict};
use crate::store::LockHeld;

/// Its JSON form is public.
#[derive(Serialize)]
pub struct GcReport {
    format_version: u32,
    /// Each stack's are together.
    pub resources: Vec<Item>,
    pub looked_in: Vec<String>,
    pub skipped: Vec<String>,
    pub unread: Vec<String>,
}

#[derive(Serialize)]
pub struct Item {
    pub kind: String,
    ids: Vec<String>,
    place: String,
    pub stack: Owner,
    deadline: Option<Timestamp>,
    pub hourly_usd: Option<f64>,
    pub state: State,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Stays,
    Expired,
    Removed,
}

impl Item {
    fn new(resource: &Resource, verdict: Verdict, hourly_usd: Option<f64>) -> Self {
        let (state, reason) = match verdict {
            Verdict::Expired(reason) => (State::Expired, reason),
            Verdict::Stays(reason) => (State::Stays, reason),
        };
        let Resource { owner, kind, ids, place, deadline, .. } = resource;
        let (kind, ids, place, stack) = (kind.clone(), ids.clone(), place.clone(), owner.clone());
        Self { kind, ids, place, stack, deadline: *deadline, hourly_usd, state, reason }
    }

    fn keep(&mut self, reason: String) {
        (self.state, self.reason) = (State::Stays, reason);
    }

    pub fn subject(&self) -> String {
        format!("{} {} in {}", self.kind.replace('_', " "), self.ids.join(" and "), self.place)
    }
}

impl GcReport {
    pub fn exit(&self) -> Exit {
        if self.unread.is_empty() { Exit::Done } else { Exit::Error }
    }

    pub fn count(&self, state: State) -> usize {
        self.resources.iter().filter(|item| item.state == state).count()
    }
}

pub struct Collector<'a> {
    frontend: &'a dyn Frontend,
    grace: SignedDuration,
    resources: Vec<Resource>,
    /// Of the owners whose tags their mark vouches for.
    worlds: BTreeMap<Owner, World>,
}

impl<'a> Collector<'a> {
    /// Also says of each resource whether it has expired. `skipped` has the reasons why a platform was not searched.
    pub async fn new(
        Findings { mut resources, looked_in, unread }: Findings,
        skipped: Vec<String>,
        grace: Duration,
        world_for: impl Fn(Stack) -> World,
        frontend: &'a dyn Frontend,
    ) -> Result<(Self, GcReport)> {
        resources.sort_by(|one, other| one.owner.cmp(&other.owner));
        let world_of = |owner: &Owner| Some((owner.clone(), world_for(owner.stack()?)));
        let worlds = resources.iter().filter_map(|resource| world_of(&resource.owner)).collect();
        let collector = Self { frontend, grace: grace.try_into()?, resources, worlds };
        let mut report = GcReport { format_version: 1, resources: Vec::new(), looked_in, skipped, unread };
        for resource in &collector.resources {
            let item = collector.verdict(resource, &mut report.unread).await;
            report.resources.push(item);
        }
        Ok((collector, report))
    }

    async fn verdict(&self, resource: &Resource, unread: &mut Vec<String>) -> Item {
        let Some(world) = self.worlds.get(&resource.owner) else {
            return Item::new(
                resource,
                Verdict::stays("its other tags do not match its ownership tag, so its stack is unknown"),
                None,
            );
        };
        let (verdict, hourly_usd) =
            futures::join!(resource.verdict(world, self.grace), resource.leftover.hourly_usd(world));
        let verdict = verdict.unwrap_or_else(|error| {
            let failure = format!("{error:#}");
            if !unread.contains(&failure) {
                unread.push(failure);
            }
            Verdict::stays("its stack's store cannot be read")
        });
        Item::new(resource, verdict, hourly_usd)
    }

    /// Clusters go first. One failure holds nothing else back.
    pub async fn remove_expired(&self, report: &mut GcReport) -> Exit {
        let mut exit = report.exit();
        let mut expired: Vec<_> =
            self.resources.iter().zip(&mut report.resources).filter(|(_, item)| item.state == State::Expired).collect();
        expired.sort_by_key(|(resource, _)| resource.leftover.needs_lock());
        for (resource, item) in expired {
            let subject = item.subject();
            match self.remove_one(resource, item).await.context(subject) {
                Ok(Exit::Done) => {}
                Ok(interrupted) => return interrupted,
                // Its stack has come back into use.
                Err(error) if error.is::<LockHeld>() => item.keep(format!("{error:#}")),
                Err(error) => exit = self.frontend.fail(&error),
            }
        }
        exit
    }

    async fn remove_one(&self, resource: &Resource, item: &mut Item) -> Result<Exit> {
        let world = &self.worlds[&resource.owner];
        let removal = async {
            // An apply may have come and gone since the question was asked.
            match resource.leftover.verdict(world, self.grace).await? {
                Verdict::Stays(reason) => item.keep(reason),
                Verdict::Expired(_) => {
                    resource.leftover.remove(world, self.frontend.progress()).await?;
                    if resource.leftover.needs_lock() {
                        tidy_uploads(world, self.frontend.progress()).await;
                    }
                    item.state = State::Removed;
                }
            }
            Ok(Exit::Done)
        };
        if resource.leftover.needs_lock() {
            locked(world, self.frontend, "gc", Duration::ZERO, removal).await
        } else {
            removal.await
        }
    }
}
