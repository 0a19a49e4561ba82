//! `gc`: `search` says where to look, and `report` what was found.

mod report;
mod search;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::SignedDuration;

use self::report::{Item, Report, State};
use self::search::Search;
use super::consent::{Consent, patience};
use super::{Exit, Format};
use crate::apply::{Held, Progress};
use crate::gc::{Findings, Owner, Resource, Verdict};
use crate::stack::Stack;
use crate::store::S3Settings;
use crate::terminal::layout::warn;
use crate::terminal::{complain, print, print_json};
use crate::world::World;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    search: Search,
    /// Remove what has expired
    #[arg(long)]
    delete: bool,
    /// How long after its deadline a resource expires
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = patience)]
    grace: Duration,
    /// Do not ask before removing
    #[arg(long, short)]
    yes: bool,
    /// How to print the resources
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub async fn run(args: &Args) -> Result<Exit> {
    let (findings, skipped) = args.search.run().await?;
    collect(args, findings, skipped, |stack| World::real(stack, None, S3Settings::default()), Progress::on_stderr())
        .await
}

pub async fn collect(
    args: &Args,
    mut findings: Findings,
    skipped: Vec<String>,
    world_for: impl Fn(Stack) -> World,
    progress: Progress,
) -> Result<Exit> {
    findings.resources.sort_by(|one, other| one.owner.cmp(&other.owner));
    let world_of = |owner: &Owner| Some((owner.clone(), world_for(owner.stack()?)));
    let collector = Collector {
        consent: Consent::default().given_if(args.yes),
        grace: args.grace.try_into()?,
        worlds: findings.resources.iter().filter_map(|resource| world_of(&resource.owner)).collect(),
        progress,
    };
    let mut report = Report::new(findings.looked_in, skipped, findings.unread);
    for resource in &findings.resources {
        let item = collector.judge(resource, &mut report.unread).await;
        report.resources.push(item);
    }
    if args.format == Format::Text {
        print(report.text())?;
    }
    report.unread.iter().for_each(|failure| warn(failure));

    let mut exit = if report.unread.is_empty() { Exit::Done } else { Exit::Error };
    if args.delete && report.count(State::Expired) > 0 {
        if args.format == Format::Json {
            complain(report.text().trim_end());
        }
        collector.consent.ask("Remove the expired ones?").await?;
        exit = match collector.remove(&findings.resources, &mut report).await {
            Exit::Done => exit,
            failed => failed,
        };
    }
    match args.format {
        Format::Json => print_json(&report)?,
        Format::Text => print(report.conclusion(args.delete))?,
    }
    Ok(exit)
}

struct Collector {
    consent: Consent,
    grace: SignedDuration,
    /// Of the owners whose tags their mark vouches for.
    worlds: BTreeMap<Owner, World>,
    progress: Progress,
}

impl Collector {
    async fn judge(&self, resource: &Resource, unread: &mut Vec<String>) -> Item {
        let Some(world) = self.worlds.get(&resource.owner) else {
            return Item::new(
                resource,
                Verdict::stays("its tags do not match its mark, so its stack is unknown"),
                None,
            );
        };
        let (verdict, hourly_usd) = tokio::join!(resource.judge(world, self.grace), resource.hourly_usd(world));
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
    async fn remove(&self, resources: &[Resource], report: &mut Report) -> Exit {
        let mut expired: Vec<_> =
            resources.iter().zip(&mut report.resources).filter(|(_, item)| item.state == State::Expired).collect();
        expired.sort_by_key(|(resource, _)| resource.needs_lock());
        let mut exit = Exit::Done;
        for (resource, item) in expired {
            let subject = item.subject();
            match self.remove_one(resource, item).await.context(subject) {
                Ok(Exit::Done) => {}
                Ok(interrupted) => return interrupted,
                // Its stack has come back into use.
                Err(error) if error.is::<Held>() => item.keep(format!("{error:#}")),
                Err(error) => exit = Exit::report(&error),
            }
        }
        exit
    }

    async fn remove_one(&self, resource: &Resource, item: &mut Item) -> Result<Exit> {
        let world = &self.worlds[&resource.owner];
        let removal = async {
            // An apply may have come and gone since the question was asked.
            match resource.judge_under_lock(world, self.grace).await? {
                Verdict::Stays(reason) => item.keep(reason),
                Verdict::Expired(_) => {
                    resource.remove(world, &self.progress).await?;
                    item.state = State::Removed;
                }
            }
            Ok(Exit::Done)
        };
        if resource.needs_lock() {
            self.consent.locked(world, "gc", &self.progress, removal).await
        } else {
            removal.await
        }
    }
}
