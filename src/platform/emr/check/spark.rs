//! What YARN would mangle or ignore of a Spark job.

use crate::model::blueprint::properties::Properties;
use crate::model::blueprint::{JobDefinition, Spark, Text};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};

/// YARN expands the first three wherever they stand. The rest survive Spark's quoting, and reach a shell.
const MANGLED_IN_ARGUMENTS: [&str; 8] = ["{{", "}}", "<CPS>", "`", r"\\", r#"\""#, r"\$", "\\\n"];

/// YARN exports a container's variables between double quotes.
const MANGLED_IN_VARIABLES: [&str; 7] = ["{{", "}}", "<CPS>", "`", r"\\", "\"", "$"];

pub fn on_yarn(spark: &Spark, job: &JobDefinition, key: &KeyPath) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    let mut refuse_mangled = |text: &Text, tokens: &[&str], key: KeyPath, help: &str| {
        let written = text.resolve(|_| "uri".to_owned());
        if let Some(token) = tokens.iter().find(|token| written.contains(**token)) {
            let message = format!("YARN would not pass on the {token} here as it is");
            findings.push(Diagnostic::error(Code::YarnArgument, message, help).at(key));
        }
    };
    for (index, argument) in spark.args.iter().enumerate().filter(|_| spark.is_in_cluster_mode()) {
        let help = "use deploy_mode = \"client\", where arguments do not go through YARN";
        refuse_mangled(argument, &MANGLED_IN_ARGUMENTS, key.child("args").child(index), help);
    }
    for (name, value) in job.plain_variables() {
        refuse_mangled(value, &MANGLED_IN_VARIABLES, key.child("env_vars").child(name), "pass it in `conf` instead");
    }

    let (ignored, message, help): (&[&str], _, _) = match spark.is_in_cluster_mode() {
        true => (
            &["spark.yarn.am.cores", "spark.yarn.am.memory"],
            "in cluster mode the driver is the application master",
            "set it on `driver`",
        ),
        false => (
            &["spark.driver.resource.gpu.amount", "spark.yarn.driver.resource."],
            "in client mode the driver runs on the primary node, where YARN gives it nothing",
            "set deploy_mode = \"cluster\"; for YARN's own container, there is `application_master`",
        ),
    };
    for (name, given) in Properties::of(spark, key, None).0 {
        if ignored.iter().any(|start| name.starts_with(start)) && given.value != "0" {
            findings.push(Diagnostic::error(Code::ConflictingKeys, message, help).at(given.key));
        } else if name == "spark.redaction.regex" && job.secrets().next().is_some() {
            let message = "this would replace the pattern that keeps the job's secrets out of Spark's pages and logs";
            findings.push(Diagnostic::error(Code::ConflictingKeys, message, "remove it").at(given.key));
        }
    }
    findings
}
