"""The kinds of input, the options of a reply, and the JSON that each becomes."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

Message = Mapping[str, Any]  # as in OpenAI's Chat Completions
Prompt = str | Sequence[int] | Sequence[Message]


class PydanticModel(Protocol):
    """A subclass of pydantic.BaseModel."""

    def model_json_schema(self) -> dict[str, Any]: ...
    def model_validate_json(self, json_data: str, /) -> object: ...


Schema = Mapping[str, Any] | PydanticModel


class Options(TypedDict, total=False):
    """Each has the meaning and the default of the flag of `nofloat run`."""

    max_tokens: int | None  # 256 by default, and None for no limit
    stop: str | Sequence[str]
    stop_ids: Sequence[int]
    ignore_eos: bool
    special: bool
    temperature: float  # 0 by default, which is greedy
    seed: int
    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    repeat_last_n: int
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Mapping[int, float]  # -math.inf bans a token
    choices: Sequence[str]
    schema: Schema
    grammar: str
    logprobs: int
    prompt_logprobs: int
    draft: int
    receipt: bool


class ChatOptions(Options, total=False):
    tools: Sequence[Mapping[str, Any]]
    tool_choice: Literal["auto", "none", "required"] | Mapping[str, Any]
    parallel_tool_calls: bool
    thinking: bool
    chat_template_kwargs: Mapping[str, Any]


FLAGS = {"max_tokens": "n_predict", "temperature": "temp", "choices": "choice", "schema": "json_schema"}


def options_json(options: Mapping[str, Any], known: frozenset[str]) -> dict[str, Any]:
    """All but `receipt`, which is no part of a request."""
    if unknown := options.keys() - known:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    members = {FLAGS.get(name, name): value for name, value in options.items() if name != "receipt"}
    if members.get("n_predict", 0) is None:
        members["n_predict"] = -1
    if (thinking := members.pop("thinking", None)) is not None:
        members["no_thinking"] = not thinking
    if make_schema := getattr(members.get("json_schema"), "model_json_schema", None):
        members["json_schema"] = make_schema()
    if biases := members.get("logit_bias"):
        members["logit_bias"] = {str(token): False if bias == -math.inf else bias for token, bias in biases.items()}
    return members


def in_keywords(message: str) -> str:
    """A message about the JSON, which the caller has never seen: with no place in it, and a keyword for its key."""
    keywords = {flag: name for name, flag in FLAGS.items()}
    message = re.sub(r"(?:^request|^settings|--json-schema|--logit-bias):\d+:\d+: ", "", message)
    subject = r'^"(\w+)"(?: is refused: -[a-z-]+(?= takes | must ))?'
    return re.sub(subject, lambda found: keywords.get(found[1], found[1]), message)


def input_json(prompt: Prompt) -> dict[str, object]:
    if isinstance(prompt, str):
        return {"prompt": prompt}
    if isinstance(prompt, bytes | bytearray | Mapping) or not hasattr(prompt, "__getitem__"):
        raise TypeError(f"a prompt is a str, a list of ids or a list of messages, not {type(prompt).__name__}")
    return {"messages" if len(prompt) != 0 and isinstance(prompt[0], Mapping) else "ids": prompt}
