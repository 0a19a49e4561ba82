//! The learning rate and the rounds. The search takes long steps, and the model goes as far in short ones.

use std::ops::RangeInclusive;

use super::Tuner;
use super::space::two_digits;

/// Rows count as noisy if they are overfitted within this many rounds at `SEARCH_ETA`.
pub(super) const PILOT_ROUNDS: usize = 80;
const SEARCH_ETA: f64 = 0.2;
const SEARCH_ROUNDS: usize = 300;
/// Shorter steps than these, or more of them, gain next to nothing.
const MIN_ETA: f64 = 0.012;
const MODEL_ROUNDS: f64 = 1200.0;
/// These hold where given rounds are few, or a given `eta` is small.
const MAX_ETA: f64 = 0.5;
const MAX_ROUNDS: f64 = 20_000.0;

pub(super) struct Schedule {
    /// Those that were given.
    eta: Option<f64>,
    rounds: Option<usize>,
    pub search_eta: f64,
    /// The fewest rounds that the search may find best.
    least_rounds: usize,
}

impl Schedule {
    pub fn new(tuner: &Tuner<'_>) -> Self {
        let eta = tuner.is_given("eta").then_some(tuner.settings.eta);
        // Such a metric often peaks by chance within the first rounds.
        let least_rounds = if tuner.metric().is_discrete() { PILOT_ROUNDS / 2 } else { 1 };
        Self { eta, rounds: tuner.rounds, least_rounds, search_eta: eta.unwrap_or(0.0).max(SEARCH_ETA) }
    }

    pub fn pilot_rounds(&self) -> RangeInclusive<usize> {
        self.least_rounds..=PILOT_ROUNDS
    }

    /// For noisy rows, whose `pilot_rounds` are so few that they would tell settings apart by chance.
    pub fn shorten_steps(&mut self, pilot_rounds: usize) {
        let share = (pilot_rounds as f64 / PILOT_ROUNDS as f64).max(0.25);
        self.search_eta = self.eta.unwrap_or(0.0).max(self.search_eta * share);
    }

    /// The rounds of the search that the model could match.
    pub fn search_rounds(&self) -> RangeInclusive<usize> {
        let matching =
            |eta: f64, rounds: usize| ((rounds as f64 * eta / self.search_eta) as usize).clamp(1, SEARCH_ROUNDS);
        match (self.eta, self.rounds) {
            (Some(eta), Some(rounds)) => matching(eta, rounds)..=matching(eta, rounds),
            (None, Some(rounds)) => self.least_rounds.min(matching(MAX_ETA, rounds))..=matching(MAX_ETA, rounds),
            (_, None) => self.least_rounds..=SEARCH_ROUNDS,
        }
    }

    /// The `eta` and the rounds, unless they were given, for a model with `growth` times the rows of one that was best
    /// after `best_rounds` of the search.
    pub fn refit(&self, best_rounds: usize, growth: f64) -> (Option<f64>, Option<usize>) {
        // Shorter steps and more rows both bear more fitting. So does a model that was still improving.
        let stretch = if best_rounds == SEARCH_ROUNDS { 1.5 } else { 1.15 };
        let length = best_rounds as f64 * self.search_eta * stretch * growth.sqrt();
        let eta = self.eta.unwrap_or_else(|| {
            let wanted = match self.rounds {
                Some(rounds) => length / rounds as f64,
                None => (length / MODEL_ROUNDS).max(self.search_eta / 8.0).max(MIN_ETA),
            };
            two_digits(wanted.min(MAX_ETA))
        });
        let most = if self.eta.is_some() { MAX_ROUNDS } else { 2.0 * MODEL_ROUNDS };
        let rounds = (length / eta).ceil().min(most) as usize;
        (self.eta.is_none().then_some(eta), self.rounds.is_none().then_some(rounds))
    }

    /// Where nothing can be validated.
    pub fn guess(&self) -> (Option<f64>, Option<usize>) {
        self.refit(PILOT_ROUNDS / 4, 1.0)
    }
}
