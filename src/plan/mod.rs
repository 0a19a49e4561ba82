//! From what is desired and what exists to what must be done. Nothing here does I/O or reads a clock.

mod change;
pub mod compare;
mod jobs;
mod key;
mod markdown;
mod money;
mod operation;
mod publish;
mod report;
pub mod saved;
pub mod sizing;
pub mod sources;
mod text;
mod unpinned;
mod uploads;

use std::collections::BTreeSet;

use indicatif::HumanBytes;

pub use self::change::{Action, Change, Field, Values, changed};
pub use self::jobs::Runs;
pub use self::key::RunKey;
pub use self::operation::{NewAttempt, Operation, Stage};
pub use self::report::{Against, Mode, PlanReport};
use crate::desired::{Desired, Target};
use crate::diagnostic::{Code, Diagnostic, Unchecked};
use crate::observe::{Actual, Inputs};
use crate::platform::{emr, kubernetes};
use crate::run::{AttemptRef, Placement};
use crate::sizing::Sizing;
use crate::store::{LocalFile, Location};
use crate::text::counted;

pub const STORE_ADDRESS: &str = "store.bucket";

#[derive(Debug, Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// May be there without any change: an outcome to write down is no change to anything.
    pub operations: Vec<Operation>,
    pub diagnostics: Vec<Diagnostic>,
    pub unchecked: Vec<Unchecked>,
    /// Of the jobs that are to run.
    pub fits: Vec<Sizing>,
    /// For the trainer's notes: each input's URI as a job sees it, and its source as the user knows it.
    pub input_names: Vec<(String, String)>,
}

impl Plan {
    pub fn to_apply(desired: &Desired, inputs: &Inputs, actual: &Actual, rerun: &BTreeSet<String>) -> Self {
        let mut plan = Self { input_names: inputs.names(desired), ..Self::default() };
        plan.diagnostics.extend(inputs.diagnostics.iter().chain(&actual.diagnostics).cloned());
        plan.unchecked.extend(inputs.unchecked.iter().cloned());
        if let Some(bucket) = desired.stack.store.bucket().filter(|_| !actual.has_store) {
            let change = Change::new(Action::Create, STORE_ADDRESS, "for uploads, run records and results");
            let detail = match &desired.s3.endpoint {
                Some(endpoint) => Field::set("endpoint", endpoint.as_str()),
                None => Field::set("public_access", "blocked"),
            };
            plan.changes.push(change.with(vec![Field::set("name", bucket), detail]));
        }
        uploads::plan(&mut plan, desired, inputs, actual);

        unpinned::note(&mut plan, desired, inputs, actual);

        let mut job_plan = Self::default();
        let runs = jobs::plan(&mut job_plan, desired, inputs, actual, rerun, &is_staying(desired, actual));
        plan.diagnostics.extend(sizing::check_cluster(desired, actual));
        for fit in runs.new.iter().map(|attempt| &attempt.fit) {
            plan.diagnostics.extend(fit.diagnostics.iter().cloned());
            plan.unchecked.extend(fit.unchecked.iter().cloned());
            plan.fits.extend(fit.has_arithmetic().then(|| fit.clone()));
        }

        uploads::plan_trainer(&mut plan, desired, inputs, actual, &runs);
        const MOVED: &str = "the blueprint has another target now";
        if desired.cluster().is_none() {
            emr::plan_removal(&mut plan, &actual.emr, None, MOVED);
        }
        kubernetes::plan_removal(&mut plan, &actual.kubernetes, false, MOVED);
        match &desired.target {
            Target::Emr(spec) => {
                emr::plan(&mut plan, spec, desired, inputs, actual, &runs);
                plan.diagnostics.extend(emr::late_nodes(&plan.changes, &actual.history, &runs));
            }
            Target::Existing(table) => emr::plan_existing(&mut plan, table, desired, inputs, &actual.emr, &runs),
            Target::Kubernetes(spec) => kubernetes::plan(&mut plan, spec, desired, actual, &runs),
            Target::Local { .. } if runs.new.is_empty() => {}
            Target::Local { .. } => {
                let (folder, max_runtime) = (desired.folder.clone(), desired.max_runtime);
                plan.operations.push(Operation::StartLocal { attempts: runs.new, folder, max_runtime });
            }
        }
        plan.append(job_plan);
        plan.in_stage_order()
    }

    /// `purged` has the sizes of the stack's files in the store, if those are to go too.
    pub fn to_destroy(actual: &Actual, cluster: Option<&emr::ClusterSpec>, purged: &[u64]) -> Self {
        const REASON: &str = "the stack is being destroyed";
        let mut plan = Self::default();
        jobs::close_attempts(&mut plan, &actual.history, |_| Some(REASON));
        emr::plan_removal(&mut plan, &actual.emr, cluster, REASON);
        kubernetes::plan_removal(&mut plan, &actual.kubernetes, true, REASON);
        for failure in actual.unread.messages() {
            plan.diagnostics.push(match purged {
                [] => {
                    Diagnostic::warning(Code::ReadFailed, failure, "the rest is removed: fix this, and destroy again")
                }
                _ => Diagnostic::error(Code::ReadFailed, failure, "fix this, or destroy without --purge"),
            });
        }
        if !purged.is_empty() {
            let size = HumanBytes(purged.iter().sum());
            let reason = format!("every model, output, log and run record: {}, {size}", counted(purged.len(), "file"));
            plan.changes.push(Change::new(Action::Delete, "store", reason));
            plan.operations.push(Operation::Purge);
            plan.diagnostics.extend(kubernetes::objection_to_purge(&actual.kubernetes));
            if let Some(place) = actual.emr.out_of_reach.first() {
                let message =
                    format!("the store is the only record that this stack has used account {}", place.account);
                let help = "destroy it with that account's credentials, and purge from there";
                plan.diagnostics.push(Diagnostic::error(Code::OtherAccount, message, help));
            }
        }
        plan.in_stage_order()
    }

    /// Says whether there is room for an attempt at this moment.
    pub fn advise(&mut self, attempt: &AttemptRef, now: Option<String>) {
        self.fits.iter_mut().filter(|fit| fit.address == attempt.address()).for_each(|fit| fit.now.clone_from(&now));
    }

    /// The jobs that it runs or follows.
    pub fn pending_jobs(&self) -> BTreeSet<String> {
        let job =
            |operation: &Operation| if let Operation::Follow(at) = operation { Some(at.job.clone()) } else { None };
        self.operations.iter().filter_map(job).collect()
    }

    /// The file that it is to upload to `place`.
    pub fn upload_to(&self, place: &Location) -> Option<&LocalFile> {
        self.operations.iter().find_map(|operation| {
            let Operation::Upload { upload, .. } = operation else { return None };
            upload.missing().find(|(path, _)| upload.destination.join(path) == *place).map(|(_, file)| file)
        })
    }

    /// A launch records its price, from which a later plan tells what the run cost.
    pub fn note_price(&mut self, price: Option<f64>) {
        let mut repricing = None;
        for operation in &mut self.operations {
            match operation {
                Operation::Emr { operation: emr::Operation::Launch { hourly_usd, .. }, .. } => *hourly_usd = price,
                Operation::Emr { operation: emr::Operation::Update { cluster, .. }, region } => {
                    let cluster = cluster.clone();
                    repricing = Some(emr::Operation::Reprice { cluster, hourly_usd: price }.within(region));
                }
                _ => {}
            }
        }
        self.operations.extend(repricing);
    }

    fn append(&mut self, rest: Self) {
        self.changes.extend(rest.changes);
        self.diagnostics.extend(rest.diagnostics);
        self.operations.extend(rest.operations);
    }

    fn in_stage_order(mut self) -> Self {
        self.operations.sort_by_key(Operation::stage);
        self
    }
}

/// Tells whether the compute at a placement is still there after an apply.
pub fn is_staying<'a>(desired: &'a Desired, actual: &'a Actual) -> impl Fn(&Placement) -> bool + 'a {
    let own = desired.cluster().and_then(|spec| emr::cluster_to_keep(spec, &actual.emr));
    let cluster = own.or(actual.emr.existing_cluster.as_ref().map(|existing_cluster| &existing_cluster.cluster));
    move |placement| match placement {
        Placement::Local(_) => matches!(desired.target, Target::Local { .. }),
        Placement::Emr(placement) => cluster.is_some_and(|cluster| placement.is_on(cluster)),
        Placement::Kubernetes(placement) => {
            actual.kubernetes.here.as_ref().is_some_and(|site| site.is_at(&placement.place))
        }
    }
}
