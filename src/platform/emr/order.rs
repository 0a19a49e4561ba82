//! What each of EMR's steps waits for.

use super::operation::{Operation, own_steps};
use crate::platform::plan::{CommonSteps, Plan, StepId};

pub fn order(plan: &mut Plan, common: &CommonSteps) -> Vec<StepId> {
    let [mut notes, mut bridges, mut grants, mut ends, mut replacements, mut deletions] = Default::default();
    let [mut groups, mut updates, mut reprices, mut starts, mut waits, mut teardowns] = Default::default();
    for (id, operation) in own_steps(plan) {
        let group: &mut Vec<StepId> = match operation {
            Operation::Note(_) => &mut notes,
            Operation::Bridge { .. } => &mut bridges,
            Operation::PrepareRoles(_) => &mut grants,
            Operation::Terminate { awaits_successor: false, .. } => &mut ends,
            Operation::Terminate { awaits_successor: true, .. } => &mut replacements,
            Operation::DeleteGroups(_) | Operation::DeleteRoles(_) => &mut deletions,
            Operation::PrepareGroups(_) => &mut groups,
            Operation::Update { .. } => &mut updates,
            Operation::Reprice { .. } => &mut reprices,
            Operation::Launch { .. } | Operation::Submit { .. } => &mut starts,
            Operation::Await { .. } => &mut waits,
            Operation::Teardown { .. } => &mut teardowns,
        };
        group.push(id);
    }
    let CommonSteps { records, uploads, stops, overwrites, removals, follows, judgements } = common;
    // A bridge keeps the cluster up once its last job has been stopped.
    plan.order(&bridges, &[records, &notes, uploads]);
    plan.order(stops, &[&notes, &bridges]);
    let stopped = [&records[..], &notes, &bridges, stops].concat();
    // A job loses its rights only once it has been stopped.
    plan.order(&grants, &[&stopped, uploads, overwrites]);
    // `ends` wait for nothing: compute that is no longer wanted ends whatever else fails.
    plan.order(&replacements, &[&stopped, uploads, overwrites, &grants, &ends]);
    // EMR needs the roles to end a cluster's nodes, and EC2 deletes no group that those still use.
    plan.order(&deletions, &[&stopped, &grants, &ends, &replacements]);
    plan.order(&groups, &[&stopped, &grants, removals]);
    plan.order(&updates, &[&stopped, &grants, removals, &groups]);
    plan.order(&reprices, &[&updates]);
    let prepared = [common.before_start(), notes, bridges, grants, groups, updates].concat();
    plan.order(&starts, &[&prepared]);
    plan.order(&waits, &[&prepared, &starts]);
    plan.order(&teardowns, &[&prepared, &starts, judgements, &Vec::from_iter(follows.values().copied())]);
    [prepared, starts].concat()
}
