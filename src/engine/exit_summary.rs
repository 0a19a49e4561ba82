//! The last lines of a command that did not get to its end: what is still running, its price, and how to end it.

use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::timeout;

use super::growth::growing;
use super::locked::unless_interrupted;
use super::saved_plan::Reviewed;
use super::{Engine, Entry, Exit};
use crate::engine::activity::Activity;
use crate::engine::executor::stop;
use crate::model::compute::ComputeKind;
use crate::model::diagnostic::Diagnostic;
use crate::model::run::History;
use crate::platform::principal::other_starter;
use crate::util::aws_error::ApiError;
use crate::util::machine::host;
use crate::util::text::layout::{hourly, wrap};
use crate::util::text::printable;

/// Someone has just pressed Ctrl-C, or a CI runner is about to kill the process.
const TIMEOUT: Duration = Duration::from_secs(6);

pub struct ExitSummary<'a> {
    pub engine: &'a Engine<'a>,
    /// Only then is applying again the way to follow the jobs. Otherwise it would start what was just stopped.
    pub is_apply: bool,
}

impl ExitSummary<'_> {
    /// Whether this is the account to act in. Until that is settled nothing may be read, not even for the last lines.
    pub async fn check_place(&self, reviewed: Option<&Reviewed>) -> Result<(), Exit> {
        let Engine { checked, world, frontend, .. } = *self.engine;
        let check = async {
            if let Some(reviewed) = reviewed {
                reviewed.check_place(checked, world).await?;
            }
            checked.refuse_other_accounts(world, frontend).await
        };
        check.await.map_err(|error| {
            let exit = frontend.fail(&error);
            if error.is::<ApiError>() {
                self.report_unknown();
            }
            exit
        })
    }

    /// The caller's own, on this machine. What goes on after another signal is for [`Self::report`] to say.
    pub async fn stop_local_jobs(&self) {
        let Engine { world, frontend, .. } = *self.engine;
        let stop_all = async {
            let history = History::read(world).await?;
            let live = history.attempts().filter(|attempt| attempt.status.is_live());
            let mut own = Vec::new();
            for claim in live.filter_map(|attempt| attempt.claim.as_ref()) {
                let is_here = claim.placement.host() == Some(&host());
                if is_here && other_starter(world, claim).await.is_none() {
                    own.push(stop(world, claim, frontend.progress()));
                }
            }
            try_join_all(own).await
        };
        if self.is_local()
            && let Some(Err(error)) = self.skippable(stop_all).await
        {
            frontend.fail(&error);
        }
    }

    pub async fn report(&self, exit: Exit) {
        if exit != Exit::Done {
            self.report_what_stays().await;
        }
    }

    /// On this machine nothing bills, so there it is silent unless a job goes on.
    pub async fn report_what_stays(&self) {
        match self.skippable(self.look()).await.flatten() {
            Some(activity) if !activity.is_idle() => self.show(&activity),
            Some(activity) if self.is_local() && activity.unread.is_empty() => {}
            Some(activity) if activity.unread.is_empty() && activity.out_of_reach.is_empty() => {
                self.engine.frontend.message("\nNothing of this stack is running.");
            }
            _ => self.report_unknown(),
        }
    }

    /// `None` if neither the platforms nor the store answer in time.
    async fn look(&self) -> Option<Activity> {
        let Engine { checked, world, .. } = *self.engine;
        let (read, recalled) = futures::join!(
            timeout(TIMEOUT, Activity::read(world, checked.located_target())),
            timeout(TIMEOUT, Activity::recall(world))
        );
        let unread = vec![format!("no answer came within {} seconds", TIMEOUT.as_secs())];
        read.ok().or(recalled.ok().and_then(Result::ok).map(|recalled| Activity { unread, ..recalled }))
    }

    fn show(&self, activity: &Activity) {
        let Engine { checked, world, frontend, .. } = *self.engine;
        let verdict = if activity.unread.is_empty() { "Still running" } else { "May still be running" };
        let price = (!activity.compute.is_empty()).then(|| format!(", at {}", hourly(activity.hourly_usd())));
        let mut lines = format!("\n{verdict}{}:\n", price.unwrap_or_default());
        lines.extend(activity.compute.iter().map(|compute| wrap("  - ", &compute.describe())));
        for runs in Vec::from_iter(activity.live_runs()).chunk_by(|one, other| one.at.job == other.at.job) {
            let more = (runs.len() > 1).then(|| format!(", and {} more", runs.len() - 1));
            lines += &wrap("  - ", &(describe_run(runs[0]) + &more.unwrap_or_default()));
        }
        lines.extend(activity.idle(world.clock.now()).map(|idle| wrap("", &idle.describe())));
        lines.extend(activity.unread.first().map(|why| wrap("This is not certain: ", why)));
        if activity.live_runs().next().is_some() && !checked.is_stack_given {
            lines += &format!("To follow them: {}\n", self.follow_command());
        }
        let has_cluster = activity.compute.iter().any(|compute| compute.kind == ComputeKind::Cluster);
        let existing_cluster = checked.target.existing_cluster();
        let end = match () {
            () if activity.compute.iter().any(|own| Some(own.id.as_str()) == existing_cluster) => {
                printable(&checked.command_to_destroy(&world.stack))
            }
            () if has_cluster || checked.is_stack_given => self.destroy_command(),
            () => self.command("cancel"),
        };
        frontend.message(&format!("{lines}To end them:    {end}"));
    }

    pub fn follow_command(&self) -> String {
        match (self.is_apply, growing(&self.engine.checked.desired).next()) {
            (false, _) => self.command("logs") + " --follow",
            // Once the jobs have ended, a plain apply would go straight on to the files that have been added.
            (true, Some(_)) => self.command("apply") + " --collect",
            (true, None) => self.command("apply"),
        }
    }

    /// For an apply whose credentials did not last as long as its work.
    pub fn report_expiry(&self) {
        let text = "The AWS credentials have expired. No job was stopped: those that have started go on, and their \
                    results are kept. Nothing more is published until they are collected.";
        let collect = self.command("apply");
        let advice = format!("With fresh credentials: {collect} --collect --lock-timeout 3m");
        self.engine.frontend.message(&format!("\n{}{advice}", wrap("", text)));
    }

    pub fn destroy_command(&self) -> String {
        let Engine { checked, world, .. } = *self.engine;
        match checked.is_stack_given {
            true => printable(&checked.command_to_destroy(&world.stack)),
            false => self.command("destroy"),
        }
    }

    fn report_unknown(&self) {
        let Engine { checked, frontend, .. } = *self.engine;
        let mut text = "Not everything could be read, so compute or jobs may still be running.".to_owned();
        let is_sound = !checked.loaded.diagnostics.iter().any(Diagnostic::is_error);
        let price = is_sound.then(|| checked.estimate().cost.hourly_usd).flatten();
        if price.is_some_and(|price| price > 0.0) {
            text += &format!(" What the blueprint asks for costs {}.", hourly(price));
        }
        let (status, destroy) = (self.command("status"), self.destroy_command());
        frontend.message(&format!("\n{}To see them: {status}\nTo end them: {destroy}", wrap("", &text)));
    }

    /// A further interrupt skips it.
    async fn skippable<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        unless_interrupted(self.engine.world, work).await.ok().flatten()
    }

    fn command(&self, name: &str) -> String {
        printable(&self.engine.checked.input.command(name))
    }

    fn is_local(&self) -> bool {
        self.engine.checked.desired.capabilities.is_local
    }
}

fn describe_run(run: &Entry) -> String {
    let place = run.placement().map(|placement| format!(" on {}", placement.describe())).unwrap_or_default();
    match run.status.is_live() {
        true => format!("{}: {}{place}", run.at.address(), run.at.id.describe(run.status)),
        false => format!("{}: attempt {} was submitted{place}", run.at.address(), run.at.id.number),
    }
}
