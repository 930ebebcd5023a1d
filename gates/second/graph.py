"""From a token to the logits, in one of the three modes."""

from dataclasses import dataclass

from .attention import CACHE_16, CACHE_32, Cache, Entry
from .curves import tanh
from .elementary import exp2, factor, log2, reciprocal
from .feed_forward import dense_branch, expert_branch
from .heads import latent_heads, ordinary_heads
from .layer import Layer, named_norm
from .model import Model
from .notation import R, Vector, activation, add, scaled, within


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

    def feed(self, token: int, generated: bool, want_logits: bool) -> Vector:
        """Runs the next position, and returns its head_input if its logits are wanted."""
        model, position = self.model, self.position
        self.position += 1
        fast = self.mode.fast_generated if generated else self.mode.fast_prompt
        x = embedding(model, token, position)
        for index, entries in enumerate(self.entries):
            layer = Layer(model, index, self.mode.cache, entries, position, fast)
            h = layer.norm("attn_norm", x)
            heads = latent_heads(layer, h) if model.family == "deepseek2" else ordinary_heads(layer, h)
            if index == model.layers - 1 and not want_logits:
                return []
            branch = layer.linear("attn_output", [value for head in heads for value in head])
            if model.family == "gemma3":
                branch = layer.norm("post_attention_norm", branch)
            x = add(x, branch)

            h = layer.norm("ffn_norm", x)
            x = add(x, expert_branch(layer, h) if model.has_experts(index) else dense_branch(layer, h))
        return named_norm(model, "output_norm", x)


def embedding(model: Model, token: int, position: int) -> Vector:
    x = model.matrices["token_embd"].rows[token]
    if model.family == "gemma3":
        x = scaled(x, factor(exp2(log2(model.width) // 2)))
    if model.like_gpt2:
        x = [a + b for a, b in zip(x, model.matrices["position_embd"].rows[position], strict=True)]
    return activation(x)


def head(model: Model, x: Vector) -> Vector:
    sums = model.matrices.get("output", model.matrices["token_embd"]).times(x, 28)
    logits = [value + R(bias, 4) for value, bias in zip(sums, model.bias("output", len(sums)), strict=True)]
    if model.soft_cap:
        c = factor(model.soft_cap)
        logits = scaled([tanh(value) for value in scaled(logits, 16 * reciprocal(c))], c / 16)
    return within(logits, 31)
