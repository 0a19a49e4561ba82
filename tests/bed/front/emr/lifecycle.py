"""Moves a cluster through its states, running its bootstrap actions and steps on the way."""

import gzip

from .. import moto_bridge
from ..settings import Settings
from . import yarn
from .cluster import Cluster
from .step import Step

CLEAN_ENDS = ("USER_REQUEST", "ALL_STEPS_COMPLETED")


def advance(cluster: Cluster, settings: Settings) -> None:
    if cluster.has_ended():
        return
    settled = cluster.status.older_than(settings.state_seconds)
    if cluster.is_ending():
        if settled:
            finish_terminating(cluster)
    elif cluster.node.shutdown_is_due():
        lose_primary(cluster)
    elif cluster.is_up():
        work(cluster, settings)
    elif cluster.status.state == "STARTING":
        if settled:
            finish_starting(cluster, settings)
    elif (not settings.execute or run_bootstrap_actions(cluster)) and settled:
        cluster.status.enter("RUNNING", "ReadyDateTime")
        for pool in cluster.pools():
            pool.come_up(cluster.supply(settings))


def terminate(cluster: Cluster, code: str, message: str) -> None:
    if cluster.is_ending():
        return
    cluster.status.enter("TERMINATING")
    cluster.status.reason = {"Code": code, "Message": message}
    cluster.node.power_off()
    for step in filter(Step.is_active, cluster.steps):
        step.end("INTERRUPTED" if code == "INSTANCE_FAILURE" and step.status.state == "RUNNING" else "CANCELLED")
    for pool in cluster.pools():
        pool.status.enter("TERMINATING")
    if code != "INSTANCE_FAILURE":
        upload_logs(cluster)


def lose_primary(cluster: Cluster) -> None:
    """EMR keeps what is left of a protected cluster."""
    if cluster.protected:
        cluster.node.power_off()
    else:
        terminate(cluster, "INSTANCE_FAILURE", "The master node was terminated.")


def finish_terminating(cluster: Cluster) -> None:
    is_clean = cluster.status.reason["Code"] in CLEAN_ENDS
    cluster.status.enter("TERMINATED" if is_clean else "TERMINATED_WITH_ERRORS", "EndDateTime")
    for pool in cluster.pools():
        pool.end()


def finish_starting(cluster: Cluster, settings: Settings) -> None:
    if cluster.launch_error:
        terminate(cluster, cluster.launch_error.code, str(cluster.launch_error))
        return
    cores = [pool for pool in cluster.pools() if pool.role == "CORE"]
    if not all(pool.is_complete(pool.obtainable(cluster.supply(settings))) for pool in cores):
        return
    cluster.status.enter("BOOTSTRAPPING")
    for pool in cluster.pools():
        pool.status.enter("BOOTSTRAPPING")


def run_bootstrap_actions(cluster: Cluster) -> bool:
    """Starts the next action once the last has succeeded. True when all have."""
    actions, started = cluster.request.get("BootstrapActions", []), cluster.bootstrap_processes
    exit_code = started[-1].exit_code() if started else 0
    if exit_code is None:
        return False
    if exit_code != 0:
        terminate(cluster, "BOOTSTRAP_FAILURE", f"bootstrap action {len(started)} returned a non-zero return code")
        return False
    if len(started) == len(actions):
        return True
    number, action = len(started) + 1, actions[len(started)]["ScriptBootstrapAction"]
    script = moto_bridge.read_object(cluster.account_id, action["Path"])
    if script is None:
        terminate(cluster, "BOOTSTRAP_FAILURE", f"failed attempting to download bootstrap action {number} file from S3")
    else:
        name = action["Path"].rpartition("/")[2]
        started.append(cluster.node.run_bootstrap_action(number, name, script, action.get("Args", [])))
    return False


def work(cluster: Cluster, settings: Settings) -> None:
    for pool in cluster.pools():
        pool.advance(cluster.supply(settings))
    for step in filter(Step.is_active, cluster.steps):
        advance_step(cluster, step, settings)
    if cluster.is_ending():
        return
    if any(map(Step.is_active, cluster.steps)):
        cluster.status.enter("RUNNING")
    elif not cluster.keep_alive:
        had_errors = any(step.status.state == "FAILED" for step in cluster.steps)
        terminate(cluster, "ALL_STEPS_COMPLETED", "Steps completed with errors" if had_errors else "Steps completed")
    else:
        cluster.status.enter("WAITING")
        if cluster.idle_seconds and not cluster.protected and cluster.status.older_than(cluster.idle_seconds):
            terminate(cluster, "USER_REQUEST", "Terminated according to the attached auto-termination policy")


def advance_step(cluster: Cluster, step: Step, settings: Settings) -> None:
    if step.status.state == "PENDING":
        ahead = cluster.steps[: cluster.steps.index(step)]
        has_room = sum(map(Step.is_active, ahead)) < cluster.step_concurrency
        if has_room and step.status.older_than(settings.state_seconds):
            step.status.enter("RUNNING", "StartDateTime")
            if settings.execute:
                start_step(cluster, step, settings)
    elif step.status.state == "CANCEL_PENDING":
        if step.status.older_than(settings.state_seconds):
            if step.process:
                step.process.kill()
            step.end("CANCELLED")
            upload_logs(cluster)
    elif settings.inert_step_seconds is not None and not step.process:
        if step.status.older_than(settings.inert_step_seconds):
            step.end("COMPLETED")
    elif step.process and (exit_code := step.process.exit_code()) is not None:
        (step.process.logs / "controller").write_text(f"INFO waitProcessCompletion ended with exit code {exit_code}\n")
        upload_logs(cluster)
        if exit_code == 0:
            step.end("COMPLETED")
        else:
            fail_step(cluster, step, "Unknown Error.")


def start_step(cluster: Cluster, step: Step, settings: Settings) -> None:
    jar_step = step.config["HadoopJarStep"]
    if jar_step["Jar"] == "command-runner.jar" and jar_step.get("Args"):
        step.process = cluster.node.run_step(step.id, jar_step["Args"], yarn.describe(cluster, settings))
    else:
        fail_step(cluster, step, "The test bed runs only command-runner.jar, with a command.")


def fail_step(cluster: Cluster, step: Step, reason: str) -> None:
    step.end("FAILED")
    step.failure_details = {"Reason": reason}
    if folder := cluster.log_folder():
        step.failure_details["LogFile"] = f"{folder}/steps/{step.id}/"
    if step.action_on_failure == "CONTINUE" or cluster.step_concurrency > 1:
        return
    if step.action_on_failure == "CANCEL_AND_WAIT" or (cluster.protected and cluster.keep_alive):
        for pending in filter(Step.is_active, cluster.steps):
            pending.end("CANCELLED")
    else:
        terminate(cluster, "STEP_FAILURE", "Shut down as step failed")


def upload_logs(cluster: Cluster) -> None:
    if folder := cluster.log_folder():
        for name, file in cluster.node.log_files():
            content = gzip.compress(file.read_bytes(), mtime=0)
            moto_bridge.write_object_if_bucket_exists(cluster.account_id, f"{folder}/{name}.gz", content)
