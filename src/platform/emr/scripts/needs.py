"""Chooses the best of a search's trials and applies a gate, as `Need::judge` does, with no client alive.

Takes the needs, and a folder with the outcomes of their jobs. Prints each search's id with its best trial's, or else
exits with 1 and prints why the job is skipped, as JSON.
"""

import json
import math
import operator
import re
import sys
from pathlib import Path
from typing import Any, Dict, Optional

COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
MARK = "==> Benchmark:"


class UnmetError(Exception):
    pass


def benchmark(line: str) -> Dict[str, float]:
    """As `benchmarks::metric` reads it."""
    subject, _, figure = line[len(MARK) :].rpartition(":")
    figure = figure.strip().rstrip("s")
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", figure) or not math.isfinite(float(figure)):
        return {}
    name, _, label = subject.partition(" for [")
    if name.strip() == "Elapsed time":
        words = label.split()
        name = (words[2] if len(words) > 2 and words[1] in ("GPU", "CPU") else label) + " seconds"
    return {"_".join(re.findall("[A-Za-z0-9]+", name)).lower(): float(figure)}


def held_out(outcome: Dict[str, Any], metric: str) -> Optional[float]:
    report = outcome.get("report") or {}
    metrics = report.get("metrics")
    if not isinstance(metrics, dict):
        metrics = {name: value for line in outcome.get("benchmarks", []) for name, value in benchmark(line).items()}
    value = metrics.get(metric)
    is_number = isinstance(value, (int, float)) and not isinstance(value, bool)
    return value if is_number and report.get("metrics_on") != "train" else None


def judge(need: Dict[str, Any], records: Path) -> str:
    job, choice = need["job"], need.get("choice")
    successes = {}
    for attempt in choice["among"] if choice else [need["attempt"]]:
        folder = records / job / attempt
        if (folder / "succeeded.json").exists():
            successes[attempt] = json.loads((folder / "succeeded.json").read_text(encoding="utf-8"))
            continue
        has_failed = any((folder / name).exists() for name in ("failed.json", "timed_out.json"))
        if not (choice and has_failed) or attempt in choice.get("repeats", []):
            raise UnmetError(f"`{job}` did not succeed")

    chosen: str = need["attempt"]
    if choice:
        sign = -1 if choice["direction"] == "maximize" else 1
        values = [(attempt, held_out(successes.get(attempt, {}), choice["metric"])) for attempt in choice["among"]]
        ranked = [(sign * value, index, attempt) for index, (attempt, value) in enumerate(values) if value is not None]
        if not ranked:
            raise UnmetError(f"no trial of `{job}` succeeded and reported `{choice['metric']}`")
        chosen = min(ranked)[2]

    gate = need.get("gate", {})
    is_published = gate.get("published") == {"job": job, "attempt": chosen}
    for check in gate.get("limits", []):
        value = held_out(successes[chosen], check["metric"])
        if value is None:
            passed = False
        elif check["is_relative"] and is_published:
            passed = True
        elif check["limit"] is None:
            passed = not check["is_relative"]
        else:
            passed = COMPARISONS[check["comparison"]](value, check["limit"])
        if not passed:
            raise UnmetError(f"`{job}` did not pass its gate: {check['metric']} is not {check['require']}")
    return chosen


def main(needs_file: str, records: str) -> int:
    needs = json.loads(Path(needs_file).read_text(encoding="utf-8"))
    try:
        chosen = [(need["attempt"], judge(need, Path(records))) for need in needs]
    except UnmetError as unmet:
        print(json.dumps(str(unmet)))
        return 1
    for search, best in chosen:
        print(search, best)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
