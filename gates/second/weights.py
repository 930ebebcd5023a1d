"""Each tensor type's bytes, as integers in Q24 and the type's extra bits."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .notation import OutOfRange, R, Vector, within

LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
HALVES = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)
TWOS = (8, 25, 43)
THREES = (2, 6, 10, 14, 18, 22, 26, 31)


def split_real(pattern: bytes, exponent_bits: int) -> tuple[int, int]:
    """The (m, e) of an IEEE 754 pattern whose value is m · 2^e."""
    fraction_bits = 8 * len(pattern) - 1 - exponent_bits
    high, m = divmod(int.from_bytes(pattern, "little"), 1 << fraction_bits)
    negative, e = divmod(high, 1 << exponent_bits)
    if e == (1 << exponent_bits) - 1:
        raise OutOfRange
    if e > 0:
        m += 1 << fraction_bits
    return -m if negative else m, max(e, 1) - ((1 << exponent_bits - 1) - 1) - fraction_bits


def q24(pattern: bytes, exponent_bits: int) -> int:
    m, e = split_real(pattern, exponent_bits)
    return R(m, -24 - e)


def h(b: bytes, o: int) -> int:
    return q24(b[o : o + 2], 5)


def F(b: bytes, k: int, o: int, n: int, i: int) -> int:
    return (b[o + n * (i // (8 * n // k)) + i % n] >> k * (i // n % (8 // k))) % (1 << k)


def q8_0(b: bytes) -> Vector:
    d = h(b, 0)
    return [d * code for code in struct.unpack_from("32b", b, 2)]


def q4_0(b: bytes) -> Vector:
    d = h(b, 0)
    return [d * (F(b, 4, 2, 16, i) - 8) for i in range(32)]


def q4_1(b: bytes) -> Vector:
    d, m = h(b, 0), h(b, 2)
    return [d * F(b, 4, 4, 16, i) + m for i in range(32)]


def q5_0(b: bytes) -> Vector:
    d = h(b, 0)
    return [d * (F(b, 4, 6, 16, i) + 16 * F(b, 1, 2, 1, i) - 16) for i in range(32)]


def q5_1(b: bytes) -> Vector:
    d, m = h(b, 0), h(b, 2)
    return [d * (F(b, 4, 8, 16, i) + 16 * F(b, 1, 4, 1, i)) + m for i in range(32)]


def q2_k(b: bytes) -> Vector:
    d, m = h(b, 80), h(b, 82)
    return [d * (b[i // 16] % 16) * F(b, 2, 16, 32, i) - m * (b[i // 16] >> 4) for i in range(256)]


def q3_k(b: bytes) -> Vector:
    d = [h(b, 108) * (F(b, 4, 96, 8, j) + 16 * F(b, 2, 104, 4, j) - 32) for j in range(16)]
    return [d[i // 16] * (F(b, 2, 32, 32, i) + 4 * F(b, 1, 0, 32, i) - 4) for i in range(256)]


def with_scale_and_least(b: bytes, codes: Vector) -> Vector:
    scale = [b[4 + j] % 64 if j < 4 else b[8 + j] % 16 + 16 * (b[j] >> 6) for j in range(8)]
    least = [b[8 + j] % 64 if j < 4 else b[8 + j] // 16 + 16 * (b[4 + j] >> 6) for j in range(8)]
    d, m = h(b, 0), h(b, 2)
    return [d * scale[i // 32] * code - m * least[i // 32] for i, code in enumerate(codes)]


def q4_k(b: bytes) -> Vector:
    return with_scale_and_least(b, [F(b, 4, 16, 32, i) for i in range(256)])


def q5_k(b: bytes) -> Vector:
    return with_scale_and_least(b, [F(b, 4, 48, 32, i) + 16 * F(b, 1, 16, 32, i) for i in range(256)])


def q6_k(b: bytes) -> Vector:
    d = [h(b, 208) * scale for scale in struct.unpack_from("16b", b, 192)]
    return [d[i // 16] * (F(b, 4, 0, 64, i) + 16 * F(b, 2, 128, 32, i) - 32) for i in range(256)]


def iq4_nl(b: bytes) -> Vector:
    d = h(b, 0)
    return [d * LEVELS[F(b, 4, 2, 16, i)] for i in range(32)]


def iq4_xs(b: bytes) -> Vector:
    d = [h(b, 0) * (F(b, 4, 4, 1, j) + 16 * F(b, 2, 2, 1, j) - 32) for j in range(8)]
    return [d[i // 32] * LEVELS[F(b, 4, 8, 16, i)] for i in range(256)]


def trit(b: bytes, i: int) -> int:
    if i < 160:
        o, n = i % 32, i // 32
    elif i < 240:
        o, n = 32 + i % 16, (i - 160) // 16
    else:
        o, n = 48 + i % 4, (i - 240) // 4
    return b[o] * pow(3, n, 256) % 256 * 3 >> 8


def tq1_0(b: bytes) -> Vector:
    d = h(b, 52)
    return [d * (trit(b, i) - 1) for i in range(256)]


def tq2_0(b: bytes) -> Vector:
    d = h(b, 64)
    return [d * (F(b, 2, 0, 32, i) - 1) for i in range(256)]


def mxfp4(b: bytes) -> Vector:
    return [R(HALVES[F(b, 4, 1, 16, i)], 104 - b[0]) for i in range(32)]


def q1_0(b: bytes) -> Vector:
    d = h(b, 0)
    return [d * (2 * F(b, 1, 2, 1, i) - 1) for i in range(128)]


def q2_0(b: bytes) -> Vector:
    d = h(b, 0)
    return [d * (F(b, 2, 2, 1, i) - 1) for i in range(64)]


@cache
def grid(name: str) -> Vector:
    """The page leaves these constants of the format to the product's header."""
    header = (Path(__file__).parents[2] / "gguf/blocks/grids.h").read_text()
    return [int(entry) for entry in re.findall(r"\d+", header.split(name)[1].split("{")[1].split("}")[0])]


def rank8(name: str, n: int, i: int) -> int:
    return (grid(name)[n] >> (0, 8, 4, 12)[i % 4] + 2 * (i // 4 % 2)) % 4


def rank4(name: str, n: int, i: int) -> int:
    return (grid(name)[n] >> (0, 8, 4, 12)[i % 4]) % 8


def u(b: bytes, o: int) -> int:
    return int.from_bytes(b[o : o + 2], "little")


def w(b: bytes, o: int) -> int:
    return int.from_bytes(b[o : o + 4], "little")


def odd(s: int) -> int:
    return 2 * s + 1


def sign(m: int, i: int) -> int:
    return 1 - 2 * ((m >> i % 8) % 2)


def even(m: int) -> int:
    return m % 128 + 128 * ((m % 128).bit_count() % 2)


def iq1_s(b: bytes, i: int) -> int:
    x = u(b, 34 + 2 * (i // 32))
    rank = rank8("kIq1Grid", b[2 + i // 8] + 256 * ((x >> 3 * (i // 8 % 4)) % 8), i)
    return odd((x >> 12) % 8) * (8 * rank - 7 - 2 * (x >> 15))


def iq1_m(b: bytes, i: int) -> int:
    x = F(b, 4, 32, 1, i // 8)
    rank = rank8("kIq1Grid", b[i // 8] + 256 * (x % 8), i)
    return odd((u(b, 48 + 2 * (i // 64)) >> 3 * (i // 16 % 4)) % 8) * (8 * rank - 7 - 2 * (x >> 3))


def iq1_m_scale(b: bytes) -> int:
    return h(sum((b[49 + 2 * k] >> 4) << 4 * k for k in range(4)).to_bytes(2, "little"), 0)


def iq2_xxs(b: bytes, i: int) -> int:
    j, k = i // 32, i // 8 % 4
    x = w(b, 6 + 8 * j)
    return odd(x >> 28) * TWOS[rank8("kIq2XxsGrid", b[2 + 8 * j + k], i)] * sign(even(x >> 7 * k), i)


def iq2_xs(b: bytes, i: int) -> int:
    x = u(b, 2 + 2 * (i // 8))
    return odd(F(b, 4, 66, 1, i // 16)) * TWOS[rank8("kIq2XsGrid", x % 512, i)] * sign(even(x >> 9), i)


def iq2_s(b: bytes, i: int) -> int:
    rank = rank8("kIq2SGrid", b[2 + i // 8] + 256 * F(b, 2, 66, 1, i // 8), i)
    return odd(F(b, 4, 74, 1, i // 16)) * TWOS[rank] * sign(b[34 + i // 8], i)


def iq3_xxs(b: bytes, i: int) -> int:
    x = w(b, 66 + 4 * (i // 32))
    return odd(x >> 28) * THREES[rank4("kIq3XxsGrid", b[2 + i // 4], i)] * sign(even(x >> 7 * (i // 8 % 4)), i)


def iq3_s(b: bytes, i: int) -> int:
    rank = rank4("kIq3SGrid", b[2 + i // 4] + 256 * F(b, 1, 66, 1, i // 4), i)
    return odd(F(b, 4, 106, 1, i // 32)) * odd(rank) * sign(b[74 + i // 8], i)


def from_grid(
    factor: Callable[[bytes, int], int], scale: Callable[[bytes], int] = lambda b: h(b, 0)
) -> Callable[[bytes], Vector]:
    def decode_block(b: bytes) -> Vector:
        d = scale(b)
        return [d * factor(b, i) for i in range(256)]

    return decode_block


@dataclass(frozen=True)
class Type:
    name: str
    block_weights: int
    block_bytes: int
    decode_block: Callable[[bytes], Vector]
    extra_bits: int = 0

    @property
    def quantised(self) -> bool:
        return self.block_weights > 1

    def decode(self, data: bytes) -> Vector:
        blocks = (data[o : o + self.block_bytes] for o in range(0, len(data), self.block_bytes))
        return within([weight for block in blocks for weight in self.decode_block(block)], 52)


TYPES = {
    0: Type("f32", 1, 4, lambda b: [q24(b, 8)]),
    1: Type("f16", 1, 2, lambda b: [q24(b, 5)]),
    30: Type("bf16", 1, 2, lambda b: [q24(b, 8)]),
    8: Type("q8_0", 32, 34, q8_0),
    2: Type("q4_0", 32, 18, q4_0),
    3: Type("q4_1", 32, 20, q4_1),
    6: Type("q5_0", 32, 22, q5_0),
    7: Type("q5_1", 32, 24, q5_1),
    10: Type("q2_k", 256, 84, q2_k),
    11: Type("q3_k", 256, 110, q3_k),
    12: Type("q4_k", 256, 144, q4_k),
    13: Type("q5_k", 256, 176, q5_k),
    14: Type("q6_k", 256, 210, q6_k),
    20: Type("iq4_nl", 32, 18, iq4_nl),
    23: Type("iq4_xs", 256, 136, iq4_xs),
    34: Type("tq1_0", 256, 54, tq1_0),
    35: Type("tq2_0", 256, 66, tq2_0),
    39: Type("mxfp4", 32, 17, mxfp4),
    41: Type("q1_0", 128, 18, q1_0),
    42: Type("q2_0", 64, 18, q2_0),
    19: Type("iq1_s", 256, 50, from_grid(iq1_s), 3),
    29: Type("iq1_m", 256, 56, from_grid(iq1_m, iq1_m_scale), 3),
    16: Type("iq2_xxs", 256, 66, from_grid(iq2_xxs), 3),
    17: Type("iq2_xs", 256, 74, from_grid(iq2_xs), 3),
    22: Type("iq2_s", 256, 82, from_grid(iq2_s), 3),
    18: Type("iq3_xxs", 256, 98, from_grid(iq3_xxs), 1),
    21: Type("iq3_s", 256, 110, from_grid(iq3_s)),
}
