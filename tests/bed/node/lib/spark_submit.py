"""Runs a spark-submit command that was meant for YARN on a small local-cluster of real Spark."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MAX_EXECUTORS = 2
MEMORY_MB = 640
DRIVER_ENVIRONMENT = "spark.yarn.appMasterEnv."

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
}
EMR_DEFAULTS = {
    "spark.master": "yarn",
    # Barrier stages refuse to run under this default, here as on EMR.
    "spark.dynamicAllocation.enabled": "true",
}
# These need YARN, a GPU or more memory than a test machine has.
DROPPED_SETTINGS = (
    "spark.yarn.",
    "spark.plugins",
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


def scale_down(settings: dict[str, str]) -> dict[str, str]:
    """Folds the executors into a few small JVMs that offer the same task slots."""
    wanted = max(int(settings.get("spark.executor.instances", "1")), 1)
    executors = min(wanted, MAX_EXECUTORS)
    task_cpus = int(settings.get("spark.task.cpus", "1"))
    cores = int(settings.get("spark.executor.cores", "4"))
    # Too few cores for one task are left as they are, for Spark to refuse.
    cores = (cores - cores % task_cpus) * math.ceil(wanted / executors) or cores
    kept = {key: value for key, value in settings.items() if not key.startswith(DROPPED_SETTINGS)}
    return kept | {
        "spark.master": f"local-cluster[{executors},{cores},{MEMORY_MB}]",
        "spark.submit.deployMode": "client",
        "spark.executor.cores": str(cores),
        "spark.executor.memory": f"{MEMORY_MB}m",
        "spark.driver.memory": f"{MEMORY_MB}m",
    }


def rename_aliased_files(files: str) -> str:
    """Only YARN understands URI#NAME, so such a file is fetched under NAME first."""
    renamed = []
    for file in files.split(","):
        uri, _, alias = file.partition("#")
        if alias:
            copy = Path(tempfile.mkdtemp()) / alias
            source = uri if ":" in uri else Path(uri).resolve().as_uri()
            subprocess.run(["hadoop", "fs", "-get", source, copy], check=True)
            uri = str(copy)
        renamed.append(uri)
    return ",".join(renamed)


def command(submission: Submission, settings: dict[str, str]) -> list[str]:
    confs = [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
    return [f"{os.environ['SPARK_HOME']}/bin/spark-submit", *confs, *submission.other_flags, *submission.application]


def run_in_container(argv: list[str], settings: dict[str, str], application_id: str) -> int:
    """A cluster-mode driver sees neither the step's variables nor its output streams."""
    environment = json.loads(Path("/mnt/bed/environment.json").read_text()) | {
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


def main() -> None:
    cluster_defaults = json.loads(Path("/mnt/bed/spark-defaults.json").read_text())
    submission = parse(sys.argv[1:], EMR_DEFAULTS | cluster_defaults)
    settings = submission.settings
    if settings["spark.master"] == "yarn" and submission.application:
        application_id = f"application_{time.time_ns() // 10**6}_0001"
        print(f"INFO YarnClientImpl: Submitted application {application_id}", file=sys.stderr, flush=True)
        if "spark.files" in settings:
            settings["spark.files"] = rename_aliased_files(settings["spark.files"])
        argv = command(submission, scale_down(settings))
        if settings.get("spark.submit.deployMode") == "cluster":
            sys.exit(run_in_container(argv, settings, application_id))
    else:
        argv = command(submission, settings)
    os.execv(argv[0], argv)


if __name__ == "__main__":
    main()
