"""Compiles the trainer's kernels to the PTX that it embeds. Needs NVRTC 12.0, but no GPU and no driver.

tests/bed/run python3 scripts/build_ptx.py [OUT] [--set NAME=VALUE]...
"""

import argparse
import ctypes
import os
import re
import sys
from pathlib import Path

KERNELS = Path(__file__).resolve().parent.parent / "trainer/src/cuda/kernels"
# A later NVRTC would need a later driver on every node, and from 13 on it drops Pascal and Volta.
NVRTC_VERSION = (12, 0)
OPTIONS = [
    "--gpu-architecture=compute_60",
    "--std=c++17",
    # The CPU's arithmetic. These also put a rounding mode on each instruction, which keeps the driver from fusing any.
    "--fmad=false",
    "--ftz=false",
    "--prec-div=true",
]
CONSTANT = re.compile(r"^constexpr unsigned (\w+) = (\d+);", re.MULTILINE)


def strings(values: list[bytes]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(values))(*values)


def load_nvrtc(folder: Path) -> ctypes.CDLL:
    # NVRTC opens its builtins by name, which finds them only if they are loaded already.
    ctypes.CDLL(str(folder / "libnvrtc-builtins.so.12.0"))
    nvrtc = ctypes.CDLL(str(folder / "libnvrtc.so.12"))
    major, minor = ctypes.c_int(), ctypes.c_int()
    nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    if (major.value, minor.value) != NVRTC_VERSION:
        sys.exit(f"{folder} holds NVRTC {major.value}.{minor.value}, not 12.0: run tests/bed/install")
    return nvrtc


def compile_kernels(nvrtc: ctypes.CDLL, tuning: dict[str, str]) -> bytes:
    headers = {path.name: path.read_text() for path in sorted(KERNELS.glob("*.cuh"))}
    headers["tuning.cuh"] = CONSTANT.sub(
        lambda found: f"constexpr unsigned {found[1]} = {tuning[found[1]]};", headers["tuning.cuh"]
    )
    texts, names = strings([text.encode() for text in headers.values()]), strings([name.encode() for name in headers])
    program = ctypes.c_void_p()
    source = (KERNELS / "kernels.cu").read_bytes()
    if status := nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernels.cu", len(headers), texts, names):
        sys.exit(f"NVRTC refused the sources with status {status}")

    def fetch(part: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{part}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{part}")(program, buffer)
        return buffer.value

    status = nvrtc.nvrtcCompileProgram(program, len(OPTIONS), strings([option.encode() for option in OPTIONS]))
    # Warnings fail too.
    if (log := fetch("ProgramLog").decode().strip()) or status:
        sys.exit(log or f"NVRTC failed with status {status}")
    return fetch("PTX")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, nargs="?", default=KERNELS / "kernels.ptx")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="overrides tuning.cuh")
    args = parser.parse_args()
    tuning = dict(CONSTANT.findall((KERNELS / "tuning.cuh").read_text()))
    for name, _, value in (setting.partition("=") for setting in args.set):
        if name not in tuning or not re.fullmatch(r"[1-9][0-9]*", value):
            parser.error(f"--set takes NAME=VALUE, with a positive number for one of {', '.join(tuning)}")
        tuning[name] = value

    folder = os.environ.get("GPUPLAN_BED_NVRTC")
    if not folder:
        sys.exit("GPUPLAN_BED_NVRTC is not set: run tests/bed/install, then start this through tests/bed/run")
    # The host reads these comments, so that it launches the kernels as they were compiled.
    header = "".join(f"// {name} = {value}\n" for name, value in tuning.items())
    args.out.write_bytes(header.encode() + compile_kernels(load_nvrtc(Path(folder)), tuning))


if __name__ == "__main__":
    main()
