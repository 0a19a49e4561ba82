"""test_peers.py TRAINER FUNCTION, in a folder that holds the flights data. peers.rs runs each function as a test."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb

TEXT = ["carrier", "origin", "dest"]
TASKS = [
    ("binary:logistic", "late", "auc,aucpr,logloss,error,rmse,mae"),
    ("reg:squarederror", "distance", "rmse,mae"),
    ("reg:absoluteerror", "distance", "mae"),
    ("count:poisson", "day", "poisson-nloglik"),
    ("multi:softprob", "month", "mlogloss,merror,auc"),
    ("reg:logistic", "late", "rmse,logloss"),
    ("reg:pseudohubererror", "day", "mphe"),
    ("reg:tweedie", "day", "tweedie-nloglik@1.5,tweedie-nloglik@1.2"),
    ("reg:gamma", "distance", "gamma-deviance,gamma-nloglik"),
]


def run(*arguments, expect=(0,)):
    finished = subprocess.run([sys.argv[1], *arguments], capture_output=True, text=True)
    assert finished.returncode in expect and "panicked" not in finished.stderr, finished.stderr
    return finished


def train(data, label, *options, rounds=8, **params):
    options += tuple(f"--param={name}={value}" for name, value in params.items())
    fixed = ["--model=model.json", "--format=json", f"--rounds={rounds}"]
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
    for objective, label, _ in [*TASKS, ("binary:logitraw", "late", "")]:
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
        "reg:tweedie": random.poisson(np.exp(signal / 3)) * random.uniform(1, 2, len(frame)),
        "reg:gamma": np.exp(signal / 3),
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
        shared = {"multi:softprob": {"num_class": 3}, "reg:gamma": {"max_delta_step": 0}}.get(objective, {})
        for variation in variations + own:
            params = {"max_depth": 3} | shared | variation
            train("t.csv", "y", f"--objective={objective}", "--weight=w", **params)
            theirs = xgb.train({"objective": objective, "nthread": 1, **params}, rows, 8).predict(rows)
            assert_close(predict("t.csv"), theirs, (objective, variation), 1e-4)


def objectives_are_within_three_percent_of_xgboost():
    """Both are measured by XGBoost's metric, which ours has to equal. A query is a day's flights."""
    training, test = (pd.read_csv(name).drop(columns=TEXT).dropna() for name in ("train.csv", "test.csv"))
    for frame, name in ((training, "train.csv"), (test, "test.csv")):
        frame["query"] = frame.month * 31 + frame.day
        frame["grade"] = frame.pop("late") + (frame.distance > 1500) * 2
        frame.to_csv(name, index=False)
    tasks = [
        ("reg:quantileerror", "wind_speed", "quantile", {"quantile_alpha": 0.9}),
        ("reg:quantileerror", "distance", "quantile", {"quantile_alpha": 0.2}),
        ("reg:pseudohubererror", "wind_speed", "mphe", {"huber_slope": 10}),
        ("reg:tweedie", "wind_speed", "tweedie-nloglik@1.3", {"tweedie_variance_power": 1.3}),
        ("reg:gamma", "distance", "gamma-deviance", {}),
        ("rank:ndcg", "grade", "ndcg@32", {}),
        ("rank:ndcg", "grade", "ndcg@5", {"lambdarank_num_pair_per_sample": 5}),
        ("rank:pairwise", "grade", "ndcg@32", {}),
    ]
    for objective, label, metric, params in tasks:
        ranks = objective.startswith("rank")
        unused = ["query", "distance" if ranks else "grade"]

        def rows(frame, label=label, ranks=ranks, unused=unused):
            frame = frame.sort_values("query", kind="stable")
            return matrix(frame.drop(columns=unused), label, qid=frame["query"] if ranks else None)

        def score(booster, metric=metric, params=params, rows=rows):
            booster.set_param({"eval_metric": metric, **params})
            return float(booster.eval(rows(test)).split(":")[-1])

        group = ["--group=query"] if ranks else []
        options = [f"--objective={objective}", "--eval=test.csv", *group, *(f"--exclude={name}" for name in unused)]
        ours = train("train.csv", label, *options, rounds=60, eta=0.1, **params)["metrics"][metric]
        assert_close(ours, score(xgb.Booster(model_file="model.json")), objective)
        predicted = run("predict", "--model=model.json", "--data=test.csv", "--out=p", f"--label={label}", *group)
        assert f"{ours:.5f}" in predicted.stdout, predicted.stdout
        theirs = score(xgb.train({"objective": objective, "eta": 0.1, **params}, rows(training), 60))
        assert ours >= 0.97 * theirs if ranks else ours <= 1.03 * theirs, (objective, ours, theirs)

    # Its `map` takes only labels of 0 and 1.
    test["grade"] %= 2
    test.to_csv("test.csv", index=False)
    for metric in ("map", "map@3", "ndcg"):
        ours = train("train.csv", label, *options, eval_metric=metric)["metrics"][metric]
        assert_close(ours, score(xgb.Booster(model_file="model.json"), metric), metric)


def contributions_are_xgboosts_shap_values():
    training, test = frames()
    test = test[:300]
    test.to_csv("test.csv", index=False)

    def check(label, context):
        run("predict", "--model=model.json", "--data=test.csv", "--out=out.csv", "--contributions")
        ours = pd.read_csv("out.csv").filter(like="contribution_")
        theirs = xgb.Booster(model_file="model.json").predict(matrix(test, label), pred_contribs=True)
        np.testing.assert_allclose(ours.to_numpy(), theirs.reshape(len(test), -1), rtol=0, atol=1e-4, err_msg=context)
        return ours

    summary = train("train.csv", "late", "--objective=binary:logistic", "--eval=test.csv", rounds=40, max_depth=8)
    ours = check("late", "logistic")
    assert list(ours) == [f"contribution_{name}" for name in [*test.columns.drop("late"), "bias"]]
    assert summary["contributions"]["rows"] == len(test)
    for name, mean in summary["contributions"]["mean_absolute"].items():
        assert_close(mean, ours[f"contribution_{name}"].abs().mean(), name, 1e-4)

    train("train.csv", "month", "--objective=multi:softprob", rounds=2)
    assert list(check("month", "softprob"))[16:18] == ["contribution_0_bias", "contribution_1_day"]
    train("train.csv", "day", "--objective=count:poisson", rounds=3, max_depth=0, subsample=0.5)
    check("day", "deep")
    xgb.train({"objective": "binary:logistic"}, matrix(training, "late"), 10).save_model("model.json")
    check("late", "theirs")


if __name__ == "__main__":
    globals()[sys.argv[2]]()
