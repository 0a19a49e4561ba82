"""Times the trainer and XGBoost in turns, each from files to a saved model in a fresh process."""

import importlib.util
import json
import os
import re
import statistics
import sys
from dataclasses import dataclass, field, replace
from typing import Any

from gpu.checks import same_model
from gpu.datasets import Dataset
from gpu.runner import RunError, Runner

# Enough to show a fault of scale. More would take the CPU too long.
COMPARED_ROUNDS = 3
TEST_ROWS = 200_000


@dataclass(frozen=True)
class Case:
    data: Dataset
    label: str = "label"
    objective: str = "binary:logistic"
    params: dict[str, Any] = field(default_factory=dict)
    text: tuple[str, ...] = ()
    stops_early: bool = False
    score: str = "auc"
    # Whether the driver must compile the kernels, as on a new node.
    is_first: bool = False
    # XGBoost has no counterpart of these.
    workers: int = 1
    variables: tuple[str, ...] = ()


def cases(rows: int) -> dict[str, Case]:
    base = Case(Dataset(rows))
    return {
        "parquet": base,
        "first-run": replace(base, is_first=True),
        "csv": Case(Dataset(rows, format="csv")),
        "small": Case(Dataset(max(rows // 10, 1000))),
        "large": Case(Dataset(rows * 5)),
        "wide": Case(Dataset(max(rows // 20, 1000), "wide")),
        "categories": replace(base, text=("state", "seller", "postcode")),
        "sampled": replace(base, params={"subsample": 0.8, "colsample_bytree": 0.8}),
        "lossguide": replace(base, params={"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 255}),
        "stop-logloss": replace(base, stops_early=True),
        "stop-auc": replace(base, stops_early=True, params={"eval_metric": "auc"}),
        "squared": replace(base, label="balance", objective="reg:squarederror", score="rmse"),
        "absolute": replace(base, label="balance", objective="reg:absoluteerror", score="mae"),
        "poisson": replace(base, label="months_late", objective="count:poisson", score="poisson-nloglik"),
        "multiclass": replace(
            base, label="purpose", objective="multi:softprob", params={"num_class": 4}, score="mlogloss"
        ),
        "two-workers": replace(base, workers=2),
        "t4-layout": replace(base, variables=("GPUPLAN_GPU_SHARED_KIB=64",)),
        # The columns fit, and the band does not.
        "host-bins": replace(base, variables=(f"GPUPLAN_GPU_BINS_MIB={rows * 30 >> 20}",)),
    }


def has_peer() -> bool:
    return all(importlib.util.find_spec(name) for name in ("xgboost", "cupy"))


@dataclass
class Timer:
    runner: Runner
    rounds: int
    repeats: int

    def task(self, case: Case) -> dict[str, Any]:
        def other_rows(rows: int, seed: int) -> str:
            return str(replace(case.data, rows=rows, seed=seed).write(self.runner.cache))

        return {
            "data": str(case.data.write(self.runner.cache)),
            "eval": other_rows(case.data.rows // 5, seed=2) if case.stops_early else None,
            "test": other_rows(min(case.data.rows // 5, TEST_ROWS), seed=3),
            "label": case.label,
            "text": case.text,
            "rounds": self.rounds,
            "params": {"objective": case.objective, "max_depth": 8, "eta": 0.1} | case.params,
            "score": case.score,
            "model": str(self.runner.scratch / "xgboost.json"),
        }

    def arguments(self, case: Case, rounds: int) -> list[str]:
        task = self.task(case)
        params = [f"--param={name}={value}" for name, value in task["params"].items() if name != "objective"]
        # With this much patience every round is run and scored.
        watch = [f"--eval={task['eval']}", f"--early-stopping-rounds={rounds}"] if case.stops_early else []
        what = [f"--data={task['data']}", f"--label={case.label}", *(f"--text={name}" for name in case.text)]
        how = [f"--objective={case.objective}", f"--rounds={rounds}", f"--workers={case.workers}"]
        return [*what, *how, *params, *watch]

    def measure(self, case: Case, figures: dict[str, Any]) -> str:
        """Fills `figures` as it goes, so that a failure keeps what came before it."""
        under = ["env", *case.variables, *(["CUDA_CACHE_DISABLE=1"] if case.is_first else [])]
        arguments = ["--device=cuda", *self.arguments(case, self.rounds)]
        profile = self.runner.train(arguments, [*under, "GPUPLAN_GPU_PROFILE=1"]).stderr
        kernels = re.findall(r"^kernel (\w+) +\d+ launches +([\d.]+) ms", profile, re.MULTILINE)
        figures |= {"rows": case.data.rows, "kernel_ms": {name: float(ms) for name, ms in kernels}}
        model = self.runner.model.read_bytes()

        for repeat in range(self.repeats):
            run = self.runner.train(arguments, under)
            figures.setdefault("gpuplan", []).append({"total": run.seconds, **run.summary["seconds"]})
            if self.runner.model.read_bytes() != model:
                raise RunError("two runs on the GPU gave different models")
            if has_peer() and case.workers == 1 and not case.variables:
                task = self.task(case) | {"rival": str(self.runner.model), "scored": repeat == 0}
                path = os.pathsep.join(sys.path)
                peer = self.runner.run(
                    ["env", f"PYTHONPATH={path}", sys.executable, "-m", "gpu.peer", json.dumps(task)]
                )
                figures.setdefault("XGBoost", []).append(peer.summary.pop("seconds"))
                figures |= peer.summary
        return same_model(self.runner, self.arguments(case, min(self.rounds, COMPARED_ROUNDS)), under)

    def measure_threads(self, case: Case, figures: dict[int, Any]) -> str:
        arguments, models = ["--device=cpu", *self.arguments(case, -(-self.rounds // 5))], set()
        for threads in (count for count in (16, 8, 4, 2) if count <= max(len(os.sched_getaffinity(0)), 2)):
            run = self.runner.train([*arguments, f"--threads={threads}"])
            figures[threads] = {"total": run.seconds, "rounds": run.summary["rounds"], **run.summary["seconds"]}
            models.add(self.runner.model.read_bytes())
        if len(models) > 1:
            raise RunError("the number of threads changed the model")
        return "ok"


def table(timings: dict[str, dict[str, Any]]) -> str:
    """Markdown: the median seconds, with their range."""

    def median(runs: list[dict[str, float]], stage: str) -> float:
        return statistics.median(run[stage] for run in runs)

    def total(runs: list[dict[str, float]]) -> str:
        seconds = [run["total"] for run in runs]
        return f"{statistics.median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})"

    lines = ["| Case | gpuplan | XGBoost | Ratio | gpuplan's rounds | XGBoost's | Ratio | Scores |", "|---" * 8 + "|"]
    for name, figures in timings.items():
        if not (ours := figures.get("gpuplan")):
            continue
        cells = [name, total(ours), "", "", f"{median(ours, 'train'):.2f}", "", "", ""]
        if theirs := figures.get("XGBoost"):
            whole, rounds = (f"{median(theirs, stage) / median(ours, stage):.1f}" for stage in ("total", "train"))
            cells[2:4] = total(theirs), whole
            cells[5:] = (
                f"{median(theirs, 'train'):.2f}",
                rounds,
                ", ".join(f"{x:.5g}" for x in figures["scores"].values()),
            )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
