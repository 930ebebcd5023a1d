"""Writes tokenizer/unicode_table.h: python3 generate_unicode_table.py UnicodeData.txt > unicode_table.h

Give it the file of Unicode 15.0 (Debian 12's unicode-data) or 15.1. The table is that of 15.1, as llama.cpp's is.
"""

import sys
import textwrap
from itertools import pairwise
from pathlib import Path

# The bit numbers of the classes in unicode.h. Any other general category is 0.
CLASSES = {"L": 1, "N": 2, "M": 3, "P": 4, "S": 5, "Z": 6}
NEXT_LINE = 0x85  # the one white space above ASCII that is a control character
ADDED_IN_15_1 = [(0x2FFC, 0x2FFF, "S"), (0x31EF, 0x31EF, "S"), (0x2EBF0, 0x2EE5D, "L")]
BLOCK = 1 << 13


def read_classes(path: Path) -> bytearray:
    """The class of each code point."""
    ranges = [*ADDED_IN_15_1]
    previous = 0
    for line in path.read_text(encoding="utf-8-sig").splitlines():
        if line:
            digits, name, category = line.split(";")[:3]
            code = int(digits, 16)
            ranges.append((previous if name.endswith("Last>") else code, code, category[0]))
            previous = code
    classes = bytearray(0x110000)
    for first, last, major in [*ranges, (NEXT_LINE, NEXT_LINE, "Z")]:
        classes[first : last + 1] = [CLASSES.get(major, 0)] * (last + 1 - first)
    return classes


def array(name: str, values: list[int]) -> str:
    body = textwrap.fill(
        " ".join(f"{value}," for value in values), 120, initial_indent="    ", subsequent_indent="    "
    )
    return f"inline constexpr uint16_t {name}[] = {{\n{body}\n}};"


def main() -> None:
    classes = read_classes(Path(sys.argv[1]))
    runs: list[int] = []
    first_runs = [0]
    for start in range(0, len(classes.rstrip(b"\0")), BLOCK):
        block = classes[start : start + BLOCK]
        runs += [at << 3 | new for at, (old, new) in enumerate(pairwise([-1, *block])) if new != old]
        first_runs.append(len(runs))
    print(f"""\
// tokenizer/unicode_table.h: the class of every character of Unicode 15.1, as written by generate_unicode_table.py.
#pragma once

#include <stdint.h>

namespace nf::unicode {{

inline constexpr uint32_t kBlockSize = {BLOCK};

// clang-format off
// Where each block's runs start in kRuns. The code points past the last block have no class.
{array("kFirstRuns", first_runs)}

// 8 times a run's first code point, counted from the start of its block, plus the bit number of its class.
{array("kRuns", runs)}
// clang-format on

}}  // namespace nf::unicode""")


if __name__ == "__main__":
    main()
