"""Each tensor type's bytes, as integers in Q24."""

import struct
from collections.abc import Callable
from dataclasses import dataclass

from .notation import OutOfRange, R, Vector, within

LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
HALVES = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)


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


@dataclass(frozen=True)
class Type:
    name: str
    block_weights: int
    block_bytes: int
    decode_block: Callable[[bytes], Vector]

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
}
