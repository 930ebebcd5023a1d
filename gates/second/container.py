"""Reads a little-endian GGUF file of one part. It trusts the file."""

from dataclasses import dataclass
from fractions import Fraction
from io import BytesIO
from math import prod

from .notation import two_to
from .weights import TYPES, split_real

Value = int | Fraction | str | list["Value"]

U32, F32, BOOL, STRING, ARRAY, F64 = 4, 6, 7, 8, 9, 12
UNSIGNED_BYTES = {0: 1, 2: 2, U32: 4, BOOL: 1, 10: 8}
SIGNED_BYTES = {1: 1, 3: 2, 5: 4, 11: 8}
ALIGNMENT = 32


@dataclass
class Tensor:
    shape: list[int]  # the length of a row comes first
    type_id: int
    data: bytes


class Reader(BytesIO):
    def integer(self, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.read(size), "little", signed=signed)

    def string(self) -> str:
        return self.read(self.integer(8)).decode(errors="replace")

    def value(self, kind: int) -> Value:
        if kind == STRING:
            return self.string()
        if kind == ARRAY:
            element = self.integer(4)
            return [self.value(element) for _ in range(self.integer(8))]
        if kind in (F32, F64):
            m, e = split_real(self.read(4), 8) if kind == F32 else split_real(self.read(8), 11)
            return m * two_to(e)
        return self.integer((UNSIGNED_BYTES | SIGNED_BYTES)[kind], signed=kind in SIGNED_BYTES)


class File:
    def __init__(self, data: bytes) -> None:
        reader = Reader(data)
        if reader.read(4) != b"GGUF" or reader.integer(4) not in (2, 3):
            raise ValueError("not a little-endian GGUF file of version 2 or 3")
        tensor_count, key_count = reader.integer(8), reader.integer(8)

        self.metadata: dict[str, Value] = {}
        self.encoded: dict[str, bytes] = {}  # each value as the file has it, after its type
        for _ in range(key_count):
            key, start = reader.string(), reader.tell()
            self.metadata[key] = reader.value(reader.integer(4))
            self.encoded[key] = data[start : reader.tell()]

        infos = [
            (
                reader.string(),
                [reader.integer(8) for _ in range(reader.integer(4))],
                reader.integer(4),
                reader.integer(8),
            )
            for _ in range(tensor_count)
        ]
        alignment = self.metadata.get("general.alignment", ALIGNMENT)
        assert isinstance(alignment, int)
        start = reader.tell() + -reader.tell() % alignment
        self.tensors: dict[str, Tensor] = {}
        for name, shape, type_id, offset in infos:
            size = prod(shape) // TYPES[type_id].block_weights * TYPES[type_id].block_bytes
            self.tensors[name] = Tensor(shape, type_id, data[start + offset : start + offset + size])
