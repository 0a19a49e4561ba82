"""test_peers.py TRAINER FUNCTION, in a folder that holds the flights data. peers.rs runs each function as a test."""

import datetime
import decimal
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xgboost as xgb

TEXT = ["carrier", "origin", "dest"]
TASKS = [
    ("binary:logistic", "late", "auc,aucpr,logloss,error,rmse,mae"),
    ("reg:squarederror", "distance", "rmse,mae"),
    ("reg:absoluteerror", "distance", "mae"),
    ("count:poisson", "day", "poisson-nloglik"),
    ("multi:softprob", "month", "mlogloss,merror,auc"),
]


def run(*arguments, expect=(0,)):
    finished = subprocess.run([sys.argv[1], *arguments], capture_output=True, text=True)
    assert finished.returncode in expect and "panicked" not in finished.stderr, finished.stderr
    return finished


def train(data, label, *options, **params):
    options += tuple(f"--param={name}={value}" for name, value in params.items())
    fixed = ["--model=model.json", "--format=json", "--rounds=8"]
    return json.loads(run("train", f"--data={data}", f"--label={label}", *fixed, *options).stdout)


def model_of(data, *options):
    train(data, "late", "--objective=binary:logistic", *options)
    return Path("model.json").read_text()


def predict(data, *options):
    run("predict", "--model=model.json", f"--data={data}", "--out=out.csv", *options)
    output = pd.read_csv("out.csv")
    probabilities = output.filter(like="probability_")
    return probabilities.to_numpy() if len(probabilities.columns) else output.prediction.to_numpy()


def assert_close(ours, theirs, context, tolerance=1e-5):
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, err_msg=str(context))


def frames():
    """The evaluation rows have fewer categories, so their codes differ and XGBoost has to go by the names."""
    training, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
    test = test[test.dest.isin(training.dest) & test.carrier.isin(training.carrier) & (test.carrier != "AA")].copy()
    test.loc[test.index[::9], "dest"] = None
    training["month"] -= 1
    test["month"] -= 1
    training.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    return (frame.astype(dict.fromkeys(TEXT, "category")) for frame in (training, test))


def matrix(frame, label, **options):
    return xgb.DMatrix(frame.drop(columns=label), frame[label], enable_categorical=True, **options)


def xgboost_predicts_the_same_with_our_models():
    _, test = frames()
    for objective, label, metrics in TASKS:
        summary = train("train.csv", label, f"--objective={objective}", "--eval=test.csv", eval_metric=metrics)
        booster = xgb.Booster(model_file="model.json")
        assert_close(predict("test.csv"), booster.predict(matrix(test, label)), objective)
        booster.set_param([("eval_metric", metric) for metric in metrics.split(",")])
        theirs = dict(entry.removeprefix("eval-").split(":") for entry in booster.eval(matrix(test, label)).split()[1:])
        for name, value in summary["metrics"].items():
            assert_close(value, float(theirs[name]), name)
        gains = booster.get_score(importance_type="total_gain")
        for name, share in summary["importance"].items():
            assert_close(share, gains.get(name, 0) / sum(gains.values()), name, 1e-4)

    train("train.csv", "late", "--objective=binary:logistic", missing=0)
    booster = xgb.Booster(model_file="model.json")
    without_zeros = test.drop(columns="late").replace({name: {0: np.nan} for name in test if name not in TEXT})
    assert_close(predict("test.csv"), booster.inplace_predict(without_zeros), "missing=0")


def we_predict_the_same_with_xgboosts_models():
    training, test = frames()
    for frame in (training, test):
        frame["origin"] = frame.origin.cat.rename_categories({"JFK": "NA"})
        frame["sched_dep_time"] = (frame.sched_dep_time // 100).astype("category")
    test = test[test.sched_dep_time.isin(training.sched_dep_time)]
    test.to_csv("test.csv", index=False)
    others = [("reg:gamma", "distance", ""), ("reg:logistic", "late", ""), ("binary:logitraw", "late", "")]
    for objective, label, _ in TASKS + others:
        params = {"objective": objective, "num_parallel_tree": 2, "subsample": 0.8}
        params |= {"num_class": 12} if label == "month" else {}
        booster = xgb.train(params, matrix(training, label), 3)
        booster.save_model("model.json")
        assert_close(predict("test.csv"), booster.predict(matrix(test, label)), objective)

    # Without names, and with the deleted nodes that pruning leaves.
    numbers = training.drop(columns=[*TEXT, "sched_dep_time"])
    rows = xgb.DMatrix(numbers.drop(columns="late").to_numpy(), numbers.late)
    booster = xgb.train({"tree_method": "exact", "gamma": 1}, rows, 3)
    booster.save_model("model.json")
    numbers.to_csv("numbers.csv", index=False)
    assert_close(predict("numbers.csv", "--keep=late"), booster.predict(rows), "unnamed")


def parameters_mean_what_they_do_in_xgboost():
    """With a bin for every value and no sampling, both grow the same trees."""
    random = np.random.default_rng(1)
    frame = pd.DataFrame(random.integers(0, 40, (4000, 4)).astype(float), columns=list("abcd"))
    signal = (frame.a / 15 - frame.b * frame.c / 500 + random.normal(size=len(frame))).to_numpy()
    frame.loc[::6, "d"] = np.nan
    frame["w"] = random.uniform(0.5, 2, len(frame))
    labels = {
        "reg:squarederror": signal,
        "binary:logistic": (signal > 1) * 1,
        "count:poisson": random.poisson(np.exp(signal / 3)),
        "multi:softprob": np.digitize(signal, [0, 1]),
    }
    variations = [
        {},
        {"eta": 0.7, "lambda": 30},
        {"gamma": 6},
        {"min_child_weight": 150},
        {"max_delta_step": 0.3},
        {"base_score": 0.4},
        {"max_leaves": 6},
        {"max_leaves": 9, "max_depth": 0, "grow_policy": "lossguide"},
        {"monotone_constraints": "(1,1,-1,0)"},
    ]
    for objective, label in labels.items():
        frame.assign(y=label).to_csv("t.csv", index=False)
        rows = xgb.DMatrix(frame.drop(columns="w"), label, weight=frame.w)
        own = [{"scale_pos_weight": 3, "base_score": 0.5}] if objective == "binary:logistic" else []
        # Under a `max_delta_step`, which is Poisson's default, XGBoost's gain departs from the penalised loss.
        own += [] if objective == "count:poisson" else [{"alpha": 8}]
        for variation in variations + own:
            params = {"max_depth": 3} | ({"num_class": 3} if objective == "multi:softprob" else {}) | variation
            train("t.csv", "y", f"--objective={objective}", "--weight=w", **params)
            theirs = xgb.train({"objective": objective, "nthread": 1, **params}, rows, 8).predict(rows)
            assert_close(predict("t.csv"), theirs, (objective, variation), 1e-4)


def parquet_gives_the_same_model_as_csv():
    expected = model_of("train.csv")
    frame = pd.read_csv("train.csv")
    for codec in ["none", "snappy", "gzip", "zstd", "lz4"]:
        frame.to_parquet("t.parquet", compression=codec, row_group_size=5000)
        assert model_of("t.parquet") == expected, codec

    narrow = frame.astype({"month": "uint8", "temp": "float32", "wind_dir": "Int16", "dest": "category", "late": bool})
    narrow.set_axis(frame.index[::-1].to_list()).to_parquet("t.parquet", data_page_version="2.0")
    assert model_of("t.parquet") == expected
    assert np.array_equal(predict("t.parquet"), predict("train.csv"))

    frame.assign(nested=[[1, 2]] * len(frame)).iloc[:, [17, *range(17)]].to_parquet("t.parquet")
    assert model_of("t.parquet", "--exclude=nested") == expected
    assert "`nested` holds lists" in run("train", "--data=t.parquet", "--label=late", "--model=m", expect=[1]).stderr

    frame.to_parquet("by-origin", partition_cols=["origin"])
    in_order = frame.sort_values("origin", kind="stable")
    in_order[[*frame.columns.drop("origin"), "origin"]].to_csv("sorted.csv", index=False)
    assert model_of("by-origin") == model_of("sorted.csv")

    frame.loc[7000, "temp"] = np.inf
    frame.to_parquet("t.parquet", row_group_size=5000)
    refusal = run("train", "--data=t.parquet", "--label=late", "--model=m", expect=[1]).stderr
    assert "t.parquet, row 7001, column `temp`: the value is infinite" in refusal


def row_groups_of_any_size_keep_their_order_and_their_first_error():
    # With 300 columns a batch has about 3,500 rows, so the larger groups are read in slices.
    frame = pd.DataFrame(np.random.default_rng(1).integers(9, size=(20_000, 300)), dtype=float).add_prefix("x")
    frame.to_csv("t.csv", index=False)
    options = ["--label=x0", "--rounds=1", "--param=subsample=0.5", "--model=m"]
    run("train", "--data=t.csv", *options)
    expected = Path("m").read_bytes()

    def write_parts():
        Path("parts").mkdir(exist_ok=True)
        for start, end, group in [(0, 900, 200), (900, 16_000, 11_000), (16_000, 20_000, 4000)]:
            frame[start:end].to_parquet(f"parts/{start:05}", row_group_size=group, index=False)

    write_parts()
    for threads in (1, 2, 7):
        run("train", "--data=parts", f"--threads={threads}", *options)
        assert Path("m").read_bytes() == expected, threads

    frame.loc[5000, "x0"], frame.loc[9000, "x299"], frame.loc[16_000, "x1"] = np.nan, np.inf, np.inf
    for first_error in ("row 4101, column `x0`: the label is missing", "row 8101, column `x299`: the value is inf"):
        write_parts()
        for threads in (1, 2, 7):
            refusal = run("train", "--data=parts", f"--threads={threads}", *options, expect=[1]).stderr
            assert f"00900, {first_error}" in refusal, refusal
        frame.loc[5000, "x0"] = 1


def parquet_types_read_as_their_text():
    moment = datetime.datetime(1969, 7, 20, 20, 17, 40)
    columns = {
        "big": (pa.uint64(), 2**64 - 1, "18446744073709551615"),
        "price": (pa.decimal128(20, 3), decimal.Decimal("-0.05"), "-0.050"),
        "half": (pa.float16(), np.float16(1.5), "1.5"),
        "flag": (pa.bool_(), True, "true"),
        "day": (pa.date32(), moment.date(), "1969-07-20"),
        "millis": (pa.timestamp("ms"), moment, "1969-07-20 20:17:40"),
        "nanos": (pa.timestamp("ns"), moment, "1969-07-20 20:17:40"),
        "code": (pa.string(), "007", "007"),
    }
    arrays = {name: pa.array([value, None], kind) for name, (kind, value, _) in columns.items()}
    for as_spark_does in (False, True):
        table = pa.table(arrays | {"y": [1, 2]})
        pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=as_spark_does)
        train("t.parquet", "y")
        assert xgb.Booster(model_file="model.json").feature_types == ["float"] * 4 + ["c"] * 3 + ["float"]
        predict("t.parquet", *(f"--keep={name}" for name in columns))
        rows = [line.split(",")[1:] for line in Path("out.csv").read_text().splitlines()[1:]]
        assert rows == [[text for *_, text in columns.values()], [""] * len(columns)], rows


def damaged_parquet_is_refused_without_a_crash():
    pd.read_csv("train.csv", nrows=60).to_parquet("t.parquet", compression="none")
    whole, random, refused = Path("t.parquet").read_bytes(), np.random.default_rng(1), 0
    for _ in range(150):
        damaged = bytearray(whole)
        for position in random.integers(len(whole), size=4):
            damaged[position] = random.integers(256)
        Path("t.parquet").write_bytes(damaged)
        refused += run("train", "--data=t.parquet", "--label=late", "--model=m", "--rounds=1", expect=[0, 1]).returncode
    assert refused > 30

    # The library's decoder trusts the lengths in this encoding.
    encoding = {"use_dictionary": False, "column_encoding": {"x": "DELTA_LENGTH_BYTE_ARRAY"}}
    table = pa.table({"x": ["<", ">"], "late": [0, 1]})
    pq.write_table(table, "t.parquet", compression="none", write_statistics=False, **encoding)
    damaged = bytearray(Path("t.parquet").read_bytes())
    first_length = damaged.index(b"\x80\x01\x04\x02\x02") + 4
    damaged[first_length] = 100
    Path("t.parquet").write_bytes(damaged)
    assert "it is damaged" in run("train", "--data=t.parquet", "--label=late", "--model=m", expect=[1]).stderr


if __name__ == "__main__":
    globals()[sys.argv[2]]()
