//! A job's `require`, held against its metrics and those of the result that it would replace.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{AttemptRef, Claim, Metrics};
use crate::model::blueprint::{Comparison, Condition};

/// What is at a job's `publish`.
#[derive(Clone, Debug, Default)]
pub enum Published {
    #[default]
    Nothing,
    /// It is no result that the store knows of.
    Unknown,
    Result(Box<Incumbent>),
}

#[derive(Clone, Debug)]
pub struct Incumbent {
    pub at: AttemptRef,
    pub claim: Option<Claim>,
    pub metrics: Metrics,
}

/// With the published result's metrics filled in, so that a cluster can apply it by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub limits: Vec<Limit>,
    /// The published result, which is not compared with itself.
    pub published: Option<AttemptRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    pub metric: String,
    /// As it is written.
    pub require: String,
    pub comparison: Comparison,
    /// `None` if there is no published metric to compare with.
    pub limit: Option<f64>,
    pub published: Option<f64>,
    /// It compares with a result that is there.
    pub is_relative: bool,
}

/// Its JSON form is public.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub passed: bool,
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub metric: String,
    pub require: String,
    pub value: Option<f64>,
    pub limit: Option<f64>,
    pub published: Option<f64>,
    pub passed: bool,
    pub note: Option<&'static str>,
}

pub const OTHER_DATA: &str = "the published result was measured on other evaluation data";

impl Published {
    pub fn incumbent(&self) -> Option<&Incumbent> {
        if let Self::Result(incumbent) = self { Some(incumbent) } else { None }
    }
}

impl Gate {
    pub fn new(require: &IndexMap<String, Condition>, published: &Published) -> Self {
        let incumbent = published.incumbent().filter(|_| require.values().any(Condition::is_relative));
        let limit = |(metric, condition): (&String, &Condition)| {
            let theirs = incumbent.filter(|_| condition.is_relative()).and_then(|it| it.metrics.held_out(metric));
            Limit {
                metric: metric.clone(),
                require: condition.to_string(),
                comparison: condition.operator,
                limit: condition.limit(theirs),
                published: theirs,
                is_relative: condition.is_relative() && !matches!(published, Published::Nothing),
            }
        };
        Self { limits: require.iter().map(limit).collect(), published: incumbent.map(|it| it.at.clone()) }
    }

    pub fn is_open(&self) -> bool {
        self.limits.is_empty()
    }

    /// Those that no other result than the published one could meet.
    pub fn unknown_limits(&self) -> impl Iterator<Item = &Limit> {
        self.limits.iter().filter(|limit| limit.is_relative && limit.limit.is_none())
    }

    /// `scripts/needs.py` does the same on EMR.
    pub fn judge(&self, attempt: &AttemptRef, metrics: &Metrics) -> Verdict {
        let is_published = self.published.as_ref() == Some(attempt);
        let check = |Limit { metric, require, comparison, limit, published, is_relative }: &Limit| {
            let value = metrics.held_out(metric);
            let (passed, note) = match (value, *limit) {
                (None, _) => (false, Some("the job reported no such metric on held-out rows")),
                _ if *is_relative && is_published => (true, Some("this is the published result")),
                (_, None) if *is_relative => (false, Some("the published result's metric is not known")),
                (_, None) => (true, Some("nothing is published yet")),
                (Some(value), Some(limit)) => (comparison.holds(value, limit), None),
            };
            let limit = limit.filter(|_| !(*is_relative && is_published));
            Check {
                metric: metric.clone(),
                require: require.clone(),
                value,
                limit,
                published: *published,
                passed,
                note,
            }
        };
        let checks = Vec::from_iter(self.limits.iter().map(check));
        Verdict { passed: checks.iter().all(|check| check.passed), checks }
    }
}

impl Verdict {
    /// Says so where it compares with a result that was measured on other rows than `claim`'s.
    pub fn noting_data(mut self, claim: Option<&Claim>, published: &Published) -> Self {
        let theirs = published.incumbent().and_then(|incumbent| incumbent.claim.as_ref());
        if claim.zip(theirs).is_some_and(|(own, theirs)| own.key_inputs.evaluation() != theirs.key_inputs.evaluation())
        {
            let compared = self.checks.iter_mut().filter(|check| check.published.is_some() && check.note.is_none());
            compared.for_each(|check| check.note = Some(OTHER_DATA));
        }
        self
    }

    pub fn failures(&self) -> String {
        Vec::from_iter(self.checks.iter().filter(|check| !check.passed).map(ToString::to_string)).join("; ")
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let checks = Vec::from_iter(self.checks.iter().map(ToString::to_string)).join("; ");
        write!(out, "{}: {checks}", if self.passed { "passed" } else { "failed" })
    }
}

impl fmt::Display for Check {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { metric, require, value, limit, published, passed, note } = self;
        // A near miss must not be shown as a tie.
        let apart = |digits: &usize| {
            value == limit || value.map(|it| format!("{it:.digits$}")) != limit.map(|it| format!("{it:.digits$}"))
        };
        let digits = (5..17).find(apart).unwrap_or(17);
        match value {
            Some(value) => write!(out, "{metric} {value:.digits$} is {}{require}", if *passed { "" } else { "not " })?,
            None => write!(out, "{metric} must be {require}")?,
        }
        let remarks = published.zip(*limit).map(|(published, _)| format!("published is {published:.digits$}"));
        let remarks = Vec::from_iter(remarks.into_iter().chain(note.map(str::to_owned)));
        if remarks.is_empty() { Ok(()) } else { write!(out, " ({})", remarks.join("; ")) }
    }
}
