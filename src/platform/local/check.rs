//! What a Spark job cannot do on this machine.

use crate::model::blueprint::{Blueprint, Loaded, Spark};
use crate::model::desired::Desired;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::location::scheme;

const S3_CONNECTOR: &str = "spark.hadoop.fs.s3.impl";

pub fn check(Loaded { blueprint, .. }: &Loaded, desired: &Desired) -> Vec<Diagnostic> {
    let jobs = blueprint.definitions().filter(|_| desired.capabilities.is_local);
    let sparks = jobs.filter_map(|(name, job)| Some((KeyPath::job(name), job.work.spark()?)));
    sparks.flat_map(|(key, job)| spark(job, blueprint, &key)).collect()
}

fn spark(spark: &Spark, blueprint: &Blueprint, key: &KeyPath) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    if spark.is_in_cluster_mode() {
        let message = "on this machine the driver runs in client mode";
        findings.push(
            Diagnostic::error(Code::ConflictingKeys, message, "remove `deploy_mode`").at(key.child("deploy_mode")),
        );
    }
    if blueprint.store.as_deref().and_then(scheme).is_some() && spark.requirements.is_some() {
        let message = "on this machine, Spark installs its requirements only from a store on disk";
        findings.push(
            Diagnostic::error(Code::ConflictingKeys, message, "use a folder as the store")
                .at(key.child("requirements")),
        );
    }
    if let Some(name) = spark
        .conf
        .keys()
        .find(|name| name.starts_with("spark.pyspark.") && name.ends_with("python"))
        .filter(|_| spark.requirements.is_some())
    {
        let help = "choose the Python with UV_PYTHON in `env_vars`";
        findings.push(
            Diagnostic::error(Code::ConflictingKeys, "this Python would not have the requirements", help)
                .at(key.child("conf").child(name)),
        );
    }
    if blueprint.store.as_deref().and_then(scheme).is_some() && !spark.conf.contains_key(S3_CONNECTOR) {
        let help = format!(
            "use a folder as the store or, if your Spark has an S3 connector, name it in conf.\"{S3_CONNECTOR}\""
        );
        findings.push(
            Diagnostic::error(Code::ConflictingKeys, "a plain Spark cannot read a store in S3", help).at(key.clone()),
        );
    }
    findings
}
