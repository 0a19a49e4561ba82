//! Explains a failure by what the store still knows of its cluster: what was asked for, and EMR's own logs.

use crate::platform::traits::Loss;
use std::io::Read;

use flate2::read::MultiGzDecoder;

use super::advice::{Advisor, bootstrap_number};
use super::records::Launch;
use super::usage::Launches;
use crate::model::failure::{Cause, Code, Failure, excerpt};
use crate::model::location::Location;
use crate::model::run::EmrPlacement;
use crate::platform::dispatch::World;

const PACKED_LOG_BYTES: u64 = 1 << 20;
const LOG_BYTES: u64 = 16 << 20;
const BOOTSTRAP_LINES: usize = 10;

pub async fn diagnose_attempt(world: &World, placement: &EmrPlacement, failure: &Failure<'_>) -> Option<Cause> {
    let launches = Launches::behind(&world.records(), vec![placement]).await.unwrap_or_default();
    diagnose(world, launches.of(placement), placement.is_existing(), failure).await
}

/// For the error of an operation that names a cluster, as when one has died before any job.
pub async fn diagnose_error(world: &World, reason: &str) -> Option<Cause> {
    let id = reason.split([' ', ':']).find(|word| word.starts_with("j-"))?;
    let launch = Launch::of_cluster(world, id).await.ok().flatten();
    diagnose(world, launch.as_ref(), false, &Failure { job: None, has_timed_out: false, reason, log: "" }).await
}

async fn diagnose(world: &World, launch: Option<&Launch>, is_existing: bool, failure: &Failure<'_>) -> Option<Cause> {
    let launched = (!is_existing).then(|| launch.map(|launch| launch.fixed.clone()).unwrap_or_default());
    let mut cause = failure.diagnose(&Advisor { launched })?;
    if cause.code == Code::Bootstrap
        && let Some((number, logs)) = bootstrap_number(failure.reason).zip(launch.and_then(node_logs))
    {
        let instance = failure.reason.split([' ', '(', ')', ',']).find(|word| word.starts_with("i-"));
        let log = bootstrap_log(world, &logs, instance, number).await.unwrap_or_default();
        let lines = Vec::from_iter(log.lines().filter(|line| !line.trim().is_empty()));
        let last = &lines[lines.len().saturating_sub(BOOTSTRAP_LINES)..];
        cause.evidence.extend(last.iter().map(|line| excerpt(&world.secrets.mask_prose(line), 0)));
        cause.help += &format!(". EMR puts its logs in {logs}/, which can take five minutes");
    }
    Some(cause)
}

/// Whether an attempt or a step has ended for a reason that a new cluster may not meet.
pub fn loss(reason: &str, owns_roles: bool) -> Option<Loss> {
    let (_, reason) = reason.strip_prefix("cluster ")?.split_once(" ended: ")?;
    if owns_roles && is_early_launch(reason) {
        return Some(Loss::EarlyLaunch);
    }
    let cause = Failure { job: None, has_timed_out: false, reason, log: "" }.diagnose(&Advisor { launched: None })?;
    matches!(cause.code, Code::NoCapacity | Code::SpotLoss | Code::LostNode).then_some(Loss::Nodes)
}

/// Whether a cluster has ended as one does whose new roles IAM has not spread yet.
pub fn is_early_launch(reason: &str) -> bool {
    reason.contains("VALIDATION_ERROR") && names_a_role(reason)
}

pub fn names_a_role(message: &str) -> bool {
    ["instanceprofile", "instance profile", "service role"].iter().any(|noun| message.to_lowercase().contains(noun))
}

/// The folder that has one for each node.
fn node_logs(launch: &Launch) -> Option<Location> {
    let root: Location = launch.fixed.get("log_uri")?.as_str()?.parse().ok()?;
    root.bucket()?;
    Some(root.join(launch.cluster_id()?).join("node"))
}

/// What an action wrote to its standard error or, failing that, to its standard output.
async fn bootstrap_log(world: &World, logs: &Location, instance: Option<&str>, number: usize) -> Option<String> {
    let folder = logs.join(instance.unwrap_or_default());
    let listing = world.storage.list(&folder).await.ok()?;
    for stream in ["stderr", "stdout"] {
        let ending = format!("bootstrap-actions/{number}/{stream}.gz");
        let Some(path) = listing.keys().find(|path| path.ends_with(&ending)) else { continue };
        let packed = world.storage.tail(&folder.join(path), PACKED_LOG_BYTES).await.ok()??;
        let mut log = Vec::new();
        if MultiGzDecoder::new(&packed[..]).take(LOG_BYTES).read_to_end(&mut log).is_ok() && !log.is_empty() {
            return Some(String::from_utf8_lossy(&log).into_owned());
        }
    }
    None
}
