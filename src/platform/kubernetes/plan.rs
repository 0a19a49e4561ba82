//! Decides what happens in the blueprint's namespace, given the jobs that are pending.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::api::Kind;
use super::cost::{gpus, hourly_in_pods};
use super::manifest::{Bundle, Manifest, long_lived};
use super::observe::{Found, Namespace, Site};
use super::operation::Operation;
use super::removal::address_of;
use super::spec::Spec;
use super::turns::take_turns;
use super::{manifest, removal};
use crate::model::blueprint::Teardown;
use crate::model::change::{Action, Change, Field};
use crate::model::desired::Desired;
use crate::model::diagnostic::{Code, Diagnostic, Unchecked};
use crate::model::job::Program;
use crate::model::location::Location;
use crate::model::run::{KubernetesPlacement, Place, Placement};
use crate::platform::plan::{NewAttempt, Plan, Runs};
use crate::platform::traits::PlanContext;

pub fn plan(plan: &mut Plan, spec: &Spec, context: &PlanContext<'_>) {
    let (PlanContext { desired, history, runs, .. }, actual) = (*context, &context.compute.kubernetes);
    let place =
        Place { context: spec.table.context.clone(), server: String::new(), namespace: spec.table.namespace.clone() };
    let assumed = Site { place, ..Site::default() };
    let site = actual.here.as_ref().unwrap_or(&assumed);
    removal::plan_leftovers(plan, site, history, spec.teardown, runs);
    // A Queue belongs to the cluster, so the note of it moves with the stack.
    let left = actual.elsewhere.iter().filter(|left| left.place.server == site.place.server);
    let mut kinds: BTreeSet<Kind> = left.filter(|left| left.was_sent(Kind::Queue)).map(|_| Kind::Queue).collect();
    if spec.teardown != Teardown::Manual && runs.pending().next().is_none() {
        return plan.add_all((!kinds.is_empty()).then(|| Operation::Note(site.place.clone(), kinds)));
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
        plan.add(Operation::Note(site.place.clone(), kinds));
    }
    plan.add_all((!standing.is_empty()).then(|| Operation::Prepare { place: site.place.clone(), manifests: standing }));

    let teardown = spec.teardown;
    let turns = take_turns(plan, spec, desired, runs, &bundles, &site.quota);
    let mut shown = BTreeSet::new();
    for ((attempt, bundle), ahead) in runs.new.iter().zip(bundles).zip(turns) {
        // A search's first trial stands for the rest.
        let is_first = shown.insert(&attempt.at.job);
        plan.changes.extend(bundle.pod_group().filter(|_| is_first).map(|group| {
            let change = Change::new(
                Action::Create,
                format!("kubernetes.pod_groups.{}", attempt.at.job),
                "Volcano admits the job by it",
            );
            change.with(fields("", &group.body["spec"], &Json::Null))
        }));
        plan.unchecked.extend(connector(attempt).filter(|_| is_first));
        let (place, name) = (site.place.clone(), bundle.job.name().to_owned());
        let placement = KubernetesPlacement {
            place,
            name,
            pending_timeout: spec.pending_timeout(),
            needs_every_executor: bundle.is_gang,
            saves_log: attempt.command.program == Program::Runner,
            is_judged: attempt.trial.is_some() || !attempt.job(desired).definition.require.is_empty(),
            hourly_usd: hourly_in_pods(spec, attempt.job(desired)),
            gpus: gpus(spec, attempt.job(desired)).ok(),
            deadline: spec.deadline(attempt.timeout, desired.max_runtime),
        };
        let clean = Operation::Clean { attempt: attempt.at.clone(), placement: placement.clone(), teardown };
        plan.add_all([
            Operation::Start { attempt: attempt.clone().into(), placement, bundle: bundle.into(), ahead },
            clean,
        ]);
    }
    for claim in
        history.attempts().filter(|known| runs.attached.contains(&known.at)).filter_map(|known| known.claim.as_ref())
    {
        if let Placement::Kubernetes(placement) = claim.placement.clone() {
            plan.add(Operation::Clean { attempt: claim.attempt.clone(), placement, teardown });
        }
    }
}

/// Returns the manifests to send.
fn plan_standing(plan: &mut Plan, spec: &Spec, desired: &Desired, site: &Site, runs: &Runs) -> Vec<Manifest> {
    let stack = &desired.stack;
    let has_drivers =
        spec.table.service_account.is_none() && desired.jobs.values().any(|job| job.definition.work.spark().is_some());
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
