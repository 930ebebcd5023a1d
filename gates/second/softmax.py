"""Log-probabilities, from a row of logits."""

from functools import cache
from math import floor

from .elementary import exp, ln
from .notation import R, Vector, bits, two_to


@cache
def part(gap: int) -> int:
    return floor(exp(-gap * 2**32) * 2**63)


@cache
def decay(gap: int) -> int:
    whole = exp(-(gap >> 20) * 2**52)
    shift = 1 - bits(whole)
    fraction = part(gap % 2**20 - gap % 2**10) * part(gap % 2**10) >> 64
    return R(floor(whole * 2 ** (63 + shift)) * fraction >> 64, shift)


def weight(gap: int) -> int:
    return 8 * decay(gap - gap % 2**12) * decay(gap % 2**12) >> 64 if gap < 44 * 2**20 else 0


def logprobs(row: Vector) -> Vector:
    """In Q32."""
    top = max(row)
    total = max(sum(weight(top - logit) for logit in row), 2**61)
    excess = bits(total) - 62
    log_total = R(ln((total >> excess) * two_to(excess - 61)), 4)
    return [R((logit - top) * 2**28 - log_total, 16) for logit in row]
