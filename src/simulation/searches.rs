//! Histories in which `fit` is a search with a gate, and `score` reads its best model.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::sleep;

use super::blueprint::{Blueprint, MAX_LIFETIME};
use super::cloud::State;
use super::fault_rates::{FaultRates, chance, one_of, seconds};
use super::identity::Run;
use super::ledger::Promise;
use super::scenario::{Scenario, UserCommand};
use super::work::{expected_lineage, read_result};
use crate::engine::Exit;
use crate::model::blueprint::JobResult;
use crate::model::run::Status;
use crate::util::digest::Digest;

const MAX_TRIALS: u32 = 3;
const MAX_RMSE: f64 = 0.35;
/// A cluster's time may run out before the last trial, and each apply then goes on where the last one ended.
const MAX_APPLIES: u32 = 4;

/// It stays the same throughout a history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    #[default]
    Open,
    Fixed,
    Improving,
}

#[derive(Default)]
pub struct Searches {
    pub gate: Gate,
    /// The lineages of the trials that have been started.
    pub tried: BTreeSet<String>,
}

impl Gate {
    pub fn written(self) -> String {
        match self {
            Self::Open => String::new(),
            Self::Fixed => format!("rmse = '<= {MAX_RMSE}'"),
            Self::Improving => "rmse = '< published'".to_owned(),
        }
    }
}

pub fn trial_lineage(shared: &str, seed: u32) -> String {
    format!("seed {seed} for {shared}")
}

/// Between 0 and 1.
pub fn rmse(lineage: &str) -> f64 {
    f64::from(u16::from_str_radix(&Digest::of(lineage).half()[..4], 16).unwrap()) / 65536.0
}

impl State {
    /// As `model` is about to be written to `key`.
    pub fn check_publication(&mut self, key: &str, model: &str) {
        let (own, incumbent) =
            (rmse(read_result(model).1), self.s3.text(&format!("s3://store/{key}").parse().unwrap()));
        let passes = match self.searches.gate {
            Gate::Open => true,
            Gate::Fixed => own <= MAX_RMSE,
            Gate::Improving => incumbent.is_none_or(|theirs| theirs == model || own < rmse(read_result(&theirs).1)),
        };
        if !passes {
            self.ledger.violation(Promise::Honesty, format!("{model:?} is published, and fails its gate"));
        }
    }

    /// As `score` starts.
    pub fn check_scored_model(&mut self, score: &Run, fit: &Run, model: Option<&str>) {
        let passes = |model| self.searches.gate != Gate::Fixed || rmse(read_result(model).1) <= MAX_RMSE;
        if !model.is_some_and(passes) {
            self.ledger.violation(Promise::Honesty, format!("{score} runs on {fit}, which is {model:?}"));
        }
    }
}

impl Scenario {
    pub async fn play_search(&self) {
        self.populate(2);
        let gate = one_of(&[Gate::Open, Gate::Fixed, Gate::Improving]);
        let search = || Some((fastrand::u32(1..=MAX_TRIALS), gate));
        let mut blueprint = Blueprint { trains: true, has_table: false, search: search(), ..Blueprint::random() };
        (self.cloud.state().fault_rates, self.cloud.state().searches.gate) = (FaultRates::random(), gate);
        for act in 0..fastrand::u32(1..=3) {
            blueprint = self.act(blueprint, act == 0).await;
            sleep(one_of(&[seconds(0..3), seconds(0..60), seconds(0..600)])).await;
            blueprint = if chance(0.5) { Blueprint { search: search(), ..blueprint } } else { blueprint.edited() };
        }
        self.cloud.trace(format_args!("the faults are over"));
        self.cloud.stop_faults();
        self.settle_search(Blueprint { jobs: 2, ..blueprint }).await;
        self.check_records(blueprint.identity);
        let exit = self.run("closing", blueprint, UserCommand::Destroy, None, &[]).await;
        let left = self.leftovers(blueprint.identity);
        self.expect(exit == Some(Exit::Done) && left.is_empty(), Promise::Convergence, || {
            format!("{exit:?}, {left:?}")
        });
        sleep(MAX_LIFETIME).await;
    }

    async fn settle_search(&self, blueprint: Blueprint) {
        for applies in 0..MAX_APPLIES {
            sleep(Duration::from_secs(5) * applies).await;
            let rerun = self.of_unknown_outcome(blueprint).await;
            {
                let ledger = &mut self.cloud.state().ledger;
                let again = ledger.finished.iter().filter(|run| rerun.contains(&run.at.job)).cloned();
                ledger.spoiled.extend(Vec::from_iter(again));
            }
            let exit = self.run("calm", blueprint, UserCommand::Apply, None, &rerun).await;
            let plan = self.plan(blueprint).await;
            if matches!(exit, Some(Exit::Done | Exit::JobFailed)) && plan.is_sound() && plan.changes.is_empty() {
                return self.check_search(blueprint, exit == Some(Exit::Done));
            }
        }
        self.cloud.state().ledger.violation(Promise::Convergence, "the search does not settle".to_owned());
    }

    /// Every trial has run. The best is published and scored if the apply was done, and otherwise fails its gate.
    pub fn check_search(&self, blueprint: Blueprint, is_done: bool) {
        let Some((trials, gate)) = blueprint.search else { return };
        let (holds, detail) = {
            let state = self.cloud.state();
            let wanted =
                Vec::from_iter((1..=trials).map(|seed| trial_lineage(&expected_lineage(blueprint, &state), seed)));
            let results = |result| {
                let successes = state.runs_with(blueprint.identity, &format!("{}.json", Status::Succeeded));
                let texts = successes.iter().filter_map(|run| state.s3.text(&run.result(result)));
                Vec::from_iter(texts.map(|text| read_result(&text).1.to_owned()))
            };
            let models = results(JobResult::Model).into_iter().filter(|lineage| wanted.contains(lineage));
            let best = models.min_by(|one, other| rmse(one).total_cmp(&rmse(other))).unwrap_or_default();
            let published = state.s3.text(&blueprint.published().parse().unwrap());
            let published = published.map(|text| read_result(&text).1.to_owned());
            let is_right = match (is_done, gate) {
                (true, _) => {
                    published.as_ref() == Some(&best)
                        && results(JobResult::Predictions).iter().any(|it| it.contains(&best))
                }
                (false, Gate::Open) => false,
                (false, Gate::Fixed) => rmse(&best) > MAX_RMSE,
                (false, Gate::Improving) => published.as_ref().is_some_and(|theirs| rmse(theirs) <= rmse(&best)),
            };
            let has_tried_all = wanted.iter().all(|lineage| state.searches.tried.contains(lineage));
            (
                is_right && has_tried_all,
                format!("done: {is_done}, the best is {best:?}, and {published:?} is published"),
            )
        };
        self.expect(holds, Promise::Honesty, || detail);
    }
}
