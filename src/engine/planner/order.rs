//! Writes the edges between a plan's steps. A step that fails holds back what waits for it, and nothing else.

use std::collections::BTreeMap;

use crate::platform::{CommonSteps, Operation, Plan, Step, StepId};

/// At once, of one search, unless more run at once. Each takes requests to the store, also while it only waits.
const TRIALS_FOLLOWED: usize = 32;

pub fn order(mut plan: Plan) -> Plan {
    let [mut records, mut uploads, mut stops, mut overwrites, mut removals, mut publishes, mut purges, mut judgements] =
        Default::default();
    // By job: the steps that its result has to go through so far.
    let (mut follows, mut edges, mut results) = (BTreeMap::new(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for Step { id, operation, .. } in &plan.steps {
        let group: &mut Vec<StepId> = match operation {
            Operation::Record(..)
            | Operation::Verify(..)
            | Operation::Reject(..)
            | Operation::Collect(..)
            | Operation::Choose { .. }
            | Operation::Rank(..)
            | Operation::Salt(..) => &mut records,
            Operation::Upload { upload, .. } if upload.remote_state.is_addressed_by_content => &mut uploads,
            Operation::Upload { .. } => &mut overwrites,
            Operation::Stop { .. } => &mut stops,
            Operation::Platform(own) if own.is_removal() => &mut removals,
            Operation::Platform(_) => continue,
            Operation::Follow(attempt) => {
                let earlier = results.entry(&attempt.job).or_default();
                let window = plan.searches.get(&attempt.job).map_or(0, |search| search.parallel).max(TRIALS_FOLLOWED);
                edges.extend(earlier.iter().nth_back(window - 1).map(|&ahead| (*id, ahead)));
                earlier.push(*id);
                follows.insert(attempt.clone(), *id);
                continue;
            }
            Operation::Judge(need, _) => {
                let earlier = results.insert(&need.at.job, vec![*id]).unwrap_or_default();
                edges.extend(earlier.into_iter().map(|follow| (*id, follow)));
                &mut judgements
            }
            Operation::Publish { attempt, .. } => {
                edges.extend(results.get(&attempt.job).into_iter().flatten().map(|&earlier| (*id, earlier)));
                &mut publishes
            }
            Operation::Purge => &mut purges,
        };
        group.push(*id);
    }
    plan.order(&uploads, &[&records]);
    // A running job is given up only once its successor's inputs are there, but before they replace its own.
    plan.order(&stops, &[&records, &uploads]);
    plan.order(&overwrites, &[&records, &uploads, &stops]);

    let common = CommonSteps { records, uploads, stops, overwrites, removals, follows, judgements };
    let ready = [common.before_start(), plan.order_platforms(&common)].concat();
    plan.order(&Vec::from_iter(common.follows.into_values().chain(common.judgements).chain(publishes)), &[&ready]);
    plan.order_pairs(edges);
    plan.order(&purges, &[&plan.find(|operation| !matches!(operation, Operation::Purge))]);
    plan.sort();
    plan
}
