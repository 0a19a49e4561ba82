"""Measures gpuplan's plans beside OpenTofu's, and its uploads beside `aws s3 sync`. Run it under tests/bed/run."""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
MIB = 1 << 20
# gpuplan reads a file again until it is this old.
SETTLING_SECONDS = 3


@dataclass
class Measured:
    seconds: float
    mebibytes: float
    requests: int
    mebibytes_read: float


class Account:
    """An empty AWS account in the bed, and a folder to work in."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = f"{random.randrange(10**12):012}"
        self.environment = os.environ | {
            "AWS_ENDPOINT_URL": os.environ["GPUPLAN_BED_URL"],
            "AWS_ACCESS_KEY_ID": f"AKIA{self.id}",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "HOME": str(folder / "home"),
        }
        self.control("POST", "settings", {"execute": False})
        self.run(os.environ["GPUPLAN_BED_AWS"], "s3", "mb", "s3://store")

    def control(self, method: str, path: str, body: object = None) -> Any:
        url = f"{os.environ['GPUPLAN_BED_URL']}/_bed/{self.id}/{path}"
        request = urllib.request.Request(url, json.dumps(body).encode() if body else None, method=method)
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)

    def run(self, *command: object) -> Measured:
        """Memory is the peak of the largest process. What is read includes the children's share, and sockets."""
        self.control("DELETE", "requests")
        script = '/usr/bin/time -f %M -o peak "$@" >&2 && grep rchar /proc/$$/io'
        started = time.perf_counter()
        ran = subprocess.run(
            ["sh", "-c", script, "sh", *map(str, command)], cwd=self.folder, env=self.environment, capture_output=True
        )
        seconds = time.perf_counter() - started
        if ran.returncode:
            sys.exit(f"{command} failed:\n{ran.stderr.decode()[-4000:]}")
        peak, read = int((self.folder / "peak").read_text()) / 1024, int(ran.stdout.split()[1]) / MIB
        return Measured(seconds, peak, len(self.control("GET", "requests")), read)


def project(root: Path, name: str, files: int, size: int) -> Path:
    folder = root / name
    shutil.copytree(HERE / "provisioning", folder)
    (folder / "data").mkdir()
    for index in range(files):
        (folder / "data" / f"part-{index:05}.bin").write_bytes(random.randbytes(size))
    time.sleep(SETTLING_SECONDS)
    return folder


def require_provider(folder: Path, plugins: Path) -> None:
    """By the address under which it is installed."""
    source = str(next(plugins.glob("*/hashicorp/aws")).relative_to(plugins))
    settings = {"terraform": {"required_providers": {"aws": {"source": source}}}}
    (folder / "provider.tf.json").write_text(json.dumps(settings))


def median(runs: list[Measured]) -> Measured:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare_plans(root: Path, args: argparse.Namespace) -> None:
    print("| Files | Tool | Seconds | Times gpuplan's | MiB | Requests |\n|--:|---|--:|--:|--:|--:|")
    for files in (3, 1000):
        folder = project(root, f"plan-{files}", files, 4096)
        ours, theirs = Account(folder), Account(folder)
        tofu = args.opentofu / "bin" / "tofu"
        ours.run(args.gpuplan, "apply", "--yes")
        require_provider(folder, args.opentofu / "plugins")
        theirs.run(tofu, "init", f"-plugin-dir={args.opentofu / 'plugins'}")
        theirs.run(tofu, "apply", "-auto-approve")
        # Either would exit with 2 if it had anything to do.
        turns = [
            (ours.run(args.gpuplan, "plan", "--detailed-exitcode"), theirs.run(tofu, "plan", "-detailed-exitcode"))
            for _ in range(args.repeats)
        ]
        medians = {tool: median([turn[index] for turn in turns]) for index, tool in enumerate(["gpuplan", "OpenTofu"])}
        for tool, run in medians.items():
            ratio = run.seconds / medians["gpuplan"].seconds
            row(f"{files:,}", tool, f"{run.seconds:.2f}", f"{ratio:.0f}", f"{run.mebibytes:.0f}", run.requests)


def compare_uploads(root: Path, args: argparse.Namespace) -> None:
    print("\n| Files | Tool | Seconds | Times gpuplan's | MiB |\n|---|---|--:|--:|--:|")
    # The bed's own `aws` hands its work to another process, which would not be measured.
    aws = [os.environ["GPUPLAN_BED_PYTHON"], "-m", "awscli", "--endpoint-url", os.environ["GPUPLAN_BED_URL"]]
    sync = [*aws, "s3", "sync", "--only-show-errors", "data", "s3://store/data"]
    commands = {"gpuplan": [args.gpuplan, "apply", "files.toml", "--yes"], "`aws s3 sync`": sync}
    for files, size in ((1000, 4096), (2, 128 * MIB)):
        folder = project(root, f"upload-{files}", files, size)
        runs: dict[str, list[Measured]] = {tool: [] for tool in commands}
        for tool in list(commands) * args.repeats:
            shutil.rmtree(folder / "home", ignore_errors=True)
            runs[tool].append(Account(folder).run(*commands[tool]))
        for tool, run in ((tool, median(runs[tool])) for tool in commands):
            ratio = run.seconds / median(runs["gpuplan"]).seconds
            row(
                f"{files:,} of {size // 1024:,} KiB", tool, f"{run.seconds:.2f}", f"{ratio:.1f}", f"{run.mebibytes:.0f}"
            )


def measure_growth(root: Path, args: argparse.Namespace) -> None:
    """The store is a folder, since the bed keeps its objects in memory. The large files are sparse."""
    print("\n| Files | Command | Seconds | MiB | MiB read |\n|---|---|--:|--:|--:|")
    for files, size in ((10_000, 64 << 10), (10, 1 << 30)):
        folder = project(root, f"growth-{files}", files, 16)
        for file in (folder / "data").iterdir():
            os.truncate(file, size)
        time.sleep(SETTLING_SECONDS)
        account = Account(folder)
        for command, flag in (("apply", "--yes"), ("plan", "--detailed-exitcode")):
            run = account.run(args.gpuplan, command, "files.toml", "--var=store=store", flag)
            figures = f"{run.seconds:.2f}", f"{run.mebibytes:.0f}", f"{run.mebibytes_read:,.0f}"
            row(f"{files:,} of {size // 1024:,} KiB", f"`{command}`", *figures)
        shutil.rmtree(folder)


def main() -> None:
    parts = {"plans": compare_plans, "uploads": compare_uploads, "growth": measure_growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpuplan", type=lambda path: Path(path).resolve(), help="a release build")
    parser.add_argument("opentofu", type=lambda path: Path(path).resolve(), help="a conda environment with it")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--repeats", type=int, default=5, help="the median of this many runs is reported")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        for part in [args.only] if args.only else parts:
            parts[part](Path(root), args)


if __name__ == "__main__":
    main()
