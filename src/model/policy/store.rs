//! The rules that count every stack of a store.

use jiff::Timestamp;

use super::facts::{Known, Unknown};
use super::rules::{Evaluator, Finding};
use crate::model::compute::ComputeKind;
use crate::model::cost::{Bound, Obstacle, at_most, rounded};
use crate::model::spend::{Rental, Spending, StackSpending, hours, month_of};
use crate::util::text::counted;

const NAMED_STACKS: usize = 5;
const SET_A_PRICE: &str = "set `gpu_hour_usd` in the policy, beside `max_monthly_usd`";
const AWAIT_ITS_END: &str = "wait until it has ended, or end it: `gpuplan spend` lists what is running";

#[derive(Clone, Copy)]
pub struct StoreFacts<'a> {
    pub spending: &'a Spending,
    /// The label of the plan's own stack.
    pub own: &'a str,
    /// What the stack has spent since is part of the plan's cost.
    pub planned_at: Timestamp,
    /// What the cluster that the plan keeps had cost by then. The plan's cost has its whole life.
    pub past_usd: f64,
}

impl Evaluator<'_> {
    pub(super) fn gpus_in_store(&self, limit: u32) -> Known<Finding> {
        let own = rounded(self.facts.estimate.gpus.clone()?);
        let describe = |gpus: f64| counted(gpus.ceil() as usize, "GPU");
        if own == 0.0 {
            return Ok(Finding::Holds("the plan adds no GPUs".to_owned()));
        } else if own > f64::from(limit) {
            return Ok(self.finding(
                false,
                format!("the compute has up to {} at once", describe(own)),
                "ask for fewer",
            ));
        }
        let store = self.facts.store.clone()?;
        let mut holders = Vec::new();
        for (label, stack) in store.spending.stacks.iter().filter(|(label, _)| !self.is_in_plan(label, &store)) {
            let unknown =
                |what| self.obstacle(format!("{what} of `{label}` has an unknown number of GPUs"), AWAIT_ITS_END);
            let now = store.spending.now;
            let held =
                stack.running(now).map(|rental| rental.rate_at(now).gpus.ok_or_else(|| unknown(rental.subject())));
            let reserved = stack.reservation.as_ref().map_or(Some(0.0), |reservation| reservation.gpus);
            let gpus = held.sum::<Bound>()?.max(reserved.ok_or_else(|| unknown("the apply".to_owned()))?);
            holders.extend((gpus > 0.0).then_some((label, gpus)));
        }
        holders.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        let all = rounded(own + holders.iter().map(|(_, gpus)| gpus).sum::<f64>());
        let mut parts = vec![format!("{} here", own.ceil())];
        parts.extend(holders.iter().take(NAMED_STACKS).map(|(label, gpus)| format!("{} in `{label}`", gpus.ceil())));
        parts.extend((holders.len() > NAMED_STACKS).then(|| "more in others".to_owned()));
        let message = format!("the store's stacks have up to {} at once ({})", describe(all), parts.join(", "));
        let help = "ask for fewer, or wait for the other stacks: `gpuplan spend` lists what is running";
        Ok(self.finding(all <= f64::from(limit), message, help))
    }

    pub(super) fn monthly_cost(&self, total: Bound, limit: f64) -> Known<Finding> {
        let total = total?;
        if rounded(total) == 0.0 {
            return Ok(Finding::Holds("the plan adds no cost".to_owned()));
        }
        let store = match self.facts.store.clone() {
            Err(Unknown::NeedsLivePlan) if rounded(total) > limit => return self.total_cost(Ok(total), limit),
            store => store?,
        };
        let (now, (month, next_month)) = (store.spending.now, month_of(store.spending.now));
        let (mut spent, mut ahead, mut own, mut unpriced) = (0.0, 0.0, total - store.past_usd, 0);
        for (label, stack) in &store.spending.stacks {
            for rental in &stack.rentals {
                match self.cost(rental, month, now) {
                    Some(usd) => spent += usd,
                    None if self.could_price(rental) => return Err(self.no_price(label, rental).into()),
                    // Nothing could give it a price any more, so it would stop every stack until the month is over.
                    None => unpriced += 1,
                }
            }
            if label == store.own {
                own -= self.cost_since(stack, store.planned_at, now);
            } else if !self.is_in_plan(label, &store) {
                ahead += self.cost_ahead(label, stack, now, next_month)?;
            }
        }
        let own = own.max(0.0);
        let all = rounded(spent + ahead + own);
        let [most, spent, ahead, own] = [all, spent, ahead, own].map(at_most);
        let left_out = if unpriced > 0 { format!(", without {unpriced} that had no price") } else { String::new() };
        let message = format!(
            "the store's compute costs up to {most} this month ({spent} so far{left_out}, {ahead} to come in other \
             stacks, {own} for this plan)"
        );
        let help = "shorten `max_runtime`, or ask for less: `gpuplan spend` shows what the month has cost";
        Ok(self.finding(all <= limit, message, help))
    }

    /// Whether the plan's estimate stands for what that stack has running.
    fn is_in_plan(&self, label: &str, store: &StoreFacts<'_>) -> bool {
        label == store.own || self.facts.estimate.stranded.iter().any(|old| store.has_running(label, &old.compute.id))
    }

    /// Until each deadline, or without one until the month ends.
    fn cost_ahead(&self, label: &str, stack: &StackSpending, now: Timestamp, next_month: Timestamp) -> Bound {
        let cost = |rental: &Rental| {
            self.cost(rental, now, rental.end.unwrap_or(next_month)).ok_or_else(|| self.no_price(label, rental))
        };
        let running = stack.running(now).map(cost).sum::<Bound>()?;
        let Some(reserved) = &stack.reservation else { return Ok(running) };
        let usd = self.at_least(reserved.kind, reserved.usd, reserved.gpu_hours).ok_or_else(|| {
            self.obstacle(
                format!("`{label}` is being applied, and its cost has no bound"),
                "wait for that apply to end",
            )
        })?;
        Ok(running.max(usd - self.cost_since(stack, reserved.made_at, now)))
    }

    fn cost_since(&self, stack: &StackSpending, since: Timestamp, now: Timestamp) -> f64 {
        stack.rentals.iter().filter_map(|rental| self.cost(rental, since, now)).sum()
    }

    fn cost(&self, rental: &Rental, from: Timestamp, to: Timestamp) -> Option<f64> {
        let cost = |(from, to)| {
            let rate = rental.rate_at(from);
            Some(self.at_least(rental.kind, rate.hourly_usd, rate.gpus)? * hours(from, to))
        };
        rental.stretches(from, to, []).into_iter().map(cost).sum()
    }

    /// A Job's price is its blueprint's word, which may raise the policy's but not lower it.
    fn at_least(&self, kind: ComputeKind, usd: Option<f64>, gpu_hours: Option<f64>) -> Option<f64> {
        let price = self.policy.gpu_hour_usd.filter(|_| kind == ComputeKind::Job);
        price.zip(gpu_hours).map(|(price, hours)| price * hours).into_iter().chain(usd).reduce(f64::max)
    }

    fn could_price(&self, rental: &Rental) -> bool {
        rental.kind == ComputeKind::Job && rental.rate_at(rental.start).gpus.is_some()
    }

    fn no_price(&self, label: &str, rental: &Rental) -> Obstacle {
        let help = if self.could_price(rental) { SET_A_PRICE } else { AWAIT_ITS_END };
        self.obstacle(format!("{} of `{label}` has no known price", rental.subject()), help)
    }

    fn obstacle(&self, message: String, help: &str) -> Obstacle {
        Obstacle::new(self.facts.estimate.largest.clone(), message, help)
    }

    fn finding(&self, holds: bool, message: String, help: &str) -> Finding {
        Finding::of(holds, self.obstacle(message, help))
    }
}

impl StoreFacts<'_> {
    fn has_running(&self, label: &str, id: &str) -> bool {
        self.spending.stacks[label].running(self.spending.now).any(|rental| rental.id == id)
    }
}
