"""The RMS norm and the layer norm."""

from fractions import Fraction

from .elementary import over, plus, rsqrt
from .notation import R, Real, Vector, activation, bits, floor_shift, rounded, scaled, two_to, width


def centred(x: Vector) -> Vector:
    mean = rounded(Fraction(sum(x), len(x)))
    return [value - mean for value in x]


def norm(x: Vector, weight: Vector, bias: Vector, epsilon: Real) -> Vector:
    if not any(x):
        return activation(bias)
    w, d = width(x), bits(len(x))
    squares = sum(floor_shift(value, 30 - w) ** 2 >> d for value in x)
    f = rsqrt(plus(over(squares * two_to(d + 2 * w - 108), len(x)), epsilon))
    return activation([R(v * a, 28) + b for v, a, b in zip(scaled(x, 16 * f), weight, bias, strict=True)])
