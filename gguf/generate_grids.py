"""Writes gguf/blocks/grids.h from the tables in gguf-py: python3 generate_grids.py > blocks/grids.h

Needs gguf.
"""

import textwrap

from gguf import quants

NAMES = {"IQ1_S": "kIq1Grid", "IQ2_XXS": "kIq2XxsGrid", "IQ2_XS": "kIq2XsGrid", "IQ2_S": "kIq2SGrid"}
NAMES |= {"IQ3_XXS": "kIq3XxsGrid", "IQ3_S": "kIq3SGrid"}
NIBBLE_SHIFTS = (0, 8, 4, 12)

HEADER = """\
// gguf/blocks/grids.h: the vectors that the IQ1, IQ2 and IQ3 types choose from, as written by generate_grids.py.
//
// They are constants of the file format, and were chosen by the ggml authors (copyright 2023-2026, MIT licence).
//
// An entry holds the rank of each value among its type's levels, the lowest being 0. Values 0 to 3 are at bits 0, 8, 4
// and 12. A vector of eight has values 4 to 7 two bits above those.
#pragma once

#include <stdint.h>

namespace nf::blocks {

// clang-format off"""


def entries(name: str) -> list[int]:
    kind = getattr(quants, name)
    kind.init_grid()
    levels = sorted(kind.grid_map)
    return [
        sum(levels.index(value) << NIBBLE_SHIFTS[i % 4] + i // 4 * 2 for i, value in enumerate(vector))
        for vector in kind.grid.reshape(kind.grid_shape).tolist()
    ]


def main() -> None:
    print(HEADER)
    for name, constant in NAMES.items():
        grid = entries(name)
        print(f"alignas(64) constexpr uint16_t {constant}[{len(grid)}] = {{")
        print(textwrap.fill(", ".join(map(str, grid)) + "};", 120, initial_indent="    ", subsequent_indent="    "))
    print("// clang-format on\n\n}  // namespace nf::blocks")


if __name__ == "__main__":
    main()
