"""Trains XGBoost on the GPU, from a folder of files to a saved model, and prints its times as JSON.

It gets the quickest route that needs no RAPIDS: pyarrow reads on all cores, and CuPy joins the columns on the GPU, so
that XGBoost finds its bins there too. It is not charged for starting Python, for imports or for exiting.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import cupy
import pandas
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import xgboost

CSV_BLOCK_BYTES = 16 << 20


def read(folder: str, label: str) -> tuple[Any, Any, list[str]]:
    is_csv = any(Path(folder).glob("*.csv"))
    csv = pyarrow.dataset.CsvFileFormat(read_options=pyarrow.csv.ReadOptions(block_size=CSV_BLOCK_BYTES))
    files = pyarrow.dataset.dataset(folder, format=csv if is_csv else "parquet")
    names = [name for name in files.schema.names if name != label]
    # Narrowed as they are read, on all cores.
    narrowed = {name: pyarrow.dataset.field(name).cast(pa.float32(), safe=False) for name in [*names, label]}
    table = files.to_table(columns=narrowed, batch_size=1 << 20, fragment_readahead=pa.cpu_count())
    columns = cupy.empty((table.num_columns, table.num_rows), cupy.float32)
    for column, values in zip(columns, table.columns, strict=True):
        row = 0
        for chunk in values.chunks:
            column[row : row + len(chunk)].set(chunk.to_numpy(zero_copy_only=False))
            row += len(chunk)
    return columns[:-1].T, columns[-1], names


def score(task: dict[str, Any], kinds: dict[str, Any]) -> dict[str, float]:
    """One library scores both models, on rows that neither has seen."""
    features, labels, names = read(task["test"], task["label"])
    rows = pandas.DataFrame(cupy.asnumpy(features), columns=names)
    scores = {}
    for trainer, path in {"gpuplan": task["rival"], "XGBoost": task["model"]}.items():
        model = xgboost.Booster(model_file=path)
        model.set_param("eval_metric", task["score"])
        if trainer == "gpuplan":
            # Its categories are names, where the other model's are codes.
            named = rows.astype(dict.fromkeys(task["text"], int)).astype(dict.fromkeys(task["text"], str))
            frame = named.astype(dict.fromkeys(task["text"], "category"))
            data = xgboost.DMatrix(frame, cupy.asnumpy(labels), enable_categorical=True)
        else:
            data = xgboost.DMatrix(rows.to_numpy(), cupy.asnumpy(labels), **kinds)
        scores[trainer] = float(model.eval(data).rpartition(":")[2])
    return scores


def main(task: dict[str, Any]) -> None:
    start = time.perf_counter()
    features, labels, names = read(task["data"], task["label"])
    watched = read(task["eval"], task["label"])[:2] if task["eval"] else None
    read_at = time.perf_counter()

    kinds = {"feature_types": ["c" if name in task["text"] else "q" for name in names], "enable_categorical": True}
    data = xgboost.QuantileDMatrix(features, labels, **kinds)
    evals = [(xgboost.QuantileDMatrix(*watched, ref=data, **kinds), "eval")] if watched else []
    binned_at = time.perf_counter()

    params = {"device": "cuda", "tree_method": "hist", **task["params"]}
    patience = task["rounds"] if watched else None
    booster = xgboost.train(
        params, data, task["rounds"], evals=evals, early_stopping_rounds=patience, verbose_eval=False
    )
    trained_at = time.perf_counter()
    booster.save_model(task["model"])
    saved_at = time.perf_counter()

    if not json.loads(booster.save_config())["learner"]["generic_param"]["device"].startswith("cuda"):
        sys.exit("XGBoost fell back to the CPU")
    seconds = {"load": read_at - start, "bin": binned_at - read_at, "train": trained_at - binned_at}
    summary = {"seconds": {"total": saved_at - start, **seconds}, "version": xgboost.__version__}
    print(json.dumps(summary | ({"scores": score(task, kinds)} if task["scored"] else {})))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
