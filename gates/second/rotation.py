"""RoPE, with its scalings."""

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
    truncate: bool = True


def slowness(j: int, pairs: int, base: Real) -> int:
    return U(log2(base), ONE // pairs * j)


def slowings(pairs: int, base: Real, scaling: Real, yarn: Yarn | None) -> list[Real]:
    full = exp2(-log2(scaling))
    if yarn is None:
        return [full] * pairs

    def period(beta: Real) -> int:
        return log2(yarn.original_context_length) - TURN - log2(beta)

    def pair(beta: Real) -> int:
        return trunc(Fraction((period(beta) >> 16) * pairs, log2(base) >> 32))

    if yarn.truncate:
        places = list(range(pairs))
        first = max(floor(Fraction(pair(yarn.beta_fast), 2**16)), 0)
        last = min(ceil(Fraction(pair(yarn.beta_slow), 2**16)), 2 * pairs - 1)
    else:
        places = [slowness(j, pairs, base) >> 28 for j in range(pairs)]
        first = max(period(yarn.beta_fast) >> 28, 0)
        last = min(period(yarn.beta_slow), 2 * log2(base) - slowness(1, pairs, base)) >> 28
    return [
        1 if j <= first else full if j >= last else over(plus(last - j, times(j - first, full)), last - first)
        for j in places
    ]


def speeds(base: Real, divisors: list[Real], scaling: Real, yarn: Yarn | None) -> tuple[int, ...]:
    pairs = len(divisors)
    return tuple(
        0
        if divisors[j] >= 2**28
        else rounded(times(exp2(-slowness(j, pairs, base) - log2(divisors[j]) - TURN), slowing) * 2**64)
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
