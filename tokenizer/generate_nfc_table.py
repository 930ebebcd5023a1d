"""Writes tokenizer/nfc_table.h: python3 generate_nfc_table.py FOLDER > nfc_table.h

The folder holds UnicodeData.txt and CompositionExclusions.txt of Unicode 15.0 or 15.1, which normalise alike.
"""

import sys
from pathlib import Path

from generate_unicode_table import array, runs_of

HANGUL_VOWELS_AND_TRAILS = [*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)]
MAY_CHANGE = 256


def rows(path: Path) -> list[list[str]]:
    lines = (line.partition("#")[0].strip() for line in path.read_text(encoding="utf-8-sig").splitlines())
    return [line.split(";") for line in lines if line]


def main() -> None:
    folder = Path(sys.argv[1])
    properties = [0] * 0x110000
    parts = {}
    for digits, _, _, combining_class, _, mapping, *_ in rows(folder / "UnicodeData.txt"):
        properties[int(digits, 16)] = int(combining_class)
        if mapping and not mapping.startswith("<"):
            parts[int(digits, 16)] = [*(int(part, 16) for part in mapping.split()), 0][:2]
    excluded = {int(row[0], 16) for row in rows(folder / "CompositionExclusions.txt")}
    excluded |= {code for code, (first, second) in parts.items() if not second or properties[code] or properties[first]}
    composed = sorted((pair, index) for index, (code, pair) in enumerate(parts.items()) if code not in excluded)
    for code in [*excluded, *(pair[1] for pair, _ in composed), *HANGUL_VOWELS_AND_TRAILS]:
        properties[code] |= MAY_CHANGE
    print(f"""\
// tokenizer/nfc_table.h: what NFC needs of Unicode 15.1, as written by generate_nfc_table.py.
#pragma once

#include <stdint.h>

namespace nf::unicode {{

// clang-format off
// 512 times a run's first code point, plus 256 if NFC may replace its characters, plus their combining class.
{array("kNfcRuns", runs_of(properties, 9), 32)}

// A character, its first part and its second part or 0, in 18 bits each from the top.
{array("kDecompositions", [code << 36 | first << 18 | second for code, (first, second) in parts.items()], 64)}

// The places in kDecompositions of the pairs that NFC composes, in order of their parts.
{array("kCompositions", [index for _, index in composed])}
// clang-format on

}}  // namespace nf::unicode""")


if __name__ == "__main__":
    main()
