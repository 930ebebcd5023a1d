"""Computes each check value of the page, and looks for it there."""

from fractions import Fraction
from pathlib import Path

from . import curves, digest
from .attention import CACHE_16, CACHE_32, Cache, Entry, score_scale
from .elementary import exp2, log2, rsqrt, sine_cosine
from .embedding import Text, digest_of, unit
from .fast_encoder import TextHead, coarse_gelu
from .graph import LOSSLESS
from .norms import norm
from .notation import Vector
from .products import eight_bit
from .rotation import Yarn, speeds, turn
from .sampling import draw, mass, widest_gap
from .softmax import logprobs

PAGE = Path(__file__).parents[2] / "docs" / "arithmetic.md"


def millions(*values: int) -> Vector:
    return [value * 10**6 for value in values]


def small_attention(cache: Cache) -> tuple[int, ...]:
    seen = [
        Entry(0, [cache.key(millions(10, 20))], cache.value(millions(10, -100))),
        Entry(1, [cache.key(millions(-30, 10))], cache.value(millions(3, 1))),
    ]
    return tuple(cache.attend([millions(20, 10)], score_scale(2), seen))


def table_row(table: curves.Table) -> str:
    return f"| {len(table)} | {', '.join(map(str, table[0]))} | {sum(map(sum, table))} |"


def phrases() -> list[str]:
    silu, gelu, erf = (curves.activate(table, 2**24) for table in (curves.SILU, curves.GELU, curves.ERF))
    rounded = eight_bit([100003 * (i - 12) ** 3 for i in range(32)])
    speed = speeds(10000, [1] * 32, 1, None)[1]
    s, c = turn(speed, 1000, 1)
    yarn_s, yarn_c = turn(speeds(150000, [1] * 32, 32, Yarn(4096, 32, 1, truncate=False))[12], 100000, 1)
    start = digest.start(1, 0)
    prompted = digest.after_prompt_token(start, 7)
    tables = (curves.SILU, curves.GELU, curves.ERF, curves.TANH, curves.FINE, curves.COARSE)
    direction = unit([3 * 2**24, -4 * 2**24])
    text = TextHead([millions(10, 20), millions(-30, 10)], [millions(10, -100), millions(3, 1)])
    return [
        f"`log2(10)` is {log2(10)},",
        f"`exp2(2^51)` is {exp2(2**51) * 2**61} / 2^61",
        f"`rsqrt(2)` is {rsqrt(2) * 2**31} / 2^31",
        f"`sine_cosine(2^60)` is {sine_cosine(2**60)}",
        *map(table_row, tables),
        f"gives {silu} with `SILU`, {gelu} with `GELU` and {erf} with `ERF`, and `tanh` gives {curves.tanh(2**24)}.",
        f"`fine_exp` gives {curves.fine_exp(10**8)} and `coarse_exp` {curves.coarse_exp(10**8)}.",
        f"become {rounded[0]}, {rounded[1]}, ... {rounded[-1]}, which add up to {sum(rounded)}.",
        f"becomes {tuple(norm([3 * 2**24, -4 * 2**24], [2**24] * 2, [0] * 2, Fraction(8796093, 2**43)))}",
        f"`speed(1)` is {speed}. At position 1000 its `s` is {s} and its `c` is {c}.",
        f"has an `s` of {yarn_s} and a `c` of {yarn_c}.",
        f"32-bit cache gives {small_attention(CACHE_32)}, and the 16-bit one {small_attention(CACHE_16)}",
        f"`draw(7, 5)` is 0x{draw(7, 5):X}, `mass(2^20, 800000)` is {mass(2**20, 800000)},",
        f"keeps gaps up to {widest_gap(50000)}.",
        f"token 1 has the log-probability {logprobs([1000000, -2500000, 3141592, 0])[1]}.",
        f"give {tuple(text.attend(millions(20, 10), score_scale(2), [0, 1]))}, and `coarse_gelu(2^24)` is",
        f"`coarse_gelu(2^24)` is {coarse_gelu(2**24)}.",
        f"has the unit vector {tuple(direction)}.",
        f"its digest begins `{digest_of(1, Text(LOSSLESS, [7, 9]), 2, direction)[:16]}`",
        f"the start begins `{start.hex()[:16]}`",
        f"the digest begins `{prompted.hex()[:16]}`",
        f"(1, -2), `{digest.after_generated_token(prompted, 9, -5, [1, -2]).hex()[:16]}`",
    ]


def missing_from_page() -> list[str]:
    page = " ".join(PAGE.read_text(encoding="utf-8").replace("\n>", " ").split())
    return [phrase for phrase in phrases() if phrase not in page]
