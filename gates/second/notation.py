"""The page's notation: exact rounding and sizes."""

from fractions import Fraction

Real = Fraction | int
Vector = list[int]


def two_to(n: int) -> Fraction:
    return Fraction(1 << n) if n >= 0 else Fraction(1, 1 << -n)


def rounded(v: Real) -> int:
    """The page's `round`, whose ties go up; Python's go to even."""
    return (2 * v.numerator + v.denominator) // (2 * v.denominator)


def scaled(x: Vector, v: Real) -> Vector:
    """round(x[i] · v) for each i."""
    above, below = v.numerator, v.denominator
    return [(2 * value * above + below) // (2 * below) for value in x]


def R(a: int, n: int) -> int:
    return (a + (1 << n - 1)) >> n if n > 0 else a << -n


def floor_shift(a: int, n: int) -> int:
    """floor(a · 2^n), for n of either sign."""
    return a << n if n >= 0 else a >> -n


def bits(v: Real) -> int:
    if v == 0:
        return 0
    n = v.numerator.bit_length() - v.denominator.bit_length()
    return n if v < two_to(n) else n + 1


def width(x: Vector) -> int:
    return max(map(abs, x)).bit_length()


def pieces(x: Vector, size: int) -> list[Vector]:
    return [x[start : start + size] for start in range(0, len(x), size)]


class OutOfRange(Exception):
    """A value is outside the range that the page gives it."""


def within(x: Vector, limit: int) -> Vector:
    if width(x) > limit:
        raise OutOfRange
    return x


def activation(x: Vector) -> Vector:
    return within(x, 46)


def add(x: Vector, y: Vector) -> Vector:
    return activation([a + b for a, b in zip(x, y, strict=True)])
