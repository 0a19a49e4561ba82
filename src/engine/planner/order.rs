//! Writes the edges between a plan's steps. A step that fails holds back what waits for it, and nothing else.

use std::collections::BTreeMap;

use crate::platform::{CommonSteps, Operation, Plan, Step, StepId};

pub fn order(mut plan: Plan) -> Plan {
    let [mut records, mut uploads, mut stops, mut overwrites, mut removals, mut publishes, mut purges] =
        Default::default();
    let (mut follows, mut results) = (BTreeMap::new(), Vec::new());
    for Step { id, operation, .. } in &plan.steps {
        let group: &mut Vec<StepId> = match operation {
            Operation::Record(..) | Operation::Verify(..) | Operation::Reject(..) | Operation::Choose { .. } => {
                &mut records
            }
            Operation::Upload { upload, .. } if upload.remote_state.is_addressed_by_content => &mut uploads,
            Operation::Upload { .. } => &mut overwrites,
            Operation::Stop { .. } => &mut stops,
            Operation::Platform(own) if own.is_removal() => &mut removals,
            Operation::Platform(_) => continue,
            Operation::Follow(attempt) => {
                follows.insert(attempt.clone(), *id);
                continue;
            }
            Operation::Publish { attempt, .. } => {
                results.extend(follows.get(attempt).map(|&follow| (*id, follow)));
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

    let common = CommonSteps { records, uploads, stops, overwrites, removals, follows };
    let ready = [common.before_start(), plan.order_platforms(&common)].concat();
    plan.order(&Vec::from_iter(common.follows.into_values().chain(publishes)), &[&ready]);
    results.into_iter().for_each(|(publish, follow)| plan.order(&[publish], &[&[follow]]));
    plan.order(&purges, &[&plan.find(|operation| !matches!(operation, Operation::Purge))]);
    plan.sort();
    plan
}
