"""Writes the table of grapheme classes: python3 generate_grapheme_table.py > unigram/grapheme_table.h

Needs the regex package, whose version of Unicode the table takes.
"""

import regex
from generate_unicode_table import array, runs_of

# As GraphemeClass in graphemes.cpp, from 1. A later pattern wins.
PATTERNS = [
    r"[\p{GCB=Control}\r\n]",
    r"\p{GCB=Prepend}",
    r"\p{Extended_Pictographic}",
    r"\p{InCB=Consonant}",
    r"[\p{GCB=SpacingMark}\p{GCB=Extend}]",
    r"\p{InCB=Extend}",
    r"\p{InCB=Linker}",
    r"\p{GCB=ZWJ}",
]


def main() -> None:
    everything = "".join(map(chr, range(0x110000)))
    classes = [0] * len(everything)
    for number, pattern in enumerate(PATTERNS, 1):
        for found in regex.finditer(pattern, everything):
            classes[found.start()] = number
    print(f"""\
// tokenizer/unigram/grapheme_table.h: how characters cluster, as written by generate_grapheme_table.py.
#pragma once

#include <stdint.h>

namespace nf::unicode {{

// clang-format off
// 16 times a run's first code point, plus its GraphemeClass.
{array("kGraphemeRuns", runs_of(classes, 4), 32)}
// clang-format on

}}  // namespace nf::unicode""")


if __name__ == "__main__":
    main()
