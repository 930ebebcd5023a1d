"""Compares the schema compiler with the jsonschema package, on schemas that others wrote.

    python3 gates/scripts/compare_schemas.py build/release/nofloat build/release/libnofloat.so JSON-Schema-Test-Suite

The schemas are the suite's for draft 2020-12, those of the Pydantic models in the openai package, and those that
Pydantic makes for a list of types. For each that compiles, every finished reply of a random model must be valid, every
invalid instance must be refused, and every valid one in our layout must be taken token by token. The status is 0 if so,
1 if not, and 77 if the folder has no suite. It needs gguf, jsonschema[format-nongpl], openai and pydantic.
"""

import argparse
import collections
import ctypes
import dataclasses
import datetime
import decimal
import enum
import ipaddress
import itertools
import json
import math
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import types
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import gguf
import jsonschema
import openai.types
import openai.types.chat
import openai.types.responses
import pydantic
from pydantic import BaseModel, Field

SKIPPED = 77
FEWEST_SCHEMAS = 200
MOST_ORDERS = 200  # of an instance's keys
# Their valid instances use the rare forms of a format, which we do not write.
RARE_FORMS = re.compile(r"optional/format/(?!date\.|ipv4\.|uuid\.)")

Validator = jsonschema.Draft202012Validator
Json = Any  # as json.loads gives it

# Many tokens span two parts of a value, as in real vocabularies. Each has its bias: one toward those that close things
# lets most replies end, and makes short keys that could repeat.
PIECES = {
    **dict.fromkeys(['",', '":', '": "', '", "', '"}', '"]', '""', '"},'], 4),
    **dict.fromkeys(["]}", "}]", "}}", "],", "},", "0}", "1]"], 1),
    **dict.fromkeys(["\\u", "\\ud83d", "\\ude00", '\\"', "\\\\", "\\n"], 2),
    **dict.fromkeys(['{"', '["', ' "', ", ", ": ", "  ", "\n\n", "{}", "[]", "true", "false", "null", "foo", "bar"], 0),
    **dict.fromkeys(["00", "10", "29", "99", "-1", "-0", ".0", ".5", "e9", "e-", "é", "中", "😀", "\u2028", "type"], 0),
}
BYTE_BIASES = {'"': 5, "]": 3, "}": 3, "\\": 3}
SPECIALS = ["<unk>", "<s>", "</s>"]
SPELLINGS = [bytes([byte]) for byte in range(256)] + [piece.encode() for piece in PIECES]
TOKENS = {spelling: len(SPECIALS) + place for place, spelling in enumerate(SPELLINGS)}


@dataclasses.dataclass
class Case:
    source: str
    name: str
    schema: Json
    valid: list[Json]
    invalid: list[Json]

    def texts(self, value: Json) -> list[str]:
        """Only the suite's instances are not written in our layout."""
        return spellings(value) if self.source == "suite" else [json.dumps(value, ensure_ascii=False)]


class Colour(enum.Enum):
    RED = "red"
    GREEN = "grün"


@dataclasses.dataclass
class Cat:
    kind: Literal["cat"]
    lives: Annotated[int, Field(ge=0, le=9)]


@dataclasses.dataclass
class Dog:
    kind: Literal["dog", "puppy"]
    weight: Annotated[float, Field(gt=0, lt=120.5)]


@dataclasses.dataclass
class Tree:
    label: Annotated[str, Field(max_length=5)]
    children: Annotated[list["Tree"], Field(max_length=2)]


@dataclasses.dataclass
class Owner:
    name: Annotated[str, Field(min_length=1, max_length=20, description="In full")]
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]]
    born: datetime.date | None = None


PYDANTIC_TYPES: list[tuple[Any, Any]] = [
    (int, -(2**63)),
    (float, 1.5e-7),
    (str, 'a "b"\n\\é😀'),
    (bytes, "ab"),
    (Colour, "grün"),
    (Literal[1, "a", None], None),
    (int | str, "1"),
    (pydantic.PositiveInt, 1),
    (pydantic.NegativeFloat, -0.001),
    (Annotated[int, Field(gt=-130, le=2500, multiple_of=5)], -125),
    (Annotated[float, Field(ge=0, le=1)], 0.1 + 0.2),
    (Annotated[float, Field(multiple_of=0.5)], 2.5),
    (Annotated[str, Field(pattern=r"^[A-Z]{2}-\d{3,5}$")], "AB-1234"),
    (Annotated[str, Field(pattern=r"\S+@\S+", max_length=12)], "a é@b"),
    (decimal.Decimal, "-1.50"),
    (Annotated[decimal.Decimal, Field(max_digits=5, decimal_places=2)], "123.45"),
    (datetime.date, "2024-02-29"),
    (datetime.datetime, "2024-12-31T23:59:59.250000+05:30"),
    (datetime.time, "04:05:06Z"),
    (datetime.timedelta, "P3DT4H"),
    (uuid.UUID, "123e4567-e89b-12d3-a456-426614174000"),
    (pydantic.UUID4, "123e4567-e89b-42d3-a456-426614174000"),
    (ipaddress.IPv4Address, "192.168.0.1"),
    (ipaddress.IPv6Address, "2001:db8::1"),
    (pydantic.HttpUrl, "https://example.org/a?b=c#d"),
    (Path, "a/b"),
    (tuple[int, str], [1, "a"]),
    (tuple[bool, ...], [True, False]),
    (set[Colour], ["red"]),
    (set[int], [1]),
    (dict[str, int], {"b": 1, "a": 2}),
    (dict[Colour, bool], {"red": True}),
    (dict[str, Any], {"a": [{"b": None}]}),
    (Tree, {"label": "a", "children": [{"label": "b", "children": []}]}),
    (Owner, {"name": "Ann", "pets": [{"kind": "cat", "lives": 9}, {"kind": "puppy", "weight": 3.25}]}),
    (pydantic.create_model("Open", __config__={"extra": "allow"}, a=(bool, ...)), {"a": True, "b": 1}),
]


def type_cases() -> Iterator[Case]:
    for kind, example in PYDANTIC_TYPES:
        fields: dict[str, Any] = {
            "one": (kind, ...),
            "many": (types.GenericAlias(list, kind), Field(max_length=2)),
            "maybe": (kind | None, None),
        }
        model = pydantic.create_model("Model", **fields)
        instance = {"one": example, "many": [example, example], "maybe": None}
        yield Case("types", str(kind), pydantic.TypeAdapter(kind).json_schema(), [example], [])
        yield Case("types", f"a model of {kind}", model.model_json_schema(), [instance], [{"one": example}])


def made_up_value(schema: Json, root: Json, chance: random.Random, depth: int = 0) -> Json:
    """It heeds only the keywords that most models have, so the caller must validate it."""
    if not isinstance(schema, dict) or depth > 12:
        return None
    if "$ref" in schema:
        return made_up_value(root["$defs"][schema["$ref"].split("/")[-1]], root, chance, depth)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return made_up_value(chance.choice(options), root, chance, depth)
    if "const" in schema or "enum" in schema:
        return schema["const"] if "const" in schema else chance.choice(schema["enum"])
    if schema.get("type") == "array":
        return [made_up_value(schema.get("items"), root, chance, depth + 1) for _ in range(chance.randrange(3))]
    if schema.get("type") == "object":
        members = schema.get("properties", {"a key": schema.get("additionalProperties")})
        keys = [key for key in members if key in schema.get("required", []) or chance.randrange(depth + 2) == 0]
        return {key: made_up_value(members[key], root, chance, depth + 1) for key in keys}
    plain: dict[str, list[Json]] = {
        "string": ["", 'a "b"\n\\é😀'],
        "integer": [0, -17, 2**53],
        "number": [1, -0.25, 1e-07],
        "boolean": [True, False],
    }
    return chance.choice(plain[schema["type"]]) if schema.get("type") in plain else None


def openai_cases() -> Iterator[Case]:
    modules = openai.types, openai.types.chat, openai.types.responses
    members = [member for module in modules for member in vars(module).values()]
    chance = random.Random(0)
    for model in dict.fromkeys(each for each in members if isinstance(each, type) and issubclass(each, BaseModel)):
        schema = pydantic.TypeAdapter(model).json_schema()
        values = [made_up_value(schema, schema, chance) for _ in range(3)]
        values += [{key: [[]] for key in values[0]}, dict(list(values[0].items())[1:])]
        verdicts = [(value, Validator(schema).is_valid(value)) for value in values]
        valid, invalid = ([value for value, verdict in verdicts if verdict == side] for side in (True, False))
        yield Case("openai", model.__name__, schema, valid, invalid)


def suite_cases(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.rglob("*.json")):
        name = path.relative_to(folder).as_posix()
        # The rest of optional/ has regular expressions and numbers that Python reads in its own way.
        if name.startswith("optional/") and not name.startswith("optional/format/"):
            continue
        for group in json.loads(path.read_text(encoding="utf-8")):
            valid = [test["data"] for test in group["tests"] if test["valid"] and not RARE_FORMS.match(name)]
            invalid = [test["data"] for test in group["tests"] if not test["valid"]]
            yield Case("suite", f"{name}: {group['description']}", group["schema"], valid, invalid)


class Error(ctypes.Structure):
    _fields_ = (
        ("code", ctypes.c_int32),
        ("layer", ctypes.c_int32),
        ("number", ctypes.c_uint64),
        ("message", ctypes.c_char * 240),
    )


class ConstraintOptions(ctypes.Structure):
    _fields_ = (("grammar", ctypes.c_char_p), ("grammar_size", ctypes.c_size_t), ("zeros", ctypes.c_char * 128))


class RefusedError(Exception):
    pass


class Library:
    def __init__(self, path: Path, model: Path) -> None:
        self.library = ctypes.CDLL(str(path.resolve()))
        self.model = ctypes.c_void_p()
        self.buffer = ctypes.create_string_buffer(1 << 24)
        self.call("nf_model_load", bytes(model), None, 1, ctypes.byref(self.model))

    def call(self, function: str, *arguments: object) -> None:
        error = Error()
        if getattr(self.library, function)(*arguments, ctypes.byref(error)) != 0:
            raise RefusedError(error.message.decode(errors="replace"))

    def grammar(self, schema: Json) -> tuple[bytes, float]:
        """With the milliseconds that it took."""
        text, size = json.dumps(schema).encode(), ctypes.c_size_t()
        sizes = ctypes.c_size_t(len(text)), ctypes.c_size_t(len(self.buffer))
        start = time.thread_time()
        self.call("nf_schema_grammar", text, sizes[0], self.buffer, sizes[1], ctypes.byref(size))
        seconds = time.thread_time() - start
        return ctypes.string_at(self.buffer, size.value), 1000 * seconds

    def takes_any(self, grammar: bytes, texts: list[str]) -> bool:
        constraint = ctypes.c_void_p()
        options = ConstraintOptions(grammar, len(grammar))
        self.call("nf_constraint_create", self.model, ctypes.byref(options), ctypes.byref(constraint))
        taken = any(self.takes(constraint, text.encode(errors="surrogatepass")) for text in texts)
        self.library.nf_constraint_free(constraint)
        return taken

    def takes(self, constraint: ctypes.c_void_p, text: bytes) -> bool:
        mask, may_end = ctypes.POINTER(ctypes.c_uint32)(), ctypes.c_int32()
        self.call("nf_constraint_reset", constraint)
        for token in [*tokens_of(text), None]:
            self.call("nf_constraint_mask", constraint, ctypes.byref(mask), ctypes.byref(may_end))
            if token is not None:
                if not mask[token // 32] >> token % 32 & 1:
                    return False
                self.call("nf_constraint_advance", constraint, token)
        return bool(may_end.value)


def tokens_of(text: bytes) -> Iterator[int]:
    at = 0
    while at < len(text):
        piece = next(text[at : at + size] for size in range(6, 0, -1) if text[at : at + size] in TOKENS)
        at += len(piece)
        yield TOKENS[piece]


def write_random_model(program: Path, path: Path) -> None:
    vocabulary = path.with_name("vocabulary.gguf")
    writer = gguf.GGUFWriter(vocabulary, "llama")
    pieces = [piece.replace(" ", "▁") for piece in PIECES]
    writer.add_tokenizer_model("llama")
    writer.add_token_list([*SPECIALS, *(f"<0x{byte:02X}>" for byte in range(256)), *pieces])
    kinds = gguf.TokenType
    writer.add_token_types([kinds.UNKNOWN, *[kinds.CONTROL] * 2, *[kinds.BYTE] * 256, *[kinds.NORMAL] * len(pieces)])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    shape = "--arch llama --layers 1 --width 32 --hidden 32 --heads 1 --kv-heads 1 --head-size 32 --outliers none"
    command = [str(program), "seed", "-o", str(path), "--tokenizer", str(vocabulary), *shape.split()]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def spellings(value: Json) -> list[str]:
    """Its texts with the keys in any order, and each number with and without a point or an exponent."""
    if isinstance(value, dict):
        members = [[f"{spellings(key)[0]}: {text}" for text in spellings(item)] for key, item in value.items()]
        texts = (
            "{" + ", ".join(parts) + "}"
            for order in itertools.permutations(members)
            for parts in itertools.product(*order)
        )
        return list(itertools.islice(texts, MOST_ORDERS))
    if isinstance(value, list):
        items = itertools.islice(itertools.product(*map(spellings, value)), MOST_ORDERS)
        return ["[" + ", ".join(parts) + "]" for parts in items]
    if isinstance(value, bool) or not isinstance(value, int | float):
        return [json.dumps(value, ensure_ascii=False)]
    whole = [str(int(value)), f"{int(value)}.0"] if value == int(value) else []
    return list(dict.fromkeys([repr(value), f"{decimal.Decimal(repr(value)):f}", *whole]))


def subschemas(schema: Json) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
    for child in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else []:
        yield from subschemas(child)


def in_layout(case: Case, value: Json) -> bool:
    """False for a value that needs a key or an item beyond those that the schema names, or breaks a format."""

    def closed(schema: Json) -> Json:
        schema = json.loads(json.dumps(schema))
        for part in list(subschemas(schema)):
            if isinstance(part.get("properties"), dict) and not {"additionalProperties", "patternProperties"} & set(
                part
            ):
                part["propertyNames"] = {"enum": [*part["properties"], *part.get("required", [])]}
            if isinstance(part.get("prefixItems"), list):
                part.setdefault("items", False)
        return schema

    is_noted_format = case.name.startswith("format.json") and isinstance(value, str)
    return not is_noted_format and Validator(closed(case.schema)).is_valid(value)


def strict_json(text: str) -> Json:
    def distinct(members: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(members)) != len(members):
            raise ValueError("a key is repeated")
        return dict(members)

    def finite(numeral: str) -> float:
        if not math.isfinite(float(numeral)):
            raise ValueError("a number is infinite")
        return float(numeral)

    value = json.loads(text, object_pairs_hook=distinct, parse_float=finite, parse_constant=finite)
    json.dumps(value, ensure_ascii=False).encode()  # it fails on a lone surrogate
    if re.search(r"\s\s|^\s|\s$", re.sub(r'"(\\.|[^"\\])*"', '""', text)):
        raise ValueError("white space runs on")
    return value


def finished_replies(program: Path, model: Path, schema: Json, count: int) -> list[str]:
    schema_file = model.with_name("schema.json")
    schema_file.write_text(json.dumps(schema))
    biases = [f"--logit-bias={TOKENS[text.encode()]}+{bias}" for text, bias in (PIECES | BYTE_BIASES).items()]
    sampling = ["--temp", "2", "--top-k", "0", "--top-p", "1", "--min-p", "0", *biases]
    command = [str(program), "run", "-m", str(model), "-t", "1", "-n", "600", "--json-schema-file", str(schema_file)]
    jobs = "".join(json.dumps({"ids": [1], "seed": seed}) + "\n" for seed in range(count))
    done = subprocess.run([*command, *sampling, "--prompts", "-"], input=jobs, capture_output=True, encoding="utf-8")
    results = [json.loads(line) for line in done.stdout.split("\n") if line]
    if done.returncode != 0 or len(results) != count:
        raise RuntimeError(f"{schema}: {done.stderr}")
    return [result["text"] for result in results if result["stop_reason"] == "eos"]


def faults(
    case: Case, library: Library, grammar: bytes, replies: list[str], counts: collections.Counter[str]
) -> Iterator[str]:
    validator = Validator(case.schema, format_checker=Validator.FORMAT_CHECKER)
    counts["schemas with a finished reply"] += bool(replies)
    for text in replies:
        counts["finished replies"] += 1
        try:
            validator.validate(strict_json(text))
        except (ValueError, jsonschema.ValidationError) as error:
            yield f"the reply {text!r} is not valid: {str(error).splitlines()[0]}"
    for value in case.invalid:
        counts["invalid instances"] += 1
        if library.takes_any(grammar, case.texts(value)):
            yield f"{value!r} is taken"
    for value in case.valid:
        if library.takes_any(grammar, case.texts(value)):
            counts["valid instances taken"] += 1
        elif in_layout(case, value):
            yield f"{value!r} is not taken"
        else:
            counts["valid instances outside our layout"] += 1


def reason_in(refusal: RefusedError) -> str:
    """Its message, less the place."""
    reason = re.sub(r'^\S+ | for ".*"$', "", str(refusal))
    return re.sub(r".* is a schema that", "a schema that", reason)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path)
    parser.add_argument("library", type=Path)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--replies", type=int, default=8, help="for each schema")
    arguments = parser.parse_args()
    folder = arguments.suite / "tests" / "draft2020-12"
    if not folder.is_dir():
        print(f"skipped: there is no {folder}")
        return SKIPPED

    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    refusals: collections.Counter[str] = collections.Counter()
    times: dict[str, list[float]] = collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "random.gguf"
        write_random_model(arguments.program, model)
        library = Library(arguments.library, model)
        for case in itertools.chain(suite_cases(folder), type_cases(), openai_cases()):
            own = counts[case.source]
            own["schemas"] += 1
            try:
                grammar, milliseconds = library.grammar(case.schema)
            except RefusedError as refusal:
                own["schemas refused"] += 1
                refusals[f"{case.source}: {reason_in(refusal)}"] += 1
                continue
            times[case.source].append(milliseconds)
            replies = finished_replies(arguments.program, model, case.schema, arguments.replies)
            for fault in faults(case, library, grammar, replies, own):
                own["faults"] += 1
                print(f"{case.name}: {fault}", flush=True)
    for source, own in counts.items():
        ordered = sorted(times[source])
        print(f"{source}: {', '.join(f'{count} {name}' for name, count in own.items())}")
        print(f"  compiling took {statistics.median(ordered):.2f} ms at the median, ", end="")
        print(f"{ordered[len(ordered) * 99 // 100]:.2f} at the 99th percentile and {ordered[-1]:.2f} at most")
    for reason, count in refusals.most_common():
        print(f"{count:4} {reason}")
    total = sum(counts.values(), collections.Counter[str]())
    return 1 if total["faults"] or total["schemas with a finished reply"] < FEWEST_SCHEMAS else 0


if __name__ == "__main__":
    sys.exit(main())
