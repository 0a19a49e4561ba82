"""Runs one library on one table, from CSV to a saved model and from CSV to CSV, and prints its figures as JSON.

The peers get the quickest ordinary route: pyarrow's CSV reader and writer, one float32 matrix, and no charge for
starting Python or for imports. gpuplan is charged for its whole process.
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import hessboost
import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import xgboost
from numpy.typing import NDArray

ROUNDS = 100
SETTINGS: dict[str, dict[str, Any]] = {
    "plain": {"eta": 0.1, "max_depth": 8},
    "sampled": {"eta": 0.1, "max_depth": 8, "subsample": 0.8, "colsample_bytree": 0.8},
    "lossguide": {"eta": 0.1, "max_depth": 0, "grow_policy": "lossguide", "max_leaves": 255},
}
Array = NDArray[Any]
# Loads the saved model, and predicts for some rows.
Predict = Callable[[Array], Array]


@dataclass
class Task:
    train: Path
    test: Path
    label: str
    objective: str
    params: dict[str, Any]
    threads: int
    trainer: Path
    scratch: Path


@dataclass
class Trained:
    seconds: float
    mebibytes: float
    # Without a peer's reading, whose peak is often the higher.
    fit_mebibytes: float
    # From a file of rows to a file of predictions.
    predict: Callable[[Path, Path], object]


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


def train_peer(fit: Callable[[Task, Array, Array], Predict], task: Task) -> Trained:
    pa.set_cpu_count(task.threads)
    categories: dict[str, Any] = {}
    resident, start = memory("VmRSS"), time.perf_counter()
    features, labels = read(task.train, task.label, categories)
    pa.default_memory_pool().release_unused()
    read_peak = memory("VmHWM") - resident
    # Resets the peak.
    Path("/proc/self/clear_refs").write_text("5")
    predict = fit(task, features, labels)
    seconds, fit_peak = time.perf_counter() - start, memory("VmHWM") - resident

    def predict_file(data: Path, out: Path) -> None:
        predictions = predict(read(data, task.label, categories)[0])
        columns = predictions.reshape(len(predictions), -1).T
        pyarrow.csv.write_csv(pa.table({f"output_{index}": column for index, column in enumerate(columns)}), out)

    return Trained(seconds, max(read_peak, fit_peak), fit_peak, predict_file)


def classes(task: Task, labels: Array) -> dict[str, int]:
    return {"num_class": int(labels.max()) + 1} if task.objective == "multi:softprob" else {}


def xgboost_params(task: Task, labels: Array) -> dict[str, Any]:
    running = {"objective": task.objective, "tree_method": "hist", "nthread": task.threads}
    return task.params | classes(task, labels) | running


def fit_xgboost(task: Task, features: Array, labels: Array) -> Predict:
    data, model = xgboost.QuantileDMatrix(features, labels, nthread=task.threads), task.scratch / "model.json"
    xgboost.train(xgboost_params(task, labels), data, ROUNDS).save_model(model)
    return lambda rows: np.asarray(xgboost.Booster({"nthread": task.threads}, model_file=model).inplace_predict(rows))


def fit_hessboost(task: Task, features: Array, labels: Array) -> Predict:
    features.setflags(write=False)
    data, model = hessboost.DMatrix(features, labels, copy=False), task.scratch / "model.json"
    hessboost.train(xgboost_params(task, labels), data, ROUNDS).save_model(model)
    return lambda rows: np.asarray(hessboost.Booster(model_file=model).predict(rows))


def fit_lightgbm(task: Task, features: Array, labels: Array) -> Predict:
    objectives = {"binary:logistic": "binary", "reg:squarederror": "regression", "multi:softprob": "multiclass"}
    params = {"objective": objectives[task.objective], "bagging_freq": int("subsample" in task.params)}
    params |= {name: value for name, value in task.params.items() if name not in ("grow_policy", "max_leaves")}
    params["num_leaves"] = task.params.get("max_leaves", 2 ** task.params["max_depth"])
    xgboost_defaults = {"lambda_l2": 1, "min_sum_hessian_in_leaf": 1, "min_data_in_leaf": 1, "max_bin": 255}
    running = {"num_threads": task.threads, "verbosity": -1}
    data, model = lightgbm.Dataset(features, labels), task.scratch / "model.txt"
    lightgbm.train(params | xgboost_defaults | classes(task, labels) | running, data, ROUNDS).save_model(model)
    return lambda rows: np.asarray(lightgbm.Booster(model_file=model).predict(rows, num_threads=task.threads))


def train_gpuplan(task: Task) -> Trained:
    peak, common = task.scratch / "peak", [f"--model={task.scratch}/model.json", f"--threads={task.threads}"]
    train = [f"--data={task.train}", f"--label={task.label}", f"--objective={task.objective}", f"--rounds={ROUNDS}"]
    train += [f"--param={name}={value}" for name, value in task.params.items()]
    # Through GNU time, because a direct child would inherit this process's peak memory.
    timed = ["time", "--format=%M", f"--output={peak}", str(task.trainer)]
    start = time.perf_counter()
    subprocess.run([*timed, "train", "--device=cpu", *common, *train], check=True, capture_output=True)
    seconds = time.perf_counter() - start

    def predict_file(data: Path, out: Path) -> None:
        command = [str(task.trainer), "predict", *common, f"--data={data}", f"--out={out}"]
        subprocess.run(command, check=True, capture_output=True)

    mebibytes = int(peak.read_text()) / 1024
    return Trained(seconds, mebibytes, mebibytes, predict_file)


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
    "XGBoost": partial(train_peer, fit_xgboost),
    "LightGBM": partial(train_peer, fit_lightgbm),
    "hessboost": partial(train_peer, fit_hessboost),
}


def measure(contender: str, task: Task) -> dict[str, Any]:
    trained, out = CONTENDERS[contender](task), task.scratch / "out.csv"
    start = time.perf_counter()
    trained.predict(task.train, out)
    predict_seconds = time.perf_counter() - start

    trained.predict(task.test, out)
    output = pd.read_csv(out).drop(columns="prediction" if task.objective == "multi:softprob" else [], errors="ignore")
    scores = score(task, output.to_numpy().squeeze())
    peaks = [trained.mebibytes, trained.fit_mebibytes]
    return {"train": trained.seconds, "predict": predict_seconds, "mebibytes": peaks, "scores": scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contender", choices=CONTENDERS)
    parser.add_argument("setting", choices=SETTINGS)
    for name, kind in {"folder": Path, "label": str, "objective": str, "threads": int, "trainer": Path}.items():
        parser.add_argument(name, type=kind)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        files, params = (args.folder / "train.csv", args.folder / "test.csv"), SETTINGS[args.setting]
        task = Task(*files, args.label, args.objective, params, args.threads, args.trainer, Path(scratch))
        print(json.dumps(measure(args.contender, task)))


if __name__ == "__main__":
    main()
