//! A Spark job's properties, each with the blueprint key that set it.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::{Process, Spark};
use crate::model::diagnostic::KeyPath;

pub const DYNAMIC_ALLOCATION: &str = "spark.dynamicAllocation.enabled";
pub const EXECUTOR_COUNT: &str = "spark.executor.instances";
pub const TASK_CPUS: &str = "spark.task.cpus";
pub const TASK_GPUS: &str = "spark.task.resource.gpu.amount";
pub const QUEUE: &str = "spark.yarn.queue";

/// A blueprint key that stands for a Spark property.
pub struct Setting {
    /// Below the job's own table.
    pub key: Vec<String>,
    pub property: String,
    pub value: Json,
}

impl Setting {
    pub fn key_within(&self, job: &KeyPath) -> KeyPath {
        self.key.iter().fold(job.clone(), |path, key| path.child(key))
    }

    pub fn text(&self) -> String {
        self.value.as_str().map_or_else(|| self.value.to_string(), str::to_owned)
    }
}

pub fn settings(spark: &Spark) -> Vec<Setting> {
    let mut settings = Vec::new();
    let mut add = |key: &[&str], property: String, value: Json| {
        let key = key.iter().map(|&part| part.to_owned()).collect();
        settings.extend((!value.is_null()).then_some(Setting { key, property, value }));
    };
    for (table, role, process) in
        [("driver", "driver", &spark.driver), ("executors", "executor", &spark.executors.each)]
    {
        let Process { cores, memory, memory_overhead, gpus, resources, pod_template: _ } = process;
        add(&[table, "cores"], format!("spark.{role}.cores"), (*cores).into());
        add(&[table, "memory"], format!("spark.{role}.memory"), memory.as_deref().into());
        add(&[table, "memory_overhead"], format!("spark.{role}.memoryOverhead"), memory_overhead.as_deref().into());
        add(&[table, "gpus"], format!("spark.{role}.resource.gpu.amount"), (*gpus).into());
        for (name, amount) in resources {
            add(&[table, "resources", name], custom_resource(role, name), amount.0.as_str().into());
        }
    }
    add(&["executors", "count"], EXECUTOR_COUNT.to_owned(), spark.executors.count.into());

    let master = &spark.application_master;
    add(&["application_master", "cores"], "spark.yarn.am.cores".to_owned(), master.cores.into());
    add(&["application_master", "memory"], "spark.yarn.am.memory".to_owned(), master.memory.as_deref().into());
    // In cluster mode the driver is the application master.
    let role = if spark.is_in_cluster_mode() { "driver" } else { "am" };
    for (name, amount) in &master.resources {
        add(&["application_master", "resources", name], custom_resource(role, name), amount.0.as_str().into());
    }
    add(&["queue"], QUEUE.to_owned(), spark.queue.as_deref().into());
    settings
}

fn custom_resource(role: &str, name: &str) -> String {
    format!("spark.yarn.{role}.resource.{name}.amount")
}

/// Spark still reads some properties under an older name.
pub fn current_name(property: &str) -> &str {
    match property {
        "spark.yarn.executor.memoryOverhead" => "spark.executor.memoryOverhead",
        "spark.yarn.driver.memoryOverhead" => "spark.driver.memoryOverhead",
        "spark.yarn.executor.memoryOverheadFactor" => "spark.executor.memoryOverheadFactor",
        current => current,
    }
}

#[derive(Clone, Debug)]
pub struct Given<T> {
    pub value: T,
    pub key: KeyPath,
}

impl<T> Given<T> {
    pub fn new(value: T, key: impl Into<KeyPath>) -> Self {
        Self { value, key: key.into() }
    }
}

/// All that the blueprint says to one Spark application.
#[derive(Debug, Default)]
pub struct Properties(pub BTreeMap<String, Given<String>>);

impl Properties {
    /// The job's own lie over the cluster's `spark-defaults`.
    pub fn of(spark: &Spark, job: &KeyPath, defaults: Option<&BTreeMap<String, String>>) -> Self {
        let cluster = KeyPath::from("emr.configurations.spark-defaults");
        let defaults =
            defaults.into_iter().flatten().map(|(name, value)| (name.clone(), value.clone(), cluster.child(name)));
        let conf =
            spark.conf.iter().map(|(name, value)| (name.clone(), value.symbolic(), job.child("conf").child(name)));
        let keys = settings(spark)
            .into_iter()
            .map(|setting| (setting.property.clone(), setting.text(), setting.key_within(job)));
        let all = defaults.chain(conf).chain(keys);
        Self(all.map(|(name, value, key)| (current_name(&name).to_owned(), Given { value, key })).collect())
    }
}
