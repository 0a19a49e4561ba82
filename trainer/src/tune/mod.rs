//! `--tune auto`: chooses the parameters that were not given, and the rounds, from the training rows alone.
//!
//! The leader searches on its CPU, on a sample of all workers' rows. Trees so small would leave a GPU or a network
//! waiting. The budget is counted in the trees that were grown, so the choice is the same on any machine.

mod problem;
mod schedule;
mod space;
mod trial;
mod work;

use serde::{Deserialize, Serialize};

use self::problem::Problem;
use self::schedule::{PILOT_ROUNDS, Schedule};
use self::space::{Point, Space};
use self::trial::{Trial, Validation};
use crate::bins::FeatureBins;
use crate::cpu::Simd;
use crate::data::{Dataset, Sampling};
use crate::error::{Error, Result};
use crate::metric::Metric;
use crate::peers::{Peers, out_of_step};
use crate::progress::{self, counted};
use crate::settings::{Settings, own_name};

const SAMPLE_ROWS: usize = 1 << 17;
/// A wide table gives fewer rows, and so does one with many classes.
const SAMPLE_CELLS: usize = 1 << 23;
const MIN_SAMPLE_ROWS: usize = 2000;
/// With little noise, settings differ by enough for this many to tell.
const FEW_FOLDS: usize = 3;

/// What is to be tuned.
#[derive(Clone, Copy)]
pub(crate) struct Tuner<'a> {
    /// The parameters and the rounds that stay as they are, and what the parameters say.
    pub given: &'a [(String, String)],
    pub rounds: Option<usize>,
    pub settings: &'a Settings,
    pub features: &'a [FeatureBins],
    pub directions: &'a [i8],
    pub outputs: usize,
    /// A regression counts as one.
    pub classes: usize,
    /// What the penalties count in, or `None` if they must keep their defaults.
    pub mean_weight: Option<f64>,
    pub simd: Simd,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tuned {
    /// What was chosen. With what was given, it trains the same model without tuning.
    pub params: Vec<(String, f64)>,
    pub rounds: Option<usize>,
    /// How many settings were tried, on how many rows and folds.
    pub trials: usize,
    pub rows: usize,
    pub folds: usize,
}

impl Tuner<'_> {
    /// Every worker gets the same answer.
    pub fn run(&self, training: &Dataset, peers: &dyn Peers) -> Result<Tuned> {
        let rows = (SAMPLE_CELLS / (self.features.len() + 8 * self.outputs)).clamp(MIN_SAMPLE_ROWS, SAMPLE_ROWS);
        let sampling = Sampling { rows, classes: self.classes, by_query: self.settings.objective.ranks() };
        let (sample, all_rows) = (sampling.take(training, peers)?, peers.count(training.targets.rows())?);
        let answer = peers
            .broadcast(|| serde_json::to_vec(&self.search(sample, all_rows, peers)?).map_err(Error::from_cause))?;
        serde_json::from_slice(&answer).map_err(|_| out_of_step(0))
    }

    /// The given parameters with the `chosen` ones, and what they say. They are read as pasted ones would be.
    pub fn complete(&self, chosen: &[(String, f64)]) -> Result<(Vec<(String, String)>, Settings)> {
        let chosen = chosen.iter().map(|(name, value)| (name.clone(), value.to_string()));
        let params = Vec::from_iter(self.given.iter().cloned().chain(chosen));
        let settings = Settings::parse(self.settings.objective.name(), &params).map_err(|problems| {
            Error::new(format!("cannot tune: {}", problems[0].message)).help("give that parameter a value")
        })?;
        Ok((params, settings))
    }

    /// What is tuned for: the one that early stopping would watch.
    fn metric(&self) -> Metric {
        *self.settings.metrics.last().expect("settings have a metric")
    }

    fn is_given(&self, name: &str) -> bool {
        self.given.iter().any(|(given, _)| own_name(given) == Some(name))
    }

    fn search(&self, sample: Dataset, all_rows: u64, peers: &dyn Peers) -> Result<Tuned> {
        let rows = sample.targets.rows();
        let (space, mut schedule) = (Space::new(self, rows), Schedule::new(self));
        let (mut problem, start) = (Problem::new(*self, sample, peers)?, space.start());
        if problem.folds() == 0 {
            progress::note("there are too few rows, groups or classes to tune on, so the parameters are a guess");
            let (eta, rounds) = schedule.guess();
            return Ok(Tuned { params: space.params(&start, eta), rounds, trials: 0, rows, folds: 0 });
        }

        let settings =
            |point: &Point, eta| self.complete(&space.params(point, None)).map(|(_, all)| Settings { eta, ..all });
        let pilot_rounds =
            Trial::new(&problem, &settings(&start, schedule.search_eta)?, schedule.pilot_rounds()).pilot()?;
        let is_noisy = pilot_rounds < PILOT_ROUNDS;
        if is_noisy {
            schedule.shorten_steps(pilot_rounds);
        } else {
            problem.keep_folds(FEW_FOLDS);
        }
        let (folds, mut trials) = (problem.folds(), 0);
        progress::say(format_args!("Tuning on {}, with {}", counted(rows, "row"), counted(folds, "fold")));

        let mut validate = |point: &Point, rival: Option<&Validation>| -> Result<Option<Validation>> {
            let settings = settings(point, schedule.search_eta)?;
            let won = Trial::new(&problem, &settings, schedule.search_rounds()).validate(rival)?;
            trials += 1;
            let outcome = won.as_ref().map_or("dropped".to_owned(), |won| won.describe(problem.metric));
            progress::say(format_args!("Trial {trials}, {}: {outcome}", space.describe(point)));
            Ok(won)
        };
        let mut best = (validate(&start, None)?.expect("a trial without a rival wins"), start);
        let mut descent = space.descent(is_noisy);
        while problem.has_budget()
            && let Some(point) = descent.next(&best.1)
        {
            best = validate(&point, Some(&best.0))?.map_or(best, |won| (won, point));
        }
        let (eta, rounds) = schedule.refit(best.0.all.rounds, all_rows as f64 / problem.training_rows() as f64);
        Ok(Tuned { params: space.params(&best.1, eta), rounds, trials, rows, folds })
    }
}
