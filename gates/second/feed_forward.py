"""A layer's feed-forward branch, dense or of experts."""

from .curves import activate
from .layer import Layer
from .notation import R, Vector, activation, scaled, width
from .products import linear


def gated(layer: Layer, gate: Vector, up: Vector) -> tuple[Vector, int]:
    """The page's `hidden` and `extra_bits`, from the results of ffn_gate and ffn_up."""
    gate = [activate(layer.model.table, value) for value in gate]
    extra_bits = 0
    if layer.model.family == "gemma3" and not layer.fast and not layer.has("ffn_down.bias"):
        extra_bits = min(max(54 - width(gate) - width(up), 0), 8)
    return activation([R(g * u, 24 - extra_bits) for g, u in zip(gate, up, strict=True)]), extra_bits


def dense_branch(layer: Layer, h: Vector, suffix: str = "") -> Vector:
    up = layer.linear(f"ffn_up{suffix}", h)
    if layer.model.like_gpt2:
        return layer.linear("ffn_down", activation([activate(layer.model.table, value) for value in up]))
    hidden, extra_bits = gated(layer, layer.linear(f"ffn_gate{suffix}", h), up)
    branch = layer.linear(f"ffn_down{suffix}", hidden)
    return layer.norm("post_ffw_norm", branch, extra_bits) if layer.model.family == "gemma3" else branch


def expert(layer: Layer, h: Vector, e: int, count: int) -> Vector:
    if layer.has("ffn_gate_up_exps.weight"):
        gate, up = (layer.linear("ffn_gate_up_exps", h, 2 * e + half, 2 * count) for half in (0, 1))
    else:
        gate, up = layer.linear("ffn_gate_exps", h, e, count), layer.linear("ffn_up_exps", h, e, count)
    hidden, _ = gated(layer, gate, up)
    return layer.linear("ffn_down_exps", hidden, e, count)


def expert_branch(layer: Layer, h: Vector) -> Vector:
    r = linear(layer.matrix("ffn_gate_inp"), h, fast=False)
    weights = layer.model.routing().weights(r, layer.model.bias(layer.named("exp_probs_b"), len(r)))
    terms = [scaled(expert(layer, h, e, len(r)), weight) for e, weight in weights.items()]
    if layer.has("ffn_up_shexp.weight"):
        terms.append(dense_branch(layer, h, "_shexp"))
    return activation([sum(column) for column in zip(*terms, strict=True)])
