//! The rules that a well-formed blueprint can break, whatever its target and its kinds of job.

mod graph;
mod jar;
mod metrics;
mod variables;

pub use self::jar::{EntryPoint, Library, bad_jar, jar};
use crate::model::blueprint::{JobDefinition, JobResult, Loaded, Reference, Spark, Text, check_name};
use crate::model::capabilities::Capabilities;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};

pub fn blueprint(loaded: &Loaded, capabilities: &Capabilities) -> Vec<Diagnostic> {
    let blueprint = &loaded.blueprint;
    let mut findings = graph::check(loaded);
    for name in blueprint.artifacts.keys() {
        findings.extend(check_name("an artifact", name).map(|problem| problem.at(KeyPath::artifact(name))));
    }
    findings.extend(metrics::check(loaded));
    for (name, job) in blueprint.definitions() {
        let key = KeyPath::job(name);
        findings.extend(check_name("a job", name).map(|problem| problem.at(key.clone())));
        findings.extend(variables::check(job, &capabilities.secrets, &key));
        if let Some((timeout, deadline)) =
            job.timeout.zip(blueprint.max_runtime()).filter(|(timeout, end)| timeout > end)
        {
            let message = format!("the compute ends after {deadline}, before this timeout of {timeout}");
            let help = "raise `max_runtime`, or lower the timeout";
            findings.push(Diagnostic::warning(Code::ConflictingKeys, message, help).at(key.child("timeout")));
        }
        for (key, text) in texts(job, &key) {
            findings.extend(missing_result(text, loaded).or_else(|| run_on_reference(text)).map(|found| found.at(key)));
        }
        findings.extend(job.work.check(&key, capabilities));
    }
    findings
}

/// The texts of a job that may hold references, each with its key.
fn texts<'a>(job: &'a JobDefinition, key: &KeyPath) -> Vec<(KeyPath, &'a Text)> {
    let mut texts: Vec<_> = job.work.inputs().into_iter().map(|(input, text)| (key.child(input), text)).collect();
    texts.extend(job.plain_variables().map(|(name, text)| (key.child("env_vars").child(name), text)));
    let spark = job.work.spark();
    texts.extend(spark.iter().flat_map(|spark| &spark.conf).map(|(name, text)| (key.child("conf").child(name), text)));
    let shipped = spark.into_iter().flat_map(Spark::shipped).map(|(list, files)| (list, &files[..]));
    for (list, items) in shipped.chain([job.work.arguments()]) {
        texts.extend(items.iter().enumerate().map(|(index, text)| (key.child(list).child(index), text)));
    }
    texts
}

/// A `train` or `predict` job's output is one file, whose extension follows `publish`.
fn missing_result(text: &Text, loaded: &Loaded) -> Option<Diagnostic> {
    text.paths_below_references().find_map(|(reference, rest)| {
        let Reference::Job(name, JobResult::Output) = reference else { return None };
        let job = loaded.blueprint.jobs.get(name)?;
        let is_format_known = !loaded.is_broken(&KeyPath::job(name).child("publish"))
            && job.published_format().is_none_or(|format| format.is_ok());
        let (file, result) = (job.result_file().filter(|_| is_format_known)?, job.work.result().name());
        let after = rest.trim_start_matches(|next: char| next.is_alphanumeric() || "._-".contains(next));
        let path = rest.strip_suffix(after)?.trim_end_matches('.');
        let is_pattern = after.starts_with(['*', '?', '[', '{', '%', '$']);
        (!path.is_empty() && path != file && !is_pattern).then(|| {
            let message = format!("`{name}` writes {file}, and no {path}");
            Diagnostic::error(Code::UnknownReference, message, format!("write {{{{jobs.{name}.{result}}}}}"))
        })
    })
}

fn run_on_reference(text: &Text) -> Option<Diagnostic> {
    let message = format!("the URI of `{}` does not end in a slash", text.run_on_reference()?);
    Some(Diagnostic::warning(Code::BadTemplate, message, "put a / after the reference"))
}
