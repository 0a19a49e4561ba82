//! Holds an apply to the limits on its whole store, also when other stacks are applied at the same moment.
//!
//! An apply writes its reservation, and only then reads the others'. The store is strongly consistent, so of two that
//! race at least one sees the other. This needs no lock on the store, and no write outside the stack's own folder.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::{Checked, Engine, Event};
use crate::model::compute::ComputeKind;
use crate::model::cost::{Estimate, Obstacle, known, rounded};
use crate::model::diagnostic::{Code, Diagnostic};
use crate::model::policy::{Facts, Known, StoreFacts, evaluate};
use crate::model::spend::{Reservation, Spending, hours};

/// Each race lets one apply through, or has all of them pause for a random time.
const MAX_RACES: u32 = 8;

/// A plan that starts compute under such limits.
#[derive(Clone, Debug)]
pub struct Admission {
    estimate: Estimate,
    /// Without what the blueprint has left running, which is on record already.
    reservation: Reservation,
    past_usd: f64,
    label: String,
}

impl Admission {
    pub fn new(
        checked: &Checked,
        estimate: &Estimate,
        spending: &Result<Spending>,
        keeps_cluster: bool,
        now: Timestamp,
    ) -> Self {
        let label = checked.desired.stack.label();
        let own = spending.iter().filter_map(|spending| spending.stacks.get(&label));
        let kept = own.flat_map(|stack| stack.running(now)).find(|it| keeps_cluster && it.kind == ComputeKind::Cluster);
        let cluster_hours = kept.map_or(0.0, |cluster| hours(cluster.start, now).max(0.0));
        let is_metered = checked.target.facts(&checked.desired, estimate, None).metered.is_some();
        let past_usd = known(&estimate.hourly_usd).map_or(0.0, |hourly| hourly * cluster_hours);
        let reservation = Reservation {
            lease: None,
            made_at: now,
            kind: if is_metered { ComputeKind::Job } else { ComputeKind::Cluster },
            gpus: known(&estimate.gpus),
            gpu_hours: known(&estimate.gpu_hours),
            usd: known(&estimate.total_usd).map(|total| rounded(total - past_usd).max(0.0)),
        };
        Self { estimate: estimate.clone(), reservation, past_usd, label }
    }

    /// Once that has what the blueprint has left running.
    pub fn with_estimate(self, estimate: Estimate) -> Self {
        Self { estimate, ..self }
    }

    pub fn facts<'a>(&'a self, spending: &'a Result<Spending>) -> Known<StoreFacts<'a>> {
        let failure = match spending {
            Ok(spending) if spending.unread.is_empty() => {
                let Self { label, reservation, past_usd, .. } = self;
                return Ok(StoreFacts { spending, own: label, planned_at: reservation.made_at, past_usd: *past_usd });
            }
            Ok(spending) => spending.unread[0].clone(),
            Err(error) => format!("{error:#}"),
        };
        let help = "this limit needs to list the store, and to read every stack's records";
        Err(Obstacle::new(
            self.estimate.largest.clone(),
            format!("what the store's stacks use is unknown ({failure})"),
            help,
        )
        .into())
    }

    /// Reserves what the plan may use, and fails unless the limits hold with all that others have reserved.
    pub async fn admit(&self, engine: &Engine<'_>) -> Result<()> {
        let mut violations = Vec::new();
        for race in 1..=MAX_RACES {
            self.reservation.make(engine.world).await?;
            if self.violations(engine).await.is_empty() {
                return Ok(());
            }
            // The other apply may be stepping back too.
            self.reservation.withdraw(engine.world).await?;
            tokio::time::sleep(Duration::from_secs(race.into()).mul_f64(fastrand::f64())).await;
            violations = self.violations(engine).await;
            if !violations.is_empty() {
                break;
            }
        }
        refuse(
            engine,
            &violations,
            "other stacks have used up the store's limits since the plan, so it was not applied",
        )
    }

    /// Other stacks do not count the reservation of an apply whose lease has lapsed.
    pub async fn confirm(&self, engine: &Engine<'_>) -> Result<()> {
        match &self.violations(engine).await[..] {
            [] => Ok(()),
            violations => refuse(engine, violations, "the store's limits no longer hold, so this command stops here"),
        }
    }

    async fn violations(&self, &Engine { checked, world, .. }: &Engine<'_>) -> Vec<Diagnostic> {
        let spending = Spending::read(world).await;
        let facts =
            Facts { store: self.facts(&spending), ..checked.target.facts(&checked.desired, &self.estimate, None) };
        let violations = evaluate(&checked.loaded.blueprint.policy, &checked.policy_files, &facts).violations;
        violations.into_iter().filter(|it| it.code == Code::PolicyStore).map(|it| checked.loaded.locate(it)).collect()
    }
}

fn refuse(engine: &Engine<'_>, violations: &[Diagnostic], why: &str) -> Result<()> {
    for violation in violations {
        engine.frontend.emit(Event::Diagnostic(violation))?;
    }
    bail!("{why}")
}
