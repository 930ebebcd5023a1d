"""Writes tokenizer/unicode_table.h: python3 generate_unicode_table.py UnicodeData.txt > unicode_table.h

Give it the file of Unicode 15.0 (Debian 12's unicode-data) or 15.1. The table is that of 15.1, as llama.cpp's is.
"""

import re
import sys
import textwrap
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

# The bit numbers of the classes in unicode.h. Any other general category is 0.
CLASSES = {"L": 1, "N": 2, "M": 3, "P": 4, "S": 5, "Z": 6}
CASES = {"Lu": "1", "Lt": "1", "Ll": "2"}
NEXT_LINE = 0x85  # the one white space above ASCII that is a control character
ADDED_IN_15_1 = [(0x2FFC, 0x2FFF, "S"), (0x31EF, 0x31EF, "S"), (0x2EBF0, 0x2EE5D, "L")]
BLOCK = 1 << 13


def read_categories(path: Path) -> list[str]:
    """The general category of each code point."""
    ranges = [*ADDED_IN_15_1]
    previous = 0
    for line in path.read_text(encoding="utf-8-sig").splitlines():
        if line:
            digits, name, category = line.split(";")[:3]
            code = int(digits, 16)
            ranges.append((previous if name.endswith("Last>") else code, code, category))
            previous = code
    categories = ["Cn"] * 0x110000
    for first, last, category in [*ranges, (NEXT_LINE, NEXT_LINE, "Z")]:
        categories[first : last + 1] = [category] * (last + 1 - first)
    return categories


def runs_of(values: Iterable[int], bits: int) -> list[int]:
    """Each place where the value changes, with the new value in its low bits."""
    return [at << bits | new for at, (old, new) in enumerate(pairwise([-1, *values])) if new != old]


def case_runs(categories: list[str]) -> list[int]:
    """Where capital and small letters take turns, one run covers them all."""
    cases = "".join(CASES.get(category, "0") for category in categories)
    return runs_of(map(int, re.sub("(?:12){2,}", lambda turns: "34"[turns.start() % 2] * len(turns[0]), cases)), 3)


def array(name: str, values: list[int], bits: int = 16) -> str:
    body = textwrap.fill(
        " ".join(f"{value}," for value in values), 120, initial_indent="    ", subsequent_indent="    "
    )
    return f"inline constexpr uint{bits}_t {name}[] = {{\n{body}\n}};"


def main() -> None:
    categories = read_categories(Path(sys.argv[1]))
    classes = bytes(CLASSES.get(category[0], 0) for category in categories)
    runs: list[int] = []
    first_runs = [0]
    for start in range(0, len(classes.rstrip(b"\0")), BLOCK):
        runs += runs_of(classes[start : start + BLOCK], 3)
        first_runs.append(len(runs))
    print(f"""\
// tokenizer/unicode_table.h: the classes and cases of Unicode 15.1, as written by generate_unicode_table.py.
#pragma once

#include <stdint.h>

namespace nf::unicode {{

inline constexpr uint32_t kBlockSize = {BLOCK};

// clang-format off
// Where each block's runs start in kRuns. The code points past the last block have no class.
{array("kFirstRuns", first_runs)}

// 8 times a run's first code point, counted from the start of its block, plus the bit number of its class.
{array("kRuns", runs)}

// 8 times a run's first code point, plus its Case; or plus 3 if its even codes are capitals and its odd ones small
// letters, and plus 4 for the reverse.
{array("kCaseRuns", case_runs(categories), 32)}
// clang-format on

}}  // namespace nf::unicode""")


if __name__ == "__main__":
    main()
