"""From a token to the logits, in one of the three modes."""

from collections.abc import Iterable
from dataclasses import dataclass

from .attention import CACHE_16, CACHE_32, Cache
from .curves import tanh
from .elementary import exp2, factor, log2, reciprocal
from .feed_forward import dense_and_experts, dense_branch, embedding_branch, expert_branch
from .heads import latent_heads, ordinary_heads
from .layer import Layer, Memory, named_norm
from .model import Model
from .notation import R, Vector, activation, add, scaled, within
from .recurrent import delta_rule, short_conv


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
        self.memories = [Memory() for _ in range(model.layers)]

    def feed(self, token: int, generated: bool, want_logits: bool) -> Vector:
        """Runs the next position, and returns its head_input if its logits are wanted."""
        model, position = self.model, self.position
        self.position += 1
        fast = self.mode.fast_generated if generated else self.mode.fast_prompt
        residual_scale = factor(model.real("residual_scale", 0) or 1)
        x = x0 = embedding(model, token, position)
        for index in range(model.layers):
            layer = Layer(model, index, self.mode.cache, self.memories[model.cache_layer(index)], position, fast)
            last_matrix, heads = mix(layer, layer.norm("attn_norm", x))
            if index == model.caching_layers - 1 and not want_logits:
                return []
            branch = layer.linear(last_matrix, [value for head in heads for value in head])
            if model.gemma:
                branch = layer.norm("post_attention_norm", branch)
            x = add(x, scaled(branch, residual_scale))
            x = add(x, scaled(feed_forward(layer, x), residual_scale))
            if model.count("embedding_length_per_layer_input", 0):
                x = add(x, embedding_branch(layer, x, x0, token))
            if layer.has("layer_output_scale.weight"):
                x = activation([R(value * layer.tensor("layer_output_scale.weight")[0], 24) for value in x])
        x = named_norm(model, "token_embd_norm" if model.lfm2 else "output_norm", x)
        return activation(scaled(x, reciprocal(factor(model.real("logit_scale", 0) or 1))))


def mix(layer: Layer, h: Vector) -> tuple[str, Iterable[Vector]]:
    """The name of the mixer's last matrix, and the parts of its input."""
    model = layer.model
    if not model.is_recurrent(layer.index):
        return "attn_output", latent_heads(layer, h) if model.family == "deepseek2" else ordinary_heads(layer, h)
    return ("shortconv.out_proj", [short_conv(layer, h)]) if model.lfm2 else ("ssm_out", [delta_rule(layer, h)])


def feed_forward(layer: Layer, x: Vector) -> Vector:
    model = layer.model
    h = layer.norm("post_attention_norm" if model.qwen35 or model.family == "gpt-oss" else "ffn_norm", x)
    if not model.has_experts(layer.index):
        return dense_branch(layer, h)
    return dense_and_experts(layer, h, x) if model.gemma else expert_branch(layer, h)


def embedding(model: Model, token: int, position: int) -> Vector:
    x = model.matrices["token_embd"].rows[token]
    if model.gemma or model.family == "granite":
        scale = exp2(log2(model.width) // 2) if model.gemma else model.real("embedding_scale", 0) or 1
        x = scaled(activation(x), factor(scale))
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
