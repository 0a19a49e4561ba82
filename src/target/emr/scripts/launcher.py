"""Runs the trainer as the task of a Spark barrier stage, so that YARN places it on a worker node.

The oldest supported nodes have Python 3.6.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Dict, List, Tuple

from pyspark import SparkContext, SparkFiles, TaskContext

LONGEST_LOG = 1 << 20


def assigned_gpus() -> Dict[str, str]:
    """Limits CUDA to the GPUs that Spark gave this task. Spark 2 gives none."""
    context: Any = TaskContext.get()
    gpus = context.resources().get("gpu") if hasattr(context, "resources") else None
    # Spark's addresses are nvidia-smi's, which counts in the order of the bus.
    return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ",".join(gpus.addresses)} if gpus else {}


def run_trainer(task: Dict[str, Any]) -> List[Tuple[int, bytes, bytes]]:
    """Returns the exit status, the report and the log. Raising instead would bury them in Spark's stack traces."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        trainer = Path(folder, "gpuplan-trainer").absolute()
        shutil.copyfile(SparkFiles.get(task["trainer"]), trainer)
        trainer.chmod(0o700)
        arguments = [bytes(trainer)] + [argument.encode("utf-8") for argument in task["args"]]
        environment = {**os.environ, **task["env"], **assigned_gpus()}
        run = subprocess.run(  # noqa: UP022
            arguments, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        status, log = run.returncode, run.stderr
        if status == 0:
            command = ["aws", "s3", "cp", "--only-show-errors", "--recursive", "output", task["output"] + "/"]
            upload = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            status, log = upload.returncode, log + upload.stdout
        return [(status, run.stdout, log[-LONGEST_LOG:])]


def main() -> int:
    task = json.loads(sys.argv[1])
    with SparkContext() as spark:
        spark.setLogLevel("WARN")
        stage = spark.parallelize([0], 1).barrier().mapPartitions(lambda _: run_trainer(task))
        status, report, log = stage.collect()[0]
    sys.stdout.buffer.write(log)
    if status < 0:
        sys.stdout.buffer.write(b"gpuplan: the trainer was ended by signal %d\n" % -status)
    # Only training reports in JSON, and nothing else may get into the attempt's record.
    with contextlib.suppress(ValueError):
        Path("report.json").write_text(json.dumps(json.loads(report)))
    return 0 if status == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
