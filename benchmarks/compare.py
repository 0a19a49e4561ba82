"""Runs gpuplan's trainer, XGBoost and LightGBM in turn on the same tables, and prints a Markdown table."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
CONTENDERS = ["gpuplan", "XGBoost", "LightGBM"]


def locate(table: str, cache: Path) -> tuple[Path, str, str]:
    """The table's folder, label and objective. A built-in table is written on first use."""
    if ":" in table:
        folder, label, objective = table.split(":", 2)
        return Path(folder), label, objective
    written = cache / table / "complete"
    if not written.exists():
        subprocess.run([sys.executable, HERE / "tables.py", table, written.parent], check=True)
        written.touch()
    return written.parent, "label", "binary:logistic"


def measure(*arguments: object) -> Any:
    """In a fresh process, so that each contender's peak memory is its own."""
    return json.loads(subprocess.check_output([sys.executable, HERE / "contender.py", *map(str, arguments)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", type=Path, help="a release build of gpuplan-trainer")
    parser.add_argument(
        "tables",
        nargs="*",
        default=["mortgage", "flights", "wide"],
        help="mortgage, mortgage-10m, flights, wide, or FOLDER:LABEL:OBJECTIVE for a train.csv and test.csv of yours",
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="the median of this many runs is reported")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "gpuplan-benchmark")
    args = parser.parse_intermixed_args()

    print("| Table | Trainer | Seconds | Times gpuplan's | MiB | Scores |\n|---|---|--:|--:|--:|---|")
    for table in args.tables:
        folder, label, objective = locate(table, args.cache)
        runs: dict[str, list[Any]] = {contender: [] for contender in CONTENDERS}
        # In turns, so that a busy spell on the machine does not fall on one contender.
        for contender in CONTENDERS * args.repeats:
            runs[contender].append(measure(contender, folder, label, objective, args.threads, args.trainer.resolve()))
        seconds = {contender: statistics.median(run["seconds"] for run in runs[contender]) for contender in runs}
        for contender, taken in seconds.items():
            mebibytes = statistics.median(run["mebibytes"] for run in runs[contender])
            scores = ", ".join(f"{name} {value:.4f}" for name, value in runs[contender][0]["scores"].items())
            ratio = taken / seconds["gpuplan"]
            print(
                f"| {folder.name} | {contender} | {taken:.2f} | {ratio:.1f} | {mebibytes:.0f} | {scores} |", flush=True
            )


if __name__ == "__main__":
    main()
