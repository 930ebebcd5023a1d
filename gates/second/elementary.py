"""Reals, and the logarithm, exponential, root and sine."""

from fractions import Fraction
from math import trunc

from .notation import R, Real, bits, rounded, two_to

ONE = 2**61
LN2 = 0x162E42FEFA39EF35
LOG2E = 0x2E2A8ECA5705FC2F
HALF_PI = 0x3243F6A8885A308D
ROOT_2_OVER_PI = 0x19884533D436508D


def keep(v: Real, n: int) -> Fraction:
    u = two_to(bits(v) - n)
    return rounded(v / u) * u


def factor(v: Real) -> Fraction:
    return keep(v, 31)


def reciprocal(v: Real) -> Fraction:
    return factor(1 / keep(v, 32))


def times(a: Real, b: Real) -> Fraction:
    return keep(a * b, 61)


def over(v: Real, n: int) -> Fraction:
    u = two_to(bits(v) - 61)
    return rounded(v / u) // n * u


def plus(a: Real, b: Real) -> Real:
    if a == 0 or b == 0:
        return a + b
    u = two_to(max(bits(a), bits(b)) - 60)
    return (rounded(a / u) + rounded(b / u)) * u


def U(a: int, b: int) -> int:
    return R(a * b, 61)


def log2(v: Real) -> int:
    m = trunc(v * two_to(64 - bits(v)))
    result = bits(v) - 1
    for _ in range(52):
        c = m * m >> 127
        result = 2 * result + c
        m = m * m >> 63 + c
    return result


def ln(v: Real) -> int:
    return U(log2(v), LN2)


def exp2(x: int) -> Fraction:
    t = U(x % 2**52 * 2**9, LN2)
    s = ONE
    for n in range(18, 0, -1):
        s = ONE + U(s, t) // n
    return s * two_to((x >> 52) - 61)


def exp(x: int) -> Fraction:
    return exp2(U(x, LOG2E))


def rsqrt(v: Real) -> Fraction:
    h = (bits(v) + 1) // 2
    r = rounded(v * two_to(61 - 2 * h))
    y = 17 * 2**58 - 39 * (r >> 5)
    for _ in range(4):
        y += trunc(Fraction(U(y, ONE - U(U(r, y), y)), 2))
    return factor((y >> 2) * two_to(-59 - h))


def sine_cosine(t: int) -> tuple[int, int]:
    q = R(t, 62)
    a = U(trunc(Fraction(t - q * 2**62, 2)), HALF_PI)
    square = U(a, a)
    sine = cosine = ONE
    for n in range(11, 0, -2):
        cosine = ONE - U(cosine, U(square, ONE // (n * (n + 1))))
        sine = ONE - U(sine, U(square, ONE // ((n + 1) * (n + 2))))
    sine = U(sine, a)
    for _ in range(q):
        sine, cosine = cosine, -sine
    return sine, cosine
