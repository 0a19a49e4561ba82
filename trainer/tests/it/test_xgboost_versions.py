"""Models go both ways between the trainer and several releases of XGBoost. It is run as test_peers.py is."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb
from test_peers import TEXT, assert_close, run

RELEASE = tuple(int(part) for part in xgb.__version__.split(".")[:2])
OBJECTIVES = {
    "binary:logistic": "late",
    "reg:logistic": "late",
    "multi:softprob": "day",
    "multi:softmax": "day",
    "reg:squarederror": "distance",
    "reg:absoluteerror": "distance",
    "reg:quantileerror": "distance",
    "reg:pseudohubererror": "distance",
    "count:poisson": "distance",
    "reg:tweedie": "distance",
    "reg:gamma": "distance",
    "rank:ndcg": "late",
    "rank:pairwise": "late",
}


def in_each_release(function):
    releases = sorted(Path(os.environ["GPUPLAN_BED_XGBOOST"]).glob("[0-9]*"))
    assert len(releases) >= 4
    for release in releases:
        command = [sys.executable, "-B", __file__, sys.argv[1], function.__name__, release.name]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(release), "OMP_NUM_THREADS": "1"}, check=True)


def rows():
    frame = pd.read_csv("train.csv", nrows=1500)
    # Classes of unequal sizes, so that their base scores differ.
    return frame.assign(day=frame.day**2 // 400, distance=frame.distance / 100)


def numbers(frame, label, **options):
    features = frame.drop(columns=[*TEXT, "late", "day", "distance"])
    return xgb.DMatrix(features.to_numpy(), frame[label].to_numpy(), feature_names=list(features), **options)


def our_predictions(model, objective, *options):
    run("predict", f"--model={model}", "--data=rows.csv", "--out=out.csv", *options)
    output = pd.read_csv("out.csv")
    return (output.filter(like="probability_") if objective == "multi:softprob" else output.prediction).to_numpy()


def every_release_predicts_the_same_or_refuses():
    frame = rows()
    frame.to_csv("rows.csv", index=False)
    features = [f"--feature={name}" for name in numbers(frame, "late").feature_names]
    for objective, label in OBJECTIVES.items():
        options = ["--data=rows.csv", f"--label={label}", f"--objective={objective}", "--rounds=4"]
        options += ["--group=dest"] if objective.startswith("rank") else []
        for ending, chosen in ((".json", features), (".ubj", features), ("-text.json", ["--feature=carrier"])):
            run("train", f"--model={objective}{ending}", *options, *chosen)
            np.save(objective + ending, our_predictions(objective + ending, objective))
    run("train", "--model=text.ubj", "--data=rows.csv", "--label=distance", "--feature=dest", "--rounds=4")
    np.save("text.ubj", our_predictions("text.ubj", ""))
    in_each_release(predict_with_ours)


def refusal(model):
    try:
        xgb.Booster(model_file=model).save_config()
    except xgb.core.XGBoostError as error:
        return str(error)
    raise AssertionError(f"XGBoost {xgb.__version__} took {model}")


def predict_with_ours():
    assert xgb.__version__ == sys.argv[3]
    frame = rows()
    for objective in OBJECTIVES:
        for name in (f"{objective}.json", f"{objective}.ubj"):
            if objective == "reg:quantileerror" and RELEASE < (2, 0):
                assert "Unknown objective" in refusal(name)
            else:
                theirs = xgb.Booster(model_file=name).predict(numbers(frame, "late"))
                assert_close(np.load(f"{name}.npy"), theirs, (xgb.__version__, name))

    # Without the first names, the frame's codes are not the model's.
    chosen = ((frame.carrier > "B6") & (frame.dest > "C")).to_numpy()
    for name in ["text.ubj", *(f"{objective}-text.json" for objective in OBJECTIVES)]:
        if RELEASE < (3, 1):
            assert any(reason in refusal(name) for reason in ("need XGBoost 3.1 or later", "Unknown objective"))
        else:
            booster = xgb.Booster(model_file=name)
            own = frame[chosen].astype(dict.fromkeys(TEXT, "category"))[booster.feature_names]
            assert_close(np.load(f"{name}.npy")[chosen], booster.inplace_predict(own), (xgb.__version__, name))


def we_read_every_releases_models():
    rows().to_csv("rows.csv", index=False)
    in_each_release(predict_with_theirs)


def predict_with_theirs():
    frame = rows()
    for objective, label in OBJECTIVES.items():
        if objective == "reg:quantileerror" and RELEASE < (2, 0):
            continue
        params = {"objective": objective, "quantile_alpha": 0.8, "verbosity": 0}
        params |= {"num_class": 3} if objective.startswith("multi") else {}
        data = numbers(frame, label, qid=np.arange(len(frame)) // 50 if objective.startswith("rank") else None)
        booster = xgb.train(params, data, 3)
        for name in ("m.json", "m.ubj"):
            booster.save_model(name)
            assert_close(our_predictions(name, objective), booster.predict(data), (xgb.__version__, objective, name))

    training, held_out = numbers(frame[:700], "day"), numbers(frame[700:], "day")
    params = {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2, "eta": 1, "subsample": 0.5}
    booster = xgb.train(params, training, 99, evals=[(held_out, "e")], early_stopping_rounds=3, verbose_eval=False)
    assert booster.best_iteration + 1 < booster.num_boosted_rounds()
    booster.save_model("m.json")
    best = booster.predict(numbers(frame, "day"), iteration_range=(0, booster.best_iteration + 1))
    assert_close(our_predictions("m.json", "multi:softprob"), best, (xgb.__version__, "best_iteration"))

    # Continued with a step too small to matter, it must predict as it did.
    options = ["--data=rows.csv", "--label=day", "--objective=multi:softprob", "--rounds=1", "--param=eta=1e-9"]
    run("train", "--init-model=m.json", "--model=more.json", *options)
    assert_close(xgb.Booster(model_file="more.json").predict(numbers(frame, "day")), best, "init_model")

    codes = frame.dest.astype("category").cat.codes.to_numpy()[:, None].astype(float)
    label = frame.distance.to_numpy()
    data = xgb.DMatrix(codes, label, feature_names=["dest"], feature_types=["c"], enable_categorical=True)
    booster = xgb.train({"tree_method": "hist"}, data, 3)
    pd.DataFrame({"dest": codes[:, 0]}).to_csv("codes.csv", index=False)
    for name in ("m.json", "m.ubj"):
        booster.save_model(name)
        options = ["predict", f"--model={name}", "--data=codes.csv", "--out=out.csv", "--format=json"]
        assert "no names for the categories of `dest`" in run(*options, expect=[1]).stderr
        assert json.loads(run(*options, "--category-codes").stdout)["rows"] == len(frame)
        assert_close(pd.read_csv("out.csv").prediction, booster.predict(data), (xgb.__version__, "codes"))


if __name__ == "__main__":
    globals()[sys.argv[2]]()
