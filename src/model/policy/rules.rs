//! Holds the facts to each rule that one policy sets.

use std::collections::BTreeSet;

use super::facts::{Facts, Known, Unknown};
use super::matching::{is_from, is_of_type, is_wide_open};
use crate::model::blueprint::properties::Given;
use crate::model::blueprint::{Duration, Policy, TargetKind, Teardown};
use crate::model::cost::{Bound, Obstacle, at_most, product, rounded};
use crate::model::diagnostic::Code;
use crate::util::text::counted;

const NO_OWN_COMPUTE: &str = "the stack starts no compute of its own";
/// A core of an m5 instance on demand, with its memory, rounded up.
const CORE_HOUR_USD: f64 = 0.05;

pub enum Finding {
    Holds(String),
    Broken(Vec<Obstacle>),
    NeedsLivePlan,
}

impl Finding {
    /// For a rule about one fact, which is worded the same either way.
    pub fn of(holds: bool, fact: Obstacle) -> Self {
        if holds { Self::Holds(fact.message) } else { Self::Broken(vec![fact]) }
    }
}

pub struct Evaluator<'a> {
    pub policy: &'a Policy,
    /// It is the blueprint's own, so it has no reason to doubt the blueprint's word.
    pub is_own: bool,
    pub facts: &'a Facts<'a>,
}

impl Evaluator<'_> {
    /// Each with its key and its code.
    pub fn all(&self) -> impl Iterator<Item = (&'static str, Code, Finding)> + use<> {
        let Policy {
            max_cost_usd,
            max_hourly_usd,
            max_monthly_usd,
            gpu_hour_usd: _,
            core_hour_usd: _,
            max_gpus,
            max_gpus_in_store,
            allowed_targets,
            allowed_instance_types,
            allowed_regions,
            allowed_registries,
            required_tags,
            require_teardown,
            max_deadline,
            forbid_open_ssh,
        } = self.policy;
        let (facts, (hourly, total)) = (self.facts, self.cost_bounds());
        let types = allowed_instance_types.as_ref().map(|patterns| {
            each_allowed(&facts.instance_types, "instance type", |name| {
                patterns.iter().any(|pattern| is_of_type(name, &pattern.0))
            })
        });
        let regions = allowed_regions.as_ref().map(|regions| {
            each_allowed(&facts.regions, "region", |name| regions.iter().any(|region| region.0 == name))
        });
        let images = allowed_registries.as_ref().map(|registries| {
            each_allowed(&facts.images, "image", |image| registries.iter().any(|registry| is_from(image, &registry.0)))
        });
        let rules = [
            ("max_cost_usd", Code::PolicyCost, max_cost_usd.map(|limit| self.total_cost(total, limit))),
            ("max_hourly_usd", Code::PolicyCost, max_hourly_usd.map(|limit| self.hourly_cost(hourly, limit))),
            ("max_gpus", Code::PolicyGpus, max_gpus.map(|limit| self.gpus(limit))),
            (
                "max_monthly_usd",
                Code::PolicyStore,
                max_monthly_usd.map(|limit| self.monthly_cost(self.cost_bounds().1, limit)),
            ),
            ("max_gpus_in_store", Code::PolicyStore, max_gpus_in_store.map(|limit| self.gpus_in_store(limit))),
            ("allowed_targets", Code::PolicyTarget, allowed_targets.as_ref().map(|kinds| Ok(self.target(kinds)))),
            ("allowed_instance_types", Code::PolicyInstanceType, types),
            ("allowed_regions", Code::PolicyRegion, regions),
            ("allowed_registries", Code::PolicyRegistry, images),
            ("required_tags", Code::PolicyTags, required_tags.as_ref().map(|names| self.tags(names))),
            ("require_teardown", Code::PolicyTeardown, require_teardown.then(|| Ok(self.teardown()))),
            ("max_deadline", Code::PolicyTeardown, max_deadline.map(|limit| Ok(self.deadline(limit)))),
            ("forbid_open_ssh", Code::PolicySsh, forbid_open_ssh.then(|| self.ssh())),
        ];
        rules.into_iter().filter_map(|(rule, code, finding)| {
            let finding = finding?.unwrap_or_else(|doubt| match doubt {
                Unknown::NeedsLivePlan => Finding::NeedsLivePlan,
                Unknown::Unknowable(obstacle) => Finding::Broken(vec![obstacle]),
            });
            Some((rule, code, finding))
        })
    }

    /// By the hour, and in all. A blueprint's own price may raise a file's, but not set it.
    fn cost_bounds(&self) -> (Bound, Bound) {
        let estimate = self.facts.estimate;
        let Some(metered) = self.facts.metered.as_ref().filter(|_| !estimate.cost.lines.is_empty()) else {
            return (estimate.hourly_usd.clone(), estimate.total_usd.clone());
        };
        let at = |price: Bound| (product(&estimate.gpus, &price), product(&estimate.gpu_hours, &price));
        let gpus = match self.policy.gpu_hour_usd {
            Some(least) => at(Ok(least.max(metered.gpu_hour_usd.unwrap_or(least)))),
            None if !self.is_own => {
                let help = "a blueprint's own price does not count here: set `gpu_hour_usd` in the policy file";
                at(Err(Obstacle::new(metered.key.clone(), "the policy file puts no price on a GPU-hour", help)))
            }
            None => (estimate.hourly_usd.clone(), estimate.total_usd.clone()),
        };
        let price = Ok(self.policy.core_hour_usd.unwrap_or(CORE_HOUR_USD));
        let with = |gpus: Bound, cores: &Bound| Ok(gpus? + product(cores, &price)?);
        (with(gpus.0, &metered.cores), with(gpus.1, &metered.core_hours))
    }

    pub(super) fn total_cost(&self, bound: Bound, limit: f64) -> Known<Finding> {
        let amount = rounded(bound?);
        let message = format!("the compute costs up to {} by its deadline", at_most(amount));
        let help = "shorten `max_runtime`, or ask for less";
        Ok(Finding::of(amount <= limit, Obstacle::new(self.facts.estimate.largest.clone(), message, help)))
    }

    fn hourly_cost(&self, bound: Bound, limit: f64) -> Known<Finding> {
        let amount = rounded(bound?);
        let message = format!("the compute costs up to {} an hour", at_most(amount));
        Ok(Finding::of(amount <= limit, Obstacle::new(self.facts.estimate.largest.clone(), message, "ask for less")))
    }

    fn gpus(&self, limit: u32) -> Known<Finding> {
        let Given { value: gpus, key } = self.facts.gpus.clone()?;
        let message = format!("the compute has up to {} at once", counted(gpus.ceil() as usize, "GPU"));
        Ok(Finding::of(gpus <= f64::from(limit), Obstacle::new(key, message, "ask for fewer")))
    }

    fn target(&self, allowed: &[TargetKind]) -> Finding {
        let Given { value: kind, key } = self.facts.target.clone();
        let fact = Obstacle::new(key, format!("the target is \"{kind}\""), "use a target that the policy allows");
        Finding::of(allowed.contains(&kind), fact)
    }

    fn tags(&self, required: &[String]) -> Known<Finding> {
        let mut lacking = Vec::new();
        for tagged in self.facts.tagged.as_ref().map_err(Unknown::clone)? {
            let missing = required.iter().filter(|name| !tagged.names.contains(*name));
            let missing = Vec::from_iter(missing.map(|name| format!("`{name}`"))).join(", ");
            let message = format!("{} lacks {missing}", tagged.subject);
            lacking.extend((!missing.is_empty()).then(|| Obstacle::new(tagged.key.clone(), message, tagged.help)));
        }
        Ok(if lacking.is_empty() { Finding::Holds("no tag is missing".to_owned()) } else { Finding::Broken(lacking) })
    }

    fn teardown(&self) -> Finding {
        if let Some(obstacle) = self.facts.estimate.stranded_without_teardown() {
            return Finding::Broken(vec![obstacle]);
        }
        let Some(teardown) = self.facts.teardown else { return Finding::Holds(NO_OWN_COMPUTE.to_owned()) };
        let help = "give the blueprint a job, and set teardown = \"after-run\" or \"on-success\"";
        Finding::of(
            teardown != Teardown::Manual,
            Obstacle::new("teardown", format!("teardown is \"{teardown}\""), help),
        )
    }

    fn deadline(&self, limit: Duration) -> Finding {
        if let Some(obstacle) = self.facts.estimate.stranded_beyond(limit) {
            return Finding::Broken(vec![obstacle]);
        }
        if self.facts.teardown.is_none() {
            return Finding::Holds(NO_OWN_COMPUTE.to_owned());
        }
        let deadline = self.facts.max_runtime;
        if let Some(obstacle) = self.facts.overrun.clone().filter(|_| deadline.is_some()) {
            return Finding::Broken(vec![obstacle]);
        }
        let message = deadline.map_or("there is no max_runtime".to_owned(), |own| format!("max_runtime is {own}"));
        let fact = Obstacle::new("max_runtime", message, format!("set max_runtime = \"{limit}\", or less"));
        Finding::of(deadline.is_some_and(|deadline| deadline <= limit), fact)
    }

    fn ssh(&self) -> Known<Finding> {
        let Given { value: ranges, key } = self.facts.ssh_sources.clone()?;
        let listed = Vec::from_iter(BTreeSet::from_iter(&ranges).into_iter().map(ToString::to_string)).join(", ");
        let message = format!("SSH is open to {}", if listed.is_empty() { "no address range" } else { &listed });
        let help = "let in only your own range, such as \"203.0.113.7/32\"";
        Ok(Finding::of(!is_wide_open(&ranges), Obstacle::new(key, message, help)))
    }
}

fn each_allowed(used: &Known<Vec<Given<String>>>, noun: &str, is_allowed: impl Fn(&str) -> bool) -> Known<Finding> {
    let (used, mut refused) = (used.clone()?, Vec::<Obstacle>::new());
    for Given { value, key } in used.iter().filter(|given| !is_allowed(&given.value)) {
        let message = format!("it uses the {noun} {value}");
        if !refused.iter().any(|known| known.key == *key && known.message == message) {
            refused.push(Obstacle::new(key.clone(), message, "use one that the policy allows"));
        }
    }
    let names = Vec::from_iter(BTreeSet::from_iter(used.iter().map(|given| given.value.as_str()))).join(", ");
    Ok(match (refused.is_empty(), names.is_empty()) {
        (false, _) => Finding::Broken(refused),
        (true, true) => Finding::Holds(format!("it uses no {noun}")),
        (true, false) => Finding::Holds(format!("it uses {names}")),
    })
}
