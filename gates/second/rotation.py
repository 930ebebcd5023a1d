"""The rotation of queries and keys, with its scalings."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from math import ceil, floor, trunc

from .elementary import HALF_PI, ONE, U, exp2, ln, log2, over, plus, sine_cosine, times
from .notation import R, Real, Vector, activation, rounded

TURN = log2(Fraction(HALF_PI, 2**59))


@dataclass(frozen=True)
class Yarn:
    original_context_length: int
    beta_fast: Real
    beta_slow: Real


def slowings(pairs: int, base: Real, scaling: Real, yarn: Yarn | None) -> list[Real]:
    full = exp2(-log2(scaling))
    if yarn is None:
        return [full] * pairs

    def pair(beta: Real) -> int:
        return trunc(Fraction((log2(yarn.original_context_length) - TURN - log2(beta) >> 16) * pairs, log2(base) >> 32))

    first = max(floor(Fraction(pair(yarn.beta_fast), 2**16)), 0)
    last = min(ceil(Fraction(pair(yarn.beta_slow), 2**16)), 2 * pairs - 1)
    return [
        1 if j <= first else full if j >= last else over(plus(last - j, times(j - first, full)), last - first)
        for j in range(pairs)
    ]


def speeds(base: Real, divisors: list[Real], scaling: Real, yarn: Yarn | None) -> tuple[int, ...]:
    pairs = len(divisors)
    return tuple(
        rounded(times(exp2(-U(log2(base), ONE // pairs * j) - log2(divisors[j]) - TURN), slowing) * 2**64)
        for j, slowing in enumerate(slowings(pairs, base, scaling, yarn))
    )


def yarn_amplitude(attn_factor: Real, scaling: Real) -> Real:
    return attn_factor if scaling < 1 else times(attn_factor, 1 + Fraction(ln(scaling) // 10, 2**52))


@cache
def turn(speed: int, position: int, amplitude: Real) -> tuple[int, int]:
    """The page's s and c."""
    sine, cosine = sine_cosine(speed * position % 2**64)
    return rounded(Fraction(sine * amplitude, 2**31)), rounded(Fraction(cosine * amplitude, 2**31))


@dataclass(frozen=True)
class Rotation:
    speeds: tuple[int, ...]
    amplitude: Real
    adjacent: bool

    def rotate(self, head: Vector, position: int) -> Vector:
        result = head.copy()
        for j, speed in enumerate(self.speeds):
            s, c = turn(speed, position, self.amplitude)
            first, second = (2 * j, 2 * j + 1) if self.adjacent else (j, j + len(self.speeds))
            u, v = head[first], head[second]
            result[first] = R(R(u * c, 22) + R(-v * s, 22), 8)
            result[second] = R(R(v * c, 22) + R(u * s, 22), 8)
        return activation(result)
