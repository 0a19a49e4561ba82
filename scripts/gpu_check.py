"""Checks and times gpuplan-trainer on a GPU. Needs Python 3.9 and numpy, and uses XGBoost's GPU build if it is there.

Exits with 1 if a model differs from the CPU's or compute-sanitizer objects. docs/gpu.md explains the output.
"""

from __future__ import annotations

import argparse
import ctypes
import importlib
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Table = dict[str, Array]

SHARD_ROWS = 1_000_000
LOGISTIC = "--label=label --objective=binary:logistic"
CASES = [
    f"{LOGISTIC} --param=max_depth=10",
    f"{LOGISTIC} --text=state --text=postcode --param=subsample=0.7 --param=colsample_bynode=0.5",
    f"{LOGISTIC} --param=monotone_constraints=score:-1,ltv:1 --param=alpha=1 --param=max_delta_step=2",
    "--label=rate --weight=borrowers --param=grow_policy=lossguide --param=max_depth=0 --param=max_leaves=60",
    "--label=ltv --objective=reg:absoluteerror --text=metro --param=max_bin=65536",
    "--label=months_late --objective=count:poisson --param=max_bin=1024",
    "--label=purpose --objective=multi:softprob --text=seller",
]


def mortgage(rows: int, seed: int) -> Table:
    """Synthetic loan records: 27 features, most of them skewed codes, some with gaps, and rare positives."""
    random = np.random.default_rng(seed)

    def code(levels: int, skew: float) -> Array:
        return np.asarray(np.floor(levels * random.random(rows) ** skew))

    def bell(mean: float, spread: float, step: float = 1) -> Array:
        return np.asarray(np.abs(random.normal(mean, spread, rows) / step).round() * step)

    codes = {"channel": 3, "first_home": 3, "purpose": 4, "property_type": 5, "occupancy": 3, "product": 1}
    codes |= {"relocation": 2, "modified": 2, "term": 5, "units": 4, "insurance": 4, "state": 54, "seller": 80}
    table = {name: code(levels, 3) for name, levels in codes.items()}
    table |= {"postcode": code(1000, 1), "metro": code(2000, 2), "borrowers": code(4, 2) + 1, "age": code(200, 2)}
    table |= {"score": bell(725, 55), "ltv": bell(72, 16), "dti": bell(34, 11), "rate": bell(5.6, 1.1, 0.125)}
    table |= {"amount": bell(200_000, 95_000, 1000), "balance": bell(150_000, 80_000, 0.01)}
    table |= {"first_rate": table["rate"] + table["modified"], "combined_ltv": table["ltv"] + code(20, 6)}
    table["deferred"] = table["balance"] * 0.15 * table["modified"]
    risk = (725 - table["score"]) / 60 + (table["ltv"] - 75).clip(0) / 20 + (table["dti"] - 34) / 30
    risk += table["modified"] + 0.7 * np.sin(table["age"] / 30) + 0.35 * np.sin(table["state"] * 13)
    table["months_late"] = (random.logistic(size=rows) < risk - 5) * random.geometric(0.35, rows)
    table["label"] = random.logistic(size=rows) < risk - 6 + 1.5 * table["months_late"].clip(max=5)
    for name in ("dti", "balance"):
        table[name][random.random(rows) < 0.05] = np.nan
    return {name: column.astype("<f4") for name, column in table.items()}


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def thrift(value: Any) -> tuple[int, bytes]:
    """The type and bytes of a value in Thrift's compact protocol. A dict is a struct, keyed by field number."""
    if isinstance(value, (int, np.int64)):
        return 5 if isinstance(value, int) else 6, varint(2 * int(value))
    if isinstance(value, str):
        return 8, varint(len(value)) + value.encode()
    if isinstance(value, list):
        items = [thrift(item) for item in value]
        return 9, bytes([0xF0 | items[0][0]]) + varint(len(items)) + b"".join(body for _, body in items)
    fields, previous = b"", 0
    for number, field in value.items():
        kind, body = thrift(field)
        fields, previous = fields + bytes([(number - previous) << 4 | kind]) + body, number
    return 12, fields + b"\0"


def write_parquet(path: Path, table: Table) -> None:
    """Required, plain, uncompressed floats, since formatting 50 million rows as text would take the whole time."""
    float_type, plain, run_length, long = 4, 0, 3, np.int64
    rows, chunks = len(table["label"]), []
    with path.open("wb") as file:
        file.write(b"PAR1")
        for name, column in table.items():
            start = long(file.tell())
            page = {1: rows, 2: plain, 3: run_length, 4: run_length}
            file.write(thrift({1: 0, 2: column.nbytes, 3: column.nbytes, 5: page})[1])
            file.write(column.data)
            size = file.tell() - start
            described = {1: float_type, 2: [plain], 3: [name], 4: 0, 5: long(rows), 6: size, 7: size, 9: start}
            chunks.append({2: start, 3: described})
        schema = [{4: "table", 5: len(table)}, *({1: float_type, 3: 0, 4: name} for name in table)]
        footer = thrift({1: 1, 2: schema, 3: long(rows), 4: [{1: chunks, 2: long(file.tell()), 3: long(rows)}]})[1]
        file.write(footer + struct.pack("<I", len(footer)) + b"PAR1")


def features_of(table: Table) -> Array:
    return np.column_stack([column for name, column in table.items() if name != "label"])


def write_shards(folder: Path, rows: int, keep: bool) -> tuple[Array, Array]:
    """With `keep`, returns the features and labels too."""
    folder.mkdir()
    features, labels = np.empty((rows * keep, 27), np.float32), np.empty(rows * keep, np.float32)

    def write(start: int) -> None:
        table = mortgage(min(SHARD_ROWS, rows - start), seed=start + 1)
        write_parquet(folder / f"{start:012}.parquet", table)
        if keep:
            features[start : start + SHARD_ROWS] = features_of(table)
            labels[start : start + SHARD_ROWS] = table["label"]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, range(0, rows, SHARD_ROWS)))
    return features, labels


def auc(scores: Array, labels: Array) -> float:
    negatives, positives = np.sort(scores[labels == 0]), scores[labels == 1]
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / 2 / len(negatives))


def measure_card(size: int) -> dict[str, Any]:
    """The first visible GPU's name, and the bytes read plus written in a second of copying within its memory."""
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: Any) -> None:
        if status := getattr(driver, name)(*arguments):
            sys.exit(f"{name} failed with CUDA error {status}")

    device, context, name = ctypes.c_int(), ctypes.c_void_p(), ctypes.create_string_buffer(128)
    source, target, copies = ctypes.c_uint64(), ctypes.c_uint64(), 20
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDeviceGetName", name, len(name), device)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    for buffer in (source, target):
        call("cuMemAlloc_v2", ctypes.byref(buffer), ctypes.c_size_t(size))
    call("cuMemcpyHtoD_v2", source, np.random.default_rng(0).bytes(size), ctypes.c_size_t(size))
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(copies):
            call("cuMemcpyDtoD_v2", target, source, ctypes.c_size_t(size))
        call("cuStreamSynchronize", None)
        seconds.append(time.perf_counter() - start)
    for buffer in (source, target):
        call("cuMemFree_v2", buffer)
    call("cuDevicePrimaryCtxRelease_v2", device)
    return {"name": name.value.decode(), "copy_gb_per_second": 2 * size * copies / float(np.median(seconds)) / 1e9}


@dataclass
class Run:
    model: bytes
    summary: dict[str, Any]
    stderr: str


class TrainerError(Exception):
    pass


@dataclass
class Bench:
    trainer: Path
    scratch: Path
    rounds: int
    params: dict[str, float]
    deadline: float
    evidence: Path

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def train(self, device: str, arguments: str, under: Sequence[str] = (), limit: float = float("inf")) -> Run:
        command = [*under, str(self.trainer), "train", f"--device={device}", "--model=model.json", "--format=json"]
        timeout = max(min(limit, self.seconds_left()), 0)
        command += arguments.split()
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, cwd=self.scratch, stdout=pipe, stderr=pipe, text=True, start_new_session=True
        ) as run:
            try:
                stdout, stderr = run.communicate(timeout=timeout)
            finally:
                # The whole group, or a trainer that hangs under a sanitizer would stay on the GPU.
                if run.returncode is None:
                    os.killpg(run.pid, signal.SIGKILL)
        if run.returncode:
            raise TrainerError(f"{' '.join(command)} failed:\n{(stdout + stderr)[-3000:]}")
        summary = next(line for line in stdout.splitlines() if line.startswith("{"))
        return Run((self.scratch / "model.json").read_bytes(), json.loads(summary), stderr)

    def compare(self, arguments: str, limit: float = float("inf")) -> str:
        models = {device: self.train(device, arguments, limit=limit).model for device in ("cuda", "cpu")}
        if models["cuda"] == models["cpu"]:
            return "ok"
        folder = Path(tempfile.mkdtemp(prefix="mismatch-", dir=self.evidence))
        for device, model in models.items():
            (folder / f"{device}.json").write_bytes(model)
        return f"FAILED: the model differs from the CPU's; both are in {folder}"

    def sanitize(self, tool: str) -> str:
        search_path = os.pathsep.join([*os.get_exec_path(), "/usr/local/cuda/bin"])
        if not (sanitizer := shutil.which("compute-sanitizer", path=search_path)):
            return "skipped: compute-sanitizer is not installed"
        under = [sanitizer, f"--tool={tool}", "--error-exitcode=9", "--print-limit=5"]
        try:
            # Between them, these two launch every kernel.
            for case in (CASES[1], CASES[4]):
                self.train("cuda", f"--data=small.parquet --rounds=1 {case} --param=max_depth=3", under, limit=30)
        except TrainerError as error:
            if "Device not supported" not in str(error):
                raise
            return "skipped: compute-sanitizer does not support this device"
        return "ok"

    def time_gpuplan(self, arguments: str) -> dict[str, Any]:
        runs = [self.train("cuda", arguments) for _ in range(2)]
        profiled = self.train("cuda", arguments, under=["env", "GPUPLAN_GPU_PROFILE=1"])
        if any(run.model != profiled.model for run in runs):
            raise TrainerError("two runs on the GPU gave different models")
        stages = min((run.summary["seconds"] for run in runs), key=lambda stages: stages["bin"] + stages["train"])
        kernels = re.findall(r"^kernel (\w+) +\d+ launches +([\d.]+) ms", profiled.stderr, re.MULTILINE)
        return {
            "gpuplan seconds": stages["bin"] + stages["train"],
            "gpuplan AUC": profiled.summary["metrics"]["auc"],
            **{f"  {stage}": stages[stage] for stage in ("bin", "train")},
            **{f"  kernel {name}": float(milliseconds) / 1000 for name, milliseconds in kernels},
        }

    def time_xgboost(self, xgboost: Any, features: Array, labels: Array, test: Table) -> dict[str, Any]:
        """From host memory, as gpuplan. With CuPy, XGBoost finds its bins on the GPU too, which is its quicker way."""
        cupy = optional_module("cupy")
        params = {"objective": "binary:logistic", "tree_method": "hist", "device": "cuda", **self.params}
        seconds = []
        # The first and short run loads its kernels.
        for rows, rounds in ((10_000, 2), (len(labels), self.rounds), (len(labels), self.rounds)):
            start = time.perf_counter()
            data = xgboost.QuantileDMatrix(cupy.asarray(features[:rows]) if cupy else features[:rows], labels[:rows])
            booster = xgboost.train(params, data, rounds)
            seconds.append(time.perf_counter() - start)
            del data
            if not json.loads(booster.save_config())["learner"]["generic_param"]["device"].startswith("cuda"):
                raise RuntimeError("it fell back to the CPU")
        scores = booster.predict(xgboost.DMatrix(features_of(test)))
        if cupy:
            cupy.get_default_memory_pool().free_all_blocks()
        return {"XGBoost seconds": min(seconds[1:]), "XGBoost AUC": auc(scores, test["label"])}


def optional_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except Exception:  # A library built for another CUDA raises errors of its own.
        return None


def check_all(
    bench: Bench, sizes: list[int], checks: dict[str, str], timings: dict[int, dict[str, Any]], save: Callable[[], None]
) -> None:
    def check(name: str, action: Any, *arguments: Any) -> None:
        try:
            checks[name] = action(*arguments)
        except subprocess.TimeoutExpired:
            checks[name] = "FAILED: out of time"
        except TrainerError as error:
            checks[name] = f"FAILED: {error}"
        print(f"{name}: {checks[name]}", flush=True)
        save()

    test = mortgage(min(max(min(sizes) // 5, 2000), 200_000) + 1, seed=0)
    write_parquet(bench.scratch / "test.parquet", test)
    # Just enough rows for a feature too wide for shared memory.
    write_parquet(bench.scratch / "small.parquet", {name: column[:9001] for name, column in test.items()})
    for case in CASES:
        arguments = f"--data=test.parquet --rounds={min(bench.rounds, 10)} {case}"
        check(f"same model, {case}", bench.compare, arguments, bench.seconds_left() / 8)

    xgboost = optional_module("xgboost")
    has_peer = bool(xgboost and xgboost.build_info().get("USE_CUDA"))
    check("XGBoost", lambda: xgboost.__version__ if has_peer else "skipped: no GPU build is importable")
    params = " ".join(f"--param={name}={value}" for name, value in bench.params.items())

    def measure(rows: int) -> str:
        features, labels = write_shards(bench.scratch / str(rows), rows, keep=has_peer)
        arguments = f"--data={rows} --eval=test.parquet {LOGISTIC} {params}"
        timings[rows] = figures = bench.time_gpuplan(f"{arguments} --rounds={bench.rounds}")
        save()
        # Two rounds show a fault of scale, and more would take the CPU too long.
        verdict = bench.compare(f"{arguments} --rounds={bench.rounds if rows <= SHARD_ROWS else min(bench.rounds, 2)}")
        if has_peer:
            try:
                figures |= bench.time_xgboost(xgboost, features, labels, test)
                figures["times XGBoost's speed"] = figures["XGBoost seconds"] / figures["gpuplan seconds"]
            except Exception as error:  # The peer's trouble must not cost the remaining sizes.
                verdict += f"; XGBoost was skipped: {error}"
        return verdict

    # XGBoost cannot be interrupted, so a size starts only if the pace of the last would finish it.
    seconds_per_row = 0.0
    for rows in sorted(sizes):
        if (left := bench.seconds_left()) < seconds_per_row * rows:
            check(f"{rows:,} rows", lambda: "skipped: too little time is left; run it alone with --rows")
            continue
        check(f"{rows:,} rows", measure, rows)
        # Part of any run's time is fixed, and would be overcounted from a small one.
        seconds_per_row = (left - bench.seconds_left()) / max(rows, 5 * SHARD_ROWS)

    for tool in ("memcheck", "racecheck", "synccheck", "initcheck"):
        action = bench.sanitize if bench.seconds_left() > 20 else lambda _: "skipped: too little time is left"
        check(f"compute-sanitizer {tool}", action, tool)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", type=Path, help="the gpuplan-trainer executable")
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000, 50_000_000])
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--depth", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=450, help="the time allowed for everything")
    parser.add_argument("--json", type=Path, help="where to write the results too")
    args = parser.parse_args()
    if not os.access(args.trainer, os.X_OK):
        parser.error(f"{args.trainer} is not an executable")
    if min(*args.rows, args.rounds) < 1 or len(set(args.rows)) < len(args.rows):
        parser.error("--rounds and --rows take positive numbers, each once")

    deadline = time.monotonic() + args.seconds
    try:
        card = measure_card(min(max(args.rows) * 128, 1 << 30))
    except OSError as error:
        sys.exit(f"no NVIDIA driver was found: {error}")
    checks: dict[str, str] = {}
    timings: dict[int, dict[str, Any]] = {}

    def save() -> None:
        if args.json:
            args.json.write_text(json.dumps({"card": card, "checks": checks, "timings": timings}, indent=2))

    save()
    params = {"max_depth": args.depth, "eta": 0.1, "max_bin": 256}
    evidence = args.json.parent if args.json else Path()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(args.trainer.resolve(), Path(scratch), args.rounds, params, deadline, evidence)
            check_all(bench, args.rows, checks, timings, save)
    finally:
        print(f"\n{card['name']}: copies {card['copy_gb_per_second']:.0f} GB/s, read plus written")
        print(f"{'rows':30}" + "".join(f"{rows:14,}" for rows in timings))
        for name in dict.fromkeys(name for figures in timings.values() for name in figures):
            print(f"{name:30}" + "".join(f"{figures.get(name, np.nan):14.4f}" for figures in timings.values()))
    if failed := [name for name, outcome in checks.items() if outcome.startswith("FAILED")]:
        sys.exit("failed: " + "; ".join(failed))


if __name__ == "__main__":
    main()
