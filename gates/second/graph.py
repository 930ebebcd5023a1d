"""From a token to the logits, in one of the three modes."""

from dataclasses import dataclass

from .attention import CACHE_16, CACHE_32, Cache, Entry
from .curves import tanh
from .elementary import exp2, factor, log2, reciprocal
from .layer import Layer, named_norm
from .model import Model
from .notation import R, Vector, activation, scaled, within
from .products import dot


@dataclass(frozen=True)
class Mode:
    name: str
    number: int
    fast_prompt: bool
    fast_generated: bool
    cache: Cache


LOSSLESS = Mode("lossless", 0, False, False, CACHE_32)
W8A8 = Mode("w8a8", 1, True, True, CACHE_16)
HYBRID = Mode("hybrid", 2, False, True, CACHE_32)


class Context:
    def __init__(self, model: Model, mode: Mode) -> None:
        self.model, self.mode = model, mode
        self.position = 0
        self.entries: list[dict[str, list[Entry]]] = [{} for _ in range(model.layers)]

    def feed(self, token: int, generated: bool) -> Vector:
        """Runs the next position, and returns its head_input."""
        fast = self.mode.fast_generated if generated else self.mode.fast_prompt
        x = embedding(self.model, token, self.position)
        for index, entries in enumerate(self.entries):
            x = Layer(self.model, index, self.mode.cache, entries, self.position, fast).run(x)
        head_input = named_norm(self.model, "output_norm", x)
        self.position += 1
        return head_input


def embedding(model: Model, token: int, position: int) -> Vector:
    x = model.matrices["token_embd"].rows[token]
    if model.family == "gemma3":
        x = scaled(x, factor(exp2(log2(model.width) // 2)))
    if model.like_gpt2:
        x = [a + b for a, b in zip(x, model.matrices["position_embd"].rows[position], strict=True)]
    return activation(x)


def head(model: Model, x: Vector) -> Vector:
    rows = model.matrices.get("output", model.matrices["token_embd"]).rows
    logits = [R(dot(row, x), 28) + R(bias, 4) for row, bias in zip(rows, model.bias("output", len(rows)), strict=True)]
    if model.soft_cap:
        c = factor(model.soft_cap)
        logits = scaled([tanh(value) for value in scaled(logits, 16 * reciprocal(c))], c / 16)
    return within(logits, 31)
