//! Puts a price on a plan, and holds it to every policy.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;

use super::input::Checked;
use super::leftovers::StrandedCompute;
use super::report::PlanReport;
use super::shared_places::check_shared_places;
use super::store_limits::Admission;
use crate::engine::observe::Actual;
use crate::model::blueprint::{CLUSTER_TABLES, Policy};
use crate::model::compute::Relation;
use crate::model::cost::Estimate;
use crate::model::diagnostic::{Diagnostic, Unchecked};
use crate::model::policy;
use crate::model::policy::{Facts, PolicyFile};
use crate::model::run::History;
use crate::model::spend::Spending;
use crate::platform::{Compute, Part, PendingJobs, Plan, SshSources, World};

pub fn read_policies(paths: &[PathBuf]) -> Vec<PolicyFile> {
    let read = |path: &PathBuf| {
        let (policy, mistakes) = Policy::read(path);
        PolicyFile { name: path.display().to_string(), policy, mistakes }
    };
    BTreeSet::from_iter(paths).into_iter().map(read).collect()
}

/// What only the cost and the policies need to know of the platform.
pub struct Evidence {
    estimate: Estimate,
    unchecked: Option<Unchecked>,
    ssh_sources: SshSources,
    leftovers: StrandedCompute,
    /// Read only if limits on the whole store bear on the plan.
    spending: Option<(anyhow::Result<Spending>, Timestamp)>,
}

impl Evidence {
    pub async fn read(checked: &Checked, world: Option<&World>, jobs: &PendingJobs, actual: &Actual) -> Self {
        let (Checked { desired, target, .. }, Actual { history, compute, .. }) = (checked, actual);
        let Some(world) = world else {
            let estimate = target.estimate(desired, jobs, history, compute);
            return Self {
                estimate,
                unchecked: None,
                ssh_sources: None,
                leftovers: StrandedCompute::default(),
                spending: None,
            };
        };
        let asks_about_ssh = checked.policies().any(|policy| policy.forbid_open_ssh);
        let ((estimate, unchecked), ssh_sources, leftovers) = futures::join!(
            target.price(world, desired, jobs, history, compute),
            async { if asks_about_ssh { target.ssh_sources(world, compute).await } else { None } },
            StrandedCompute::find(checked, world, compute, !compute.is_empty()),
        );
        let has_limits = checked.policies().any(|it| it.max_monthly_usd.is_some() || it.max_gpus_in_store.is_some());
        let spending = match has_limits && !(estimate.cost.lines.is_empty() && leftovers.compute.is_empty()) {
            true => Some((Box::pin(Spending::read(world)).await, world.clock.now())),
            false => None,
        };
        Self { estimate, unchecked, ssh_sources, leftovers, spending }
    }

    pub async fn check_shared_places(&self, world: &World, plan: &Plan) -> anyhow::Result<Vec<Diagnostic>> {
        check_shared_places(world, &self.leftovers.compute, self.leftovers.unanswered.as_deref(), plan).await
    }
}

impl Checked {
    fn policies(&self) -> impl Iterator<Item = &Policy> {
        self.policy_files.iter().map(|file| &file.policy).chain([&self.loaded.blueprint.policy])
    }

    /// `actual` is `None` for an offline plan. Returns what an apply must have admitted before it acts.
    pub fn evaluate(
        &self,
        plan: &mut Plan,
        actual: Option<&Actual>,
        evidence: Evidence,
        report: &mut PlanReport,
    ) -> Option<Admission> {
        let Evidence { mut estimate, unchecked, ssh_sources, leftovers, spending } = evidence;
        plan.note_price(&estimate);
        let in_store =
            spending.map(|(read, now)| (Admission::new(self, &estimate, &read, !plan.launches_cluster(), now), read));
        plan.diagnostics.extend(leftovers.warnings());
        plan.unchecked.extend(unchecked.into_iter().chain(leftovers.unchecked));
        for old in leftovers.compute.into_iter().filter(|old| old.relation == Relation::Former) {
            estimate.include(old);
        }
        let mut facts =
            self.target.facts(&self.desired, &estimate, actual.map(|actual| (&actual.compute, ssh_sources)));
        if let Some((admission, spending)) = &in_store {
            facts.store = admission.facts(spending);
        }
        let can_stop = policy::can_stop(&plan.changes);
        self.check_policies(&facts, can_stop, report);
        report.cost = estimate.cost.clone();
        in_store.filter(|_| can_stop).map(|(admission, _)| admission.with_estimate(estimate))
    }

    /// For a report that has no plan behind it: as if every job were to run.
    pub fn evaluate_offline(&self, report: &mut PlanReport) {
        let is_guess = |key: &str| self.loaded.is_broken_within(&key.into());
        if ["local", "teardown", "max_runtime"].into_iter().chain(CLUSTER_TABLES).any(is_guess)
            || self.target.is_guess(Part::Cost, &self.loaded)
        {
            return self.report_policy_mistakes(true, report);
        }
        let estimate = self.estimate();
        self.check_policies(&self.target.facts(&self.desired, &estimate, None), true, report);
        report.cost = estimate.cost;
    }

    /// As if every job were to run. Needs no network and none of the blueprint's data.
    pub fn estimate(&self) -> Estimate {
        let jobs = self.desired.jobs.iter().map(|(name, job)| (name.clone(), job.variants().len())).collect();
        self.target.estimate(&self.desired, &jobs, &History::default(), &Compute::default())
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
