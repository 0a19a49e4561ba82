//! The rules that a well-formed blueprint can still break. None of them does I/O.

mod emr;
mod graph;
mod jar;
mod kubernetes;
mod resources;
mod spark;
mod trainer;
mod variables;

pub use self::jar::{EntryPoint, Runtime, bad_jar, jar};
pub use self::kubernetes::is_set_by_gpuplan;
use crate::blueprint::{Job, Loaded, Text, Work, check_name};
use crate::diagnostic::{Code, Diagnostic, KeyPath};

pub fn blueprint(loaded: &Loaded) -> Vec<Diagnostic> {
    let blueprint = &loaded.blueprint;
    let mut findings = graph::check(loaded);
    for name in blueprint.artifacts.keys() {
        findings.extend(check_name("an artifact", name).map(|problem| problem.at(KeyPath::artifact(name))));
    }
    for (name, job) in &blueprint.jobs {
        let key = KeyPath::job(name);
        findings.extend(check_name("a job", name).map(|problem| problem.at(key.clone())));
        findings.extend(variables::check(job, blueprint, &key));
        if let Some((timeout, deadline)) =
            job.timeout.zip(blueprint.max_runtime()).filter(|(timeout, end)| timeout > end)
        {
            let message = format!("the compute ends after {deadline}, before this timeout of {timeout}");
            let help = "raise `max_runtime`, or lower the timeout";
            findings.push(Diagnostic::warning(Code::ConflictingKeys, message, help).at(key.child("timeout")));
        }
        findings.extend(run_on_references(job, &key));
        if blueprint.kubernetes.is_none() {
            findings.extend(kubernetes::misplaced_keys(job, &key));
        }
        match &job.work {
            Work::Train(train) => findings.extend(trainer::check(train, &key)),
            Work::Spark(spark) => findings.extend(spark::check(spark, job, blueprint, &key)),
            Work::Predict(predict) => findings.extend(trainer::check_predict(predict, &key)),
        }
    }
    findings.extend(blueprint.kubernetes.iter().flat_map(|table| kubernetes::check(table, loaded)));
    if let Some(emr) = blueprint.own_cluster() {
        findings.extend(emr::check(emr, loaded));
    }
    findings
}

fn run_on_references(job: &Job, key: &KeyPath) -> Vec<Diagnostic> {
    let mut texts: Vec<_> = job.work.inputs().into_iter().map(|(input, text)| (key.child(input), text)).collect();
    if let Work::Spark(spark) = &job.work {
        texts.extend(spark.args.iter().enumerate().map(|(index, text)| (key.child("args").child(index), text)));
    }
    let warn = |(key, text): (KeyPath, &Text)| {
        let message = format!("the URI of `{}` does not end in a slash", text.run_on_reference()?);
        Some(Diagnostic::warning(Code::BadTemplate, message, "put a / after the reference").at(key))
    };
    texts.into_iter().filter_map(warn).collect()
}
