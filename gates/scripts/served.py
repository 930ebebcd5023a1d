"""Starts a server on loopback, for the scripts that measure or compare one."""

import contextlib
import http.client
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

PATIENCE = 600  # seconds


def is_ready(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        try:
            connection.request("GET", "/health")
        except ConnectionRefusedError:
            return False
        return connection.getresponse().status == 200


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


@contextlib.contextmanager
def served(command: list[Any]) -> Iterator[int]:
    """Gives the port of `nofloat serve` or llama-server, once it is ready."""
    port = free_port()
    words = [str(word) for word in [*command, "--host", "127.0.0.1", "--port", port]]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        try:
            while not is_ready(port):
                if process.poll() is not None:
                    sys.exit(f"{words[0]} did not start")
                time.sleep(0.05)
            yield port
        finally:
            process.kill()
