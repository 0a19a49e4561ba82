#!/usr/bin/env python3
"""Tries gpuplan on a real AWS account, and prints which of its assumptions about EMR held there.

It applies the starter and a GPU job, lets a deadline fire with no client, and removes all that it made but the bucket.
It needs the AWS CLI, the permissions in docs/iam, a default VPC, and a quota of 4 vCPUs for on-demand G instances.
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MAX_USD = 5
# From a launch to the first bootstrap action, and from a shutdown to the cluster's end.
SLACK_MINUTES = 30

HEAD = """version = 1
name = "NAME"
store = "s3://{{vars.bucket}}/gpuplan"
vars.bucket = { required = true }
"""
CLUSTER = """
[emr]
region = "us-east-1"
release = "emr-7.14.0"
iam = {}
primary.instance_type = "m5.xlarge"
"""
GPU_JOBS = """core.instance_type = "m5.xlarge"
task.gpus.instance_type = "g4dn.xlarge"

[jobs.look]
kind = "spark"
application = "look.py"
executors.gpus = 1
"""
LOOK = """import getpass, json, shutil
from pyspark import SparkContext, TaskContext

def look(_):
    return {
        "gpus": len(TaskContext.get().resources()["gpu"].addresses),
        "user": getpass.getuser(),
        "aws": shutil.which("aws"),
        "tmp_gib": shutil.disk_usage("/tmp").total >> 30,
    }

with SparkContext() as spark:
    print("container:", json.dumps(spark.parallelize([0], 1).map(look).first()))
"""


class RefutedError(Exception):
    """An assumption did not hold, or what it rests on failed."""


def require(holds: object, evidence: str) -> str:
    if not holds:
        raise RefutedError(evidence)
    return evidence


@dataclass
class Account:
    options: argparse.Namespace

    def run(self, *words: str, folder: Path | None = None) -> str:
        environment = os.environ | {"AWS_REGION": self.options.region, "AWS_DEFAULT_REGION": self.options.region}
        ran = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        if ran.returncode != 0:
            print(ran.stdout, ran.stderr, sep="", file=sys.stderr)
            errors = [line for line in ran.stderr.splitlines() if "error" in line] or ["it printed no error"]
            raise RefutedError(errors[0])
        return ran.stdout

    def aws(self, *words: str) -> Any:
        return json.loads(self.run(self.options.aws, *words, "--output=json") or "null")


@dataclass
class Stack:
    account: Account
    name: str
    folder: Path

    def write(self, blueprint: str) -> None:
        self.folder.mkdir(exist_ok=True)
        text = blueprint.replace('"us-east-1"', f'"{self.account.options.region}"')
        (self.folder / "gpuplan.toml").write_text(text.replace('"NAME"', f'"{self.name}"'))

    def gpuplan(self, *words: str) -> str:
        options = self.account.options
        return self.account.run(options.gpuplan, *words, f"--var=bucket={options.bucket}", folder=self.folder)

    def read(self, *words: str) -> Any:
        return json.loads(self.gpuplan(*words, "--format=json"))

    def clusters(self) -> list[dict[str, Any]]:
        return [each for each in self.account.aws("emr", "list-clusters")["Clusters"] if each["Name"] == self.name]

    def files(self, folder: str) -> list[str]:
        prefix = f"--prefix=gpuplan/{self.name}/{folder}/"
        listed = self.account.aws("s3api", "list-objects-v2", f"--bucket={self.account.options.bucket}", prefix)
        return [each["Key"].rpartition("/")[2] for each in (listed or {}).get("Contents", [])]


class LiveCheck:
    def __init__(self, account: Account, folder: Path) -> None:
        self.account = account
        self.prefix = f"live-{secrets.token_hex(3)}"
        self.stacks = [
            Stack(account, f"{self.prefix}-{part}", folder / part) for part in ("starter", "gpu", "deadline")
        ]
        self.starter, self.gpu, self.deadline = self.stacks

        self.starter.folder.mkdir()
        account.run(account.options.gpuplan, "init", "emr", folder=self.starter.folder)
        self.starter.write((self.starter.folder / "gpuplan.toml").read_text().replace('"flights"', '"NAME"', 1))
        self.gpu.write(f'{HEAD}max_runtime = "45m"\n{CLUSTER}{GPU_JOBS}')
        (self.gpu.folder / "look.py").write_text(LOOK)
        self.deadline.write(f'{HEAD}max_runtime = "{account.options.deadline_minutes}m"\n{CLUSTER}')

    def most_usd(self) -> float:
        bounds = [stack.read("plan")["cost"]["max_usd"] for stack in self.stacks]
        require(None not in bounds, "a plan has no bound on its cost")
        return float(sum(bounds))

    def assumptions(self) -> list[tuple[str, Callable[[], str]]]:
        """In the order in which they are tried. The deadline runs meanwhile."""
        return [
            ("A launch with new roles and groups is accepted", self.start_deadline),
            ("The starter runs, and its cluster ends", self.apply_starter),
            ("The trainer finds the GPU that YARN assigned", self.trained_on_gpu),
            ("A second plan is empty", self.is_settled),
            ("CPU core nodes work beside GPU task nodes", self.apply_gpu_job),
            ("Spark's executor is given one GPU", self.has_gpu),
            ("Spark's event log reaches the store", self.has_event_log),
            ("A node's shutdown ends its cluster, with no client", self.await_deadline),
        ]

    def start_deadline(self) -> str:
        self.deadline.gpuplan("apply", "--yes", "--detach")
        time.sleep(5)
        status = self.deadline.read("status")["compute"]
        return require(
            status and status[0]["state"] != "ending", ", ".join(each["id"] for each in status) or "it ended"
        )

    def apply_starter(self) -> str:
        self.starter.gpuplan("apply", "--yes")
        states = [cluster["Status"]["State"] for cluster in self.starter.clusters()]
        return require("TERMINATED" in states, ", ".join(states))

    def trained_on_gpu(self) -> str:
        lines = [line for line in self.starter.gpuplan("logs", "fit").splitlines() if line.startswith("Training on")]
        return require(lines and "the GPU" in lines[0], lines[0] if lines else "it did not train")

    def is_settled(self) -> str:
        changes = self.starter.read("plan")["changes"]
        return require(not changes, f"{len(changes)} changes")

    def apply_gpu_job(self) -> str:
        self.gpu.gpuplan("apply", "--yes")
        return "the job succeeded"

    def has_gpu(self) -> str:
        _, found, rest = self.gpu.gpuplan("logs", "look").partition("container: ")
        require(found, "the job did not run")
        seen = rest.splitlines()[0]
        return require(json.loads(seen)["gpus"] == 1, seen)

    def has_event_log(self) -> str:
        files = self.gpu.files("spark-events")
        return require(files, ", ".join(files) or "there is none")

    def await_deadline(self) -> str:
        give_up_at = time.monotonic() + 60 * (self.account.options.deadline_minutes + SLACK_MINUTES)
        while True:
            status = next((cluster["Status"] for cluster in self.deadline.clusters()), None)
            if status is None:
                raise RefutedError("it was not launched")
            if status["State"].startswith("TERMINAT") or time.monotonic() > give_up_at:
                break
            time.sleep(10)
        reason = status.get("StateChangeReason", {})
        return require(reason.get("Code") == "INSTANCE_FAILURE", f"{status['State']}: {reason.get('Message')}")

    def leave_nothing(self) -> str:
        left = []
        for stack in self.stacks:
            try:
                stack.gpuplan("destroy", "--yes", "--purge")
            except RefutedError as failure:
                left.append(f"{stack.name} ({failure})")
        aws = self.account.aws
        clusters = [cluster for stack in self.stacks for cluster in stack.clusters()]
        left += [each["Id"] for each in clusters if not each["Status"]["State"].startswith("TERMINATED")]
        names = aws("ec2", "describe-security-groups", "--query=SecurityGroups[].GroupName")
        names += aws("iam", "list-roles", "--query=Roles[].RoleName")
        left += [name for name in names if self.prefix in name]
        return require(not left, ", ".join(left) or f"{len(clusters)} clusters have ended; no group, no role")


def attempt(assumption: str, check: Callable[[], str]) -> tuple[str, str, str]:
    print(f"Trying: {assumption}", file=sys.stderr, flush=True)
    try:
        return assumption, "confirmed", check()
    except RefutedError as failure:
        return assumption, "FAILED", str(failure)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bucket", required=True, help="for the store; a missing one is created, and stays")
    parser.add_argument("--region", default="us-east-1")
    parser.add_argument("--yes", action="store_true", help="spend the money; without this, only the cost is shown")
    parser.add_argument("--deadline-minutes", type=int, default=15, help="long enough for the cluster to be ready")
    parser.add_argument("--gpuplan", default="gpuplan", help="the program's name, or its absolute path")
    parser.add_argument("--aws", default="aws")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        try:
            check = LiveCheck(Account(options), Path(folder))
            most_usd = check.most_usd()
        except RefutedError as failure:
            sys.exit(f"Nothing was started: {failure}")
        print(f"This can cost at most ${most_usd:.2f}, as the stacks {check.prefix}-*.", file=sys.stderr)
        if most_usd > MAX_USD or not options.yes:
            sys.exit(f"That is over ${MAX_USD}: choose another region." if options.yes else "To go on, add --yes.")
        rows = []
        try:
            rows += [attempt(*each) for each in check.assumptions()]
        finally:
            rows.append(attempt("Nothing is left", check.leave_nothing))
            print("| Assumption | Result | Evidence |\n|---|---|---|")
            for row in rows:
                print("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |")
    return int(any(result != "confirmed" for _, result, _ in rows))


if __name__ == "__main__":
    sys.exit(main())
