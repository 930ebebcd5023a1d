"""One head's attention over cached codes, with keys in one part or two."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby

from .curves import coarse_exp, fine_exp
from .elementary import LOG2E, ONE, U, exp2, factor, log2, plus, reciprocal, times
from .notation import R, Real, Vector, activation, bits, floor_shift, rounded, scaled, two_to, width
from .products import dot


@dataclass(frozen=True)
class Codes:
    """Stands for codes[i] · 2^shift."""

    codes: Vector
    shift: int


def coded(x: Vector, shift: int) -> Codes:
    return Codes([R(value, shift) for value in x], shift)


@dataclass(frozen=True)
class Entry:
    """What one head keeps of one position."""

    position: int
    key: list[Codes]  # its parts
    value: Codes


def base_2_scale(scale: Real) -> Fraction:
    return factor(times(scale, Fraction(LOG2E, ONE)))


def score_scale(size: int, sharp: Real | None = None) -> Fraction:
    scale = exp2(-(log2(size) // 2))
    if sharp is not None:
        scale = times(times(scale, sharp), sharp)
    return base_2_scale(scale)


def share_beside(sink: int, peak: int, total: int) -> Fraction:
    """`peak` is the largest score, in Q26."""
    lead = min(max(U(4 * sink, LOG2E) - peak, -(2**32)), 2**32)
    positions = Fraction(total, 2**30)
    return factor(times(positions, reciprocal(plus(positions, exp2(lead * 2**26)))))


def fine_weights(folded: Vector, least: int) -> Vector:
    return [R(value, least) << least for value in folded]


def coarse_weights(folded: Vector, least: int) -> Vector:
    s = max(width(folded) - 15, least)
    return [min(R(value, s), 32767) << s for value in folded]


@dataclass(frozen=True)
class Cache:
    """One of the two formats of the cache."""

    length_bits: int
    value_bits: int
    exponential: Callable[[int], int]
    chunk_weights: Callable[[Vector, int], Vector]

    def length_shift(self, x: Vector) -> int:
        d = max(width(x) - 16, 0)
        squares = sum(((abs(value) >> d) + 1) ** 2 for value in x)
        return max(d + ((squares + squares // 256).bit_length() + 1) // 2 - self.length_bits, 0)

    def value_shift(self, x: Vector) -> int:
        return max(width(x) - self.value_bits, 0)

    def key(self, x: Vector) -> Codes:
        return coded(x, self.length_shift(x))

    def value(self, x: Vector) -> Codes:
        return coded(x, self.value_shift(x))

    def query(self, x: Vector, scale: Fraction) -> Codes:
        """The shift of the result is the page's `unit`."""
        t = 50 - width(x) - bits(scale)
        query = self.key(scaled(x, scale * two_to(t)))
        return Codes(query.codes, query.shift - t)

    def attend(self, query: list[Vector], scale: Fraction, seen: list[Entry], sink: int | None = None) -> Vector:
        parts = [self.query(part, scale) for part in query]
        peak, below_peak = distances(parts, seen)
        e = [self.exponential(distance) for distance in below_peak]
        total = sum(e)

        value_top = max(entry.value.shift for entry in seen)
        folded = [2 * e[p] >> min(value_top - entry.value.shift, 31) for p, entry in enumerate(seen)]
        least = max(bits(total) - 32, 0) + 1
        weights: Vector = []
        for _, chunk in groupby(range(len(seen)), key=lambda p: seen[p].position // 32):
            weights += self.chunk_weights([folded[p] for p in chunk], least)
        sums = [dot(weights, list(column)) for column in zip(*(entry.value.codes for entry in seen), strict=True)]
        result = scaled(sums, reciprocal(total) * two_to(value_top - 1))
        return activation(result if sink is None else scaled(result, share_beside(sink, peak, total)))


def distances(query: list[Codes], seen: list[Entry]) -> tuple[int, Vector]:
    """Also the largest score, in Q26. With one part, `top` is the page's query_shift + key_top - t."""
    pairs = [list(zip(query, entry.key, strict=True)) for entry in seen]
    top = max(q.shift + k.shift for parts in pairs for q, k in parts) + (1 if len(query) == 2 else 0)
    scores = [sum(dot(q.codes, k.codes) >> top - q.shift - k.shift for q, k in parts) for parts in pairs]
    largest = max(scores)
    peak = rounded(largest * two_to(top - 22))
    return peak, [min(floor_shift(largest - score, top - 22), 2**31 - 1) for score in scores]


CACHE_32 = Cache(31, 29, fine_exp, fine_weights)
CACHE_16 = Cache(15, 11, coarse_exp, coarse_weights)
