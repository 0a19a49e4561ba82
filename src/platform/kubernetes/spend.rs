//! How long each Job held its GPUs, by the store's records.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use tokio::time::timeout;

use super::api::Kind;
use super::probe::started_marker;
use super::state::BatchJob;
use crate::model::compute::ComputeKind;
use crate::model::run::{KubernetesPlacement, Placement, Status};
use crate::model::spend::{Rate, Rental, month_of};
use crate::platform::World;
use crate::platform::spend::RecordedRun;
use crate::store::Records;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

/// `runs` are in the order of the history.
pub async fn rentals(records: &Records<'_>, runs: &mut [RecordedRun], live: Option<&World>) -> Vec<Rental> {
    let mut rentals = Vec::new();
    let mut rest = runs;
    while let Some((RecordedRun { claim, outcome, span }, later)) = rest.split_first_mut() {
        rest = later;
        let Placement::Kubernetes(placement) = &claim.placement else { continue };
        let was_created = records.entry(&started_marker(&claim.attempt, records.stack)).is_some();
        let mut is_end_known = outcome.as_ref().is_some_and(|it| it.started_at.and(it.finished_at).is_some());
        if !is_end_known {
            // A deadline or a deletion takes the pods, which are all that knew when it ran.
            let may_have_run = outcome.as_ref().is_none_or(|outcome| {
                (outcome.status == Status::TimedOut || outcome.tries.is_none() || outcome.started_at.is_some())
                    && was_created
            });
            span.start = span.start.or(may_have_run.then_some(claim.claimed_at));
            let deadline =
                placement.deadline.and_then(|it| claim.claimed_at.checked_add(SignedDuration::from(it)).ok());
            let mut of_its_job = rest.iter().take_while(|other| other.claim.attempt.job == claim.attempt.job);
            let successor = of_its_job.find(|other| other.claim.trial == claim.trial);
            span.end = [span.end, deadline, successor.map(|next| next.claim.claimed_at)].into_iter().flatten().min();
        }
        if let Some(world) = live.filter(|_| outcome.is_none())
            && span.end.is_none_or(|end| end > month_of(world.clock.now()).0)
            // Without an answer it counts until its deadline.
            && let Ok(Ok(job)) = timeout(ANSWER_TIMEOUT, find_job(world, placement)).await
        {
            let now = world.clock.now();
            match job {
                Some(job) if job.is_finished() => {
                    (span.end, is_end_known) = (Some(job.finished_at().unwrap_or(now)), true)
                }
                // A queue stops its clock.
                Some(job) => {
                    span.end =
                        job.deadline().or_else(|| now.checked_add(SignedDuration::from(placement.deadline?)).ok())
                }
                None if was_created => {
                    (span.end, is_end_known) = (Some(span.end.map_or(now, |end| end.min(now))), true)
                }
                None => {}
            }
        }
        let Some(start) = span.start else { continue };
        // After a purge, another Job can have its name.
        let key = format!("{} {}", placement.name, claim.claimed_at);
        span.rental = Some(key.clone());
        let hourly_usd = placement.hourly_usd.or(placement.gpus.filter(|&gpus| gpus == 0.0));
        rentals.push(Rental {
            key,
            kind: ComputeKind::Job,
            id: placement.name.clone(),
            place: placement.place.to_string(),
            principal: Some(span.principal.clone()),
            start,
            end: span.end,
            is_end_known,
            rates: vec![Rate { since: start, hourly_usd, gpus: placement.gpus }],
        });
    }
    rentals
}

async fn find_job(
    world: &World,
    KubernetesPlacement { place, name, .. }: &KubernetesPlacement,
) -> Result<Option<BatchJob>> {
    ensure!(world.kubernetes.recognise(place).is_some(), "this kubeconfig does not lead to {place}");
    Ok(world.kubernetes.of(place).await?.get(Kind::Job.within(&place.namespace), name).await?)
}
