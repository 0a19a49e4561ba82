//! Whether a worker's share of a training table fits its GPU.

use super::Sizing;
use crate::model::blueprint::Mib;
use crate::model::desired::Job;
use crate::model::diagnostic::{Code, Diagnostic, Unchecked};

/// The number of rows may be an estimate, so only a need this far beyond the GPU is certain not to fit.
const ESTIMATE_MARGIN: f64 = 1.25;
/// The driver keeps the rest.
const USABLE: f64 = 0.93;

impl Sizing {
    pub fn check_gpu_memory(&mut self, Job { definition, resources, table, .. }: &Job, gpu: Option<Mib>) {
        if self.gpus_each == 0 || !definition.work.runs_trainer() {
            return;
        }
        let Some((table, gpu)) = table.zip(gpu) else {
            let unknown = if table.is_none() { "its data's size" } else { "their memory" };
            let reason = format!("that the data of {} fits the GPUs: {unknown} is not known here", resources.key);
            return self.unchecked.push(Unchecked { code: "gpu-memory", reason });
        };
        let workers = self.workers.unwrap_or(1);
        let rows = table.rows.div_ceil(workers.into());
        let Some(bytes) = definition.work.gpu_memory(rows, table.features) else { return };
        let (minimum, resident) = (Mib(bytes.minimum >> 20), Mib(bytes.resident >> 20));
        let needs = |needed: Mib| {
            let features = table.features;
            format!(
                "each of {workers} workers needs about {needed} for {rows} rows of {features} features, and a GPU has {gpu}"
            )
        };
        let problem = if minimum > gpu.times(USABLE) {
            let help = "use more workers or larger GPUs, lower max_depth or max_bin, or set device = \"cpu\"";
            Diagnostic::error(Code::GpuMemory, needs(minimum), help)
                .softened(resources.prefers_gpus || minimum < gpu.times(ESTIMATE_MARGIN))
        } else if resident > gpu.times(USABLE) {
            let message = needs(resident) + ": the rest will be read from host memory, which is slower";
            Diagnostic::warning(Code::GpuMemory, message, "use more workers or larger GPUs")
        } else {
            return;
        };
        self.diagnostics.push(problem.at(resources.key.child("data")));
    }
}
