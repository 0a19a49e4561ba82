"""Shows that the GPU gives the CPU's model, and that compute-sanitizer has no objection."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from gpu.datasets import Dataset
from gpu.runner import RunError, Runner

Check = tuple[str, Callable[[], str]]

LOGISTIC = "--label=label --objective=binary:logistic"
CASES = {
    "deep": f"{LOGISTIC} --param=max_depth=10",
    "sampled categories": f"{LOGISTIC} --text=state --text=postcode --param=subsample=0.7 --param=colsample_bynode=0.5",
    "constraints": f"{LOGISTIC} --param=monotone_constraints=score:-1,ltv:1 --param=alpha=1 --param=max_delta_step=2",
    "early stopping": f"{LOGISTIC} --text=seller --early-stopping-rounds=2 --param=eta=0.9",
    "two workers": f"{LOGISTIC} --workers=2",
    "lossguide": "--label=rate --weight=borrowers --param=grow_policy=lossguide --param=max_leaves=60",
    "absolute error": "--label=ltv --objective=reg:absoluteerror --text=metro --param=max_bin=65536",
    "poisson": "--label=months_late --objective=count:poisson --param=max_bin=1024",
    "multiclass": "--label=purpose --objective=multi:softprob --text=seller --param=eval_metric=auc,merror,mlogloss",
    "quantile": "--label=rate --objective=reg:quantileerror --param=quantile_alpha=0.9",
    "pseudo-Huber": "--label=rate --objective=reg:pseudohubererror",
    "tweedie": "--label=deferred --objective=reg:tweedie",
    "gamma": "--label=amount --objective=reg:gamma --param=eval_metric=gamma-nloglik,gamma-deviance",
    "ranking": "--label=months_late --objective=rank:pairwise --group=postcode",
    # Sums that overflow shared memory, alone and together.
    "uneven weights": f"{LOGISTIC} --weight=uneven --param=eval_metric=auc,aucpr,error,rmse,mae,logloss",
}
LIMITS = {
    "Pascal's shared memory": "GPUPLAN_GPU_SHARED_KIB=48",
    "a T4's shared memory": "GPUPLAN_GPU_SHARED_KIB=64",
    "bins in host memory": "GPUPLAN_GPU_BINS_MIB=0",
}
SANITIZER_TOOLS = ["memcheck", "racecheck", "synccheck", "initcheck"]
# Just enough for a feature too wide for shared memory.
SMALL = Dataset(24_001, "gaps")


def smoke(runner: Runner) -> str:
    runner.train(["--device=cuda", f"--data={SMALL.write(runner.cache)}", "--rounds=1", *LOGISTIC.split()])
    return "ok"


def same_model(runner: Runner, arguments: Sequence[str], under: Sequence[str] = ()) -> str:
    results = {}
    for device in ("cuda", "cpu"):
        metrics = runner.train([f"--device={device}", *arguments], under).summary["metrics"]
        results[device] = (runner.model.read_bytes(), metrics)
    if results["cuda"] == results["cpu"]:
        return "ok"
    folder = Path(tempfile.mkdtemp(prefix="mismatch-", dir=runner.evidence))
    for device, (model, _) in results.items():
        (folder / f"{device}.json").write_bytes(model)
    raise RunError(f"the model or its metrics differ from the CPU's; both models are in {folder}")


def models(runner: Runner, rows: int, rounds: int) -> Iterator[Check]:
    data, held_out = (Dataset(rows, "gaps", seed=seed).write(runner.cache) for seed in (1, 2))
    common = [f"--data={data}", f"--eval={held_out}", f"--rounds={rounds}"]
    for name, case in CASES.items():
        yield f"same model, {name}", partial(same_model, runner, [*common, *case.split()])
    for name, limit in LIMITS.items():
        yield f"same model, {name}", partial(same_model, runner, [*common, *LOGISTIC.split()], ["env", limit])


def sanitize(runner: Runner, tool: str) -> str:
    search_path = os.pathsep.join([*os.get_exec_path(), "/usr/local/cuda/bin"])
    if not (sanitizer := shutil.which("compute-sanitizer", path=search_path)):
        return "skipped: compute-sanitizer is not installed"
    under = [sanitizer, f"--tool={tool}", "--error-exitcode=9", "--print-limit=5"]
    data = SMALL.write(runner.cache)
    # Between them, these launch every kernel, and overflow shared memory.
    for case in ("sampled categories", "absolute error", "uneven weights"):
        arguments = f"--device=cuda --rounds=1 --param=max_depth=3 {CASES[case]}".split()
        try:
            runner.train([f"--data={data}", f"--eval={data}", *arguments], under)
        except RunError as error:
            if "Device not supported" not in str(error):
                raise
            return "skipped: compute-sanitizer does not support this device"
    return "ok"


def sanitizers(runner: Runner) -> Iterator[Check]:
    for tool in SANITIZER_TOOLS:
        yield f"compute-sanitizer {tool}", partial(sanitize, runner, tool)
