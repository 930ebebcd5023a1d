"""The shared library's vocabularies and constraints, seen from outside."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

from .grammar import Vocabulary

SPECIAL, CONTINUE = 2, 4


class Error(ctypes.Structure):
    _fields_ = (("code", c_int32), ("layer", c_int32), ("number", c_uint64), ("message", c_char * 240))


class Options(ctypes.Structure):
    _fields_ = (
        ("grammar", c_char_p),
        ("grammar_size", c_size_t),
        ("choices", POINTER(c_char_p)),
        ("choice_count", c_size_t),
        ("start_after", c_char_p),
        ("opening", c_char_p),
        ("start_gap", c_uint32),
        ("start_optional", c_uint32),
        ("index", c_void_p),
        ("memory", c_size_t),
    )


class Library:
    def __init__(self, path: Path, model: Path) -> None:
        self.functions = ctypes.CDLL(str(path.resolve()))
        self.error = Error()
        self.model = c_void_p()
        self.call("nf_model_load", bytes(model), None, 1, byref(self.model))
        info = (c_uint32 * 16)()
        self.call("nf_model_describe", self.model, info)
        self.size = int(info[0])

    def call(self, name: str, *arguments: object) -> None:
        if getattr(self.functions, name)(*arguments, byref(self.error)) != 0:
            raise RuntimeError(self.error.message.decode())

    def text(self, token: int, flags: int = 0) -> bytes:
        text, size = ctypes.create_string_buffer(4096), c_size_t()
        one = (byref(c_int32(token)), c_size_t(1))
        self.call("nf_detokenize", self.model, *one, flags | CONTINUE, text, c_size_t(len(text)), byref(size))
        return text.raw[: size.value]

    def tokenize(self, text: bytes) -> list[int]:
        scratch, tokens, count = (c_char * 2**20)(), (c_int32 * (len(text) + 1))(), c_size_t()
        buffers = (scratch, c_size_t(len(scratch)), tokens, c_size_t(len(tokens)), byref(count))
        self.call("nf_tokenize", self.model, text, c_size_t(len(text)), CONTINUE, *buffers)
        return list(tokens[: count.value])

    def vocabulary(self) -> Vocabulary:
        texts = [self.text(token) for token in range(self.size)]
        names = {token: self.text(token, SPECIAL) for token, text in enumerate(texts) if not text}
        ends = Constraint(self, choices=[""]).allowed()
        return Vocabulary(texts, {token: name for token, name in names.items() if name}, ends)


def tokens_of(mask: bytes) -> set[int]:
    """On a little-endian machine."""
    return {8 * at + bit for at, byte in enumerate(mask) if byte for bit in range(8) if byte >> bit & 1}


class Constraint:
    def __init__(
        self,
        library: Library,
        grammar: str | None = None,
        choices: Sequence[str] = (),
        start_after: str = "",
        opening: str = "",
        start_gap: int = 0,
        start_optional: bool = False,
    ) -> None:
        options = Options(None, 0, None, 0, start_after.encode(), opening.encode(), start_gap, start_optional)
        if grammar is None:
            options.choices = (c_char_p * len(choices))(*(choice.encode() for choice in choices))
            options.choice_count = len(choices)
        else:
            options.grammar, options.grammar_size = grammar.encode(), len(grammar.encode())
        self.library = library
        self.handle, self.mask, self.may_end = c_void_p(), c_void_p(), c_int32()
        library.call("nf_constraint_create", library.model, byref(options), byref(self.handle))

    def __del__(self) -> None:
        self.library.functions.nf_constraint_free(self.handle)

    def find_mask(self) -> None:
        self.library.call("nf_constraint_mask", self.handle, byref(self.mask), byref(self.may_end))

    def allowed(self) -> set[int]:
        self.find_mask()
        return tokens_of(ctypes.string_at(self.mask, (self.library.size + 7) // 8))

    def advance(self, token: int) -> None:
        self.library.call("nf_constraint_advance", self.handle, token)
