//! What a run cost, and what that figure rests on.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::engine::Entry;
use crate::model::cost::at_most;
use crate::model::run::{Placement, Status};
use crate::platform::World;

pub struct Price {
    pub amount: String,
    pub basis: &'static str,
}

impl Price {
    pub async fn read(world: &World, entries: &[Entry]) -> Self {
        let estimate = |usd: f64, basis| Self { amount: at_most(usd), basis };
        if entries.iter().all(|entry| entry.placement().and_then(Placement::host).is_some()) {
            return Self { amount: "$0".to_owned(), basis: "Local jobs cost nothing." };
        }
        if let Some(usd) = whole_clusters(world, entries).await {
            return estimate(usd, "The cost is an estimate for the cluster's whole life, at the prices of its plan.");
        }
        let ran = entries.iter().filter(|entry| entry.status != Status::Skipped);
        let basis = match ran.map(Entry::cost_usd).sum::<Option<f64>>() {
            Some(usd) => {
                return estimate(usd, "The cost is an estimate for the jobs' own time, without start-up or idle time.");
            }
            None if entries.iter().any(Entry::may_be_live) => "The cost is known once the jobs have ended.",
            None => "No price or no running time is on record for these jobs' compute.",
        };
        Self { amount: "unknown".to_owned(), basis }
    }
}

/// `None` unless every job had a cluster launched for it, and all of those have ended.
async fn whole_clusters(world: &World, entries: &[Entry]) -> Option<f64> {
    let mut by_launch = BTreeMap::new();
    // A search's trials have one placement.
    let mut asked = BTreeSet::new();
    for entry in entries.iter().filter(|entry| asked.insert(json!(entry.placement()).to_string())) {
        let (launch, usd) = entry.placement()?.runner().launch_cost(world).await?;
        by_launch.insert(launch, usd);
    }
    Some(by_launch.values().sum())
}
