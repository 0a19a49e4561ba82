//! `spark` jobs.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::Context;
use super::properties::{QUEUE, settings};
use crate::blueprint::{Spark, Text};
use crate::desired::Target;
use crate::platform::kubernetes::download_path;
use crate::run::KeyInputs;
use crate::store::{Location, is_plain};

/// Without this, spark-submit reports success as soon as YARN has accepted the application.
pub const WAIT_FOR_COMPLETION: &str = "spark.yarn.submit.waitAppCompletion";

/// The flag of `spark-submit` for a list of files, and the property that it sets.
pub fn shipping(key: &str) -> (String, String) {
    let property = if key == "py_files" { "spark.submit.pyFiles".to_owned() } else { format!("spark.{key}") };
    (format!("--{}", key.replace('_', "-")), property)
}

/// The arguments of `spark-submit`.
pub fn args(
    spark: &Spark,
    context: &Context<'_>,
    env: &BTreeMap<String, String>,
    downloads: &mut Vec<(Location, String)>,
) -> Vec<String> {
    let Context { label, target, fit, .. } = context;
    let (resolve, is_in_pods) = (|text| context.resolve(text), matches!(target, Target::Kubernetes(_)));
    let mut reach =
        |list: &str, text| if is_in_pods { downloaded(list, resolve(text), downloads) } else { resolve(text) };
    let (master, is_in_cluster_mode) = match target {
        Target::Local { spark_master } => (spark_master.as_str(), false),
        Target::Emr(_) | Target::Existing(_) => ("yarn", spark.is_in_cluster_mode()),
        Target::Kubernetes(_) => ("k8s://https://kubernetes.default.svc:443", false),
    };
    // Only the fit knows whether this Spark can be told of GPUs.
    let stated = settings(spark).into_iter().filter(|setting| setting.key.last().is_some_and(|key| key != "gpus"));
    let mut conf: BTreeMap<_, _> = stated.map(|setting| (setting.property.clone(), setting.text())).collect();
    conf.extend(fit.derived.clone());
    conf.insert("spark.app.name".to_owned(), label.to_owned());
    if is_in_cluster_mode {
        conf.insert(WAIT_FOR_COMPLETION.to_owned(), "true".to_owned());
    }
    // Executors' pods get theirs from their template.
    for (name, value) in env.iter().filter(|_| !is_in_pods) {
        conf.insert(format!("spark.executorEnv.{name}"), value.clone());
        if is_in_cluster_mode {
            conf.insert(format!("spark.yarn.appMasterEnv.{name}"), value.clone());
        }
    }
    conf.extend(spark.conf.iter().map(|(property, value)| (property.clone(), resolve(value))));

    let mut args: Vec<String> =
        ["--master", master, "--deploy-mode", deploy_mode(is_in_cluster_mode)].map(str::to_owned).into();
    let mut add = |flag: &str, values: Vec<String>| {
        args.extend((!values.is_empty()).then(|| [flag.to_owned(), values.join(",")]).into_iter().flatten());
    };
    add("--class", spark.main_class.iter().cloned().collect());
    add("--packages", spark.packages.iter().map(|package| package.0.clone()).collect());
    for (key, files) in spark.shipped() {
        add(&shipping(key).0, files.iter().map(|file| reach(key, file)).collect());
    }
    args.extend(conf.iter().flat_map(|(property, value)| ["--conf".to_owned(), format!("{property}={value}")]));
    args.push(reach("application", &spark.application));
    args.extend(spark.args.iter().map(resolve));
    args
}

/// A stock image cannot read S3, so the driver's pod fetches such a file, and Spark hands it on to the executors.
fn downloaded(list: &str, uri: String, downloads: &mut Vec<(Location, String)>) -> String {
    let (source, alias) = uri.split_once('#').map_or((uri.as_str(), None), |(source, alias)| (source, Some(alias)));
    let Some(source) = source.parse::<Location>().ok().filter(|source| source.bucket().is_some()) else { return uri };
    // An archive's alias names its folder, and its own name says how to unpack it. Spark takes no alias for a local file.
    let (name, suffix) = match alias {
        Some(alias) if list == "archives" => (source.file_name(), format!("#{alias}")),
        alias => (alias.unwrap_or(source.file_name()), String::new()),
    };
    let path = download_path(downloads.len(), &name.replace(|character| !is_plain(character), "_"));
    downloads.push((source, path.clone()));
    path + &suffix
}

fn deploy_mode(is_in_cluster_mode: bool) -> &'static str {
    if is_in_cluster_mode { "cluster" } else { "client" }
}

/// Only what the blueprint states counts. Derived sizes follow the cluster, which is no part of a run key.
pub fn describe(spark: &Spark, runtime: &str, key_inputs: &mut KeyInputs) {
    let symbolic = |texts: &[Text]| texts.iter().map(Text::symbolic).collect::<Json>();
    key_inputs.add("kind", "spark");
    key_inputs.add("runtime", runtime);
    key_inputs.add("main_class", spark.main_class.as_deref());
    key_inputs.add("deploy_mode", deploy_mode(spark.is_in_cluster_mode()));
    key_inputs.add("args", symbolic(&spark.args));
    key_inputs.add("rapids", spark.rapids.then_some(true));
    key_inputs.add("packages", spark.packages.iter().map(|package| package.0.as_str()).collect::<Json>());
    for (key, files) in spark.shipped() {
        key_inputs.add(key, symbolic(files));
    }
    for setting in settings(spark).into_iter().filter(|setting| setting.property != QUEUE) {
        key_inputs.add(setting.key.join("."), setting.value);
    }
    for (property, value) in &spark.conf {
        key_inputs.add(format!("conf.{property}"), value.symbolic());
    }
}
