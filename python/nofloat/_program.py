"""The `nofloat` program that comes with the package, and the two jobs that are left to it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from ._errors import Error
from ._library import packaged

if TYPE_CHECKING:
    from typing_extensions import Self

GRACE_SECONDS = 5  # for a server's running requests


def program() -> Path:
    """The program of this package's build, whatever is on the PATH."""
    return Path(packaged("nofloat.exe" if sys.platform == "win32" else "nofloat"))


def start(arguments: Iterable[str | os.PathLike[str]]) -> subprocess.Popen[str]:
    # A terminal gets the notes directly, since a download shows its progress only there.
    notes = None if os.isatty(2) else subprocess.STDOUT
    command = [program(), *arguments]
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=notes, encoding="utf-8", errors="replace"
    )


def read_answer(process: subprocess.Popen[str], prefix: str) -> str:
    """The first line that starts with `prefix`. Notes before it go to sys.stderr, and a failure is raised."""
    assert process.stdout is not None
    failure = ""
    for line in process.stdout:
        if line.startswith(prefix):
            return line.rstrip("\n")
        if line.startswith("nofloat: "):
            failure = line.removeprefix("nofloat: ").rstrip("\n")
        else:
            print(line, end="", file=sys.stderr)
    raise Error(failure or f"nofloat ended with status {process.wait()}")


def relay_notes(process: subprocess.Popen[str]) -> None:
    assert process.stdout is not None
    with process.stdout as lines:
        for line in lines:
            print(line, end="", file=sys.stderr)


def stop(process: subprocess.Popen[str], parent: int) -> None:
    if os.getpid() != parent:
        return  # a forked child leaves its parent's server alone
    process.terminate()
    try:
        process.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def fetch(name: str, file: str | None = None) -> Path:
    """The GGUF file of a model on Hugging Face, as `-hf` and `-hff` find it. It is downloaded once."""
    # In another process, a download or a conversion can be stopped at any moment.
    with start(["info", "--json", "-hf", name, *(["-hff", file] if file is not None else [])]) as process:
        try:
            return Path(json.loads(read_answer(process, "{"))["file"])
        finally:
            stop(process, os.getpid())


class Server:
    """`nofloat serve` with these arguments, on a free port. It is ready when this returns, and runs until `close`."""

    def __init__(self, *arguments: str | os.PathLike[str]) -> None:
        self.process = process = start(["serve", "--port", "0", *arguments])
        self._stop = weakref.finalize(self, stop, process, os.getpid())
        try:
            self.url = read_answer(process, "http://")
        except BaseException:
            with process:
                self._stop()
            raise
        self.base_url = f"{self.url}/v1"  # for OpenAI's clients
        threading.Thread(target=relay_notes, args=(process,), daemon=True).start()

    def close(self) -> None:
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
