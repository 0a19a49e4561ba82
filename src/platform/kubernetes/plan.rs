//! Decides what happens in the blueprint's namespace, given the jobs that are pending.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::api::Kind;
use super::manifest::{self, Bundle, Manifest, long_lived};
use super::observe::{Found, Namespace, Site};
use super::operation::Operation;
use super::records::{KubernetesPlacement, Place};
use super::removal::{self, address_of};
use super::spec::Spec;
use crate::blueprint::Teardown;
use crate::desired::Desired;
use crate::diagnostic::{Code, Diagnostic, Unchecked};
use crate::job::Program;
use crate::observe::Actual;
use crate::plan::{Action, Change, Field, NewAttempt, Plan, Runs};
use crate::run;
use crate::store::Location;

pub fn plan(plan: &mut Plan, spec: &Spec, desired: &Desired, actual: &Actual, runs: &Runs) {
    let place =
        Place { context: spec.table.context.clone(), server: String::new(), namespace: spec.table.namespace.clone() };
    let assumed = Site { place, ..Site::default() };
    let site = actual.kubernetes.here.as_ref().unwrap_or(&assumed);
    removal::plan_leftovers(plan, site, &actual.history, spec.teardown, runs);
    // A Queue belongs to the cluster, so the note of it moves with the stack.
    let left = actual.kubernetes.elsewhere.iter().filter(|left| left.place.server == site.place.server);
    let mut kinds: BTreeSet<Kind> = left.filter(|left| left.was_sent(Kind::Queue)).map(|_| Kind::Queue).collect();
    if spec.teardown != Teardown::Manual && runs.pending().next().is_none() {
        return plan.operations.extend((!kinds.is_empty()).then(|| Operation::Note(site.place.clone(), kinds).into()));
    }
    if let Namespace::Terminating = site.namespace {
        let problem = Diagnostic::error(
            Code::MissingObject,
            "this namespace is being deleted",
            "wait until it is gone, and apply again",
        );
        return plan.diagnostics.push(problem.at("kubernetes.namespace"));
    }
    let standing = plan_standing(plan, spec, desired, site, runs);
    let bundles: Vec<_> = runs.new.iter().map(|attempt| manifest::bundle(spec, desired, attempt)).collect();
    let sent = standing.iter().chain(bundles.iter().flat_map(Bundle::manifests));
    kinds.extend(sent.map(|manifest| manifest.kind));
    if !kinds.is_empty() || site.notes.is_empty() {
        plan.operations.push(Operation::Note(site.place.clone(), kinds).into());
    }
    plan.operations.extend(
        (!standing.is_empty()).then(|| Operation::Prepare { place: site.place.clone(), manifests: standing }.into()),
    );

    let teardown = spec.teardown;
    for (attempt, bundle) in runs.new.iter().zip(bundles) {
        plan.changes.extend(bundle.pod_group().map(|group| {
            let change = Change::new(
                Action::Create,
                format!("kubernetes.pod_groups.{}", attempt.at.job),
                "Volcano admits the job by it",
            );
            change.with(fields("", &group.body["spec"], &Json::Null))
        }));
        plan.unchecked.extend(connector(attempt));
        let (place, name) = (site.place.clone(), bundle.job.name().to_owned());
        let placement = KubernetesPlacement {
            place,
            name,
            pending_timeout: spec.pending_timeout(),
            needs_every_executor: bundle.is_gang,
            hourly_usd: crate::cost::hourly_in_pods(spec, &desired.jobs[&attempt.at.job]),
        };
        let clean = Operation::Clean { attempt: attempt.at.clone(), placement: placement.clone(), teardown };
        plan.operations.extend(
            [Operation::Start { attempt: attempt.clone().into(), placement, bundle: bundle.into() }, clean]
                .map(Into::into),
        );
    }
    for claim in actual
        .history
        .attempts()
        .filter(|known| runs.attached.contains(&known.at))
        .filter_map(|known| known.claim.as_ref())
    {
        if let run::Placement::Kubernetes(placement) = claim.placement.clone() {
            plan.operations.push(Operation::Clean { attempt: claim.attempt.clone(), placement, teardown }.into());
        }
    }
}

/// Returns the manifests to send.
fn plan_standing(plan: &mut Plan, spec: &Spec, desired: &Desired, site: &Site, runs: &Runs) -> Vec<Manifest> {
    let stack = &desired.stack;
    let has_drivers =
        spec.table.service_account.is_none() && desired.jobs.values().any(|job| !job.resources.is_trainer);
    let mut wanted =
        Vec::from_iter(matches!(site.namespace, Namespace::Missing).then(|| long_lived::namespace(spec, stack)));
    wanted.extend(long_lived::queue(spec, stack));
    wanted.extend(has_drivers.then(|| long_lived::account(spec, stack)).into_iter().flatten());

    let is_same =
        |found: &Found, manifest: &Manifest| found.kind == manifest.kind && found.metadata.name == manifest.name();
    let is_in_use = |found: &Found| {
        // A running driver has the account, and an earlier Queue may still be the one that the blueprint names.
        !runs.attached.is_empty()
            || wanted.iter().any(|manifest| is_same(found, manifest))
            || (found.kind == Kind::Queue && spec.queue().as_ref() == Some(&found.metadata.name))
            || (found.kind != Kind::Queue
                && spec.table.service_account.as_ref().is_some_and(|name| name.0 == found.metadata.name))
    };
    let unused = site.objects.iter().filter(|found| !Kind::OF_A_RUN.contains(&found.kind) && !is_in_use(found));
    removal::plan_deletions(plan, site, unused, "the blueprint no longer uses it");

    wanted.retain(|manifest| {
        let (kind, name) = (manifest.kind, manifest.name());
        let content = || Json::from_iter(["spec", "rules", "subjects"].map(|key| (key, manifest.body[key].clone())));
        let change = match site.objects.iter().find(|found| is_same(found, manifest)) {
            Some(found) if manifest.is_met_by(&found.body) => return false,
            Some(found) => {
                Change::new(Action::Update, address_of(kind), format!("the {kind} {name} differs from the blueprint"))
                    .with(fields("", &content(), &found.body))
            }
            None if site.unseen.contains(&kind) && runs.new.is_empty() => return false,
            None => Change::new(Action::Create, address_of(kind), format!("the {kind} {name}")).with(fields(
                "",
                &manifest.body["spec"],
                &Json::Null,
            )),
        };
        plan.changes.push(change);
        true
    });
    wanted
}

/// The values of `wanted` that `found` does not have, by their dotted paths.
fn fields(path: &str, wanted: &Json, found: &Json) -> Vec<Field> {
    match wanted {
        Json::Object(entries) => {
            entries.iter().flat_map(|(key, value)| fields(&format!("{path}.{key}"), value, &found[key])).collect()
        }
        _ if wanted.is_null() || wanted == found => Vec::new(),
        _ => vec![Field::new(path.trim_start_matches('.'), found.clone(), wanted.clone())],
    }
}

fn connector(NewAttempt { at, command, .. }: &NewAttempt) -> Option<Unchecked> {
    let names_s3 = |word: &String| {
        word.split(['=', ',']).any(|part| part.parse::<Location>().is_ok_and(|place| place.bucket().is_some()))
    };
    let reason = format!(
        "that the image of {} has an S3 connector and credentials, for the URIs that it is given",
        at.address()
    );
    (command.program == Program::SparkSubmit && command.args.iter().any(names_s3))
        .then_some(Unchecked { code: "s3-connector", reason })
}
