"""What the calls return. Results compare equal when their bits do, and can be pickled."""

from __future__ import annotations

import array
import json
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ._errors import ArgumentError
from ._options import Schema

StopReason = Literal["eos", "length", "stop", "context_full"]


@dataclass(frozen=True)
class Logprob:
    """In nats, of the model's own distribution. `top` has the likeliest ids in this token's place, from the first."""

    id: int
    logprob: float
    top: dict[int, float]


@dataclass(frozen=True)
class Completion:
    text: str  # empty if the model has no tokenizer
    ids: list[int]
    digest: str
    stop_reason: StopReason
    prompt_ids: list[int] = field(repr=False)
    logprobs: list[Logprob] = field(repr=False)
    prompt_logprobs: list[Logprob] = field(repr=False)  # from the prompt's second token on
    receipt: str | None = field(repr=False)  # JSON, for `nofloat verify`
    _schema: Schema | None = field(repr=False, compare=False)

    @property
    def parsed(self) -> Any:  # noqa: ANN401
        """The reply's JSON: an instance of the class that was its schema, or else what json.loads gives."""
        if self.stop_reason in ("length", "context_full"):
            raise ArgumentError(f"the reply was cut, with the stop reason {self.stop_reason}, so it cannot be parsed")
        return getattr(self._schema, "model_validate_json", json.loads)(self._answer())

    def _answer(self) -> str:
        return self.text


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # a JSON object, or the start of one if the reply was cut


@dataclass(frozen=True)
class Reply(Completion):
    """`text` is all that the model wrote, and these are its parts."""

    content: str
    reasoning: str
    tool_calls: list[ToolCall]

    @property
    def message(self) -> dict[str, Any]:
        """To append to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.content}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in self.tool_calls
            ]
        return message

    def _answer(self) -> str:
        return self.content


@dataclass(frozen=True)
class Delta:
    """More of a reply. For the kind "call", `text` is the whole name of a new call."""

    kind: Literal["content", "reasoning", "call", "arguments"]
    text: str
    call: int  # the index of the tool call, for the last two kinds


@dataclass(frozen=True)
class Score:
    ids: list[int]
    logprob: float
    greedy: bool  # whether each token was the likeliest


@dataclass(frozen=True)
class Ranking:
    scores: list[float]  # for each document, the log-odds that it is relevant
    digests: list[str]
    tokens: list[int]

    @property
    def order(self) -> list[int]:
        """The documents' indices, from the best."""
        return sorted(range(len(self.scores)), key=self.scores.__getitem__, reverse=True)


@dataclass(frozen=True)
class Matrix:
    """Rows of numbers, which numpy.asarray reads with no copy. Indexing gives one row."""

    shape: tuple[int, int]
    fraction_bits: int | None  # for the format "fixed": a value is its integer divided by 2 to this power
    _values: array.array[Any] = field(repr=False)

    @property
    def buffer(self) -> memoryview:
        """Of two dimensions, or of one if there are no rows."""
        flat = memoryview(self._values)
        kind: Any = flat.format
        return flat.cast("B").cast(kind, self.shape) if len(self) != 0 else flat

    @property
    def __array_interface__(self) -> dict[str, object]:
        kind = "f" if self._values.typecode == "f" else "i"
        order = "<" if sys.byteorder == "little" else ">"
        typestr = f"{order}{kind}{self._values.itemsize}"
        return {"version": 3, "shape": self.shape, "typestr": typestr, "data": self._values}

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, row: int) -> memoryview:
        start = range(len(self))[row] * self.shape[1]
        return memoryview(self._values)[start : start + self.shape[1]]

    def __iter__(self) -> Iterator[memoryview]:
        return map(self.__getitem__, range(len(self)))

    def tolist(self) -> list[list[Any]]:
        return [row.tolist() for row in self]


@dataclass(frozen=True)
class Logits(Matrix):
    ids: list[int] = field(repr=False)  # of the whole input
    digest: str


@dataclass(frozen=True)
class Embeddings(Matrix):
    digests: list[str] = field(repr=False)
    tokens: list[int] = field(repr=False)


@dataclass(frozen=True)
class ModelInfo:
    file: str
    vocabulary: int
    context_size: int  # the most tokens in a sequence, or in a text to embed
    is_encoder: bool
    bos_id: int | None
    eos_id: int | None
    mode: str
    kernel: str
    arithmetic_version: int


def read_logprobs(entries: list[Any]) -> list[Logprob]:
    return [
        Logprob(entry["id"], entry["logprob"], {other["id"]: other["logprob"] for other in entry["top"]})
        for entry in entries
        if entry is not None
    ]


def completion_fields(result: Mapping[str, Any], schema: Schema | None) -> dict[str, Any]:
    fields = {name: result.get(name) for name in ("ids", "digest", "stop_reason", "prompt_ids", "receipt")}
    fields |= {name: read_logprobs(result.get(name, [])) for name in ("logprobs", "prompt_logprobs")}
    return fields | {"text": result["text"] or "", "_schema": schema}


def read_completion(result: Mapping[str, Any], schema: Schema | None) -> Completion:
    return Completion(**completion_fields(result, schema))


def read_reply(result: Mapping[str, Any], schema: Schema | None) -> Reply:
    # Mistral's templates want ids of nine letters and digits.
    calls = [ToolCall(f"{result['digest'][:6]}{i:03x}", **call) for i, call in enumerate(result["calls"])]
    parts = {"content": result["content"], "reasoning": result["reasoning"], "tool_calls": calls}
    return Reply(**completion_fields(result, schema), **parts)
