"""The attention and the GELU that an encoder takes in w8a8."""

from fractions import Fraction
from itertools import accumulate, pairwise

from .curves import coarse_exp
from .notation import R, Vector, bits, floor_shift, rounded, two_to, width
from .products import dot


def shift_for(vectors: list[Vector], kept_bits: int) -> int:
    return max(max(map(width, vectors)) - kept_bits, 0)


class TextHead:
    """One head's keys and values, of every position."""

    def __init__(self, keys: list[Vector], values: list[Vector]) -> None:
        self.b = 30 - max(bits(len(keys[0]) - 1), 2)
        self.key_shift, self.value_shift = shift_for(keys, (self.b + 1) // 2), shift_for(values, 12)
        self.keys = [[R(x, self.key_shift) for x in key] for key in keys]
        self.values = [[min(max(R(x, self.value_shift), -4095), 4095) for x in value] for value in values]

    def attend(self, query: Vector, scale: Fraction, seen: list[int]) -> Vector:
        query_shift, mantissa = shift_for([query], 15), rounded(scale * two_to(15 - bits(scale)))
        codes = [R(R(x, query_shift) * mantissa, 30 - self.b // 2) for x in query]
        scores = [dot(codes, self.keys[p]) for p in seen]
        unit = query_shift + self.key_shift + bits(scale) - self.b // 2 - 7
        e = [coarse_exp(min(floor_shift(max(scores) - score, unit), 2**31 - 1)) for score in scores]
        s = max(bits(len(self.keys) + sum(x >> 16 for x in e)) - 3, 16)
        weights = [(through >> s) - (before >> s) for before, through in pairwise(accumulate(e, initial=0))]
        columns = zip(*(self.values[p] for p in seen), strict=True)
        return [R(dot(weights, list(column)) * (2**44 // sum(weights)), 44 - self.value_shift) for column in columns]


def coarse_gelu(x: int) -> int:
    a, y = min(abs(x), 2**26 - 1), -824056000
    for c in (1658634000, -620746000, -598840000, 379649000):
        y = (y >> 15) * (a >> 11) + c
    return max(x, 0) - ((a >> 6) * ((max(y, 0) >> 14) ** 2 >> 15) >> 9)
