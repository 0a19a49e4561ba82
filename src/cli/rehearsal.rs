//! The commands, for a simulation: a blueprint is read once, and then run in any number of worlds.

use std::path::Path;

use super::apply::Apply;
use super::appraise::PolicyArgs;
use super::consent::Consent;
pub use super::exit::Exit;
use super::input::Input;
use super::plan::{Purpose, plan};
use super::selection::Selected;
use super::{cancel, destroy};
use crate::apply::Progress;
use crate::gc::Findings;
use crate::plan::{Mode, Report};
use crate::stack::Stack;
use crate::target::{emr, kubernetes};
use crate::world::World;

/// A command's arguments, on their own.
pub fn parse<T: clap::Args>(arguments: &[&str]) -> T {
    let command = T::augment_args(clap::Command::new("gpuplan").no_binary_name(true));
    T::from_arg_matches(&command.get_matches_from(arguments)).unwrap()
}

pub struct Rehearsal {
    selected: Selected,
    consent: Consent,
}

impl Rehearsal {
    pub fn read(blueprint: &Path, environment: Option<&str>) -> Self {
        let mut input: Input = parse(&[blueprint.to_str().unwrap()]);
        input.environment = environment.map(str::to_owned);
        let checked = input.read(Mode::Live, &PolicyArgs::default());
        let checked = checked.unwrap_or_else(|report| panic!("{:#?}", report.diagnostics));
        Self { selected: Selected { input, checked, job: None }, consent: parse(&["--yes", "--lock-timeout=3m"]) }
    }

    pub async fn plan(&self, world: &World) -> Report {
        plan(&self.selected.checked, Some(world), &[], Purpose::Review).await.report
    }

    pub async fn apply(&self, world: &World, detach: bool, take_over: bool, rerun: &[String]) -> Exit {
        let (Selected { input, checked, .. }, progress) = (&self.selected, &Progress::hidden());
        let mut consent = self.consent.clone();
        consent.take_over.take_over = take_over;
        let apply = Apply { input, consent, rerun, detach, reviewed: None, checked, world, progress };
        apply.carry_out().await.unwrap_or_else(|error| Exit::report(&error))
    }

    pub async fn destroy(&self, world: &World, purge: bool) -> Exit {
        let Selected { input, checked, .. } = &self.selected;
        let exit = destroy::carry_out(checked, world, &Progress::hidden(), input, &self.consent, purge, None).await;
        exit.unwrap_or_else(|error| Exit::report(&error))
    }

    pub async fn cancel(&self, world: &World) -> Exit {
        let exit = cancel::carry_out(&parse(&[]), &self.selected, world, &Progress::hidden()).await;
        exit.unwrap_or_else(|error| Exit::report(&error))
    }
}

/// Searches the platforms of `world`, and removes whatever is past its deadline.
pub async fn gc(world: &World, home: &str, namespaces: &[String], world_of: impl Fn(Stack) -> World) -> Exit {
    let collect = async {
        let mut findings = Findings::default();
        emr::Sweep { regions: &world.emr, home }.run(&[], &mut findings).await?;
        kubernetes::sweep(&world.kubernetes, None, namespaces, &mut findings).await?;
        let args = parse(&["--delete", "--yes", "--grace=0s"]);
        super::gc::collect(&args, findings, Vec::new(), world_of, Progress::hidden()).await
    };
    collect.await.unwrap_or_else(|error| Exit::report(&error))
}
