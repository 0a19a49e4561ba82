"""Trains one library on one table, from CSV to a saved model, and prints its time, memory and scores as JSON.

The peers get the quickest ordinary route: pyarrow's CSV reader, one float32 matrix, and no charge for starting
Python or for imports. gpuplan is charged for its whole process.
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import xgboost
from numpy.typing import NDArray

ROUNDS, DEPTH, ETA = 100, 8, 0.1
Array = NDArray[Any]


@dataclass
class Task:
    train: Path
    test: Path
    label: str
    objective: str
    threads: int
    trainer: Path
    scratch: Path


@dataclass
class Trained:
    seconds: float
    mebibytes: float
    predictions: Array


def memory(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found, field
    return int(found[1]) / 1024


def read(path: Path, label: str, categories: dict[str, Any]) -> tuple[Array, Array]:
    """Text is coded by its sorted rank in the first file read, which fills `categories`."""
    table = pyarrow.csv.read_csv(path, convert_options=pyarrow.csv.ConvertOptions(strings_can_be_null=True))
    names = [name for name in table.column_names if name != label]
    features = np.empty((table.num_rows, len(names)), dtype=np.float32)
    for index, name in enumerate(names):
        if table[name].type == pa.string():
            known = categories.setdefault(name, table[name].unique().drop_null().sort())
            table = table.set_column(table.column_names.index(name), name, pa.compute.index_in(table[name], known))
        row = 0
        for chunk in table[name].chunks:
            features[row : row + len(chunk), index] = chunk.to_numpy(zero_copy_only=False)
            row += len(chunk)
    return features, table[label].to_numpy()


def train_peer(task: Task, fit: Callable[[Task, Array, Array], Callable[[Array], Array]]) -> Trained:
    pa.set_cpu_count(task.threads)
    categories: dict[str, Any] = {}
    resident, start = memory("VmRSS"), time.perf_counter()
    features, labels = read(task.train, task.label, categories)
    pa.default_memory_pool().release_unused()
    predict = fit(task, features, labels)
    seconds, added = time.perf_counter() - start, memory("VmHWM") - resident
    return Trained(seconds, added, predict(read(task.test, task.label, categories)[0]))


def classes(task: Task, labels: Array) -> dict[str, int]:
    return {"num_class": int(labels.max()) + 1} if task.objective == "multi:softprob" else {}


def fit_xgboost(task: Task, features: Array, labels: Array) -> Callable[[Array], Array]:
    params = {"objective": task.objective, "tree_method": "hist", "max_depth": DEPTH, "eta": ETA}
    data = xgboost.QuantileDMatrix(features, labels, nthread=task.threads)
    booster = xgboost.train(params | classes(task, labels) | {"nthread": task.threads}, data, ROUNDS)
    booster.save_model(task.scratch / "model.json")
    return lambda rows: np.asarray(booster.inplace_predict(rows))


def fit_lightgbm(task: Task, features: Array, labels: Array) -> Callable[[Array], Array]:
    objectives = {"binary:logistic": "binary", "reg:squarederror": "regression", "multi:softprob": "multiclass"}
    params = {"objective": objectives[task.objective], "max_depth": DEPTH, "num_leaves": 2**DEPTH, "eta": ETA}
    xgboost_defaults = {"lambda_l2": 1, "min_sum_hessian_in_leaf": 1, "min_data_in_leaf": 1, "max_bin": 255}
    running = {"num_threads": task.threads, "verbosity": -1}
    data = lightgbm.Dataset(features, labels)
    booster = lightgbm.train(params | xgboost_defaults | classes(task, labels) | running, data, ROUNDS)
    booster.save_model(task.scratch / "model.txt")
    return lambda rows: np.asarray(booster.predict(rows))


def train_gpuplan(task: Task) -> Trained:
    model, out, peak = (task.scratch / name for name in ("model.json", "out.csv", "peak"))
    train = [f"--data={task.train}", f"--label={task.label}", f"--objective={task.objective}", f"--model={model}"]
    train += [f"--rounds={ROUNDS}", f"--param=max_depth={DEPTH}", f"--param=eta={ETA}", f"--threads={task.threads}"]
    # Through GNU time, because a direct child would inherit this process's peak memory.
    timed = ["time", "--format=%M", f"--output={peak}", str(task.trainer)]
    start = time.perf_counter()
    subprocess.run([*timed, "train", "--device=cpu", *train], check=True, capture_output=True)
    seconds = time.perf_counter() - start

    predict = [str(task.trainer), "predict", f"--model={model}", f"--data={task.test}", f"--out={out}"]
    subprocess.run(predict, check=True, capture_output=True)
    output = pd.read_csv(out).to_numpy()
    return Trained(seconds, int(peak.read_text()) / 1024, output[:, 0] if output.shape[1] == 1 else output[:, 1:])


def score(task: Task, predictions: Array) -> dict[str, float]:
    labels = pd.read_csv(task.test, usecols=[task.label])[task.label].to_numpy()
    if task.objective == "reg:squarederror":
        return {"RMSE": float(np.sqrt(np.mean((predictions - labels) ** 2)))}
    by_class = predictions if predictions.ndim == 2 else np.column_stack([1 - predictions, predictions])
    logloss = float(-np.log(by_class[np.arange(len(labels)), labels].clip(1e-16)).mean())
    if predictions.ndim == 2:
        return {"accuracy": float(np.mean(predictions.argmax(axis=1) == labels)), "logloss": logloss}
    ranks, positives = pd.Series(predictions).rank().to_numpy(), labels.sum()
    auc = (ranks[labels == 1].mean() - (positives + 1) / 2) / (len(labels) - positives)
    return {"AUC": float(auc), "logloss": logloss}


CONTENDERS: dict[str, Callable[[Task], Trained]] = {
    "gpuplan": train_gpuplan,
    "XGBoost": lambda task: train_peer(task, fit_xgboost),
    "LightGBM": lambda task: train_peer(task, fit_lightgbm),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contender", choices=CONTENDERS)
    for name, kind in {"folder": Path, "label": str, "objective": str, "threads": int, "trainer": Path}.items():
        parser.add_argument(name, type=kind)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        train, test = args.folder / "train.csv", args.folder / "test.csv"
        task = Task(train, test, args.label, args.objective, args.threads, args.trainer, Path(scratch))
        trained = CONTENDERS[args.contender](task)
        scores = score(task, trained.predictions)
    print(json.dumps({"seconds": trained.seconds, "mebibytes": trained.mebibytes, "scores": scores}))


if __name__ == "__main__":
    main()
