"""aws_server.py LISTENER: runs the real AWS CLI for node/lib/aws_client.py, which connects to that descriptor.

Most of a call's time would go on imports and on reading models. So this process does both once, and forks for each
call. The fork takes the caller's namespaces, folder, environment, umask and standard streams, and dies with it.
"""

import ctypes
import fcntl
import gc
import marshal
import os
import select
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from awscli.clidriver import create_clidriver  # type: ignore[import-untyped]

SERVICES = ("ec2", "emr", "iam", "s3", "secretsmanager", "ssm", "sts")
CLONE_FLAGS = {"mnt": 0x20000, "uts": 0x4000000, "ipc": 0x8000000, "pid": 0x20000000, "user": 0x10000000}
PR_SET_NO_NEW_PRIVS = 38
LINUX_CAPABILITY_VERSION_3 = 0x20080522
LIBC = ctypes.CDLL(None, use_errno=True)


def load_models() -> Any:
    """botocore's loader, which keeps what it has read."""
    session = create_clidriver().session
    session.get_data("cli")
    session.get_available_services()
    for service in SERVICES:
        session.get_service_model(service)
        session.create_client(service, "us-east-1", aws_access_key_id="unused", aws_secret_access_key="unused")
    return session.get_component("data_loader")


def call_libc(name: str, *arguments: object) -> None:
    if getattr(LIBC, name)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{name} failed")


def join_sandbox(pid: int) -> None:
    """Confines this process as that one is, if it is on a node. Only children get the new PID namespace."""
    theirs = Path(f"/proc/{pid}/ns")
    if (theirs / "user").samefile("/proc/self/ns/user"):
        return
    # The user namespace comes last, because joining it gives up the right to join the others.
    handles = {flag: os.open(theirs / name, os.O_RDONLY) for name, flag in CLONE_FLAGS.items()}
    for flag, handle in handles.items():
        call_libc("setns", handle, flag)
        os.close(handle)
    call_libc("capset", (ctypes.c_uint32 * 2)(LINUX_CAPABILITY_VERSION_3), (ctypes.c_uint32 * 6)())
    call_libc("prctl", PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def fork(work: Callable[..., int], *arguments: object) -> int:
    """Returns the id of a child that exits with what `work` returns."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        status = work(*arguments)
    except ConnectionError:
        pass  # The caller has gone.
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def serve(caller: socket.socket, loader: Any) -> int:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    pid, _, _ = struct.unpack("3i", caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    try:
        join_sandbox(pid)
    except (FileNotFoundError, ProcessLookupError):
        return 0  # The caller was killed while it waited.
    _, status = os.waitpid(fork(run_cli, caller, loader), 0)
    caller.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))
    return 0


def run_cli(caller: socket.socket, loader: Any) -> int:
    take_place_of(caller)
    # The caller sends no more, so the next event is its end. That raises SIGIO, which kills.
    fcntl.fcntl(caller, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(caller, fcntl.F_SETFL, os.O_ASYNC)
    caller.sendall(b"%d\n" % os.getpid())

    driver = create_clidriver()
    driver.session.register_component("data_loader", loader)
    try:
        return driver.main() or 0
    except SystemExit as refusal:  # From the parser of arguments.
        return int(refusal.code or 0)
    finally:
        sys.stdout.flush()
        sys.stderr.flush()


def take_place_of(caller: socket.socket) -> None:
    _, handles, _, _ = socket.recv_fds(caller, 1, 4)
    if not handles:
        raise ConnectionAbortedError
    *streams, folder = handles
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.fchdir(folder)
    for handle in handles:
        os.close(handle)
    sys.stdin = os.fdopen(0, errors="surrogateescape", newline="\n")
    sys.stdout = os.fdopen(1, "w", errors="surrogateescape")

    with caller.makefile("rb") as request:
        arguments, environment, umask = marshal.load(request)
    sys.argv = ["aws", *map(os.fsdecode, arguments)]
    # awscli sets this variable as it is imported.
    environment[b"AWS_DATA_PATH"] = os.environb[b"AWS_DATA_PATH"]
    os.environb.clear()
    os.environb.update(environment)
    os.umask(umask)


def main() -> NoReturn:
    listener = socket.socket(fileno=int(sys.argv[1]))
    # A run that never calls the CLI need not wait for the models.
    select.select([listener], [], [])
    # A collection in a fork would copy every page.
    gc.disable()
    loader = load_models()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    while True:
        caller, _ = listener.accept()
        with caller:
            fork(serve, caller, loader)


if __name__ == "__main__":
    main()
