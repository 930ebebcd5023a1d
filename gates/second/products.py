"""Products of a matrix and a vector, and the 8-bit rule."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import mul

from .notation import R, Vector, activation, pieces, width


@dataclass(frozen=True)
class Matrix:
    weights: list[Vector]  # in Q(24 + extra_bits)
    bias: Vector  # zeros if the file has none
    quantised: bool
    extra_bits: int = 0

    @cached_property
    def rows(self) -> list[Vector]:
        """In Q24."""
        if self.extra_bits == 0:
            return self.weights
        return [[R(weight, self.extra_bits) for weight in row] for row in self.weights]

    def part(self, start: int, count: int) -> "Matrix":
        return replace(self, weights=self.weights[start : start + count], bias=self.bias[start : start + count])

    def times(self, x: Vector, shift: int) -> Vector:
        return [R(dot(row, x), shift + self.extra_bits) for row in self.weights]


def dot(x: Vector, y: Vector) -> int:
    assert len(x) == len(y)
    return sum(map(mul, x, y))


def linear(matrix: Matrix, x: Vector, fast: bool, encoder: bool = False) -> Vector:
    if fast and matrix.quantised:
        x = eight_bit(x, encoder)
    return activation([value + bias for value, bias in zip(matrix.times(x, 24), matrix.bias, strict=True)])


def multiplier(z: Vector) -> int:
    top = max(
        *map(abs, z),
        *(abs(z[i] + z[i + 1]) for i in range(0, 32, 2)),
        *(R(abs(z[i]) + abs(z[i + 1]) + abs(z[i + 16]) + abs(z[i + 17]), 1) for i in range(0, 16, 2)),
    )
    return max((top + 126) // 127, 1)


def eight_bit(x: Vector, encoder: bool = False) -> Vector:
    d = 0 if min(x) >= -(2**30) and max(x) < 2**30 else width(x) - 30
    y = [value >> d for value in x]

    order = sorted(range(len(y)), key=lambda i: (-(abs(y[i]) >> 5), i % 32, i))
    outliers = order[: 2 if encoder else 8 if len(x) >= 1024 else 4]

    rest = [0 if i in outliers else value for i, value in enumerate(y)]
    s = max(width(rest) - 17, 0)

    result: Vector = []
    for z in pieces([R(value, s) for value in rest], 32):
        m = multiplier(z)
        result += [R(value * (2**24 // m), 24) * m << d + s for value in z]
    for i in outliers:
        result[i] = R(y[i], s) << d + s
    return result
