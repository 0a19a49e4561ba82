use crate::blueprint::{Device, Emr, Train};
use crate::diagnostic::{Code, Diagnostic, KeyPath};
use crate::job::trainer::{objective, params};

pub fn check(train: &Train, emr: Option<&Emr>, job: &KeyPath) -> Vec<Diagnostic> {
    let mut findings = Vec::new();
    for problem in gpuplan_trainer::check_settings(objective(train), &params(train)) {
        let key = problem.param.map_or_else(|| job.child("objective"), |param| job.child("params").child(param));
        findings.push(Diagnostic::error(Code::TrainerSetting, problem.message, problem.help).at(key));
    }
    if train.early_stopping_rounds.is_some() && train.eval.is_none() {
        let problem = Diagnostic::error(Code::MissingKey, "early stopping needs a table to watch", "add eval = \"…\"");
        findings.push(problem.at(job.child("early_stopping_rounds")));
    }
    if train.features.contains(&train.label) {
        let message = format!("the label `{}` cannot also be a feature", train.label);
        findings.push(
            Diagnostic::error(Code::ConflictingKeys, message, "remove it from `features`").at(job.child("features")),
        );
    }
    let nodes = emr.map(|emr| emr.workers().instance_type.as_str()).filter(|_| train.device == Some(Device::Cuda));
    if let Some(instance_type) = nodes.filter(|instance_type| !has_nvidia_gpu(instance_type)) {
        let message = format!("the job would run on {instance_type}, which has no NVIDIA GPU");
        let help = "give the core nodes a type such as g4dn.xlarge, or set device = \"auto\"";
        findings.push(Diagnostic::error(Code::NoGpu, message, help).at(job.child("device")));
    }
    if train.workers.is_some_and(|workers| workers > 1) {
        let problem =
            Diagnostic::warning(Code::Unsupported, "this release trains on one worker only", "set workers = 1");
        findings.push(problem.at(job.child("workers")));
    }
    findings
}

/// Of EC2's G and P families, only g4ad has another maker's.
fn has_nvidia_gpu(instance_type: &str) -> bool {
    instance_type.starts_with(['g', 'p']) && !instance_type.starts_with("g4ad")
}
