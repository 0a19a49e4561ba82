//! Gathers the evidence from the store. It only adds to an explanation, so what cannot be read is left out.

use super::advice::bootstrap_number;
use super::{Cause, Code, FailedJob, Platform, Subject, diagnose, excerpt};
use crate::platform::emr::Launched;
use crate::run::{AttemptRef, Claim, Outcome, Placement, Status};
use crate::world::World;

/// The line that tells is often far above the last, behind stack traces and the lines of a shutdown.
const SEARCHED_BYTES: u64 = 8 << 20;
const BOOTSTRAP_LINES: usize = 10;

pub async fn of_attempt(world: &World, attempt: &AttemptRef, outcome: &Outcome) -> Option<Cause> {
    if !matches!(outcome.status, Status::Failed | Status::TimedOut | Status::Interrupted) {
        return None;
    }
    let World { storage, stack, .. } = world;
    let claim: Claim = storage.read(&attempt.claim(stack)).await.ok()??;
    let log = storage.tail(&attempt.log(stack), SEARCHED_BYTES).await.ok().flatten().unwrap_or_default();
    let launched = match &claim.placement {
        Placement::Emr(placement) => Launched::running(world, placement).await,
        _ => Launched::default(),
    };
    let platform = match &claim.placement {
        Placement::Local(_) => Platform::Local,
        Placement::Emr(placement) if placement.step_suffix.is_some() => Platform::BorrowedEmr,
        Placement::Emr(_) => Platform::Emr(&launched.settings),
        Placement::Kubernetes(_) => Platform::Kubernetes,
    };
    let job =
        FailedJob { name: &attempt.job, is_spark: claim.key_inputs.0.get("kind").is_some_and(|kind| kind == "spark") };
    let subject = Subject { job: Some(job), platform, has_timed_out: outcome.status == Status::TimedOut };
    let masker = world.secrets.in_log_of(Some(&claim));
    let (reason, log) = (&masker.mask(outcome.reason.as_deref().unwrap_or_default()), masker.mask_log(&log));
    let cause = diagnose(&subject, reason, &String::from_utf8_lossy(&log))?;
    Some(with_bootstrap_log(cause, reason, &launched, world).await)
}

/// For the error of an operation that names a cluster, as when one has died before any job.
pub async fn of_error(world: &World, error: &anyhow::Error) -> Option<Cause> {
    let reason = format!("{error:#}");
    let id = reason.split([' ', ':']).find(|word| word.starts_with("j-"))?;
    let launched = Launched::with_id(world, id).await;
    let subject = Subject { job: None, platform: Platform::Emr(&launched.settings), has_timed_out: false };
    Some(with_bootstrap_log(diagnose(&subject, &reason, "")?, &reason, &launched, world).await)
}

async fn with_bootstrap_log(mut cause: Cause, reason: &str, launched: &Launched, world: &World) -> Cause {
    let Some((number, logs)) = bootstrap_number(reason).zip(launched.node_logs()) else { return cause };
    if cause.code == Code::Bootstrap {
        let instance = reason.split([' ', '(', ')', ',']).find(|word| word.starts_with("i-"));
        let log = Launched::bootstrap_log(world, &logs, instance, number).await.unwrap_or_default();
        let lines = Vec::from_iter(log.lines().filter(|line| !line.trim().is_empty()));
        let last = &lines[lines.len().saturating_sub(BOOTSTRAP_LINES)..];
        cause.evidence.extend(last.iter().map(|line| excerpt(&world.secrets.mask_prose(line), 0)));
        cause.help += &format!(". EMR puts its logs in {logs}/, which can take five minutes");
    }
    cause
}
