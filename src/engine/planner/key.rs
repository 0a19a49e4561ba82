//! Puts a job's run key together.

use std::collections::BTreeMap;

use super::sources::Sources;
use crate::engine::observe::Actual;
use crate::model::blueprint::Reference;
use crate::model::desired::{Desired, Job, Source};
use crate::model::inputs::Inputs;
use crate::model::job::{self, Launch};
use crate::model::run::{AttemptId, KeyInputs, Planned, Watch};
use crate::platform::Target;
use crate::util::digest::Digest;

pub struct RunKey {
    /// As the blueprint spells them.
    pub key_inputs: KeyInputs,
    /// Of the key inputs in their one canonical spelling.
    pub digest: Digest,
    /// The key that 0.1.0 gave this same job. Its stores name their attempts by it.
    pub in_release_1: Digest,
    pub watches: Vec<(Watch, Option<Planned>)>,
}

impl RunKey {
    /// `chosen` has the attempt that stands for each job that this one depends on.
    pub fn of(
        name: &str,
        job: &Job,
        desired: &Desired,
        target: &Target,
        inputs: &Inputs,
        actual: &Actual,
        chosen: &BTreeMap<String, AttemptId>,
    ) -> Self {
        let definition = &job.definition;
        let mut key_inputs = job::definition(definition);
        target.describe_runtime(definition, &actual.compute, &mut key_inputs);
        for dependency in definition.dependencies(name) {
            key_inputs.add(format!("jobs.{dependency}"), chosen[dependency].to_string());
        }
        let in_release_1 = release_1(key_inputs.clone(), job, desired, inputs);

        let Sources { identities, watches } = Sources::of(name, job, desired, inputs, actual);
        identities.into_iter().for_each(|(path, identity)| key_inputs.add(path, identity));
        // Its program then gets a URI in place of a path.
        for reference in definition.references().filter(|_| matches!(definition.work.launch(), Launch::Command(_))) {
            if matches!(reference, Reference::Artifact(artifact) if !desired.artifacts[artifact].is_downloaded) {
                key_inputs.add(format!("{reference}.download"), false);
            }
        }
        target.describe_environment(definition, inputs, &actual.compute, &mut key_inputs);
        let digest = job::canonical(name, definition, &key_inputs).key();
        Self { key_inputs, digest, in_release_1, watches }
    }
}

/// Every artifact counted by all of its files, and the cluster did not count.
fn release_1(mut key_inputs: KeyInputs, job: &Job, desired: &Desired, inputs: &Inputs) -> Digest {
    let definition = &job.definition;
    for reference in definition.references() {
        let Reference::Artifact(artifact) = reference else { continue };
        let listed = inputs.listings.get(artifact).map(|listing| {
            Digest::of_json(&Vec::from_iter(listing.iter().map(|(path, entry)| (path, entry.size, &entry.version))))
        });
        let digest = listed.as_ref().or(inputs.artifacts[artifact].digest());
        let identity = match (&desired.artifacts[artifact].source, digest) {
            (_, Some(digest)) => digest.labelled(),
            (Source::Opaque(uri), None) => uri.clone(),
            (_, None) => continue,
        };
        key_inputs.add(reference.to_string(), identity);
    }
    if definition.work.runs_trainer() {
        key_inputs.add("runtime", job::trainer::runtime(1));
    }
    key_inputs.key()
}
