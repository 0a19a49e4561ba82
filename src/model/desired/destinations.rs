//! The places that a blueprint writes to. None may overlap another, the store, or anything that gpuplan reads.

use std::fmt::Display;
use std::path::Path;

use super::{Desired, Destination, Source};
use crate::model::blueprint::{JobDefinition, Loaded};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::location::{Location, Route};
use crate::model::stack::Stack;

pub fn publish(name: &str, job: &JobDefinition, folder: &Path) -> Result<Option<Location>, Box<Diagnostic>> {
    let Some(written) = &job.publish else { return Ok(None) };
    let refuse = |reason: String| {
        Diagnostic::error(Code::BadDestination, reason, "write a path, s3://BUCKET/KEY or webhdfs://HOST:PORT/PATH")
    };
    let location = Location::resolve(written, folder).map_err(refuse)?;
    if written.is_empty() || location.key().is_empty() {
        return Err(refuse("`publish` needs a file's or a folder's name".to_owned()).into());
    }
    if job.work.result().is_folder() && !job.names_its_output(name) {
        let help = format!("pass it {{{{jobs.{name}.output}}}} in `args`, and have it write there");
        return Err(Diagnostic::error(Code::BadDestination, "this job is not told where its output goes", help).into());
    }
    if job.work.result().is_folder() && location.is_on_disk() && Path::new(location.key()).is_file() {
        let message = format!("{location} is a file, and this job's result is a folder");
        return Err(Diagnostic::error(Code::BadDestination, message, "publish elsewhere, or move the file").into());
    }
    let names_folder = written.ends_with('/') || (location.is_on_disk() && Path::new(location.key()).is_dir());
    if let Some(Err(error)) = job.published_format().filter(|_| !names_folder) {
        let (message, help) = error.parts();
        return Err(Diagnostic::error(Code::BadDestination, message, help.unwrap_or_default()).into());
    }
    Ok(Some(location.join(job.result_file().filter(|_| names_folder).unwrap_or_default())))
}

pub fn overlaps(desired: &Desired, loaded: &Loaded) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    let mut outlets = Vec::new();
    for (name, artifact) in &desired.artifacts {
        let key = KeyPath::artifact(name).child("destination");
        match &artifact.destination {
            Some(Destination::Remote(place)) if overlaps_store(place, &desired.stack) => {
                findings.push(overlap(place, "store").at(key));
            }
            destination => outlets.extend(destination.as_ref().map(|destination| (key, destination.uri()))),
        }
    }
    let files = files_read(desired, loaded);
    for (name, job) in &desired.jobs {
        let Some(place) = job.publish.as_ref().map(Location::resolved) else { continue };
        let (key, is_folder) = (KeyPath::job(name).child("publish"), job.definition.work.result().is_folder());
        let input = desired.artifacts.values().find(|artifact| changes(&place, is_folder, &artifact.source));
        if let Some(file) = files.iter().find(|file| replaces(&place, file)) {
            findings.push(file_replaced(file).at(key));
        } else if let Some(input) = input {
            let message = format!("publishing there would change the input `{}`", input.key);
            let help =
                format!("publish elsewhere; another job can read this one's result as {{{{jobs.{name}.output}}}}");
            findings.push(Diagnostic::error(Code::BadDestination, message, help).at(key));
        } else if overlaps_store(&place, &desired.stack) {
            findings.push(overlap(&place, "store").at(key));
        } else {
            outlets.push((key, place.to_string()));
        }
    }
    for (index, (key, uri)) in outlets.iter().enumerate() {
        let overlaps = |other: &str| Path::new(uri).starts_with(other) || Path::new(other).starts_with(uri);
        if let Some((other, _)) = outlets[..index].iter().find(|(_, other)| overlaps(other)) {
            findings.push(overlap(uri, other).at(key.clone()));
        }
    }
    findings
}

impl Desired {
    /// An error for each job that would publish over `file`, which the command reads besides the blueprint.
    pub fn publishing_over(&self, file: &Path) -> Vec<Diagnostic> {
        let Some(file) = on_disk(file) else { return Vec::new() };
        let is_at_fault = |job: &super::Job| job.publish.as_ref().is_some_and(|to| replaces(&to.resolved(), &file));
        let at_fault = self.jobs.iter().filter(|(_, job)| is_at_fault(job));
        at_fault.map(|(name, _)| file_replaced(&file).at(KeyPath::job(name).child("publish"))).collect()
    }
}

/// The blueprint, its variable files, and the files that it names other than as artifacts.
fn files_read(desired: &Desired, Loaded { blueprint, folder, files, .. }: &Loaded) -> Vec<Location> {
    let pods = blueprint.definitions().flat_map(|(_, job)| job.work.pod_templates()).map(|(_, path)| path);
    let named =
        desired.capabilities.files.iter().chain(pods).filter_map(|written| Location::resolve(written, folder).ok());
    files.iter().chain(&desired.s3.ca_file).filter_map(|file| on_disk(file)).chain(named).collect()
}

fn on_disk(file: &Path) -> Option<Location> {
    Location::on_disk(&std::path::absolute(file).ok()?).ok()
}

/// Whether `other`, or a link on the way to it, goes when `place` is replaced. Here and below, `place` has no links.
fn replaces(place: &Location, other: &Location) -> bool {
    match (place, other) {
        (Location::Disk { path: place }, Location::Disk { path }) => {
            Route::on_disk(Path::new(path)).enters(Path::new(place))
        }
        _ => other.is_within(place),
    }
}

fn changes(place: &Location, is_folder: bool, source: &Source) -> bool {
    match source {
        Source::Local(selection) => place.is_on_disk() && selection.is_changed_by(Path::new(place.key())),
        Source::Remote(remote, globs) => {
            let is_chosen = |path| globs.choose(path) || (is_folder && globs.may_lead_to_a_file(path));
            place.path_below(remote).is_some_and(is_chosen) || remote.is_within(place)
        }
        Source::Missing(_) | Source::Opaque(_) => false,
    }
}

/// A store may be a folder or a bucket that its user also fills, so only the stacks' parts of it count. A live plan also
/// looks for those within a folder.
fn overlaps_store(place: &Location, stack: &Stack) -> bool {
    let root = stack.root();
    replaces(place, &root)
        || place.is_within(&root.resolved())
        || place.path_below(&stack.store.resolved()).is_some_and(Stack::any_owns)
}

fn overlap(place: impl Display, other: impl Display) -> Diagnostic {
    Diagnostic::error(Code::BadDestination, format!("{place} overlaps `{other}`"), "give each a place of its own")
}

fn file_replaced(file: &Location) -> Diagnostic {
    let message = format!("publishing there would replace {file}, which gpuplan reads");
    Diagnostic::error(Code::BadDestination, message, "give the result a place of its own")
}
