"""Describes the machine, through the driver alone."""

import ctypes
import os
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np


def describe(copy_bytes: int) -> dict[str, Any]:
    """The first visible GPU, the bytes read plus written in a second of copying within its memory, and the host."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"no NVIDIA driver was found: {error}")

    def call(name: str, *arguments: Any) -> None:
        if status := getattr(driver, name)(*arguments):
            sys.exit(f"{name} failed with CUDA error {status}")

    device, context, name = ctypes.c_int(), ctypes.c_void_p(), ctypes.create_string_buffer(128)
    source, target, size, copies = ctypes.c_uint64(), ctypes.c_uint64(), ctypes.c_size_t(copy_bytes), 20
    start = time.perf_counter()
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    start_seconds = time.perf_counter() - start

    call("cuDeviceGetName", name, len(name), device)
    call("cuCtxSetCurrent", context)
    for buffer in (source, target):
        call("cuMemAlloc_v2", ctypes.byref(buffer), size)
    call("cuMemcpyHtoD_v2", source, np.random.default_rng(0).bytes(copy_bytes), size)
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(copies):
            call("cuMemcpyDtoD_v2", target, source, size)
        call("cuStreamSynchronize", None)
        seconds.append(time.perf_counter() - start)
    for buffer in (source, target):
        call("cuMemFree_v2", buffer)
    call("cuDevicePrimaryCtxRelease_v2", device)

    processor = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "gpu": name.value.decode(),
        "copy_gb_per_second": round(2 * copy_bytes * copies / statistics.median(seconds) / 1e9),
        "driver_start_seconds": round(start_seconds, 2),
        "processor": processor[1] if processor else None,
        "cores": len(os.sched_getaffinity(0)),
    }
