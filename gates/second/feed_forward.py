"""A layer's feed-forward branch, dense or of experts, and the branch of a layer's own embedding."""

from fractions import Fraction

from .curves import activate
from .elementary import exp2, factor, log2, rsqrt, times
from .fast_encoder import coarse_gelu
from .layer import Layer
from .norms import norm
from .notation import R, Vector, activation, add, scaled, width
from .products import linear
from .routing import sigmoid_factor

LIMIT = 7 * 2**24


def gated(layer: Layer, gate: Vector, up: Vector, ends_in_norm: bool = False) -> tuple[Vector, int]:
    """The page's `hidden` and `extra_bits`, from the results of ffn_gate and ffn_up."""
    if layer.model.family == "gpt-oss":
        gate = scaled([min(value, LIMIT) for value in gate], Fraction(1827508584, 2**30))
        up = scaled([min(max(value, -LIMIT), LIMIT) + 2**24 for value in up], Fraction(1261741274, 2**31))
    gate = [activate(layer.model.table, value) for value in gate]
    extra_bits = min(max(54 - width(gate) - width(up), 0), 8) if ends_in_norm and not layer.fast else 0
    return activation([R(g * u, 24 - extra_bits) for g, u in zip(gate, up, strict=True)]), extra_bits


def dense_branch(layer: Layer, h: Vector, suffix: str = "", norm_name: str = "post_ffw_norm") -> Vector:
    model = layer.model
    if model.like_gpt2:
        up = layer.linear("ffn_up", h)
        if model.encoder and layer.fast:
            return layer.linear("ffn_down", [coarse_gelu(value) for value in up])
        return layer.linear("ffn_down", activation([activate(model.table, value) for value in up]))
    if model.family == "phi3":
        gate, up = layer.linear("ffn_up", h, 0, 2), layer.linear("ffn_up", h, 1, 2)
    else:
        gate, up = layer.linear(f"ffn_gate{suffix}", h), layer.linear(f"ffn_up{suffix}", h)
    hidden, extra_bits = gated(layer, gate, up, model.gemma and not layer.has("ffn_down.bias"))
    branch = layer.linear(f"ffn_down{suffix}", hidden)
    return layer.norm(norm_name, branch, extra_bits) if model.gemma else branch


def expert(layer: Layer, h: Vector, e: int, count: int) -> Vector:
    if layer.has("ffn_gate_up_exps.weight"):
        gate, up = (layer.linear("ffn_gate_up_exps", h, 2 * e + half, 2 * count) for half in (0, 1))
    else:
        gate, up = layer.linear("ffn_gate_exps", h, e, count), layer.linear("ffn_up_exps", h, e, count)
    hidden, _ = gated(layer, gate, up)
    return layer.linear("ffn_down_exps", hidden, e, count)


def weighted_experts(layer: Layer, h: Vector, r: Vector) -> dict[int, Vector]:
    weights = layer.model.routing().weights(r, layer.model.bias(layer.named("exp_probs_b"), len(r)))
    return {e: scaled(expert(layer, h, e, len(r)), weight) for e, weight in weights.items()}


def total(terms: list[Vector]) -> Vector:
    return activation([sum(column) for column in zip(*terms, strict=True)])


def expert_branch(layer: Layer, h: Vector) -> Vector:
    terms = list(weighted_experts(layer, h, linear(layer.matrix("ffn_gate_inp"), h, fast=False)).values())
    if layer.has("ffn_up_shexp.weight"):
        terms.append(dense_branch(layer, h, "_shexp"))
    if layer.model.qwen35:
        (gate,) = linear(layer.matrix("ffn_gate_inp_shexp"), h, fast=False)
        terms[-1] = scaled(terms[-1], sigmoid_factor(gate))
    return total(terms)


def dense_and_experts(layer: Layer, h: Vector, x: Vector) -> Vector:
    for_router = norm(x, layer.tensor("ffn_gate_inp.scale"), [0] * len(x), layer.model.epsilon)
    r = scaled(linear(layer.matrix("ffn_gate_inp"), for_router, fast=False), rsqrt(len(x)))
    own = [
        activation([R(value * layer.tensor("ffn_down_exps.scale")[e], 24) for value in result])
        for e, result in weighted_experts(layer, layer.norm("pre_ffw_norm_2", x), r).items()
    ]
    branch = add(dense_branch(layer, h, norm_name="post_ffw_norm_1"), layer.norm("post_ffw_norm_2", total(own)))
    return layer.norm("post_ffw_norm", branch)


def embedding_branch(layer: Layer, x: Vector, x0: Vector, token: int) -> Vector:
    model = layer.model
    P = model.count("embedding_length_per_layer_input")
    projected = linear(model.matrices["per_layer_model_proj"].part(layer.index * P, P), x0, fast=False)
    a = norm(projected, model.tensors["per_layer_proj_norm.weight"], [0] * P, times(model.epsilon, model.width))
    b = activation(model.matrices["per_layer_token_embd"].rows[token][layer.index * P :][:P])
    inputs = scaled(add(a, scaled(b, factor(exp2(log2(P) // 2)))), rsqrt(2))
    hidden, extra_bits = gated(layer, layer.linear("inp_gate", x), inputs, ends_in_norm=True)
    return layer.norm("post_norm", layer.linear("proj", hidden), extra_bits)
