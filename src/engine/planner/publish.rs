//! Whether a job's result is copied to its `publish`, and what that replaces.

use crate::engine::observe::Actual;
use crate::model::artifact::{Globs, Listing, RemoteFiles};
use crate::model::change::{Action, Change, Field};
use crate::model::desired::Desired;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::location::Location;
use crate::model::run::AttemptRef;
use crate::platform::{Operation, Plan};
use crate::store::artifact::{RemoteState, file_names, in_a_sentence};
use crate::util::text::counted;

/// For an attempt that has succeeded already.
pub fn plan_if_outdated(plan: &mut Plan, desired: &Desired, attempt: AttemptRef, actual: &Actual) {
    let Some(to) = &desired.jobs[&attempt.job].publish else { return };
    if !actual.remote_state.get(to).is_some_and(|remote_state| remote_state.is_intact_copy_of(&attempt.to_string())) {
        let reason = format!("publish the result of attempt {}", attempt.id.number);
        plan.changes.push(Change::new(Action::Update, attempt.address(), reason));
        self::plan(plan, desired, attempt, actual);
    }
}

/// Adds to the job's change, which must be in the plan. Files that the stack did not write are planned as taken over,
/// with an error that only `--take-over` lifts.
pub fn plan(plan: &mut Plan, desired: &Desired, attempt: AttemptRef, actual: &Actual) {
    let job = &desired.jobs[&attempt.job];
    let Some(to) = &job.publish else { return };
    let (remote_state, result) = (actual.remote_state.get(to), job.definition.work.result());
    let taken_over = remote_state.map(RemoteState::foreign_data).unwrap_or_default();
    let names = file_names(to, taken_over.keys());
    let key = KeyPath::job(&attempt.job).child("publish");
    let mut fields = vec![Field::set("publish", to.to_string())];
    let input = || overlap_with_arguments(desired, &attempt.job, &remote_state?.resolved, &taken_over);
    if let Some(problem) = remote_state.and_then(overlap_with_store).or_else(input) {
        plan.diagnostics.push(problem.at(key));
    } else if !names.is_empty() {
        plan.diagnostics.push(foreign_files(to, &names).at(key));
        fields.push(Field::set(if result.is_folder() { "deletes" } else { "overwrites" }, names));
    }
    if let Some(change) = plan.changes.iter_mut().rfind(|change| change.address == attempt.address()) {
        change.fields.extend(fields);
    }
    plan.add(Operation::Publish {
        attempt,
        result,
        format: job.definition.result_format(),
        to: to.clone(),
        taken_over,
    });
}

/// Only a listing shows that a folder within the store is another stack's.
pub fn overlap_with_store(remote_state: &RemoteState) -> Option<Diagnostic> {
    let message = format!("{} is part of the store", remote_state.store_file.as_ref()?);
    Some(Diagnostic::error(Code::BadDestination, message, "give each a place of its own"))
}

/// A URI or a path among a job's arguments may name the place to read what is published there. Someone else's
/// files in it are that job's input, unless it runs after the publisher.
fn overlap_with_arguments(desired: &Desired, publisher: &str, to: &Location, foreign: &Listing) -> Option<Diagnostic> {
    let has_foreign_file = |files: &RemoteFiles| {
        let globs = Globs::new(&files.include).unwrap_or_default();
        foreign.keys().any(|path| to.join(path).path_below(&files.location).is_some_and(|path| globs.choose(path)))
    };
    let can_be_read = |files: &&RemoteFiles| !files.location.is_on_disk() || desired.capabilities.is_local;
    let mut earlier = desired.jobs.iter().filter(|(_, job)| !job.upstream.contains(publisher));
    let (reader, _) = earlier.find(|(_, job)| {
        job.uris.in_s3.iter().chain(job.uris.possible_paths.iter().filter(can_be_read)).any(has_foreign_file)
    })?;
    let names = in_a_sentence(&file_names(to, foreign.keys()));
    let message = format!("publishing to {to} would replace files that `{reader}` is given to read: {names}");
    Some(Diagnostic::error(Code::BadDestination, message, "publish elsewhere, or move them"))
}

fn foreign_files(place: &Location, names: &[&str]) -> Diagnostic {
    let count = counted(names.len(), "file");
    let message = format!("{place} has {count} that this stack has no record of writing: {}", in_a_sentence(names));
    let help = "publish elsewhere, move what is there, or add --take-over to replace it with this job's result";
    Diagnostic::error(Code::ForeignFiles, message, help)
}
