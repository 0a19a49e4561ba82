//! A cost's figures, and how they differ from an earlier one's.

use crate::model::cost::{Cost, rounded};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Figure {
    Hourly,
    Most,
    GpuHours,
    LastRun,
}

impl Figure {
    /// The first two are worth showing even when they are unknown.
    pub fn known_of(cost: &Cost, before: Option<&Cost>) -> Vec<Self> {
        let is_known = |figure: &Self| {
            [Some(cost), before].into_iter().flatten().any(|cost| figure.of(cost).is_some_and(|amount| amount > 0.0))
        };
        [Self::Hourly, Self::Most]
            .into_iter()
            .chain([Self::GpuHours, Self::LastRun].into_iter().filter(is_known))
            .collect()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Hourly => "Each hour",
            Self::Most => "At most",
            Self::GpuHours => "GPU-hours, at most",
            Self::LastRun => "The last run",
        }
    }

    fn of(self, cost: &Cost) -> Option<f64> {
        match self {
            Self::Hourly => cost.hourly_usd,
            Self::Most => cost.max_usd.map(up_to_a_cent),
            Self::GpuHours => cost.gpu_hours,
            Self::LastRun => cost.last_run_usd.map(up_to_a_cent),
        }
    }

    pub fn show(self, cost: &Cost) -> String {
        match self.of(cost) {
            None if self == Self::Most && cost.hourly_usd.is_some() => "no bound".to_owned(),
            amount => self.spell(amount),
        }
    }

    /// `None` unless both are known, and differ as they are shown.
    pub fn change(self, before: &Cost, after: &Cost) -> Option<String> {
        let in_hundredths = |cost| self.of(cost).map(|amount| (amount * 100.0).round());
        let change = (in_hundredths(after)? - in_hundredths(before)?) / 100.0;
        let sign = if change > 0.0 { '+' } else { '-' };
        (change != 0.0).then(|| format!("{sign}{}", self.spell(Some(change.abs()))))
    }

    fn spell(self, amount: Option<f64>) -> String {
        match amount {
            Some(hours) if self == Self::GpuHours => ((hours * 100.0).round() / 100.0).to_string(),
            _ => dollars(amount),
        }
    }
}

/// What is over a limit must never read as equal to it.
fn up_to_a_cent(amount: f64) -> f64 {
    rounded(amount * 100.0).ceil() / 100.0
}

pub fn dollars(amount: Option<f64>) -> String {
    amount.map_or_else(|| "unknown".to_owned(), |amount| format!("${:.2}", (amount * 100.0).round() / 100.0))
}
