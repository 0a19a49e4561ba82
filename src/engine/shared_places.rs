//! A former stack's job may still be writing where the new stack's will. No listing would tell whose the files are.

use anyhow::{Context, Result, bail};

use crate::model::compute::{Relation, Stranded};
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::location::Location;
use crate::model::run::{Access, Claim, History, Watch};
use crate::platform::{NewAttempt, Plan, World};

/// An error for each of the plan's new attempts that has a plain URI in common with an unfinished one on `compute`.
/// `unanswered` says why that may not be all of it.
pub async fn check_shared_places(
    world: &World,
    compute: &[Stranded],
    unanswered: Option<&str>,
    plan: &Plan,
) -> Result<Vec<Diagnostic>> {
    let mut exposed = Vec::from_iter(plan.attempts());
    exposed.retain(|new| new.watches.iter().any(|(watch, _)| watch.access == Access::ReadOrWrite));
    if let Some(why) = unanswered.filter(|_| !exposed.is_empty()) {
        bail!("cannot tell whether a job is still running under another name, so try again: {why}");
    }
    let mut errors = Vec::new();
    for old in compute.iter().filter(|old| old.relation == Relation::Former && old.stack.mark() != world.stack.mark()) {
        if exposed.is_empty() {
            break;
        }
        let history = History::recorded(&world.storage, &old.stack).await;
        let history = history.with_context(|| format!("cannot tell where the jobs on {} write", old.subject()))?;
        for claim in
            history.open_claims().filter(|claim| claim.placement.is_on(&old.compute.id, old.launch_token.as_deref()))
        {
            exposed.retain(|new| {
                let place = shared_place(new, claim);
                errors.extend(place.map(|place| objection(new, place, claim, old)));
                place.is_none()
            });
        }
    }
    Ok(errors)
}

fn shared_place<'a>(new: &'a NewAttempt, old: &Claim) -> Option<&'a Location> {
    let may_collide = |own: &Watch, theirs: &Watch| {
        let are_plain = [own, theirs].iter().all(|watch| watch.access == Access::ReadOrWrite);
        // Nothing is written to a glob.
        let may_write = [own, theirs].iter().any(|watch| watch.files.include.is_empty());
        are_plain && may_write && own.files.overlaps(&theirs.files.location)
    };
    let mut own = new.watches.iter().map(|(watch, _)| watch);
    Some(&own.find(|own| old.watched.iter().any(|theirs| may_collide(own, &theirs.watch)))?.files.location)
}

fn objection(new: &NewAttempt, place: &Location, claim: &Claim, old: &Stranded) -> Diagnostic {
    let (job, theirs) = (&new.at.job, &claim.attempt.job);
    let message = format!("`{job}` is given {place}, which `{theirs}` of {} may still write", old.stack.root());
    let help =
        format!("if it is only read, declare it as an artifact; or else wait for that job, or end it: {}", old.command);
    Diagnostic::error(Code::OtherStack, message, help).at(KeyPath::job(job))
}
