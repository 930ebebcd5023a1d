"""Threads, interrupts, forks and freeing."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import nofloat

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs signals or fork")
ENDLESS = [1] * 900_000  # it would take hours


def test_threads_share_a_model(model: nofloat.Model) -> None:
    def work(i: int) -> object:
        prompt = "shared start " * 5 + str(i)
        with model.stream(prompt, max_tokens=None, ignore_eos=True) as abandoned:
            next(abandoned)
        streamed = "".join(model.stream(prompt, max_tokens=20, temperature=1, seed=i))
        return streamed, model.chat(prompt, max_tokens=9), model.score(prompt, ["a"]), model.logits(prompt, last=1)

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(work, range(24))) == [work(i) for i in range(24)]


def test_a_closed_stream_gives_up_its_place(folder: Path) -> None:
    model = nofloat.Model(folder / "decoder.gguf", parallel=1)
    closed, dropped, unread = (model.stream(prompt, max_tokens=None, ignore_eos=True) for prompt in "abc")
    next(closed)
    closed.close()
    next(dropped)
    del dropped
    unread.close()
    assert len(model.generate("d", max_tokens=3, ignore_eos=True).ids) == 3
    assert list(closed) == []
    with pytest.raises(nofloat.ArgumentError, match="no result"):
        closed.result()


@needs_posix
@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.generate("a", max_tokens=None, ignore_eos=True),
        lambda model: model.generate_many([ENDLESS, "a"]),
        lambda model: model.stream(ENDLESS).result(),
        lambda model: model.logits(ENDLESS, last=1),
    ],
)
def test_an_interrupt_stops_a_call(folder: Path, call: Callable[[nofloat.Model], object]) -> None:
    model = nofloat.Model(folder / "decoder.gguf", parallel=1, threads=1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    timer = threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        call(model)
    timer.join()
    assert len(model.generate("b", max_tokens=3, ignore_eos=True).ids) == 3  # in the one place, which is free again


def test_a_call_releases_the_gil(model: nofloat.Model) -> None:
    started, has_run = threading.Event(), threading.Event()

    def run() -> None:
        started.wait()
        has_run.set()

    threading.Thread(target=run).start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that this thread keeps the GIL unless it lets go
    try:
        started.set()
        assert any(model.generate("a") and has_run.is_set() for _ in range(10000))
    finally:
        sys.setswitchinterval(interval)


@needs_posix
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_child_uses_and_frees_its_parents_model(model: nofloat.Model) -> None:
    expected = model.generate("a", max_tokens=9)

    def work() -> None:
        with model:
            assert model.generate("a", max_tokens=9) == expected

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == 0


@needs_proc
def test_closing_or_dropping_unmaps_the_file_once_streams_end(folder: Path, tmp_path: Path) -> None:
    path = tmp_path / "own.gguf"
    path.write_bytes((folder / "decoder.gguf").read_bytes())

    def is_mapped() -> bool:
        return str(path) in Path("/proc/self/maps").read_text()

    with nofloat.Model(path) as model:
        expected = model.generate("a", max_tokens=9)
        stream = model.stream("a", max_tokens=9)
        with pytest.raises(nofloat.ArgumentError) as kept:
            model.generate([])
    with pytest.raises(nofloat.ArgumentError, match="closed"):
        model.generate("a")
    assert is_mapped()
    assert stream.result() == expected
    assert kept.traceback
    assert not is_mapped()

    model = nofloat.Model(path)
    assert is_mapped()
    del model
    assert not is_mapped()
