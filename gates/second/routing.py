"""MoE routing: which experts a position takes, and with what weights."""

from dataclasses import dataclass
from fractions import Fraction

from .curves import fine_exp
from .elementary import LOG2E, U, factor, reciprocal, times
from .notation import R, Real, Vector, pieces, rounded, two_to


def decay(x: int) -> int:
    d = U(4 * min(x, 40 * 2**24), LOG2E)
    return R(fine_exp(d % 2**26) * 2**18, d >> 26)


def share(a: int, b: int) -> int:
    return rounded(a * reciprocal(b) * 2**48)


def softmax(r: Vector) -> Vector:
    decays = [decay(max(r) - value) for value in r]
    return [share(value, sum(decays)) for value in decays]


def sigmoid(r: Vector) -> Vector:
    return [share(2**48 if value >= 0 else decay(-value), 2**48 + decay(abs(value))) for value in r]


def sigmoid_factor(x: int) -> Fraction:
    return factor(Fraction(max(sigmoid([x])[0], 1), 2**48))


def best(scores: dict[int, int], count: int) -> list[int]:
    return sorted(scores, key=lambda index: (-scores[index], index))[:count]


@dataclass(frozen=True)
class Routing:
    used: int
    groups: int = 1
    groups_used: int = 1
    sigmoid: bool = False
    normalised: bool = True
    scale: Real = 1

    def weights(self, r: Vector, bias: Vector) -> dict[int, Fraction]:
        gate = sigmoid(r) if self.sigmoid else softmax(r)
        score = [R(g, 16) + 256 * b for g, b in zip(gate, bias, strict=True)]
        candidates = dict(enumerate(score))
        if self.groups > 1:
            size = len(r) // self.groups
            ratings = [sum(sorted(group)[-2:]) for group in pieces(score, size)]
            staying = best(dict(enumerate(ratings)), self.groups_used)
            candidates = {e: score[e] for e in candidates if e // size in staying}
        chosen = best(candidates, self.used)
        unit = reciprocal(max(sum(gate[e] for e in chosen), 2**34)) if self.normalised else two_to(-48)
        return {e: factor(times(times(self.scale, unit), gate[e])) for e in chosen}
