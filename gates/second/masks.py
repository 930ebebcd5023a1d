"""Compares the shared library's allowed tokens with this implementation's, along random replies."""

import argparse
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from . import grammar, library
from .program import Program

JSON = r"""
root  ::= "[" (root (", " root){0,2})? "]" | text | "-"? [0-9]{1,3}  # a comment
text  ::= "\"" ([^"\\\x00-\x1F] | "\\" ["\\nt]){0,5} "\""
"""
CONSTRAINTS: list[dict[str, Any]] = [
    {"grammar": JSON},
    {"grammar": r'root ::= ([a-z]* | "é" | [\u0800-\U00010000])+ [\]-]{2} | "x" [^\x00-\U0010FFFF]'},
    {"grammar": 'root ::= ("a" root? "b"? |\n "a" .){1,3}'},
    {"grammar": "root ::= <s> !<[40-200]>{1,3} <[0,100-110]> .{2}"},
    {"choices": ["the", "then", "é", ""]},
    {"choices": ["yes", "no"], "start_after": "aab", "opening": "t", "start_gap": 2},
    {"grammar": JSON, "start_after": "<s>", "start_optional": True},
]
REPLIES, STEPS = 4, 10


def first_difference(real: library.Constraint, second: grammar.Constraint, draw: random.Random) -> str | None:
    vocabulary = second.vocabulary
    reply: list[int] = []
    for _ in range(STEPS):
        allowed = second.allowed()
        if (different := allowed ^ real.allowed()) or second.may_end() != bool(real.may_end.value):
            return f"after {reply}, at the tokens {sorted(different)[:8]}"
        if not (tokens := sorted(allowed - vocabulary.ends)):
            break
        markers = [token for token in tokens if vocabulary.text(token) in (b"", b"a", b"b", b"t", b'"', b"[")]
        reply.append(draw.choice(markers if markers and draw.random() < 0.7 else tokens))
        real.advance(reply[-1])
        second.advance(reply[-1])
    return None


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m gates.second.masks", description=__doc__)
    parser.add_argument("program", type=Path, help="the path of nofloat")
    parser.add_argument("library", type=Path, help="the path of libnofloat.so")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        model = Path(folder) / "model.gguf"
        Program(arguments.program.resolve()).seed(model, {"--vocabulary": "400"})
        real = library.Library(arguments.library, model)
    vocabulary, draw = real.vocabulary(), random.Random(1)

    def compare(given: dict[str, Any], expected: dict[str, Any]) -> str | None:
        return first_difference(library.Constraint(real, **given), grammar.Constraint(vocabulary, **expected), draw)

    failures = [f"{each}: {found}" for each in CONSTRAINTS * REPLIES if (found := compare(each, each))]
    if not compare({"grammar": 'root ::= "a"{3}'}, {"grammar": 'root ::= "a"{3,4}'}):
        failures.append("the canary went unnoticed")
    for failure in failures:
        print(f"FAILED: {failure}")
    print(f"{len(CONSTRAINTS) * REPLIES} constrained replies, {len(failures)} failures")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
