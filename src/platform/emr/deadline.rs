//! The client's share of `max_runtime`: it ends a cluster that its nodes have not, and starts no job that is out of time.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use jiff::SignedDuration;

use super::api::ClusterRequest;
use super::observe::cluster_of;
use super::plan::{ADDRESS, WAIT_OR_DESTROY};
use super::records::Launch;
use super::spec::MARK_TAG;
use super::state::Cluster;
use crate::model::diagnostic::{Code, Diagnostic};
use crate::model::run::{ClusterRef, EmrPlacement, History, Status};
use crate::platform::World;
use crate::platform::plan::{Plan, Runs};
use crate::store::Lease;
use crate::util::progress::Progress;
use crate::util::text::layout::length;

const CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// Jobs whose time is unknown are given half of `max_runtime`, up to this.
const MAX_GUESS: SignedDuration = SignedDuration::from_hours(2);

/// Guards the cluster of an attempt for as long as it is followed.
pub async fn enforce_deadline(world: &World, placement: &EmrPlacement, progress: &Progress) -> Infallible {
    if placement.is_existing() {
        return std::future::pending().await;
    }
    loop {
        if let Ok(Some(id)) = cluster_id(world, placement).await {
            return enforce(world, &placement.region, &id, progress).await;
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}

async fn cluster_id(world: &World, placement: &EmrPlacement) -> Result<Option<String>> {
    match &placement.cluster {
        ClusterRef::Id(id) => Ok(Some(id.clone())),
        ClusterRef::Launch(token) => match world.storage.read(&Launch::location(&world.stack, token)).await? {
            Some(launch) => cluster_of(world, &launch).await,
            None => Ok(None),
        },
    }
}

/// Nodes arm the deadline only once they exist, and a cluster of 0.1.0 waits for spot nodes without limit.
pub(super) async fn enforce(world: &World, region: &str, id: &str, progress: &Progress) -> Infallible {
    let client = world.emr.of(region);
    // One check serves all the jobs that are being followed.
    let _turn = client.deadline_guard.lock().await;
    let is_overdue = async || {
        let is_own = |cluster: &Cluster| cluster.tags.get(MARK_TAG) == Some(&world.stack.mark());
        let late = client.cluster(id).await?.filter(is_own).filter(|cluster| cluster.is_overdue(world.clock.now()));
        let Some(cluster) = late else { return anyhow::Ok(false) };
        Ok(cluster.is_overdue(Lease::checked_time(world).await?))
    };
    loop {
        // Whatever follows the jobs reports a cluster that cannot be read.
        if is_overdue().await.unwrap_or(false) {
            progress.note(&match client.send(&ClusterRequest::Terminate.to(id)).await {
                Ok(_) => format!("{ADDRESS}: {id} has outlived its max_runtime, and is being ended"),
                Err(error) => format!("{ADDRESS}: {id} has outlived its max_runtime, and could not be ended: {error}"),
            });
        }
        tokio::time::sleep(CHECK_INTERVAL).await;
    }
}

/// A cluster that has less time left than its new jobs need.
pub struct Shortfall {
    left: SignedDuration,
    needed: SignedDuration,
    /// The jobs' timeouts and last runs alone would fit.
    is_guess: bool,
}

impl Shortfall {
    pub fn of(cluster: &Cluster, runs: &Runs, history: &History, plan: &Plan) -> Option<Self> {
        let limit = SignedDuration::from(cluster.fixed.max_runtime.filter(|_| !runs.new.is_empty())?);
        let left = cluster.earliest_deadline()?.duration_since(cluster.details.observed_at?);
        let in_turn = runs.by_job().flat_map(|attempts| attempts.iter().step_by(plan.parallel(&attempts[0].at.job)));
        let times = in_turn.map(|new| match new.timeout {
            Some(timeout) => (timeout.into(), true),
            None => last_run(history, &new.at.job).unwrap_or_default(),
        });
        // They go first, and how long they have to go is not known.
        let running = runs.attached.iter().map(|_| (SignedDuration::ZERO, false));
        Self::new(limit, left, &Vec::from_iter(times.chain(running)))
    }

    /// `jobs` has the time that each is known to take, and whether that is all of it. Steps run one at a time.
    fn new(limit: SignedDuration, left: SignedDuration, jobs: &[(SignedDuration, bool)]) -> Option<Self> {
        // A cluster that is nearly new has as much time as another would.
        let known = jobs.iter().map(|(time, _)| *time).sum::<SignedDuration>().min(limit * 9 / 10);
        let is_all_known = jobs.iter().all(|(_, is_whole)| *is_whole);
        let needed = if is_all_known { known } else { known.max((limit / 2).min(MAX_GUESS)) };
        (left < needed).then_some(Self { left, needed, is_guess: left >= known })
    }

    pub fn objection(&self, cluster: &Cluster) -> Diagnostic {
        let (left, needed) = (length(self.left.max(SignedDuration::ZERO)), length(self.needed));
        let message = format!("{} has {left} of its max_runtime left, and the new jobs may need {needed}", cluster.id);
        Diagnostic::error(Code::DeadlineRunning, message, WAIT_OR_DESTROY).at("max_runtime").softened(self.is_guess)
    }
}

/// How long it ran, and whether that was to its end.
fn last_run(history: &History, job: &str) -> Option<(SignedDuration, bool)> {
    let outcome = history.0.get(job)?.current()?.outcome.as_ref()?;
    let time = outcome.finished_at?.duration_since(outcome.started_at?).max(SignedDuration::ZERO);
    // No two runs take the same time.
    Some((time * 5 / 4, outcome.status == Status::Succeeded))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    use super::*;
    use crate::model::stack::Stack;
    use crate::platform::emr::script;

    #[test]
    fn jobs_need_their_known_time_or_else_half_of_max_runtime() {
        let verdict = |limit, left, jobs: &[(i64, bool)]| {
            let minutes = SignedDuration::from_mins;
            let jobs = Vec::from_iter(jobs.iter().map(|&(time, is_whole)| (minutes(time), is_whole)));
            Shortfall::new(minutes(limit), minutes(left), &jobs).map(|short| (short.needed.as_mins(), short.is_guess))
        };
        assert_eq!(verdict(60, 15, &[(10, true)]), None);
        assert_eq!(verdict(60, 15, &[(10, true), (10, true)]), Some((20, false)));
        assert_eq!(verdict(60, 31, &[(0, false)]), None);
        assert_eq!(verdict(60, 29, &[(0, false)]), Some((30, true)));
        assert_eq!(verdict(60, 35, &[(40, false)]), Some((40, false)));
        assert_eq!(verdict(60, 57, &[(60, true), (60, true)]), None);
        assert_eq!(verdict(30 * 24 * 60, 121, &[(0, false)]), None);
    }

    /// On a node that ignores every shutdown. Its `sudo` only takes notes, and its `sleep` moves its clock.
    #[test]
    fn a_node_repeats_its_shutdown_from_the_deadline_on_and_after_a_reboot() {
        let node = tempfile::tempdir().unwrap();
        let read = |name: &str| std::fs::read_to_string(node.path().join(name)).unwrap();
        let sudo = r#"case $1 in
            tee) /bin/cat >"${2##*/}" ;;
            *) echo "$(<clock) $*" >>calls ;;
        esac"#;
        let sleep = r#"[[ $1 == 60 ]] || exec /bin/sleep "$1"
            until [[ -e booted ]]; do /bin/sleep 0.01; done
            now=$(($(<clock) + 60))
            echo $now >clock
            ((now % 300)) || kill $PPID"#;
        let commands = [
            ("sudo", sudo),
            ("sleep", sleep),
            ("date", "/bin/cat clock"),
            ("nohup", r#"exec "$@""#),
            ("bash", r#"exec /bin/bash "$@""#),
        ];
        for (name, body) in commands {
            let path = node.path().join(name);
            std::fs::write(&path, format!("#!/bin/bash\n{body}\n")).unwrap();
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        }
        let run = |script: &str| {
            let mut bash = Command::new("/bin/bash");
            bash.args(["-c", script]).current_dir(&node).env_clear().env("PATH", node.path()).output().unwrap()
        };
        let stack = Stack { name: "late".into(), environment: None, store: "s3://store".parse().unwrap() };
        let script = script::deadline("3m".parse().unwrap(), &stack).text;
        run(&format!("echo 0 >clock; trap ': >booted; wait' EXIT\n{script}"));
        let mut calls = Vec::from_iter(read("calls").lines().map(str::to_owned));
        calls.sort();
        let armed = ["0 shutdown -h +3", "0 systemctl enable gpuplan-deadline.service"];
        assert_eq!(calls[..2], armed);
        assert_eq!(calls[2..], ["180 shutdown -h now", "240 shutdown -h now"]);

        assert!(read("gpuplan-deadline.service").contains("ExecStart=/bin/bash /etc/gpuplan-deadline.sh\n"));
        run(&format!("echo 480 >clock; : >calls\n{}", read("gpuplan-deadline.sh")));
        assert_eq!(read("calls"), "540 shutdown -h now\n");
    }
}
