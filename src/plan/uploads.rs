use std::sync::Arc;

use indicatif::HumanBytes;

use super::{Action, Change, Field, Operation, Plan, Runs};
use crate::artifact::{Content, Holdings, Upload};
use crate::desired::{Desired, Source};
use crate::diagnostic::{Code, Diagnostic, KeyPath};
use crate::job::Program;
use crate::observe::{Actual, Inputs};
use crate::store::Location;
use crate::terminal::counted;

pub fn plan(plan: &mut Plan, desired: &Desired, inputs: &Inputs, actual: &Actual) {
    for (name, artifact) in &desired.artifacts {
        let address = format!("artifacts.{name}");
        if let Some((content, destination)) = inputs.upload_of(name, desired) {
            plan_upload(plan, address, content, destination, desired, actual);
        } else if let Source::Missing(path) = &artifact.source {
            plan.changes.push(Change::new(Action::Create, address, format!("upload {path}, which is not there yet")));
        }
    }
}

/// Remote nodes get the trainer through the store, when a job is about to need it.
pub fn plan_trainer(plan: &mut Plan, desired: &Desired, inputs: &Inputs, actual: &Actual, runs: &Runs) {
    let user = runs.new.iter().find(|attempt| attempt.command.program == Program::Trainer);
    match user.zip(inputs.trainer.as_ref()) {
        Some((_, Ok(trainer))) => {
            plan_upload(plan, "emr.trainer".to_owned(), trainer, trainer.address(&desired.stack), desired, actual);
        }
        Some((user, Err(reason))) => {
            let help =
                "build one for the nodes (cargo build --release -p gpuplan-trainer), and name it in GPUPLAN_TRAINER";
            plan.diagnostics.push(Diagnostic::warning(Code::NoTrainer, reason, help).at(KeyPath::job(&user.at.job)));
        }
        None => {}
    }
}

fn plan_upload(
    plan: &mut Plan,
    address: String,
    content: &Arc<Content>,
    to: Location,
    desired: &Desired,
    actual: &Actual,
) {
    let is_planned = |other: &Operation| matches!(other, Operation::Upload { upload, .. } if upload.destination == to);
    if plan.operations.iter().any(is_planned) {
        return;
    }
    let holdings = actual.holdings.get(&to).cloned().unwrap_or_else(|| Holdings::empty(&desired.stack, &to));
    let upload = Upload { content: content.clone(), destination: to, holdings };
    let (missing, obsolete) = (upload.missing().count(), upload.obsolete().count());
    let overwritten = upload.missing().filter(|(path, _)| upload.holdings.files.contains_key(*path)).count();

    let size = HumanBytes(upload.missing().map(|(_, file)| file.size).sum());
    let parts = [
        (missing, format!("upload {}, {size}", counted(missing, "file"))),
        (overwritten, format!("overwrite {}", counted(overwritten, "file"))),
        (obsolete, format!("delete {} that the source no longer has", counted(obsolete, "file"))),
    ];
    let reasons: Vec<String> = parts.into_iter().filter(|(count, _)| *count > 0).map(|(_, part)| part).collect();
    if reasons.is_empty() {
        return;
    }
    let action = if upload.holdings.files.is_empty() { Action::Create } else { Action::Update };
    let fields =
        vec![Field::set("digest", content.digest.labelled()), Field::set("uri", upload.destination.to_string())];
    plan.changes.push(Change::new(action, &address, reasons.join("; ")).with(fields));
    plan.operations.push(Operation::Upload { address, upload });
}
