"""The tables of cubics, and the functions that read them."""

from collections.abc import Callable
from fractions import Fraction
from math import trunc

from .elementary import LOG2E, ROOT_2_OVER_PI, U, exp, exp2
from .notation import R, rounded, two_to

Table = list[tuple[int, int, int, int]]


def M(a: int, b: int) -> int:
    return R(a * b, 52)


def halving(x: int) -> int:
    return rounded(exp2(-x) * 2**52)


def falling(x: int) -> int:
    e = rounded(exp(-x) * 2**52)
    return e * 2**52 // (2**52 + e)


def silu_tail(x: int) -> int:
    return M(x, falling(x))


def gelu_tail(x: int) -> int:
    return M(x, falling(2 * U(x + M(x, M(x, x)) // 1000000 * 44715, ROOT_2_OVER_PI)))


def tanh_tail(x: int) -> int:
    return 2 * falling(2 * x)


def erf_tail(x: int) -> int:
    square, series, term, n = M(x, x), 0, x >> 18, 3
    while term != 0:
        series, term, n = series + term, M(term, square // n), n + 2
    p = U(-(square // 2), LOG2E)
    k = p >> 52
    s = trunc(exp2(p) * two_to(61 - k))
    return M(x, trunc(Fraction(2**52 - R(series * U(s, ROOT_2_OVER_PI), 43 - k), 2)))


def fit(function: Callable[[int], int], k: int, segments: int) -> Table:
    def cubic(j: int) -> tuple[int, int, int, int]:
        f0, f1, f3, f4 = (function((4 * j + i) * 2 ** (50 - k)) for i in (0, 1, 3, 4))
        return (
            R(f0, 22),
            R(trunc(Fraction(-19 * f0 + 24 * f1 - 8 * f3 + 3 * f4, 3)) + 2**21, 22),
            R(trunc(Fraction(32 * f0 - 56 * f1 + 40 * f3 - 16 * f4, 3)) + 2**21, 22),
            R(trunc(Fraction(-16 * f0 + 32 * f1 - 32 * f3 + 16 * f4, 3)), 22),
        )

    return [cubic(j) for j in range(segments)]


SILU = fit(silu_tail, 4, 336)
GELU = fit(gelu_tail, 4, 96)
ERF = fit(erf_tail, 4, 96)
TANH = fit(tanh_tail, 4, 160)
FINE = fit(halving, 5, 32)
COARSE = fit(halving, 0, 1)


def curve(table: Table, x: int, n: int) -> int:
    c0, c1, c2, y = table[x >> n]
    t = x % 2**n
    for c in (c2, c1, c0):
        y = (y * t >> n) + c
    return y


def tail(table: Table, x: int) -> int:
    return R(curve(table, min(abs(x), len(table) * 2**20 - 1), 20), 6)


def activate(table: Table, x: int) -> int:
    return max(x, 0) - tail(table, x)


def tanh(x: int) -> int:
    magnitude = 2**24 - tail(TANH, x)
    return -magnitude if x < 0 else magnitude


def fine_exp(d: int) -> int:
    return R(curve(FINE, d % 2**26, 21), d >> 26)


def coarse_exp(d: int) -> int:
    c0, c1, c2, y = COARSE[0]
    t = d % 2**26 >> 11
    for c in (c2, c1, c0):
        y = (y >> 15) * t + c
    return y >> (d >> 26)
