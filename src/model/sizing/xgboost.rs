//! What XGBoost needs of a GPU: all of it for one task, and memory that RAPIDS has not taken.

use super::{JobResources, Sizing, Version};
use crate::model::blueprint::properties::TASK_GPUS;
use crate::model::diagnostic::{Code, Diagnostic};

const POOL: &str = "spark.rapids.memory.gpu.pool";
const POOLING: &str = "spark.rapids.memory.gpu.pooling.enabled";
/// A job that sets any of these has sized RAPIDS' pool itself.
const POOL_SETTINGS: [&str; 5] = [
    POOL,
    POOLING,
    "spark.rapids.memory.gpu.allocFraction",
    "spark.rapids.memory.gpu.maxAllocFraction",
    "spark.rapids.memory.gpu.reserve",
];
/// The first that asks Spark for whole GPUs for its training stage alone.
const XGBOOST_WITH_STAGES: Version = Version(2, 0, 1);
/// The first that lets a stage ask for that on YARN and Kubernetes, with a fixed number of executors.
const SPARK_WITH_STAGES: Version = Version(3, 5, 1);

impl Sizing {
    pub(super) fn suit_xgboost(&mut self, resources: &JobResources, spark: Option<Version>) {
        let trains = resources.is_gang || resources.trains_on_gpus;
        if resources.rapids.is_some() && trains && !POOL_SETTINGS.iter().any(|name| resources.states(name)) {
            // By default the pool takes nearly all of the GPU. RAPIDS for Spark 3.0 knows only the older switch.
            match spark.is_some_and(|spark| spark < Version(3, 1, 0)) {
                true => self.derive(resources, POOLING, false),
                false => self.derive(resources, POOL, "NONE"),
            }
        }
        self.diagnostics.extend(check_fraction(resources, spark));
    }
}

fn check_fraction(resources: &JobResources, spark: Option<Version>) -> Option<Diagnostic> {
    let amount = resources.task_gpus.as_ref().filter(|amount| amount.value < 1.0 && resources.workers() != Some(1))?;
    let version = resources.xgboost.and_then(|xgboost| xgboost.version);
    let (culprit, is_guess) = match (version, spark) {
        _ if resources.xgboost.is_none() && !resources.trains_on_gpus => return None,
        (Some(version), _) if version < XGBOOST_WITH_STAGES => (format!("XGBoost {version}"), false),
        (_, Some(spark)) if spark < SPARK_WITH_STAGES => (format!("XGBoost on Spark {spark}"), false),
        // Its releases so far ask only on Spark's own cluster manager. Python's package asks everywhere.
        _ if resources.xgboost.is_some() => ("XGBoost4J-Spark".to_owned(), true),
        _ => return None,
    };
    let verb = if is_guess { "may" } else { "would" };
    let message = format!("with {} of a GPU for each task, {culprit} {verb} put two workers on one GPU", amount.value);
    let problem = Diagnostic::error(Code::TaskGpus, message, format!("set {TASK_GPUS} to 1, or leave it out"));
    Some(problem.softened(is_guess || resources.xgboost.is_none()).at(amount.key.clone()))
}
