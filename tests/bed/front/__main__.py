"""Serves the front on a free port of a private network namespace, and prints its URL."""

import argparse
import fcntl
import gc
import logging
import socket
import struct
import subprocess
import sys
import threading
from dataclasses import fields
from pathlib import Path

from werkzeug.serving import make_server

from . import BED_SOURCE
from .node.sandbox import Host, SparkParts
from .server import Front
from .world import World

SIOCSIFFLAGS = 0x8914
IFF_UP = 1
AWS_SERVER_ADDRESS = "\0gpuplan-bed-aws"


def bring_up_loopback() -> None:
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        sys.exit("bed: this network has routes; start the front through tests/bed/run")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def start_aws_server() -> None:
    # The CLI looks for its aliases and caches as it is imported: a node's, and never those of whoever runs the tests.
    environment = {"HOME": "/home/hadoop", "LANG": "C.UTF-8", "AWS_EC2_METADATA_DISABLED": "true"}
    with socket.create_server(AWS_SERVER_ADDRESS, family=socket.AF_UNIX) as listener:
        argv = [sys.executable, "-I", str(BED_SOURCE / "aws_server.py"), str(listener.fileno())]
        subprocess.Popen(argv, env=environment, stdout=subprocess.DEVNULL, pass_fds=[listener.fileno()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--bwrap", type=Path, required=True)
    parser.add_argument("--spark", type=Path, nargs=len(fields(SparkParts)), help="the folders of SparkParts")
    options = parser.parse_args()

    # Every account stays in memory, so frequent collections would find little.
    gc.set_threshold(100_000)
    bring_up_loopback()
    start_aws_server()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    world = World(Host(url, options.work, options.bwrap, SparkParts(*options.spark) if options.spark else None))
    server = make_server("127.0.0.1", 0, Front(world), threaded=True, fd=listener.fileno())
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(url, flush=True)
    world.keep_time()


main()
