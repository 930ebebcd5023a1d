"""Times the masks of JSON schemas beside llguidance's, along a valid reply.

    PYTHONPATH=gates python gates/scripts/compare_masks.py build/libnofloat.so ggml-vocab-qwen2.gguf

Each round compiles afresh, so no mask is known from an earlier one. A step is a mask and the next token, and its time
is the least of the rounds. Needs gguf and llguidance, and a byte-level BPE vocabulary.
"""

import argparse
import ctypes
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gguf
from llguidance import LLMatcher, LLTokenizer
from second.library import Constraint, Library

Schema = dict[str, Any]
Step = Callable[[int], None]
ROUNDS = 5


def record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


TEXT, WHOLE = {"type": "string"}, {"type": "integer", "minimum": 0, "maximum": 150}
STORY = "She wrote the first algorithm meant for a machine, the Analytical Engine, in her notes of 1843."
PERSON = {"name": "Ada Lovelace", "age": 36, "story": STORY, "tags": ["mathematics", "computing", "poetry"]}
CASES: dict[str, tuple[Schema, object]] = {
    "A record": (record(name=TEXT, age=WHOLE, story=TEXT, tags={"type": "array", "items": TEXT}), PERSON),
    "With `maxLength`": (
        record(
            name=TEXT | {"maxLength": 40},
            age=WHOLE,
            story=TEXT | {"maxLength": 2000},
            tags={"type": "array", "items": TEXT | {"maxLength": 20}, "maxItems": 5},
        ),
        PERSON,
    ),
    "Formats and patterns": (
        record(
            id=TEXT | {"format": "uuid"},
            at=TEXT | {"format": "date-time"},
            email=TEXT | {"format": "email"},
            user=TEXT | {"pattern": "^[a-zA-Z0-9_-]{1,64}$"},
        ),
        {
            "id": "123e4567-e89b-12d3-a456-426614174000",
            "at": "2024-02-29T12:30:00Z",
            "email": "ada.lovelace@example.org",
            "user": "ada_lovelace",
        },
    ),
    "A recursive `anyOf`": (
        {
            "$defs": {"node": {"anyOf": [record(word=TEXT), record(word=TEXT, next={"$ref": "#/$defs/node"})]}},
            "$ref": "#/$defs/node",
        },
        json.loads("".join(f'{{"word": "{word}", "next": ' for word in STORY.split()) + '{"word": ""}' + "}" * 17),
    ),
    "Any object": ({"type": "object"}, PERSON),
}


def peer_tokenizer(path: Path) -> Any:  # noqa: ANN401
    fields = gguf.GGUFReader(path).fields
    tokens, merges, kinds, end = (
        fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "merges", "token_type", "eos_token_id")
    )
    ids = {token: index for index, token in enumerate(tokens)}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [{"id": index, "content": tokens[index], "special": True} for index, kind in enumerate(kinds) if kind != 1]
    tokenizer = {
        "model": {"type": "BPE", "vocab": ids, "merges": merges},
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "added_tokens": [token | plain for token in added],
    }
    return LLTokenizer(json.dumps(tokenizer), eos_token=end, slices=LLTokenizer.json_slices())


def open_ours(library: Library, schema: bytes) -> Step:
    grammar, size = ctypes.create_string_buffer(2**18), ctypes.c_size_t()
    output = (grammar, ctypes.c_size_t(len(grammar)), ctypes.byref(size))
    library.call("nf_schema_grammar", schema, ctypes.c_size_t(len(schema)), *output)
    constraint = Constraint(library, grammar.value.decode())

    def step(token: int) -> None:
        constraint.find_mask()
        constraint.advance(token)

    return step


def open_peer(tokenizer: Any, schema: bytes) -> Step:  # noqa: ANN401
    layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    matcher = LLMatcher(tokenizer, LLMatcher.grammar_from_json_schema(schema.decode(), overrides=layout))
    mask = (ctypes.c_uint32 * -(-tokenizer.vocab_size // 32))()

    def step(token: int) -> None:
        matcher.unsafe_compute_mask_ptr(ctypes.addressof(mask), ctypes.sizeof(mask))
        if not matcher.consume_token(token):
            raise RuntimeError(matcher.get_error())

    return step


def measure(open_matcher: Callable[[], Step], tokens: list[int]) -> str:
    rounds = []
    for _ in range(ROUNDS):
        times = [time.perf_counter_ns()]
        step = open_matcher()
        times.append(time.perf_counter_ns())
        for token in tokens:
            step(token)
            times.append(time.perf_counter_ns())
        rounds.append([(end - start) / 1000 for start, end in zip(times, times[1:], strict=False)])
    opening, *steps = map(min, *rounds)
    return f"{opening:,.0f}; {sum(steps) / len(steps):,.0f}; {max(steps):,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("vocabulary", type=Path)
    arguments = parser.parse_args()
    library, tokenizer = Library(arguments.library, arguments.vocabulary), peer_tokenizer(arguments.vocabulary)
    print("| Microseconds to compile; for the mean step; for the worst | nofloat | llguidance |\n|---|---|---|")
    for name, (schema, reply) in CASES.items():
        text, tokens = json.dumps(schema).encode(), library.tokenize(json.dumps(reply).encode())
        ours, peer = partial(open_ours, library, text), partial(open_peer, tokenizer, text)
        print(f"| {name} | {measure(ours, tokens)} | {measure(peer, tokens)} |")


if __name__ == "__main__":
    main()
