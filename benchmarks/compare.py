"""Runs gpuplan's trainer and its peers in turn on the same tables, and prints a Markdown table."""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
PEERS = ["XGBoost", "LightGBM", "hessboost"]
SETTINGS = ["plain", "sampled", "lossguide"]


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


def cells(runs: list[Any], ours: list[Any]) -> list[str]:
    """Medians, and the range of the ratios between runs that followed one another."""

    def seconds(stage: str) -> list[str]:
        ratios = [run[stage] / own[stage] for run, own in zip(runs, ours, strict=True)]
        ratio = f"{statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"
        return [f"{statistics.median(run[stage] for run in runs):.2f}", "" if runs is ours else ratio]

    mebibytes = (statistics.median(peaks) for peaks in zip(*(run["mebibytes"] for run in runs), strict=True))
    scores = ", ".join(f"{name} {value:.4f}" for name, value in runs[0]["scores"].items())
    return [*seconds("train"), *(f"{peak:.0f}" for peak in mebibytes), *seconds("predict"), scores]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", type=Path, help="a release build of gpuplan-trainer")
    parser.add_argument(
        "tables",
        nargs="*",
        default=["mortgage", "flights", "wide"],
        help="mortgage, mortgage-10m, flights, wide, or FOLDER:LABEL:OBJECTIVE for a train.csv and test.csv of yours",
    )
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS[:1])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="the median of this many runs is reported")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "gpuplan-benchmark")
    args = parser.parse_intermixed_args()

    training = "Seconds | Times gpuplan's | MiB | MiB after reading"
    print(f"| Table | Setting | Trainer | {training} | Predict | Times gpuplan's | Scores |")
    print("|---|---|---|--:|--:|--:|--:|--:|--:|---|")
    for table, setting in itertools.product(args.tables, args.settings):
        folder, label, objective = locate(table, args.cache)
        runs: dict[str, list[Any]] = {contender: [] for contender in ["gpuplan", *args.peers]}
        # In turns, so that a busy spell on the machine does not fall on one contender.
        for contender in list(runs) * args.repeats:
            task = (setting, folder, label, objective, args.threads, args.trainer.resolve())
            runs[contender].append(measure(contender, *task))
        for contender, own in runs.items():
            print(f"| {' | '.join([folder.name, setting, contender, *cells(own, runs['gpuplan'])])} |", flush=True)


if __name__ == "__main__":
    main()
