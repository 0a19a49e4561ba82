//! Puts a price on a plan, and holds it to every policy.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ipnet::IpNet;

use super::input::Checked;
use super::leftovers::StrandedCompute;
use crate::blueprint::Policy;
use crate::cost::{Estimate, Pricing};
use crate::diagnostic::{Diagnostic, Unchecked};
use crate::observe::Actual;
use crate::plan::{Plan, PlanReport};
use crate::platform::emr;
use crate::policy::{self, Facts, PolicyFile};
use crate::stranded::{Relation, check_shared_places};
use crate::world::World;

pub fn read_policies(paths: &[PathBuf]) -> Vec<PolicyFile> {
    let read = |path: &PathBuf| {
        let (policy, mistakes) = Policy::read(path);
        PolicyFile { name: path.display().to_string(), policy, mistakes }
    };
    BTreeSet::from_iter(paths).into_iter().map(read).collect()
}

/// What only the cost and the policies need to know of the platform. The default is an offline plan's: nothing.
#[derive(Default)]
pub struct Evidence {
    quotes: Pricing,
    unchecked: Option<Unchecked>,
    ssh_sources: Option<anyhow::Result<Vec<IpNet>>>,
    leftovers: StrandedCompute,
}

impl Evidence {
    pub async fn read(checked: &Checked, world: Option<&World>, jobs: &BTreeSet<String>, actual: &Actual) -> Self {
        let (Some(world), desired) = (world, &checked.desired) else { return Self::default() };
        let mut policies =
            checked.policy_files.iter().map(|file| &file.policy).chain([&checked.loaded.blueprint.policy]);
        let asks_about_ssh = policies.any(|policy| policy.forbid_open_ssh);
        let ((quotes, unchecked), ssh_sources, leftovers) = tokio::join!(
            emr::read_pricing(world, desired, jobs, &actual.history),
            async { if asks_about_ssh { emr::read_ssh_sources(world, desired, &actual.emr).await } else { None } },
            StrandedCompute::find(checked, world, &actual.emr.neighbours, has_compute(actual)),
        );
        Self { quotes, unchecked, ssh_sources, leftovers }
    }

    pub async fn check_shared_places(&self, world: &World, plan: &Plan) -> anyhow::Result<Vec<Diagnostic>> {
        check_shared_places(world, &self.leftovers.compute, self.leftovers.unanswered.as_deref(), plan).await
    }
}

pub fn has_compute(actual: &Actual) -> bool {
    !actual.emr.clusters.is_empty() || !actual.kubernetes.live().is_empty()
}

impl Checked {
    /// `actual` is `None` for an offline plan.
    pub fn evaluate(&self, plan: &mut Plan, actual: Option<&Actual>, evidence: Evidence, report: &mut PlanReport) {
        let Evidence { quotes, unchecked, ssh_sources, leftovers } = evidence;
        let desired = &self.desired;
        let mut estimate = Estimate::new(desired, &plan.pending_jobs(), actual.unwrap_or(&Actual::default()), &quotes);
        plan.note_price(estimate.cost.hourly_usd);
        plan.diagnostics.extend(leftovers.warnings());
        plan.unchecked.extend(unchecked.into_iter().chain(leftovers.unchecked));
        for old in leftovers.compute.into_iter().filter(|old| old.relation == Relation::Former) {
            estimate.include(old);
        }
        self.check_policies(
            &Facts { desired, estimate: &estimate, actual, ssh_sources },
            policy::can_stop(&plan.changes),
            report,
        );
        report.cost = estimate.cost;
    }

    /// For a report that has no plan behind it: as if every job were to run.
    pub fn evaluate_offline(&self, report: &mut PlanReport) {
        let is_guess = |key: &str| self.loaded.is_broken_within(&key.into());
        if ["local", "emr", "kubernetes", "teardown", "max_runtime"].into_iter().any(is_guess)
            || (self.desired.namespace().is_some() && is_guess("jobs"))
        {
            return self.report_policy_mistakes(true, report);
        }
        let (desired, estimate) = (&self.desired, Estimate::of_blueprint(&self.desired));
        self.check_policies(&Facts { desired, estimate: &estimate, actual: None, ssh_sources: None }, true, report);
        report.cost = estimate.cost;
    }

    pub fn report_policy_mistakes(&self, can_stop: bool, report: &mut PlanReport) {
        let mistakes = self.policy_files.iter().flat_map(|file| &file.mistakes);
        report.diagnostics.extend(mistakes.map(|mistake| Diagnostic::softened(mistake.clone(), !can_stop)));
    }

    fn check_policies(&self, facts: &Facts<'_>, can_stop: bool, report: &mut PlanReport) {
        let evaluation = policy::evaluate(&self.loaded.blueprint.policy, &self.policy_files, facts);
        self.report_policy_mistakes(can_stop, report);
        for violation in evaluation.violations {
            report.add(self.loaded.locate(violation.softened(!can_stop)));
        }
        report.unchecked.extend(evaluation.unchecked);
        report.policy = evaluation.verdicts;
    }
}
