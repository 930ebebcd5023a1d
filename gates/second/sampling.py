"""Picks a token from a row of logits."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import accumulate

from .elementary import LOG2E, exp2, ln
from .notation import Vector, rounded

MILLION = 10**6


@dataclass(frozen=True)
class Options:
    """Fractions are in millionths, and 0 turns each option off."""

    temperature: int = 0
    top_k: int = 0
    top_p: int = 0
    min_p: int = 0
    repeat_penalty: int = 0
    seed: int = 0
    ignore_eos: bool = True
    repeat_window: int = 64  # or -1 for all
    presence_penalty: int = 0
    frequency_penalty: int = 0
    logit_bias: tuple[tuple[int, int | None], ...] = ()  # tokens and what they gain; None bans


@cache
def point(i: int) -> int:
    return rounded(exp2(-i * 2**44) * 2**31)


def mass(gap: int, temperature: int) -> int:
    power = gap * ((LOG2E >> 24) * MILLION // temperature)
    i, along = (power >> 49) % 256, (power >> 17) % 2**32
    return (point(i) * 2**32 - (point(i) - point(i + 1)) * along) >> 25 + (power >> 57)


def mix(x: int) -> int:
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB % 2**64
    return x ^ (x >> 31)


def draw(seed: int, position: int) -> int:
    return mix((mix(seed) + (position + 1) * 0x9E3779B97F4A7C15) % 2**64)


def widest_gap(min_p: int) -> int:
    return (ln(MILLION) - ln(min_p)) >> 32


def held(logit: int) -> int:
    return max(min(logit, 2**31 - 1), 1 - 2**31)


def q(millionths: int) -> int:
    return rounded(Fraction(millionths * 2**20, MILLION))


def penalised(logit: int, penalty: int) -> int:
    return held(rounded(Fraction(logit * MILLION, penalty) if logit > 0 else Fraction(logit * penalty, MILLION)))


def adjusted(row: Vector, history: list[int], reply: list[int], allowed: set[int], options: Options) -> dict[int, int]:
    logits = {token: row[token] for token in allowed - {token for token, bias in options.logit_bias if bias is None}}
    for token, bias in options.logit_bias:
        if token in logits and bias is not None:
            logits[token] = held(logits[token] + q(bias))
    if options.repeat_penalty:
        for token in logits.keys() & (history if options.repeat_window < 0 else history[-options.repeat_window :]):
            logits[token] = penalised(logits[token], options.repeat_penalty)
    for index, token in enumerate(reply):
        if token in logits:
            presence = q(options.presence_penalty) if token not in reply[:index] else 0
            logits[token] = held(logits[token] - q(options.frequency_penalty) - presence)
    return logits


def pick(row: Vector, history: list[int], reply: list[int], allowed: set[int], options: Options) -> int:
    logits = adjusted(row, history, reply, allowed, options)
    kept = sorted(logits, key=lambda token: (-logits[token], token))
    if options.temperature == 0:
        return kept[0]
    gap = {token: logits[kept[0]] - logits[token] for token in kept}

    if options.top_k:
        kept = kept[: options.top_k]
    if options.top_p not in (0, MILLION):
        sums = list(accumulate(mass(gap[token], MILLION) for token in kept))
        kept = kept[: next(n + 1 for n, total in enumerate(sums) if total * MILLION >= options.top_p * sums[-1])]
    if options.min_p:
        widest = widest_gap(options.min_p)
        kept = [token for token in kept if gap[token] <= widest]

    kept.sort()
    sums = list(accumulate(mass(gap[token], options.temperature) for token in kept))
    target = sums[-1] * draw(options.seed, len(history)) >> 64
    return next(token for token, total in zip(kept, sums, strict=True) if total > target)
