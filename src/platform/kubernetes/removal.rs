//! Plans the deletion of what is the stack's own, and no longer wanted.

use std::collections::BTreeMap;

use super::api::Kind;
use super::names::{ATTEMPT_ANNOTATION, RUN_LABEL};
use super::observe::{Actual, Found, Namespace, Site};
use super::operation::{Operation, keeps_finished_job};
use crate::model::blueprint::Teardown;
use crate::model::change::{Action, Change};
use crate::model::diagnostic::{Code, Diagnostic, Unchecked};
use crate::model::run::{History, Placement, Status};
use crate::platform::plan::{Plan, Runs};

pub fn address_of(kind: Kind) -> String {
    let name = match kind {
        Kind::Namespace => "namespace",
        Kind::Queue => "queue",
        Kind::ServiceAccount => "service_account",
        Kind::Role => "role",
        Kind::RoleBinding => "role_binding",
        _ => "jobs",
    };
    format!("kubernetes.{name}")
}

/// Keeps the logs of attempts that ended unwatched, before anything deletes their pods.
fn plan_logs(plan: &mut Plan, history: &History) {
    let unwatched = history
        .attempts()
        .filter(|attempt| !attempt.is_recorded && !attempt.status.is_live() && attempt.status != Status::Unknown);
    for claim in unwatched.filter_map(|attempt| attempt.claim.as_ref()) {
        if let Placement::Kubernetes(placement) = &claim.placement {
            plan.add(Operation::KeepLog(claim.attempt.clone(), placement.clone()));
        }
    }
}

/// Clears the places that the stack has left or, `with_own`, all of them.
pub fn plan_removal(plan: &mut Plan, actual: &Actual, history: &History, with_own: bool, reason: &str) {
    plan_logs(plan, history);
    for site in actual.here.iter().filter(|_| with_own).chain(&actual.elsewhere) {
        let mut objects: Vec<Found> = site.objects.clone();
        match &site.namespace {
            Namespace::Own(namespace, None) => objects.push((**namespace).clone()),
            Namespace::Own(_, Some(why)) => {
                let message = format!("{} stays: {why}", site.place);
                plan.diagnostics.push(Diagnostic::warning(
                    Code::NamespaceKept,
                    message,
                    "delete it with kubectl, if nothing in it is wanted",
                ));
            }
            _ => {}
        }
        plan.changes.extend(objects.iter().filter_map(|found| deletion(found, &objects, site, reason)));
        plan.unchecked.extend(site.unseen.iter().filter_map(|&kind| unlisted(site, kind)));
        let mut notes = site.notes.clone();
        if let Some(kind) = site.hidden_kind() {
            let message = format!("the stack may have left a {kind} behind, and this account cannot see it");
            let help = format!("run this again with an account that may read the {kind}s of {}", site.place);
            plan.diagnostics.push(Diagnostic::warning(Code::Forbidden, message, help));
            // They lead that later command here.
            notes.clear();
        }
        let address = "kubernetes".to_owned();
        plan.add(Operation::Remove { address, place: site.place.clone(), objects, notes });
    }
    for (place, why) in &actual.out_of_reach {
        let reason = format!("the stack has also used {place}, and {why}");
        let help = "if anything may be left there, run `gpuplan destroy` with a kubeconfig for it";
        plan.diagnostics.push(Diagnostic::warning(Code::OtherCluster, &reason, help));
        plan.unchecked.push(Unchecked { code: "other-cluster", reason });
    }
}

/// A purge takes the notes too, and with them the way to what this command cannot remove.
pub fn objection_to_purge(actual: &Actual) -> Option<Diagnostic> {
    let (code, place, help) = match actual.out_of_reach.first() {
        Some((place, _)) => {
            (Code::OtherCluster, place, "destroy it with a kubeconfig for that cluster; if the cluster is gone".into())
        }
        None => actual.here.iter().chain(&actual.elsewhere).find_map(|site| {
            let help =
                format!("destroy it with an account that may read its {}s; if none is left", site.hidden_kind()?);
            Some((Code::Forbidden, &site.notes.first()?.place, help))
        })?,
    };
    let message = format!("the store is the only record that this stack has used {place}");
    Some(Diagnostic::error(code, message, format!("{help}, delete {} from the store's places/", place.file_name())))
}

/// Few may read beyond their namespace, so that is worth saying only of a stack which has created something there.
fn unlisted(site: &Site, kind: Kind) -> Option<Unchecked> {
    let reason = match kind {
        Kind::Namespace => format!("{}, which the stack created: this account cannot read all of it", site.place),
        _ => format!("the {kind}s of {}: this account may not list them", site.place),
    };
    (kind.is_namespaced() || site.may_hide(kind)).then_some(Unchecked { code: "rights", reason })
}

/// What goes with a Job is not listed beside it.
fn deletion(found: &Found, all: &[Found], site: &Site, reason: &str) -> Option<Change> {
    let Found { kind, metadata, .. } = found;
    let run = metadata.label(RUN_LABEL).unwrap_or(&metadata.name);
    let has_job = all.iter().any(|other| other.is_attempts_job() && other.metadata.name == run);
    let place = if kind.is_namespaced() { format!(" in {}", site.place) } else { String::new() };
    (found.is_attempts_job() || !has_job).then(|| {
        Change::new(Action::Delete, address_of(*kind), format!("the {kind} {}{place}: {reason}", metadata.name))
    })
}

pub fn plan_deletions<'a>(plan: &mut Plan, site: &Site, objects: impl Iterator<Item = &'a Found>, reason: &str) {
    let objects: Vec<Found> = objects.cloned().collect();
    plan.changes.extend(objects.iter().filter_map(|found| deletion(found, &objects, site, reason)));
    remove(plan, site, "kubernetes".to_owned(), objects);
}

fn remove(plan: &mut Plan, site: &Site, address: String, objects: Vec<Found>) {
    plan.add_all((!objects.is_empty()).then(|| Operation::Remove {
        address,
        place: site.place.clone(),
        objects,
        notes: Vec::new(),
    }));
}

/// The objects of attempts that are over. Tidying these away is no change: their outcomes are in the store.
pub fn plan_leftovers(plan: &mut Plan, site: &Site, history: &History, teardown: Teardown, runs: &Runs) {
    let mut by_attempt: BTreeMap<Option<&String>, Vec<&Found>> = BTreeMap::new();
    for found in site.objects.iter().filter(|found| Kind::OF_A_RUN.contains(&found.kind)) {
        by_attempt.entry(found.metadata.annotations.get(ATTEMPT_ANNOTATION)).or_default().push(found);
    }
    for (name, objects) in by_attempt {
        let Some(attempt) = history.attempts().find(|attempt| Some(&attempt.at.to_string()) == name) else {
            plan_deletions(plan, site, objects.into_iter(), "the store has no record of it");
            continue;
        };
        let job = &attempt.at.job;
        let is_finished = objects.iter().any(|found| found.is_finished_job());
        let is_latest =
            history.0[job].newest_number() == attempt.at.id.number && runs.new.iter().all(|new| new.at.job != *job);
        let is_kept = is_finished && is_latest && keeps_finished_job(teardown, attempt.status == Status::Succeeded);
        if !runs.attached.contains(&attempt.at) {
            let unwanted = objects.into_iter().filter(|found| !is_kept || found.is_in_queue());
            remove(plan, site, attempt.at.address(), unwanted.cloned().collect());
        }
    }
}
