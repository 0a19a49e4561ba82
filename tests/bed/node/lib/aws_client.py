"""Has aws_server.py run the AWS CLI in this process's place, and exits as the CLI did."""

import marshal
import os
import signal
import socket
import sys

# An abstract address belongs to the network namespace, so each run has its own, and its nodes share it.
ADDRESS = "\0gpuplan-bed-aws"


def main() -> int:
    with socket.socket(socket.AF_UNIX) as server, server.makefile("rb") as replies:
        server.connect(ADDRESS)
        socket.send_fds(server, [b"\0"], [0, 1, 2, os.open(".", os.O_PATH)])
        server.sendall(marshal.dumps((list(map(os.fsencode, sys.argv[1:])), dict(os.environb), os.umask(0))))
        cli = int(replies.readline())
        # The CLI handles no other signal. Those that end this process end it too.
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, lambda number, _: os.kill(cli, number))
        status = int(replies.readline())
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
