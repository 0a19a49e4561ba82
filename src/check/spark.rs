use crate::blueprint::{Blueprint, JobDefinition, Spark, Text};
use crate::diagnostic::{Code, Diagnostic, KeyPath};
use crate::job::properties::{Properties, current_name, settings};
use crate::job::spark::{WAIT_FOR_COMPLETION, shipping};
use crate::store::scheme;

/// YARN expands the first three wherever they stand. The rest survive Spark's quoting, and reach a shell.
const MANGLED_IN_ARGUMENTS: [&str; 8] = ["{{", "}}", "<CPS>", "`", r"\\", r#"\""#, r"\$", "\\\n"];
/// YARN exports a container's variables between double quotes.
const MANGLED_IN_VARIABLES: [&str; 7] = ["{{", "}}", "<CPS>", "`", r"\\", "\"", "$"];
const S3_CONNECTOR: &str = "spark.hadoop.fs.s3.impl";

pub fn check(spark: &Spark, job: &JobDefinition, blueprint: &Blueprint, key: &KeyPath) -> Vec<Diagnostic> {
    let mut findings = said_twice(spark, key);
    for (name, value) in &spark.conf {
        findings.extend(property(name, value).map(|found| found.at(key.child("conf").child(name))));
    }
    let defaults = blueprint.own_cluster().and_then(|emr| emr.configurations.get("spark-defaults"));
    let defaults = defaults.map(|all| all.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect());
    findings.extend(super::resources::check(&Properties::of(spark, key, defaults.as_ref())));
    if blueprint.emr.is_some() {
        findings.extend(on_yarn(spark, job, key));
    } else if blueprint.kubernetes.is_none() {
        findings.extend(on_this_machine(spark, blueprint, key));
    }
    findings
}

/// Finds each property that two keys set.
fn said_twice(spark: &Spark, job: &KeyPath) -> Vec<Diagnostic> {
    let mut places: Vec<(String, KeyPath)> = Vec::new();
    places.extend(settings(spark).into_iter().map(|setting| (setting.property.clone(), setting.key_within(job))));
    let lists = spark.shipped().into_iter().filter(|(_, files)| !files.is_empty());
    places.extend(lists.map(|(key, _)| (shipping(key).1, job.child(key))));
    places.extend((!spark.packages.is_empty()).then(|| ("spark.jars.packages".to_owned(), job.child("packages"))));
    places.extend(spark.conf.keys().map(|name| (current_name(name).to_owned(), job.child("conf").child(name))));

    let conflicts = places.iter().enumerate().filter_map(|(index, (property, key))| {
        let (_, earlier) = places[..index].iter().find(|(other, _)| other == property)?;
        let message = format!("{property} is set both by `{key}` and by `{earlier}`");
        Some(
            Diagnostic::error(Code::ConflictingKeys, message, "remove one of them")
                .at(key.clone())
                .also_at(earlier.clone()),
        )
    });
    conflicts.collect()
}

fn property(name: &str, value: &Text) -> Option<Diagnostic> {
    let conflict = |message: &str| Some(Diagnostic::error(Code::ConflictingKeys, message, "remove it from `conf`"));
    match name {
        "spark.submit.deployMode" => conflict("`deploy_mode` decides spark.submit.deployMode"),
        "spark.master" => {
            conflict("the blueprint's target decides spark.master; on this machine, `local.spark_master` does")
        }
        WAIT_FOR_COMPLETION if value.literal() != Some("true") => {
            conflict("this would count the job as a success, and end the cluster, as soon as it starts")
        }
        _ if !name.starts_with("spark.") || name.contains(|c: char| c == '=' || c.is_whitespace()) => {
            let help = "a property starts with `spark.`, and a Hadoop one with `spark.hadoop.`";
            Some(Diagnostic::error(Code::BadName, format!("Spark would ignore `{name}`"), help))
        }
        _ => None,
    }
}

fn on_yarn(spark: &Spark, job: &JobDefinition, key: &KeyPath) -> Vec<Diagnostic> {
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

fn on_this_machine(spark: &Spark, blueprint: &Blueprint, key: &KeyPath) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    if spark.is_in_cluster_mode() {
        let message = "on this machine the driver runs in client mode";
        findings.push(
            Diagnostic::error(Code::ConflictingKeys, message, "remove `deploy_mode`").at(key.child("deploy_mode")),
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
