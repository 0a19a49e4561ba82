//! Fits each job to the blueprint's target.

use crate::desired::{Desired, Job, Target};
use crate::diagnostic::{Diagnostic, Unchecked};
use crate::observe::Actual;
use crate::platform::emr::Layout;
use crate::platform::kubernetes;
use crate::sizing::{self, Sizing};

pub fn fit(job: &Job, desired: &Desired, actual: &Actual) -> Sizing {
    match (&desired.target, Layout::of(desired, &actual.emr)) {
        (_, Some(layout)) => layout.fit(job, &actual.emr.catalogue),
        (Target::Kubernetes(_), _) => sizing::in_pods(&job.resources, kubernetes::DISCOVERY_SCRIPT),
        (Target::Existing(table), _) => {
            let reason = format!("that {} fits {}: a live plan checks this", job.resources.key, table.cluster_id);
            Sizing { unchecked: vec![Unchecked { code: "fit", reason }], ..Sizing::as_given(&job.resources) }
        }
        (Target::Local { spark_master }, _) => sizing::on_this_machine(&job.resources, spark_master),
        _ => Sizing::as_given(&job.resources),
    }
}

/// What the catalogue has against a cluster that gpuplan is to create.
pub fn check_cluster(desired: &Desired, actual: &Actual) -> Vec<Diagnostic> {
    Layout::of(desired, &actual.emr)
        .iter()
        .filter(|layout| !layout.is_shared)
        .flat_map(|layout| layout.check(&actual.emr.catalogue))
        .collect()
}

/// What a Spark job runs on, as its run key names it.
pub fn spark_runtime(job: &Job, desired: &Desired, actual: &Actual) -> String {
    match &desired.target {
        Target::Local { .. } => "local",
        Target::Emr(spec) => &spec.release,
        Target::Existing(_) => {
            actual.emr.existing_cluster.as_ref().map_or("not read", |existing_cluster| &existing_cluster.layout.release)
        }
        Target::Kubernetes(spec) => kubernetes::image_of(&job.definition, &spec.table).unwrap_or_default(),
    }
    .to_owned()
}
