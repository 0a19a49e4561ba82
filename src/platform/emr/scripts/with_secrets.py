"""Runs a command with secrets in its environment, and masks their values in all that it prints.

Takes a JSON description, then the command. The oldest supported nodes have Python 3.6.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, Dict, List

# YARN writes a container's variables into a shell script, between double quotes, after expanding its own markers.
REWRITTEN_BY_YARN = re.compile(rb'["$`]|\\(\\|\n|\Z)|\{\{|\}\}|<CPS>')
SHORTEST_MASKED_LINE = 4


def read(name: str, reference: Dict[str, Any], region: str) -> bytes:
    identifier = reference["secrets_manager"] or reference["ssm"]
    if reference["ssm"]:
        call = ["ssm", "get-parameter", "--with-decryption", "--name=" + identifier, "--query=Parameter.Value"]
    else:
        call = ["secretsmanager", "get-secret-value", "--secret-id=" + identifier, "--query=SecretString"]
    if identifier.startswith("arn:"):
        region = identifier.split(":")[3]
    reply = subprocess.run(["aws", *call, "--output=json", "--region=" + region], stdout=subprocess.PIPE)
    if reply.returncode != 0:
        sys.exit(f"gpuplan: cannot read {identifier} for {name}: it must exist, and the instance profile must allow it")
    value = json.loads(reply.stdout.decode("utf-8"))
    try:
        value = json.loads(value)[reference["key"]] if reference["key"] else value
    except (ValueError, LookupError, TypeError):
        sys.exit(f"gpuplan: {identifier} is not a JSON object with the key that {name} asks for")
    if value is None:
        sys.exit(f"gpuplan: {identifier} holds no text for {name}")
    return (value if isinstance(value, str) else json.dumps(value)).encode("utf-8")


def spark_flags(values: Dict[str, bytes], mode: str) -> List[bytes]:
    """Passes the values on to YARN's containers, and keeps them out of Spark's own pages and logs."""
    settings = [b"spark.redaction.regex=(?i)secret|password|token|access[.]?key|" + "|".join(values).encode()]
    for name, value in values.items():
        if not REWRITTEN_BY_YARN.search(value):
            prefixes = ["spark.executorEnv."] + ["spark.yarn.appMasterEnv."] * (mode == "cluster")
            settings += [f"{prefix}{name}=".encode() + value for prefix in prefixes]
        elif mode == "cluster":
            sys.exit(f'gpuplan: YARN would rewrite characters in {name}: use deploy_mode = "client"')
        else:
            print(f"gpuplan: only the driver gets {name}, since YARN would rewrite characters in it", flush=True)
    return [word for setting in settings for word in (b"--conf", setting)]


def pieces_to_mask(value: bytes) -> List[bytes]:
    lines = [line.strip() for line in value.splitlines()]
    return [line for line in lines if len(line) >= (1 if len(lines) == 1 else SHORTEST_MASKED_LINE)]


def mask(text: bytes, pieces: List[bytes]) -> bytes:
    for piece in pieces:
        text = text.replace(piece, b"***")
    return text


def mask_notes(file: Path, pieces: List[bytes]) -> None:
    """The trainer's report repeats them from its log. Another job's file of that name is left alone."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        report = json.loads(file.read_text())
        report["notes"] = [mask(note.encode(), pieces).decode(errors="replace") for note in report["notes"]]
        file.write_text(json.dumps(report))


def main() -> int:
    task = json.loads(sys.argv[1])
    values = {name: read(name, reference, task["region"]) for name, reference in task["secrets"].items()}
    program, *arguments = [os.fsencode(word) for word in sys.argv[2:]]
    if program == b"spark-submit" and task["deploy_mode"] and values:
        arguments = spark_flags(values, task["deploy_mode"]) + arguments
    environment = {**os.environb, **{name.encode(): value for name, value in values.items()}}
    masked = [*values.values(), (task["values"] or "").encode()]
    # Spark's event log is JSON.
    masked += [value.replace(b"\\", b"\\\\").replace(b'"', b'\\"') for value in masked]
    pieces = sorted({piece for value in masked for piece in pieces_to_mask(value)}, key=len, reverse=True)

    # The command gets the same signal, and its last words are wanted.
    signal.signal(signal.SIGTERM, lambda *_: None)
    with subprocess.Popen(
        [program, *arguments], env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as job:
        for line in job.stdout or ():
            sys.stdout.buffer.write(mask(line, pieces))
            sys.stdout.buffer.flush()
    mask_notes(Path("report.json"), pieces)
    return job.returncode if job.returncode >= 0 else 128 - job.returncode


if __name__ == "__main__":
    sys.exit(main())
