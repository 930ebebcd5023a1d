"""A model, each of whose calls is a job of the library's."""

from __future__ import annotations

import array
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from . import _library
from ._errors import ArgumentError
from ._library import Engine, Event, Job, decode, finish_all
from ._options import ChatOptions, Message, Options, Prompt, input_json, options_json
from ._program import fetch
from ._results import (
    Completion,
    Delta,
    Embeddings,
    Logits,
    ModelInfo,
    Ranking,
    Reply,
    Score,
    read_completion,
    read_reply,
)

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Path = str | os.PathLike[str]
Continuations = Sequence[str] | Sequence[Sequence[int]]
Piece = TypeVar("Piece")
Result = TypeVar("Result")

KEYWORDS = {"run": Options.__optional_keys__, "chat": ChatOptions.__optional_keys__}
DELTA_KINDS: dict[int, Literal["content", "reasoning", "call", "arguments"]] = {
    _library.TEXT: "content",
    _library.REASONING: "reasoning",
    _library.CALL: "call",
    _library.ARGUMENTS: "arguments",
}


class Stream(Generic[Piece, Result]):
    """The pieces of a reply as it is generated, for one thread at a time. Closing or dropping it cancels the rest."""

    def __init__(
        self, job: Job, read_piece: Callable[[Event], Piece], read_result: Callable[[dict[str, Any]], Result]
    ) -> None:
        self._job, self._events = job, job.events()
        self._read_piece, self._read_result = read_piece, read_result

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Piece:
        return self._read_piece(next(self._events))

    def result(self) -> Result:
        """Of the whole reply. It passes over any pieces that are left."""
        for _ in self._events:
            pass
        if self._job.result is None:
            raise ArgumentError("the stream was closed or failed before its end, so it has no result")
        return self._read_result(self._job.result)

    def close(self) -> None:
        self._events.close()
        self._job.free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def many(items: Iterable[Piece]) -> Iterable[Piece]:
    if isinstance(items, str | bytes | Mapping):
        raise TypeError(f"this takes a list, not one {type(items).__name__}")
    return items


class Model:
    """A GGUF file, or with `hf` a model on Hugging Face. The keywords are the flags of `nofloat run`.

    Threads may share it. Their requests run together, and each gets the bits that it would get alone.
    """

    def __init__(
        self,
        path: Path | None = None,
        *,
        hf: str | None = None,
        hf_file: str | None = None,
        mode: Literal["lossless", "w8a8", "hybrid"] = "lossless",
        threads: int | None = None,
        ctx_size: int | None = None,
        batch_size: int | None = None,
        parallel: int | None = None,
        kernel: str | None = None,
        model_draft: Path | None = None,
        chat_format: str | None = None,
        chat_template_file: Path | None = None,
        long_rope: bool = False,
        override_kv: str | None = None,
    ) -> None:
        if path is None and hf is not None:
            path = fetch(hf, hf_file)
        elif path is None or hf is not None or hf_file is not None:
            raise TypeError("give either a path or hf=, and hf_file= only with hf=")
        for file in (path, model_draft, chat_template_file):
            if file is not None:
                os.stat(os.fspath(file))  # for Python's own FileNotFoundError
        settings = {
            "model": path,
            "mode": mode,
            "threads": threads,
            "ctx_size": ctx_size,
            "batch_size": batch_size,
            "parallel": parallel,
            "kernel": kernel,
            "model_draft": model_draft,
            "chat_format": chat_format,
            "chat_template_file": chat_template_file and os.path.abspath(chat_template_file),  # each chat reads it
            "long_rope": long_rope,
            "override_kv": override_kv,
        }
        self._engine = Engine(settings)
        self.info = ModelInfo(**self._engine.submit("info", {}).finish())

    def generate(self, prompt: Prompt, **options: Unpack[Options]) -> Completion:
        """Continues a text, token ids or a conversation."""
        return read_completion(self._start("run", prompt, options).finish(), options.get("schema"))

    def generate_many(self, prompts: Iterable[Prompt], **options: Unpack[Options]) -> list[Completion]:
        """What `generate` gives for each, in less time."""
        results = finish_all(self._start("run", prompt, options) for prompt in many(prompts))
        return [read_completion(result, options.get("schema")) for result in results]

    def stream(self, prompt: Prompt, **options: Unpack[Options]) -> Stream[str, Completion]:
        """The text of `generate`, in whole characters as they come."""
        job = self._start("run", prompt, options, _library.STREAM)
        return Stream(job, lambda event: decode(event[1]), lambda done: read_completion(done, options.get("schema")))

    def chat(self, messages: str | Sequence[Message], **options: Unpack[ChatOptions]) -> Reply:
        """The assistant's next turn. A str is one message of the user's."""
        return read_reply(self._start("chat", messages, options).finish(), options.get("schema"))

    def chat_many(
        self, conversations: Iterable[str | Sequence[Message]], **options: Unpack[ChatOptions]
    ) -> list[Reply]:
        """What `chat` gives for each, in less time."""
        results = finish_all(self._start("chat", messages, options) for messages in many(conversations))
        return [read_reply(result, options.get("schema")) for result in results]

    def chat_stream(self, messages: str | Sequence[Message], **options: Unpack[ChatOptions]) -> Stream[Delta, Reply]:
        """The parts of `chat`, as they come."""
        return Stream(
            self._start("chat", messages, options, _library.STREAM),
            lambda event: Delta(DELTA_KINDS[event[0]], decode(event[1]), event[2]),
            lambda done: read_reply(done, options.get("schema")),
        )

    def score(self, prompt: Prompt, continuations: Continuations, *, special: bool = False) -> list[Score]:
        """The log-probability of each continuation, which are all texts or all lists of ids."""
        return [Score(**score) for score in self._start_scoring(prompt, continuations, special).finish()["scores"]]

    def score_many(self, pairs: Iterable[tuple[Prompt, Continuations]], *, special: bool = False) -> list[list[Score]]:
        """What `score` gives for each prompt and its continuations, in less time."""
        results = finish_all(self._start_scoring(prompt, each, special) for prompt, each in many(pairs))
        return [[Score(**score) for score in result["scores"]] for result in results]

    def logits(
        self,
        prompt: Prompt,
        *,
        last: int | None = None,
        format: Literal["float32", "fixed"] = "float32",
        special: bool = False,
    ) -> Logits:
        """A row for each token, or for the `last` so many. Only "fixed" keeps every bit."""
        result, matrix = self._rows("logits", input_json(prompt) | {"last": last, "special": special}, format)
        return Logits(*matrix, result["ids"], result["digest"])

    def embed(
        self,
        texts: Iterable[str | Sequence[int]],
        *,
        prefix: str | None = None,
        truncate: bool = False,
        pooling: Literal["mean", "cls", "last"] | None = None,
        dimensions: int | None = None,
        normalize: bool = True,
        format: Literal["float32", "int8", "fixed"] = "float32",
        special: bool = False,
    ) -> Embeddings:
        """A row for each text, of unit length by default."""
        request: dict[str, object] = {"texts": list(many(texts)), "prefix": prefix, "special": special}
        request |= {"truncate": truncate, "pooling": pooling, "dimensions": dimensions, "no_normalize": not normalize}
        result, matrix = self._rows("embed", request, format)
        return Embeddings(*matrix, result["digests"], result["tokens"])

    def rerank(self, query: str, documents: Iterable[str], *, truncate: bool = False, special: bool = False) -> Ranking:
        """How well each document answers the query."""
        request = {"prompt": query, "documents": list(many(documents)), "truncate": truncate, "special": special}
        result = self._engine.submit("rerank", request).finish()
        return Ranking(result["scores"], result["digests"], result["tokens"])

    def tokenize(self, text: str | Sequence[Message], *, bos: bool = True, special: bool = False) -> list[int]:
        """The ids that `generate` would start from. With `special`, control tokens in the text count as such."""
        request = input_json(text) | {"no_bos": not bos, "special": special}
        ids: list[int] = self._engine.submit("tokenize", request).finish()["ids"]
        return ids

    def detokenize(self, ids: Sequence[int], *, bos: bool = True, special: bool = False) -> str:
        """The reverse. Without `bos`, the ids go on from earlier ones, and so keep a leading space."""
        text: str = self._engine.submit("detokenize", {"ids": ids, "no_bos": not bos, "special": special}).finish()[
            "text"
        ]
        return text

    def close(self) -> None:
        """Frees the memory and the threads, once any calls and streams in progress have ended. So does dropping it."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"nofloat.Model({self.info.file!r}, mode={self.info.mode!r})"

    def __reduce__(self) -> str:
        raise TypeError("a Model cannot be copied or pickled: open the file again, which shares its memory")

    def _start(self, command: str, prompt: Prompt, options: Mapping[str, Any], flags: int = 0) -> Job:
        if command == "chat" and isinstance(prompt, str):
            prompt = [{"role": "user", "content": prompt}]
        request = input_json(prompt) | options_json(options, KEYWORDS[command])
        return self._engine.submit(command, request, flags | (_library.RECEIPT if options.get("receipt") else 0))

    def _start_scoring(self, prompt: Prompt, continuations: Continuations, special: bool) -> Job:
        listed: list[object] = list(many(continuations))
        key = "continuation" if all(isinstance(one, str) for one in listed) else "continuation_ids"
        return self._engine.submit("score", input_json(prompt) | {key: listed, "special": special})

    def _rows(
        self, command: str, request: Mapping[str, object], format: str
    ) -> tuple[dict[str, Any], tuple[tuple[int, int], int | None, array.array[Any]]]:
        """The result, and the fields of a Matrix."""
        values = array.array({"int8": "b", "fixed": "i"}.get(format.lower(), "f"))
        result = self._engine.submit(command, {**request, "format": format}).finish(values.frombytes)
        if sys.byteorder == "big":
            values.byteswap()
        shape = (len(values) // result["dimensions"], result["dimensions"])
        return result, (shape, result.get("fraction_bits"), values)
