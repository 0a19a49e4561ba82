//! What a command's exit status and the store's records must be true to.

use std::time::Duration;

use jiff::Timestamp;

use super::blueprint::Blueprint;
use super::identity::{Identity, Run};
use super::ledger::Promise;
use super::scenario::{Scenario, UserCommand};
use super::work::{expected_lineage, read_result};
use crate::engine::Exit;
use crate::model::run::Status;
use crate::model::stack::Folder;

/// How long gpuplan looks for a cluster whose id it was not told.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(30);

impl Scenario {
    /// For the last command, if it had the stack to itself.
    pub fn check_exit(&self, blueprint: Blueprint, command: UserCommand, exit: Option<Exit>) {
        if exit != Some(Exit::Done) {
            return;
        }
        let identity = blueprint.identity;
        if matches!(command, UserCommand::Apply | UserCommand::TakeOver | UserCommand::Destroy | UserCommand::Purge) {
            let mut billing = self.billing(identity);
            billing.retain(|id| !self.could_not_be_found(identity, id, self.last_start.get()));
            let may_stay =
                usize::from(matches!(command, UserCommand::Apply | UserCommand::TakeOver) && blueprint.is_to_stay());
            self.expect(billing.len() <= may_stay, Promise::Honesty, || {
                format!("{command:?} is done, and {billing:?} bill")
            });
        }
        match command {
            UserCommand::Apply if blueprint.jobs > 0 && blueprint.search.is_some() => {
                self.check_search(blueprint, true)
            }
            UserCommand::Apply | UserCommand::TakeOver if blueprint.jobs > 0 => self.check_published(blueprint),
            UserCommand::Destroy => self.check_records(identity),
            UserCommand::Cancel => {
                let running = self.cloud.state().ledger.running().find(|run| run.identity == identity).cloned();
                self.expect(running.is_none(), Promise::Honesty, || format!("Cancel is done, and {running:?} runs"));
            }
            _ => {}
        }
    }

    /// The store never learnt the cluster's id, and EMR kept it out of its listing for long, and until after `time`.
    fn could_not_be_found(&self, identity: Identity, id: &str, time: Timestamp) -> bool {
        let state = self.cloud.state();
        let launches = state.s3.texts(&identity.stack().folder(Folder::Launches));
        !launches.iter().any(|launch| launch.contains(&format!("\"{id}\"")))
            && state.emr.clusters.iter().any(|cluster| {
                cluster.seen.id == id && cluster.listed_at > time.max(cluster.seen.created_at.unwrap() + SEARCH_TIMEOUT)
            })
    }

    /// The place holds one result, which is a success on record, and was made from what the blueprint names now.
    fn check_published(&self, blueprint: Blueprint) {
        let (is_right, published, expected) = {
            let state = self.cloud.state();
            let published = state.s3.texts(&blueprint.published().parse().unwrap());
            let expected = expected_lineage(blueprint, &state);
            let is_right = matches!(&published[..], [only] if {
                let (maker, lineage) = read_result(only);
                maker.identity == blueprint.identity
                    && state.recorded_status(&maker) == Some(Status::Succeeded)
                    && (lineage == expected || self.last_overwrite.get() >= self.last_start.get())
            });
            (is_right, published, expected)
        };
        self.expect(is_right, Promise::Honesty, || format!("Apply published {published:?}, and not {expected:?}"));
    }

    pub fn check_records(&self, identity: Identity) {
        let (finished, spoiled, [successes, failures, cancellations, requests]) = {
            let state = self.cloud.state();
            let runs = ["succeeded.json", "failed.json", "cancelled.json", "cancel"]
                .map(|file| state.runs_with(identity, file));
            (state.ledger.finished.clone(), state.ledger.spoiled.clone(), runs)
        };
        let results: Vec<&Run> = successes.iter().filter(|run| !spoiled.contains(run)).collect();
        for (index, run) in results.iter().enumerate() {
            let is_first = !results[..index].iter().any(|other| other.has_same_key(run));
            self.expect(is_first, Promise::OneResult, || format!("{run} is a second result for its key"));
        }
        for run in finished.iter().filter(|run| run.identity == identity) {
            // A success whose input changed under it is recorded as a failure.
            let is_rejected = spoiled.contains(run) && failures.contains(run);
            self.expect(successes.contains(run) || is_rejected, Promise::OneResult, || {
                format!("the success of {run} is lost")
            });
        }
        for run in cancellations {
            self.expect(requests.contains(&run), Promise::Honesty, || {
                format!("{run} counts as cancelled, and nobody asked for it")
            });
        }
    }

    pub fn billing(&self, identity: Identity) -> Vec<String> {
        let state = self.cloud.state();
        let clusters = state.emr.marked(identity.mark()).filter(|cluster| cluster.is_alive());
        let pods = state.kubernetes.busy_pods(identity.mark());
        clusters.map(|cluster| &cluster.id).chain(pods).cloned().collect()
    }

    pub fn leftovers(&self, identity: Identity) -> Vec<String> {
        let (billing, mark, state) = (self.billing(identity), identity.mark(), self.cloud.state());
        let groups = state.ec2.marked(mark).map(|group| group.id.clone());
        billing.into_iter().chain(groups).chain(state.kubernetes.marked(mark)).collect()
    }

    pub fn expect(&self, holds: bool, promise: Promise, detail: impl FnOnce() -> String) {
        if !holds {
            self.cloud.trace(format_args!("BREACH of {promise:?}"));
            self.cloud.state().ledger.violation(promise, detail());
        }
    }
}
