use crate::blueprint::{DeployMode, Emr, Release, Spark};
use crate::diagnostic::{Code, Diagnostic, KeyPath};
use crate::job::spark::sizing;

/// YARN rewrites these in a container's command line, which is where a cluster-mode driver's arguments travel.
const REWRITTEN_BY_YARN: [&str; 3] = ["{{", "}}", "<CPS>"];

pub fn check(spark: &Spark, emr: Option<&Emr>, job: &KeyPath) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for property in spark.conf.keys() {
        let owner = match property.as_str() {
            "spark.submit.deployMode" => Some("deploy_mode"),
            "spark.master" => Some(if emr.is_some() { "[emr]" } else { "local.spark_master" }),
            _ => sizing(spark).find(|size| size.property == property).map(|size| size.key),
        };
        let key = job.child("conf").child(property);
        if let Some(owner) = owner {
            let message = format!("{property} is set both here and by `{owner}`");
            findings.push(Diagnostic::error(Code::ConflictingKeys, message, "remove it from `conf`").at(key));
        } else if !property.starts_with("spark.") || property.contains(|c: char| c == '=' || c.is_whitespace()) {
            let help = "a property starts with `spark.`, and a Hadoop one with `spark.hadoop.`";
            findings.push(Diagnostic::error(Code::BadName, format!("Spark would ignore `{property}`"), help).at(key));
        }
    }
    if spark.deploy_mode == Some(DeployMode::Cluster) {
        if emr.is_none() {
            let message = "on this machine the driver runs in client mode";
            findings.push(
                Diagnostic::error(Code::ConflictingKeys, message, "remove `deploy_mode`").at(job.child("deploy_mode")),
            );
        }
        for (index, argument) in spark.args.iter().enumerate() {
            let written = argument.resolve(|_| "uri".to_owned());
            if let Some(token) = REWRITTEN_BY_YARN.iter().find(|token| written.contains(**token)) {
                let message = format!("in cluster mode YARN would rewrite the `{token}` in this argument");
                let help = "use deploy_mode = \"client\" or, in JSON, put a space between the braces";
                findings.push(Diagnostic::error(Code::YarnArgument, message, help).at(job.child("args").child(index)));
            }
        }
    }
    if spark.executors.gpus.is_some_and(|gpus| gpus > 0) && emr.is_some_and(|emr| emr.release() >= Release(6, 0)) {
        let message = "this release does not set up YARN's GPU scheduling, which `gpus` needs from emr-6.0.0 on";
        let help = "remove `gpus`: executors still see their node's GPUs";
        findings.push(Diagnostic::warning(Code::Unsupported, message, help).at(job.child("executors").child("gpus")));
    }
    findings
}
