//! `spark` jobs.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::blueprint::{DeployMode, Spark, Text};
use crate::desired::Target;
use crate::run::Ingredients;

/// Without this, spark-submit reports success as soon as YARN has accepted the application.
pub const WAIT_FOR_COMPLETION: &str = "spark.yarn.submit.waitAppCompletion";
const DYNAMIC_ALLOCATION: &str = "spark.dynamicAllocation.enabled";

/// A blueprint key that stands for a Spark property.
pub struct Size {
    pub key: &'static str,
    pub property: &'static str,
    value: Json,
}

pub fn sizing(spark: &Spark) -> impl Iterator<Item = Size> {
    let Spark { driver, executors, .. } = spark;
    let sizes: [(_, _, Json); _] = [
        ("driver.memory", "spark.driver.memory", driver.memory.as_deref().into()),
        ("driver.cores", "spark.driver.cores", driver.cores.into()),
        ("executors.count", "spark.executor.instances", executors.count.into()),
        ("executors.cores", "spark.executor.cores", executors.cores.into()),
        ("executors.memory", "spark.executor.memory", executors.memory.as_deref().into()),
    ];
    sizes.into_iter().filter(|(_, _, value)| !value.is_null()).map(|(key, property, value)| Size {
        key,
        property,
        value,
    })
}

fn deploy_mode(spark: &Spark) -> &'static str {
    if spark.deploy_mode == Some(DeployMode::Cluster) { "cluster" } else { "client" }
}

/// The arguments of `spark-submit`.
pub fn args(
    spark: &Spark,
    label: &str,
    target: &Target,
    env: &BTreeMap<String, String>,
    resolve: &dyn Fn(&Text) -> String,
) -> Vec<String> {
    let mut conf = BTreeMap::from([("spark.app.name".to_owned(), label.to_owned())]);
    for Size { property, value, .. } in sizing(spark) {
        conf.insert(property.to_owned(), value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    }
    // EMR turns dynamic allocation on, which makes a count no more than a starting point.
    if let (Some(_), Target::Emr(cluster)) = (spark.executors.count, target)
        && !cluster
            .configurations
            .get("spark-defaults")
            .is_some_and(|defaults| defaults.contains_key(DYNAMIC_ALLOCATION))
    {
        conf.insert(DYNAMIC_ALLOCATION.to_owned(), "false".to_owned());
    }
    if spark.deploy_mode == Some(DeployMode::Cluster) {
        conf.insert(WAIT_FOR_COMPLETION.to_owned(), "true".to_owned());
    }
    for (name, value) in env {
        conf.insert(format!("spark.executorEnv.{name}"), value.clone());
        if spark.deploy_mode == Some(DeployMode::Cluster) {
            conf.insert(format!("spark.yarn.appMasterEnv.{name}"), value.clone());
        }
    }
    conf.extend(spark.conf.iter().map(|(property, value)| (property.clone(), resolve(value))));

    let master = match target {
        Target::Local { spark_master } => spark_master,
        Target::Emr(_) => "yarn",
    };
    let mut args: Vec<String> = ["--master", master, "--deploy-mode", deploy_mode(spark)].map(str::to_owned).into();
    args.extend(spark.main_class.iter().flat_map(|class| ["--class".to_owned(), class.clone()]));
    args.extend(conf.iter().flat_map(|(property, value)| ["--conf".to_owned(), format!("{property}={value}")]));
    args.push(resolve(&spark.application));
    args.extend(spark.args.iter().map(resolve));
    args
}

pub fn describe(spark: &Spark, target: &Target, ingredients: &mut Ingredients) {
    let runtime = match target {
        Target::Local { .. } => "local",
        Target::Emr(cluster) => &cluster.release,
    };
    ingredients.add("kind", "spark");
    ingredients.add("runtime", runtime);
    ingredients.add("main_class", spark.main_class.as_deref());
    ingredients.add("deploy_mode", deploy_mode(spark));
    ingredients.add("executors.gpus", spark.executors.gpus);
    ingredients.add("args", spark.args.iter().map(Text::symbolic).collect::<Json>());
    for size in sizing(spark) {
        ingredients.add(size.key, size.value);
    }
    for (property, value) in &spark.conf {
        ingredients.add(format!("conf.{property}"), value.symbolic());
    }
}
