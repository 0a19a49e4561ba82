"""Runs a spark-submit command that was meant for YARN on a small local-cluster of real Spark."""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MAX_EXECUTORS = 2
MEMORY_MB = 640
DRIVER_ENVIRONMENT = "spark.yarn.appMasterEnv."
EXECUTOR_GPUS = "spark.executor.resource.gpu.amount"
TASK_GPUS = "spark.task.resource.gpu.amount"
EVENT_LOGS = "hdfs:///var/log/spark/apps"
MAILBOX = Path("/mnt/bed")

SWITCHES = {"--verbose", "-v", "--version", "--help", "-h", "--supervise"}
SETTING_OF_FLAG = {
    "--master": "spark.master",
    "--deploy-mode": "spark.submit.deployMode",
    "--num-executors": "spark.executor.instances",
    "--executor-cores": "spark.executor.cores",
    "--executor-memory": "spark.executor.memory",
    "--driver-cores": "spark.driver.cores",
    "--driver-memory": "spark.driver.memory",
    "--queue": "spark.yarn.queue",
    "--files": "spark.files",
    "--archives": "spark.archives",
    "--packages": "spark.jars.packages",
    "--repositories": "spark.jars.repositories",
}
EMR_DEFAULTS = {
    "spark.master": "yarn",
    # Barrier stages refuse to run under this default, here as on EMR.
    "spark.dynamicAllocation.enabled": "true",
}
# These need YARN, a GPU, a network or more memory than a test machine has.
DROPPED_SETTINGS = (
    "spark.yarn.",
    "spark.plugins",
    "spark.jars.packages",
    "spark.jars.repositories",
    "spark.shuffle.service.",
    "spark.memory.offHeap.",
    "spark.driver.resource.",
    "spark.executor.resource.",
    "spark.executor.instances",
    "spark.task.resource.",
)


@dataclass
class Submission:
    settings: dict[str, str]
    other_flags: list[str]
    application: list[str]
    """The jar or script, then its own arguments, which are never looked at."""


def parse(words: list[str], defaults: dict[str, str]) -> Submission:
    settings, flagged, other_flags = dict(defaults), {}, []
    while words and words[0].startswith("-"):
        if words[0] in SWITCHES:
            other_flags.append(words.pop(0))
            continue
        flag, equals, value = words.pop(0).partition("=")
        if not equals:
            if not words:
                sys.exit(f"Error: Missing argument for option '{flag}'.")
            value = words.pop(0)
        if flag in SETTING_OF_FLAG:
            flagged[SETTING_OF_FLAG[flag]] = value
        elif flag in ("--conf", "-c") and "=" in value:
            key, _, setting = value.partition("=")
            settings[key] = setting
        else:
            other_flags += [flag, value]
    return Submission(settings | flagged, other_flags, words)


def check_with_spark(settings: dict[str, str]) -> None:
    """Only requests for resources are worth the start of another JVM."""
    if any(".resource." in key for key in settings):
        case = json.dumps({"conf": settings})
        verdict = json.loads(subprocess.check_output(["spark-check"], input=case, text=True))
        if not verdict["ok"]:
            sys.exit(f'Exception in thread "main" {verdict["error"]}')


def check_python(settings: dict[str, str], release: int, application: str) -> None:
    """The bed has one Python. On emr-5 PySpark's default is Python 2, and on emr-spark-8 `python3` is too old."""
    python = settings.get("spark.pyspark.python")
    if release < 6 and python is None and application == "launcher.py":
        sys.exit("SyntaxError: invalid syntax")
    if release >= 8 and python == "python3":
        sys.exit("ImportError: PySpark 4 cannot be imported by Python 3.9")


def container_environment(yarn: dict[str, Any]) -> dict[str, str]:
    """Nothing says that a container has the AWS CLI, so the stand-in refuses to run in one."""
    variables = {"GPUPLAN_BED_CONTAINER": "1"}
    if yarn["worker_gpus"] and yarn["has_gpu_driver"]:
        variables |= {"LD_LIBRARY_PATH": "/opt/driver", "STAND_IN_GPUS": ",".join(["75"] * 16)}
    return {f"spark.executorEnv.{name}": value for name, value in variables.items()}


def gpu_executors_that_fit(settings: dict[str, str], yarn: dict[str, Any]) -> int:
    """Fails at once where YARN would refuse the containers, or leave the application waiting for them."""
    asked, most = int(settings[EXECUTOR_GPUS]), max(yarn["worker_gpus"], default=0)
    if lacking := yarn["gpu_set_up_lacks"]:
        sys.exit(f"YARN cannot schedule yarn.io/gpu. The cluster lacks: {'; '.join(lacking)}")
    if asked > most:
        sys.exit(f"InvalidResourceRequestException: {asked} of yarn.io/gpu were requested; the largest node has {most}")
    if not settings.keys() & {"spark.executor.resource.gpu.discoveryScript", "spark.resources.discoveryPlugin"}:
        sys.exit("SparkException: User is expecting to use resource: gpu, but didn't specify a discovery script!")
    return sum(gpus // asked for gpus in yarn["worker_gpus"])


def pretend_gpus(count: int) -> dict[str, str]:
    """The settings that give each worker this many GPUs, and its executor all of them."""
    folder = Path(tempfile.mkdtemp())
    script = folder / "discover"
    script.write_text(f"#!/bin/sh\nexec /opt/node/lib/pretend-gpus {count} {folder}\n")
    script.chmod(0o755)
    return {
        "spark.worker.resource.gpu.discoveryScript": str(script),
        "spark.worker.resource.gpu.amount": str(count),
        EXECUTOR_GPUS: str(count),
    }


def scale_down(settings: dict[str, str], yarn: dict[str, Any]) -> dict[str, str]:
    """Folds the executors into a few small JVMs that offer the same task slots."""
    wanted = max(int(settings.get("spark.executor.instances", "1")), 1)
    gpus = int(settings.get(EXECUTOR_GPUS, "0")) if yarn["spark_knows_resources"] else 0
    if gpus:
        wanted = min(wanted, gpu_executors_that_fit(settings, yarn))
    executors = min(wanted, MAX_EXECUTORS)
    folded = math.ceil(wanted / executors)
    task_cpus = int(settings.get("spark.task.cpus", "1"))
    cores = int(settings.get("spark.executor.cores", "4"))
    # Too few cores for one task are left as they are, for Spark to refuse.
    cores = (cores - cores % task_cpus) * folded or cores
    kept = {
        key: value
        for key, value in settings.items()
        if (not key.startswith(DROPPED_SETTINGS) and not value.startswith("com.nvidia.")) or (gpus and key == TASK_GPUS)
    }
    if gpus:
        kept |= pretend_gpus(gpus * folded)
    return kept | {
        "spark.master": f"local-cluster[{executors},{cores},{MEMORY_MB}]",
        "spark.submit.deployMode": "client",
        "spark.executor.cores": str(cores),
        "spark.executor.memory": f"{MEMORY_MB}m",
        "spark.driver.memory": f"{MEMORY_MB}m",
    }


def fetch(uri: str, name: str) -> Path:
    copy = Path(tempfile.mkdtemp()) / name
    subprocess.run(["hadoop", "fs", "-get", uri if ":" in uri else Path(uri).resolve().as_uri(), copy], check=True)
    return copy


def localize_files(files: str, *, for_driver: bool) -> str:
    """Only YARN understands URI#NAME, and only YARN puts the files in a cluster-mode driver's directory."""
    localized = []
    for file in files.split(","):
        uri, _, alias = file.partition("#")
        if alias or for_driver:
            copy = fetch(uri, alias or Path(uri).name)
            uri = str(copy)
            if for_driver:
                shutil.copy(copy, copy.name)
        localized.append(uri)
    return ",".join(localized)


def unpack_for_driver(archives: str) -> None:
    for archive in archives.split(","):
        uri, _, alias = archive.partition("#")
        name = Path(uri).name
        shutil.unpack_archive(fetch(uri, name), alias or name, "zip" if name.endswith(".jar") else None)


def record(application_id: str, settings: dict[str, str], applied: dict[str, str]) -> None:
    facts = {
        "id": application_id,
        "queue": settings.get("spark.yarn.queue", "default"),
        "packages": list(filter(None, settings.get("spark.jars.packages", "").split(","))),
        "settings": settings,
        "dropped": sorted(settings.keys() - applied.keys()),
    }
    partial = MAILBOX / "applications" / f"{application_id}.partial"
    partial.write_text(json.dumps(facts))
    partial.replace(partial.with_suffix(".json"))


def command(submission: Submission, settings: dict[str, str]) -> list[str]:
    confs = [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
    return [f"{os.environ['SPARK_HOME']}/bin/spark-submit", *confs, *submission.other_flags, *submission.application]


def run_in_container(argv: list[str], settings: dict[str, str], application_id: str) -> int:
    """A cluster-mode driver sees neither the step's variables nor its output streams."""
    environment = json.loads((MAILBOX / "environment.json").read_text()) | {
        key.removeprefix(DRIVER_ENVIRONMENT): value
        for key, value in settings.items()
        if key.startswith(DRIVER_ENVIRONMENT)
    }
    logs = Path("/mnt/var/log/containers", application_id, application_id.replace("application", "container"))
    logs.mkdir(parents=True)
    with (logs / "stdout").open("wb") as stdout, (logs / "stderr").open("wb") as stderr:
        if subprocess.run(argv, env=environment, stdout=stdout, stderr=stderr, check=False).returncode == 0:
            return 0
    print(f"org.apache.spark.SparkException: Application {application_id} finished with failed status", file=sys.stderr)
    return 1


def note_start(application_id: str) -> None:
    """For `yarn logs`. A local cluster's executors log into Spark's home, under an id of its own."""
    Path("/mnt/var/log/started").mkdir(parents=True, exist_ok=True)
    Path("/mnt/var/log/started", application_id).touch()


def run_with_event_log(submission: Submission, settings: dict[str, str], application_id: str) -> int:
    """Spark names the log after the application, which only YARN would give this id."""
    folder = Path(tempfile.mkdtemp())
    logging = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": folder.as_uri()}
    status = subprocess.run(command(submission, settings | logging), check=False).returncode
    subprocess.run(["hadoop", "fs", "-mkdir", "-p", EVENT_LOGS], check=True)
    subprocess.run(["hadoop", "fs", "-put", next(folder.glob("app-*")), f"{EVENT_LOGS}/{application_id}"], check=True)
    return status


def main() -> None:
    yarn = json.loads((MAILBOX / "yarn.json").read_text())
    submission = parse(sys.argv[1:], EMR_DEFAULTS | yarn["spark_defaults"])
    settings = submission.settings
    if settings["spark.master"] == "yarn" and submission.application:
        if yarn["spark_knows_resources"]:
            check_with_spark(settings)
        check_python(settings, yarn["release"][0], submission.application[0])
        if dead := yarn["dead_node_managers"]:
            sys.exit(f"YarnException: Failed to find GPU discovery executable, on {dead[0]}")
        applied = scale_down(settings, yarn) | container_environment(yarn)
        in_container = settings.get("spark.submit.deployMode") == "cluster"
        if files := applied.get("spark.files"):
            applied["spark.files"] = localize_files(files, for_driver=in_container)
        if in_container and (archives := applied.get("spark.archives")):
            unpack_for_driver(archives)
        application_id = f"application_{time.time_ns() // 10**6}_0001"
        record(application_id, settings, applied)
        note_start(application_id)
        print(f"INFO YarnClientImpl: Submitted application {application_id}", file=sys.stderr, flush=True)
        argv = command(submission, applied)
        if in_container:
            sys.exit(run_in_container(argv, settings, application_id))
        if yarn["event_logs"]:
            sys.exit(run_with_event_log(submission, applied, application_id))
    else:
        argv = command(submission, settings)
    os.execv(argv[0], argv)


if __name__ == "__main__":
    main()
