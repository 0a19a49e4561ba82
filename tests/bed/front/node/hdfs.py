"""A cluster's own HDFS. It starts at the first connection to its port, so only tests that use it wait for it."""

import contextlib
import socket
import subprocess
import threading
from pathlib import Path

from .. import BED_SOURCE
from .sandbox import SparkParts

QUICK_START = ("-Xmx256m", "-Xverify:none", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")


class LazyHdfs:
    def __init__(self, parts: SparkParts, folder: Path) -> None:
        self._parts = parts
        self._folder = folder
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._server: subprocess.Popen[bytes] | None = None
        self._stopped = False
        self._lock = threading.Lock()
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._relay_clients, daemon=True).start()

    def started(self) -> bool:
        return self._server is not None

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            with contextlib.suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)
            if self._server:
                self._server.kill()
                self._server.wait()

    def _relay_clients(self) -> None:
        name_node_port = None
        with self._listener:
            try:
                while True:
                    client, _ = self._listener.accept()
                    name_node_port = name_node_port or self._start()
                    threading.Thread(target=relay, args=(client, name_node_port), daemon=True).start()
            except OSError:
                if not self._stopped:
                    raise

    def _start(self) -> int:
        self._folder.mkdir()
        log = self._folder / "log"
        classpath = f"{BED_SOURCE}/hdfs/conf:{self._parts.jars}/hdfs.jar:{self._parts.hdfs}/*"
        java = [f"{self._parts.jdk8}/bin/java", *QUICK_START, "-Djava.net.preferIPv4Stack=true"]
        argv = [*java, f"-Djava.io.tmpdir={self._folder}", "-cp", classpath, "bed.Hdfs", str(self._folder)]
        with self._lock, log.open("wb") as stderr:
            if self._stopped:
                raise OSError("the cluster has ended")
            self._server = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr)
        assert self._server.stdout
        if not (port := self._server.stdout.readline()):
            raise OSError(f"HDFS did not start:\n{log.read_text()}")
        return int(port)


def relay(client: socket.socket, port: int) -> None:
    with client, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
        replies = threading.Thread(target=pump, args=(server, client), daemon=True)
        replies.start()
        pump(client, server)
        replies.join()


def pump(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
