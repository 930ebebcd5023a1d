"""Changes to a seeded file, which reach the keys and sizes of value that `nofloat seed` never writes."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from hashlib import shake_128
from math import prod

from .container import ALIGNMENT, ARRAY, BOOL, F32, F64, STRING, U32, File, Tensor
from .notation import bits, rounded, two_to

Edit = Callable[[File], None]


@dataclass(frozen=True)
class Double:
    """A real to store as F64; a plain fraction is stored as F32."""

    value: Fraction


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def real_pattern(v: Fraction, exponent_bits: int, fraction_bits: int) -> int:
    """For 0 and the normal numbers above it."""
    if v == 0:
        return 0
    significand = rounded(v * two_to(fraction_bits + 1 - bits(v)))
    return (bits(v) - 3 + (1 << exponent_bits - 1) << fraction_bits) + significand


def encode(value: bool | int | str | Fraction | Double) -> bytes:
    match value:
        case bool():
            return struct.pack("<I?", BOOL, value)
        case int():
            return struct.pack("<II", U32, value)
        case str():
            return struct.pack("<I", STRING) + string(value)
        case Fraction():
            return struct.pack("<II", F32, real_pattern(value, 8, 23))
        case Double():
            return struct.pack("<IQ", F64, real_pattern(value.value, 11, 52))


def settings(values: dict[str, bool | int | str | Fraction | Double | None]) -> Edit:
    """Keys follow the architecture's name, and None removes one."""

    def edit(file: File) -> None:
        for name, value in values.items():
            key = f"{file.metadata['general.architecture']}.{name}"
            if value is None:
                del file.encoded[key]
            else:
                file.encoded[key] = encode(value)

    return edit


def suppressed(*tokens: int) -> Edit:
    def edit(file: File) -> None:
        file.encoded["tokenizer.ggml.suppress_tokens"] = struct.pack(
            f"<IIQ{len(tokens)}i", ARRAY, 5, len(tokens), *tokens
        )

    return edit


def wordpiece(*words: str) -> Edit:
    """A vocabulary of [UNK], [CLS], [SEP], these words and filler, under which a pair has two token types."""

    def edit(file: File) -> None:
        size = file.tensors["token_embd.weight"].shape[1]
        tokens = ["[UNK]", "[CLS]", "[SEP]", *(f"\u2581{word}" for word in words)]
        tokens += [f"filler{number}" for number in range(size - len(tokens))]
        ids = {"unknown_token_id": 0, "bos_token_id": 1, "seperator_token_id": 2, "token_type_count": 2}
        file.encoded = {key: value for key, value in file.encoded.items() if not key.startswith("tokenizer.")}
        file.encoded |= {f"tokenizer.ggml.{key}": encode(value) for key, value in ids.items()}
        file.encoded["tokenizer.ggml.model"] = encode("bert")
        file.encoded["tokenizer.ggml.tokens"] = struct.pack("<IIQ", ARRAY, STRING, size) + b"".join(map(string, tokens))

    return edit


def noise(name: str, shape: list[int], low: int, high: int, signed: bool = True) -> Edit:
    """Adds or replaces an F32 tensor, whose magnitudes are from 2^low to below 2^high and use every bit."""

    def edit(file: File) -> None:
        count = prod(shape)
        draws = struct.unpack(f"<{count}Q", shake_128(name.encode()).digest(8 * count))
        mask = 0x807FFFFF if signed else 0x007FFFFF
        patterns = (draw & mask | 127 + low + (draw >> 32) % (high - low) << 23 for draw in draws)
        file.tensors[name] = Tensor(shape, 0, struct.pack(f"<{count}I", *patterns))

    return edit


def copy(source: str, target: str, rows: int) -> Edit:
    """Makes the target a matrix of the source's first rows, in the source's type."""

    def edit(file: File) -> None:
        tensor = file.tensors[source]
        size = len(tensor.data) // tensor.shape[1] * rows
        file.tensors[target] = Tensor([tensor.shape[0], rows], tensor.type_id, tensor.data[:size])

    return edit


def fused_qkv(file: File) -> None:
    """Joins the first layer's three matrices."""
    q, k, v = (file.tensors.pop(f"blk.0.attn_{part}.weight") for part in "qkv")
    shape = [q.shape[0], q.shape[1] + k.shape[1] + v.shape[1]]
    file.tensors["blk.0.attn_qkv.weight"] = Tensor(shape, q.type_id, q.data + k.data + v.data)


def overwrite(name: str, where: slice, byte: int) -> Edit:
    def edit(file: File) -> None:
        data = bytearray(file.tensors[name].data)
        data[where] = [byte] * len(data[where])
        file.tensors[name].data = bytes(data)

    return edit


def zeros(name: str) -> Edit:
    return overwrite(name, slice(None), 0)


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % ALIGNMENT)


def edited(data: bytes, edits: tuple[Edit, ...]) -> bytes:
    file = File(data)
    for edit in edits:
        edit(file)
    header = b"GGUF" + struct.pack("<IQQ", 3, len(file.tensors), len(file.encoded))
    header += b"".join(string(key) + value for key, value in file.encoded.items())
    body = b""
    for name, tensor in file.tensors.items():
        rank = len(tensor.shape)
        header += string(name) + struct.pack(f"<I{rank}QIQ", rank, *tensor.shape, tensor.type_id, len(body))
        body += padded(tensor.data)
    return padded(header) + body
