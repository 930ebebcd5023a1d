"""The engine and the jobs of nofloat.h, through ctypes, which releases the GIL for each call."""

from __future__ import annotations

import ctypes
import functools
import json
import os
import re
import sys
import weakref
from collections.abc import Callable, Generator, Iterable, Mapping
from ctypes import POINTER, byref, c_char, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from importlib import resources
from typing import Any

from ._errors import ArgumentError, Error, ModelError, RangeError, ResourceError
from ._options import in_keywords

STREAM, RECEIPT = 1, 2
NONE, TEXT, REASONING, CALL, ARGUMENTS, ROWS, RESULT = range(7)
BAD_ARGUMENT, OUT_OF_RANGE, SYSTEM = 4, 7, 9

# Python handles a signal only between calls. Each return may have to wait for the GIL, so they should be rare.
WAIT_MS = 250

Event = tuple[int, bytes, int]  # its kind, its bytes, and the index of its tool call


class CError(ctypes.Structure):
    _fields_ = (("code", c_int32), ("layer", c_int32), ("number", c_uint64), ("message", c_char * 240))


class CEvent(ctypes.Structure):
    _fields_ = (("kind", c_int32), ("call", c_uint32), ("bytes", c_void_p), ("size", c_size_t))


def packaged(name: str) -> str:
    """The path of a file that was built with the package."""
    return str(resources.files("nofloat") / name)


@functools.cache
def library() -> ctypes.CDLL:
    ending = {"win32": "dll", "darwin": "dylib"}.get(sys.platform, "so")
    loaded = ctypes.CDLL(packaged(f"libnofloat.{ending}"))
    handle_out, error = POINTER(c_void_p), POINTER(CError)
    loaded.nf_engine_create.argtypes = (c_char_p, c_size_t, handle_out, error)
    loaded.nf_engine_submit.argtypes = (c_void_p, c_char_p, c_char_p, c_size_t, c_uint32, handle_out, error)
    loaded.nf_job_next.argtypes = (c_void_p, c_uint32, POINTER(CEvent), error)
    for free in (loaded.nf_engine_free, loaded.nf_job_free):
        free.argtypes, free.restype = (c_void_p,), None
    return loaded


def exception_for(error: CError, otherwise: type[Error]) -> Error:
    kinds = {BAD_ARGUMENT: ArgumentError, OUT_OF_RANGE: RangeError, SYSTEM: ResourceError}
    return kinds.get(error.code, otherwise)(in_keywords(error.message.decode(errors="replace")))


def plain(value: object) -> object:
    """What stands in JSON for a value that is not one of its kinds."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "tolist") and not isinstance(value, memoryview):  # NumPy's arrays and numbers, and tensors
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | range | Generator | map):
        return list(value)
    raise TypeError(f"nofloat cannot take a value of type {type(value).__name__}")


def encode(members: Mapping[str, object]) -> bytes:
    given = {key: value for key, value in members.items() if value is not None}
    return json.dumps(given, ensure_ascii=False, allow_nan=False, default=plain).encode()


def decode(text: bytes) -> str:
    """Each byte that is not UTF-8 becomes U+FFFD, as it does in a result's JSON."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return re.sub("[\udc80-\udcff]", "\ufffd", text.decode(errors="surrogateescape"))


class Handle:
    """A pointer, which is freed by `free()` or with this object. It starts as NULL, so an interrupt cannot leak it."""

    def __init__(self, free: Callable[[c_void_p], None]) -> None:
        self.pointer = c_void_p()
        self.free = weakref.finalize(self, free, self.pointer)
        self.free.atexit = False  # a daemon thread may still be using it


class Job(Handle):
    def __init__(self) -> None:
        super().__init__(library().nf_job_free)
        self.result: dict[str, Any] | None = None

    def events(self) -> Generator[Event, None, None]:
        """Those before the result. Call it once: the job is freed however it ends."""
        event, error = CEvent(), CError()
        wait = functools.partial(library().nf_job_next, self.pointer, WAIT_MS, byref(event), byref(error))
        try:
            while wait() == 0:
                if (kind := event.kind) == RESULT:
                    self.result = json.loads(ctypes.string_at(event.bytes, event.size))
                    return
                if kind != NONE:
                    yield kind, ctypes.string_at(event.bytes, event.size), event.call
            raise exception_for(error, ArgumentError)
        finally:
            self.free()

    def finish(self, take: Callable[[bytes], object] = len) -> dict[str, Any]:
        """The result, after `take` has had the bytes of each event."""
        try:
            for _, data, _ in self.events():
                take(data)
        finally:
            self.free()
        assert self.result is not None
        return self.result


class Engine:
    def __init__(self, settings: Mapping[str, object]) -> None:
        text, handle, error = encode(settings), Handle(library().nf_engine_free), CError()
        if library().nf_engine_create(text, len(text), byref(handle.pointer), byref(error)) != 0:
            raise exception_for(error, ModelError)
        self._handle: Handle | None = handle

    def submit(self, command: str, request: Mapping[str, object], flags: int = 0) -> Job:
        text, job, error = encode(request), Job(), CError()
        submit = library().nf_engine_submit
        handle = self._handle  # so that another thread's `close` cannot free it meanwhile
        try:
            if handle is None:
                raise ArgumentError("the model is closed")
            if submit(handle.pointer, command.encode(), text, len(text), flags, byref(job.pointer), byref(error)) != 0:
                raise exception_for(error, ArgumentError)
        finally:
            del handle  # or a traceback would keep the model in memory
        return job

    def close(self) -> None:
        self._handle = None


def finish_all(jobs: Iterable[Job]) -> list[dict[str, Any]]:
    """Their results. All are submitted first, so that they run together, and a failure cancels the rest."""
    submitted: list[Job] = []
    index = 0
    try:
        for job in jobs:
            submitted.append(job)
            index += 1
        results = []
        for index, job in enumerate(submitted):  # noqa: B007
            results.append(job.finish())
        return results
    except Error as error:
        raise type(error)(f"item {index}: {error}") from None
    finally:
        for job in submitted:
            job.free()
