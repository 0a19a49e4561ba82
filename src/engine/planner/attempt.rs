//! All that a new attempt is started with.

use std::collections::BTreeSet;

use gpuplan_trainer::runner::Input;

use super::RunKey;
use super::jobs::Planner;
use crate::model::blueprint::Reference;
use crate::model::desired::Job;
use crate::model::job;
use crate::model::run::{Attempt, AttemptId, AttemptRef, Salt};
use crate::model::stack::Folder;
use crate::platform::NewAttempt;
use crate::util::digest::Digest;

impl Planner<'_> {
    /// Names the job's next attempt, after any that this plan has already.
    pub fn next_attempt(&self, job: &str, key: &Digest) -> AttemptRef {
        let planned = self.runs.new.last().filter(|new| new.at.job == job).map(|new| new.at.id.number);
        let number = planned.unwrap_or(self.history(job).newest_number()).saturating_add(1);
        let plain = AttemptId::new(number, key);
        AttemptRef { job: job.to_owned(), id: self.salt(job).map(|salt| salt.name(&plain)).unwrap_or(plain) }
    }

    pub fn salt(&self, job: &str) -> Option<&Salt> {
        self.history(job).salt.as_ref().or(self.actual.new_salt.as_ref())
    }

    /// It goes on from the checkpoints of `previous`, or else starts afresh.
    pub fn new_attempt(
        &self,
        job: &Job,
        at: AttemptRef,
        key: RunKey,
        previous: Option<&Attempt>,
        rerun: bool,
    ) -> NewAttempt {
        let Self { desired, inputs, results, needs, .. } = self;
        // A rerun starts afresh once, and not again after its compute is lost.
        let is_afresh = rerun && !self.actual.spent.retries.contains_key(&at.job);
        let resumed = previous.filter(|previous| !is_afresh && previous.out_of_date.is_none());
        let uri_of = |reference: &Reference| match reference {
            Reference::Artifact(name) => inputs.uri_of(name, desired),
            Reference::Job(name, result) => {
                let attempt = AttemptRef { job: name.clone(), id: results.get(name).unwrap_or(&at.id).clone() };
                attempt.result(&desired.stack, *result, desired.jobs[name].definition.result_format()).to_string()
            }
        };
        let input_of = |reference: &Reference| match reference {
            Reference::Artifact(name) => inputs.download_of(name, desired),
            Reference::Job(name, result) => {
                let file = result.file(desired.jobs[name].definition.result_format()).map(|file| format!("/{file}"));
                let to = format!("inputs/{reference}{}", file.unwrap_or_default());
                Some(Input { from: uri_of(reference), to, digest: None, may_be_empty: result.is_folder() })
            }
        };
        let files_of = |reference: &Reference| {
            let upload = if let Reference::Artifact(name) = reference { inputs.upload_of(name, desired) } else { None };
            upload.into_iter().flat_map(|(content, _)| content.files.keys().cloned()).collect()
        };
        let definition = &job.definition;
        let retries_spent = self.actual.spent.retries.get(&at.job).copied().unwrap_or(0);
        let dependencies = definition.dependencies(&at.job);
        let fit = self.target.fit(job, &self.actual.compute);
        let inherited = resumed.and_then(|earlier| earlier.claim.as_ref()?.checkpoints.clone());
        let folder = desired.stack.folder(Folder::Checkpoints);
        // The job writes there, whatever the claim has been made to say.
        let checkpoints = inherited
            .filter(|place| Folder::Checkpoints.owns(place.file_name()) && *place == folder.join(place.file_name()))
            .unwrap_or_else(|| folder.join(Digest::of(at.to_string()).half()));
        let context = job::Context {
            job: definition,
            attempt: &at,
            records: at.records(&desired.stack),
            label: format!("{} {at}", desired.stack.label()),
            capabilities: &desired.capabilities,
            fit: &fit,
            output: at.output(&desired.stack),
            result_file: definition.result_file(),
            checkpoints: checkpoints.clone(),
            uri_of: &uri_of,
            input_of: &input_of,
            files_of: &files_of,
        };
        NewAttempt {
            command: job::command(&context),
            checkpoints: definition.work.has_checkpoints().then_some(checkpoints),
            fit,
            needs: dependencies.iter().filter_map(|other| needs.get(*other)).cloned().collect(),
            trial: job.trial.clone(),
            search: None,
            at,
            key: key.digest,
            key_inputs: key.key_inputs,
            settings: job.settings.clone(),
            watches: key.watches,
            uploads: self.uploads_of(job),
            timeout: definition.timeout,
            retries: definition.retries.saturating_sub(retries_spent),
            share: None,
        }
    }

    fn uploads_of(&self, Job { definition, .. }: &Job) -> BTreeSet<String> {
        let Self { desired, inputs, .. } = self;
        // A job may be given the path of any copy in the cluster's HDFS, and makes that again if it is gone.
        let read = desired.artifacts.iter().filter(|(name, artifact)| {
            artifact.is_in_cluster_hdfs()
                || definition.references().any(|used| matches!(used, Reference::Artifact(used) if used == *name))
        });
        let artifacts = read.filter_map(|(name, _)| inputs.upload_of(name, desired)).map(|(_, place)| place);
        let trainer = inputs.trainer().filter(|_| definition.work.program().is_ours());
        let places = artifacts.chain(trainer.map(|trainer| trainer.address(&desired.stack)));
        places.filter_map(|place| desired.stack.upload_holding(&place).map(str::to_owned)).collect()
    }
}
