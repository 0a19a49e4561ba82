"""Compares one-thread workers with one worker of as many threads."""

import argparse
import json
import os
import secrets
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, fields
from pathlib import Path

from compare import locate

ROUNDS, DEPTH, ETA = 100, 8, 0.1


@dataclass
class Figures:
    seconds: float
    processor_seconds: float
    mebibytes: float
    bytes_per_round: float


def wait_for_port(path: Path, leader: subprocess.Popen[bytes]) -> int:
    while not path.exists():
        if leader.poll() is not None:
            raise SystemExit("worker 0 did not start")
        time.sleep(0.001)
    return int(path.read_text())


def run(train: list[str], workers: int, threads: int) -> tuple[Figures, bytes]:
    """Starts each worker as an engine would, through GNU time, so that each one's memory is known. Gives the model."""
    env = os.environ | {"GPUPLAN_WORKER_KEY": secrets.token_hex(32)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def start(rank: int, port: int) -> subprocess.Popen[bytes]:
            command = ["time", "--format=%M %U %S", f"--output={folder}/usage-{rank}", *train]
            command += [f"--model={folder}/model.json", f"--threads={threads}", f"--workers={workers}"]
            if workers > 1:
                command += [f"--rank={rank}", f"--coordinator=127.0.0.1:{port}", f"--port-file={folder}/port"]
            with (folder / f"log-{rank}").open("wb") as log:
                return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=log)

        started = time.perf_counter()
        processes = [start(0, 0)]
        processes += [start(rank, wait_for_port(folder / "port", processes[0])) for rank in range(1, workers)]
        summary = processes[0].communicate()[0]
        if any(process.wait() for process in processes):
            raise SystemExit((folder / "log-0").read_text())
        seconds = time.perf_counter() - started

        report = json.loads(summary)
        usage = [[float(field) for field in path.read_text().split()] for path in folder.glob("usage-*")]
        figures = Figures(
            seconds=seconds,
            processor_seconds=sum(user + system for _, user, system in usage),
            mebibytes=max(kibibytes for kibibytes, _, _ in usage) / 1024,
            bytes_per_round=report["bytes_sent_per_round"],
        )
        return figures, (folder / "model.json").read_bytes()


def median(runs: list[Figures]) -> Figures:
    return Figures(*(statistics.median(getattr(run, field.name) for run in runs) for field in fields(Figures)))


def print_measured(medians: dict[tuple[int, int], Figures]) -> None:
    print("| Workers | Threads each | Seconds | Times the first | CPU seconds | MiB each | MiB sent a round, each |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for (workers, threads), figures in medians.items():
        ratio, sent = figures.seconds / medians[1, 2].seconds, figures.bytes_per_round / 2**20
        times = f"{figures.seconds:.2f} | {ratio:.2f} | {figures.processor_seconds:.2f}"
        print(f"| {workers} | {threads} | {times} | {figures.mebibytes:.0f} | {sent:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trainer", type=Path, help="a release build of gpuplan-trainer")
    parser.add_argument("table", nargs="?", default="mortgage", help="as for compare.py")
    parser.add_argument("--repeats", type=int, default=5, help="the median of this many runs is reported")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "gpuplan-benchmark")
    args = parser.parse_args()

    folder, label, objective = locate(args.table, args.cache)
    train = [str(args.trainer.resolve()), "train", f"--data={folder}/train.csv", f"--label={label}", "--device=cpu"]
    train += [f"--objective={objective}", f"--rounds={ROUNDS}", f"--param=max_depth={DEPTH}", f"--param=eta={ETA}"]
    runs: dict[tuple[int, int], list[Figures]] = {(1, 2): [], (2, 1): [], (8, 1): []}
    models = set()
    # In turns, so that a busy spell on the machine does not fall on one arrangement.
    for workers, threads in list(runs) * args.repeats:
        figures, model = run([*train, "--format=json"], workers, threads)
        runs[workers, threads].append(figures)
        models.add(model)
    if len(models) > 1:
        raise SystemExit("the models differ")

    print_measured({arrangement: median(figures) for arrangement, figures in runs.items()})


if __name__ == "__main__":
    main()
