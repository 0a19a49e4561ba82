"""Runs the trainer, or its peer, in a process that is ended if it hangs."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class RunError(Exception):
    pass


class HangError(Exception):
    """Nothing is started after this, since the GPU may be unusable."""


@dataclass
class Run:
    seconds: float
    summary: dict[str, Any]
    stderr: str


@dataclass
class Runner:
    trainer: Path
    scratch: Path
    cache: Path
    # Where models that differ are kept.
    evidence: Path
    timeout: float

    @property
    def model(self) -> Path:
        return self.scratch / "model.json"

    def train(self, arguments: Sequence[str], under: Sequence[str] = ()) -> Run:
        self.model.unlink(missing_ok=True)
        return self.run([*under, str(self.trainer), "train", f"--model={self.model}", "--format=json", *arguments])

    def run(self, command: Sequence[str]) -> Run:
        """The command must print one line of JSON."""
        pipe, start = subprocess.PIPE, time.perf_counter()
        process = subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=True)
        try:
            stdout, stderr = process.communicate(timeout=self.timeout)
        except subprocess.TimeoutExpired:
            raise HangError(f"{' '.join(command)} did not end in {self.timeout:g} s") from None
        finally:
            # The whole group, or a trainer under a sanitizer would stay on the GPU.
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
        seconds = time.perf_counter() - start
        summary = next((line for line in stdout.splitlines() if line.startswith("{")), None)
        if process.returncode or not summary:
            raise RunError(f"{' '.join(command)} failed:\n{(stdout + stderr)[-3000:]}")
        return Run(seconds, json.loads(summary), stderr)
