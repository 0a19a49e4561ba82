"""Times the plan of a large search, before and after it has run.

usage: searches.py GPUPLAN [TRIALS]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 10
DATA = Path(__file__).resolve().parents[1] / "data/flights"
BLUEPRINT = """
version = 1
name = "search"
{target}

[jobs.fit]
kind = "train"
data = "{data}/train.csv"
eval = "{data}/test.csv"
label = "late"
objective = "binary:logistic"
rounds = 2
params = {{ max_depth = "{{{{trial.depth}}}}", eta = "{{{{trial.eta}}}}" }}

[jobs.fit.search]
space = {{ depth = [4, 6, 8], eta = {{ min = 0.01, max = 0.3, log = true }} }}
trials = {trials}
maximize = "auc"
"""
EMR = """
store = "s3://store/gpuplan"

[emr]
region = "us-east-1"
release = "emr-7.14.0"
primary.instance_type = "m5.xlarge"
core = { instance_type = "g4dn.xlarge", count = 8 }
"""


def main(gpuplan: str, trials: str = "500") -> None:
    with tempfile.TemporaryDirectory() as folder:

        def seconds(*words: str) -> float:
            start = time.perf_counter()
            subprocess.run([Path(gpuplan).resolve(), *words], cwd=folder, check=True, capture_output=True)
            return time.perf_counter() - start

        def show(name: str, *words: str) -> None:
            times = [seconds(*words) for _ in range(REPEATS)]
            print(f"{name}: {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})")

        blueprint = Path(folder, "gpuplan.toml")
        blueprint.write_text(BLUEPRINT.format(target=EMR, data=DATA, trials=trials))
        show("EMR, offline", "plan", "--offline")
        blueprint.write_text(BLUEPRINT.format(target="", data=DATA, trials=trials))
        show("this machine, before", "plan")
        print(f"this machine, apply: {seconds('apply', '--yes'):.0f} s")
        show("this machine, after", "plan")


if __name__ == "__main__":
    main(*sys.argv[1:])
