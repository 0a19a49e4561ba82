"""A node's files, environment and processes. Its stand-in commands report through files under /mnt/bed."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from .. import Json
from ..call import NODE_KEY_PREFIX
from .hdfs import LazyHdfs
from .sandbox import BUSY_FILE, WRITABLE_FOLDERS, Host, Process, confinement


class Node:
    def __init__(self, host: Host, account_id: str, region: str, cluster_id: str, java: int) -> None:
        self._host = host
        self._account_id = account_id
        self._region = region
        self._cluster_id = cluster_id
        self._java = java
        self._root = host.work / cluster_id
        self._mailbox = self._root / "mnt/bed"
        self._logs = self._root / "mnt/var/log"
        self._hdfs: LazyHdfs | None = None
        self._processes: list[Process] = []

    def run_bootstrap_action(self, number: int, name: str, script: bytes, args: list[str]) -> Process:
        directory = f"emr/instance-controller/lib/bootstrap-actions/{number}"
        file = self._root / directory / name
        file.parent.mkdir(parents=True)
        file.write_bytes(script)
        file.chmod(0o755)
        return self._run([f"/{directory}/{name}", *args], directory, f"bootstrap-actions/{number}")

    def run_step(self, step_id: str, argv: list[str], yarn: Json) -> Process:
        self._tell("yarn.json", yarn)
        (self._root / BUSY_FILE).parent.mkdir(parents=True, exist_ok=True)
        return self._run(argv, f"mnt/var/lib/hadoop/steps/{step_id}", f"hadoop/steps/{step_id}")

    def power_off(self) -> None:
        for process in self._processes:
            process.kill()
        if self._hdfs:
            self._hdfs.stop()

    def hdfs_started(self) -> bool:
        return self._hdfs is not None and self._hdfs.started()

    def calls(self, program: str) -> list[list[str]]:
        """The arguments of each call of a stand-in, oldest first."""
        files = sorted(self._mailbox.glob("calls/*.argv"))
        calls = (file.read_bytes().decode(errors="replace").split("\0")[:-1] for file in files)
        return [words[1:] for words in calls if words[0] == program]

    def spark_applications(self) -> list[Json]:
        return [json.loads(file.read_text()) for file in sorted(self._mailbox.glob("applications/*.json"))]

    def said_it_is_busy(self) -> bool:
        return (self._root / BUSY_FILE).exists()

    def shutdown_minutes(self) -> int | None:
        try:
            return int((self._mailbox / "shutdown").read_text())
        except FileNotFoundError:
            return None

    def shutdown_is_due(self) -> bool:
        note = self._mailbox / "shutdown"
        try:
            return time.time() >= note.stat().st_mtime + 60 * int(note.read_text())
        except FileNotFoundError:
            return False

    def log_files(self) -> Iterator[tuple[str, Path]]:
        """Each log, with its name under the cluster's log URI."""
        places = {
            "hadoop/steps": "steps",
            "containers": "containers",
            "bootstrap-actions": "node/i-00000000000000001/bootstrap-actions",
        }
        for local, remote in places.items():
            for file in (self._logs / local).rglob("*"):
                if file.is_file():
                    yield f"{remote}/{file.relative_to(self._logs / local)}", file

    def _run(self, argv: list[str], directory: str, logs: str) -> Process:
        for folder in (
            *WRITABLE_FOLDERS,
            directory,
            "mnt/bed/calls",
            "mnt/bed/applications",
            "mnt/tmp",
            "emr/metricscollector",
        ):
            (self._root / folder).mkdir(parents=True, exist_ok=True)
        if self._host.spark and not self._hdfs:
            self._hdfs = LazyHdfs(self._host.spark, self._root / "hdfs")
        environment = self._environment()
        self._tell("environment.json", environment)
        process = Process(
            [*confinement(self._host, self._root, f"/{directory}"), *argv], environment, self._logs / logs
        )
        self._processes.append(process)
        return process

    def _tell(self, name: str, values: Json) -> None:
        self._mailbox.mkdir(parents=True, exist_ok=True)
        partial = self._mailbox / f"{name}.partial"
        partial.write_text(json.dumps(values))
        partial.replace(self._mailbox / name)

    def _environment(self) -> dict[str, str]:
        return {
            "PATH": "/opt/node/bin:/usr/sbin:/usr/bin:/bin",
            "HOME": "/home/hadoop",
            "USER": "hadoop",
            "LANG": "C.UTF-8",
            "EMR_CLUSTER_ID": self._cluster_id,
            "AWS_ACCESS_KEY_ID": NODE_KEY_PREFIX + self._account_id,
            "AWS_SECRET_ACCESS_KEY": "bed",
            "AWS_DEFAULT_REGION": self._region,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": self._host.front_url,
            "GPUPLAN_BED_URL": self._host.front_url,
            "GPUPLAN_BED_PYTHON": sys.executable,
            "GPUPLAN_BED_HDFS_PORT": str(self._hdfs.port if self._hdfs else 0),
            "GPUPLAN_BED_JAVA": str(self._java),
            "JAVA_HOME": "/opt/node",
            "HADOOP_CONF_DIR": "/opt/node/conf",
            "SPARK_HOME": "/opt/spark",
            "SPARK_CONF_DIR": "/opt/node/conf",
            "SPARK_DIST_CLASSPATH": "/opt/emrfs.jar",
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_SCALA_VERSION": "2.12",
        }
