//! What people do between two commands, or behind a command's back: to the blueprint, the inputs and the store.

use std::time::Duration;

use tokio::time::sleep;

use super::blueprint::{BOOTSTRAP, Blueprint, Cluster, INPUT, Site};
use super::fault_rates::{FaultRates, chance, one_of, seconds};
use super::identity::Identity;
use super::ledger::Promise;
use super::scenario::{Scenario, UserCommand};
use crate::engine::Exit;
use crate::model::blueprint::JobResult;
use crate::model::location::Location;

impl Scenario {
    /// Returns the blueprint as it then is.
    pub async fn edit(&self, blueprint: Blueprint) -> Blueprint {
        match fastrand::u8(..20) {
            0..9 => return blueprint.edited(),
            9..11 => return self.rename(blueprint, one_of(&Identity::ALL)).await,
            11 => self.overwrite(input_of(blueprint)),
            12 | 13 => self.delete_results(blueprint.identity, one_of(&["etl", "fit"])),
            14 => self.purge(blueprint).await,
            _ => {}
        }
        blueprint
    }

    /// Overwrites an input at some moment of a command, and may put it back.
    pub async fn overwrite_input(&self, blueprint: Blueprint) {
        let input = input_of(blueprint);
        for _ in 0..fastrand::u8(1..=2) {
            // S3's times are in seconds, so nothing can show a file that was put back within one.
            sleep(one_of(&[seconds(1..5), seconds(1..60), seconds(1..200)])).await;
            self.overwrite(input);
        }
    }

    /// Each input has two contents, so every other write puts it back.
    pub fn overwrite(&self, uri: &str) {
        let (at, mut state) = (uri.parse::<Location>().unwrap(), self.cloud.state());
        let old = state.s3.text(&at).unwrap();
        let new = if old.ends_with('0') { old.replace('0', "1") } else { old.replace('1', "0") };
        self.cloud.trace(format_args!("{uri} becomes {new}"));
        state.s3.write(at.key(), new.into());
        state.spoil_unverified();
        self.last_overwrite.set(self.cloud.now());
    }

    pub fn delete_results(&self, identity: Identity, job: &str) {
        self.cloud.trace(format_args!("the results of {job} are deleted"));
        let mut state = self.cloud.state();
        for run in state.runs_with(identity, "claim.json").into_iter().filter(|run| run.at.job == job) {
            if state.s3.remove_all(&run.result(JobResult::Output)) {
                state.ledger.spoiled.insert(run);
                self.may_need_take_over.set(true);
            }
        }
    }

    pub async fn purge(&self, blueprint: Blueprint) {
        self.cloud.stop_faults();
        let exit = self.run("calm", blueprint, UserCommand::Purge, None, &[]).await;
        self.expect(exit == Some(Exit::Done), Promise::Convergence, || format!("the purge gave {exit:?}"));
        self.check_exit(blueprint, UserCommand::Purge, exit);
        self.may_need_take_over.set(true);
        let mut state = self.cloud.state();
        state.ledger.purge(blueprint.identity);
        state.fault_rates = FaultRates::random();
    }

    /// The next plan must name the compute that the old stack has where the blueprint points.
    pub async fn rename(&self, old: Blueprint, identity: Identity) -> Blueprint {
        let new = Blueprint { identity, ..old };
        if identity == old.identity {
            return new;
        }
        self.may_need_take_over.set(true);
        self.former.borrow_mut().insert(old.identity, old);
        let in_sight = || {
            let (now, state, mark) = (self.cloud.now(), self.cloud.state(), old.identity.mark());
            match old.site {
                Site::Emr { region, .. } => state.emr.listed_alive(mark, region, now),
                Site::Kubernetes { namespace } => state.kubernetes.running_jobs(mark, namespace),
                Site::Existing => Vec::new(),
            }
        };
        // With more than one of the three changed at once, only gc finds the old stack.
        let before = if [old.identity, identity].contains(&Identity::First) { in_sight() } else { Vec::new() };
        if !before.is_empty() {
            let fault_rates = std::mem::take(&mut self.cloud.state().fault_rates);
            sleep(Duration::from_secs(1)).await;
            let warnings = self.plan(new).await.diagnostics;
            self.cloud.state().fault_rates = fault_rates;
            for id in in_sight().into_iter().filter(|id| before.contains(id)) {
                let is_named = warnings.iter().any(|warning| warning.message.contains(&id));
                self.expect(is_named, Promise::Honesty, || format!("{id} bills, and the plan has {warnings:?}"));
            }
        }
        new
    }
}

fn input_of(blueprint: Blueprint) -> &'static str {
    match blueprint.site {
        Site::Emr { cluster: Cluster::WithBootstrap, .. } if chance(0.7) => BOOTSTRAP,
        _ => INPUT,
    }
}
