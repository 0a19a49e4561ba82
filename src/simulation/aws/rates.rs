//! EMR's token buckets, which the whole account shares in each region.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::{Answer, THROTTLED};

const ALL_TOGETHER: &str = "*";

#[derive(Default)]
pub struct Rates {
    /// By region and call: the tokens that were left, and when.
    buckets: BTreeMap<(String, &'static str), (f64, Instant)>,
    pub throttled: u32,
}

/// A bucket's size, and what it regains each second.
fn limit(call: &str) -> (f64, f64) {
    match call {
        ALL_TOGETHER => (25.0, 5.0),
        "DescribeCluster" | "ListInstanceGroups" => (10.0, 1.0),
        "ListClusters" => (20.0, 0.5),
        "ModifyInstanceGroups" | "AddTags" => (5.0, 0.5),
        "AddInstanceGroups" | "SetTerminationProtection" => (5.0, 0.2),
        _ => (10.0, 0.5),
    }
}

impl Rates {
    /// The rest of the account has taken a share of each bucket, and goes on taking it.
    pub fn preflight(&mut self, region: &str, call: &'static str, taken: f64) -> Answer<()> {
        for name in [call, ALL_TOGETHER] {
            let (size, refill) = limit(name);
            let (size, now) = ((size * (1.0 - taken)).max(1.0), Instant::now());
            let (tokens, since) = self.buckets.entry((region.to_owned(), name)).or_insert((size, now));
            (*tokens, *since) = (size.min(*tokens + (now - *since).as_secs_f64() * refill * (1.0 - taken)), now);
            if *tokens < 1.0 {
                self.throttled += 1;
                return Err(THROTTLED);
            }
            *tokens -= 1.0;
        }
        Ok(())
    }
}
