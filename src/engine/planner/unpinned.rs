//! What a job depends on that gpuplan cannot fingerprint. A plan says so even when it has nothing to do.

use std::collections::BTreeMap;

use super::sources::job_that_publishes;
use crate::engine::observe::Actual;
use crate::model::desired::{Desired, Destination, Job};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath, Unchecked};
use crate::model::inputs::Inputs;
use crate::platform::{Plan, Target};

pub const UNPINNED: &str = "unpinned-input";

pub fn note(plan: &mut Plan, desired: &Desired, target: &Target, inputs: &Inputs, actual: &Actual) {
    let mut readers: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (name, job) in desired.variants().filter(|(_, job)| job.definition.rerun_on.is_none()) {
        for input in of(job, desired, target, inputs, actual) {
            readers.entry(input).or_default().push(format!("`{name}`"));
        }
        for place in job.uris.in_s3.iter().map(|files| &files.location) {
            let Some(publisher) = job_that_publishes(place, desired) else { continue };
            let message = format!("`{name}` neither waits for the copy at {place}, nor runs again when that changes");
            let help = format!("pass it {{{{jobs.{publisher}.output}}}} instead");
            plan.diagnostics
                .push(Diagnostic::warning(Code::UnfingerprintedInput, message, help).at(KeyPath::job(name)));
        }
    }
    for (input, mut jobs) in readers {
        jobs.dedup();
        let reason = format!("whether {input} changes: {} would not run again for that", jobs.join(", "));
        plan.unchecked.push(Unchecked { code: UNPINNED, reason });
    }
    for (name, id) in
        actual.results.matching.iter().filter(|(name, _)| desired.jobs[*name].definition.rerun_on.is_none())
    {
        let standing = actual.history.0[name].get(id).filter(|attempt| attempt.out_of_date.is_none());
        plan.unchecked.extend(standing.iter().flat_map(|attempt| &attempt.written_over).map(|place| {
            let advice = "if it only reads there, declare that as an artifact";
            let reason = format!("that it was `{name}` that changed {place} while it ran: {advice}");
            Unchecked { code: UNPINNED, reason }
        }));
    }
}

fn of(job: &Job, desired: &Desired, target: &Target, inputs: &Inputs, actual: &Actual) -> Vec<String> {
    let mut unpinned = target.unpinned(&job.definition);
    if job.definition.work.runs_trainer() {
        return unpinned;
    }
    if !job.unpinned_packages.is_empty() {
        unpinned.push(format!("the version of an unpinned requirement ({})", job.unpinned_packages.join(", ")));
    }

    let is_copied = |uri: &str| {
        let path = std::path::Path::new(uri.trim_start_matches("hdfs:"));
        let mut destinations = desired.artifacts.values().filter_map(|artifact| artifact.destination.as_ref());
        destinations.any(|to| matches!(to, Destination::Hdfs(folder) if path.starts_with(folder)))
    };
    unpinned.extend(job.uris.others.iter().filter(|uri| !is_copied(uri)).cloned());
    unpinned.extend(job.uris.on_this_machine.iter().filter(|_| desired.capabilities.is_local).cloned());
    let is_floating =
        |package: &&String| ["SNAPSHOT", "latest.", "+", ")", "]"].iter().any(|mark| package.contains(mark));
    let packages = job.definition.work.spark().into_iter().flat_map(|spark| &spark.packages).map(|package| &package.0);
    unpinned.extend(packages.filter(is_floating).map(|package| format!("the package {package}")));

    let scripts = inputs.scripts.iter().filter(|(_, digest)| digest.is_none()).map(|(script, _)| script);
    let named = job.uris.in_s3.iter().map(|files| &files.location);
    let unread = scripts.chain(named.filter(|place| actual.results.unlisted.contains(*place)));
    unpinned.extend(unread.map(|place| format!("{place}, which cannot be listed from here or is too large,")));

    unpinned
}
