"""The heads of a layer's attention, in every family.

Each function stores the position's keys and values at once. Its heads attend only when the result is iterated.
"""

from collections.abc import Iterator
from fractions import Fraction

from .attention import Entry, base_2_scale, coded
from .curves import tanh
from .elementary import factor, ln, plus, times
from .layer import Layer
from .model import QK_NORMS
from .norms import norm
from .notation import R, Vector, activation, pieces, scaled
from .products import Matrix, dot, linear

STATE_SCALE = base_2_scale(1)


def projections(layer: Layer, h: Vector) -> tuple[Vector, Vector, Vector]:
    """The query, key and value. A layer that reads another's cache has only the first."""
    model = layer.model
    if layer.index >= model.caching_layers:
        return layer.linear("attn_q", h), [], []
    if not layer.has("attn_qkv.weight"):
        k = layer.linear("attn_k", h)
        return layer.linear("attn_q", h), k, layer.linear("attn_v", h) if layer.has("attn_v.weight") else k
    size, _ = model.head_sizes(layer.index)
    keys_start = model.heads * size * (2 if model.qwen35 else 1)
    values_start = keys_start + model.kv_heads(layer.index) * size
    fused = layer.linear("attn_qkv", h)
    return fused[:keys_start], fused[keys_start:values_start], fused[values_start:]


def prepared(layer: Layer, norm_name: str, heads: list[Vector]) -> list[Vector]:
    if layer.model.family in QK_NORMS:
        heads = [layer.norm(norm_name, head) for head in heads]
    return heads if layer.model.like_gpt2 else [layer.rotate(head) for head in heads]


def ordinary_heads(layer: Layer, h: Vector) -> Iterator[Vector]:
    model, cache = layer.model, layer.cache
    key_size, value_size = model.head_sizes(layer.index)
    queries, keys, values = projections(layer, h)
    if t := model.real("attention.temperature_scale", 0):
        growth = times(t, Fraction(ln(1 + layer.position // model.original_context), 2**52))
        queries = scaled(queries, factor(plus(1, growth)))
    parts = pieces(queries, key_size)
    q = prepared(layer, "attn_q_norm", parts[::2] if model.qwen35 else parts)
    k, v = prepared(layer, "attn_k_norm", pieces(keys, key_size)), pieces(values, value_size)
    if model.family == "gemma4":
        v = [norm(head, [2**24] * value_size, [0] * value_size, model.epsilon) for head in v]
    for n, key in enumerate(k):
        layer.store(f"head {n}", Entry(layer.position, [cache.key(key)], cache.value(v[n])))

    def attend(n: int) -> Vector:
        sink = layer.tensor("attn_sinks.weight")[n] if model.family == "gpt-oss" else None
        seen = layer.seen(f"head {n // (model.heads // model.kv_heads(layer.index))}")
        result = cache.attend([q[n]], model.scale, seen, sink)
        if not model.qwen35:
            return result
        return [R(value * (2**24 + tanh(R(gate, 1))), 25) for value, gate in zip(result, parts[2 * n + 1], strict=True)]

    heads = (attend(n) for n in range(model.heads))
    return blended_heads(layer, h, v, heads) if model.family == "cosmos" else heads


def blended_heads(layer: Layer, h: Vector, v: list[Vector], ordinary: Iterator[Vector]) -> Iterator[Vector]:
    model, cache = layer.model, layer.cache
    state = layer.linear("attn_54", h)
    key = [cache.key(state), cache.key(activation([-R(dot(state, state), 25)]))]
    seen = [layer.store(f"state {n}", Entry(layer.position, key, cache.value(value))) for n, value in enumerate(v)]
    (gate,) = model.tensors[layer.named("attn_gate.weight")]

    def blend(n: int, first: Vector) -> Vector:
        second = cache.attend([state, [2**24]], STATE_SCALE, seen[n // (model.heads // len(v))])
        return activation([a + R((b - a) * gate, 24) for a, b in zip(first, second, strict=True)])

    return (blend(n, first) for n, first in enumerate(ordinary))


def latent_matrices(layer: Layer, head: int, plain: int) -> tuple[Matrix, Matrix]:
    """The page's K and V."""
    heads = layer.model.heads
    if layer.has("attn_k_b.weight"):
        return layer.matrix("attn_k_b", head, heads), layer.matrix("attn_v_b", head, heads)
    both = layer.matrix("attn_kv_b", head, heads)
    rows = [list(column) for column in zip(*both.rows[:plain], strict=True)]
    return Matrix(rows, [0] * len(rows), quantised=False), both.part(plain, layer.model.value_length)


def latent_heads(layer: Layer, h: Vector) -> Iterator[Vector]:
    model, cache = layer.model, layer.cache
    if model.has_query_latent():
        q = layer.linear("attn_q_b", layer.norm("attn_q_a_norm", layer.linear("attn_q_a", h)))
    else:
        q = layer.linear("attn_q", h)
    plain = model.key_length - model.rotated
    queries = [(head[:plain], layer.rotate(head[plain:])) for head in pieces(q, model.key_length)]

    rank = model.count("attention.kv_lora_rank")
    joined = layer.linear("attn_kv_a_mqa", h)
    latent = layer.norm("attn_kv_a_norm", joined[:rank])
    codes = coded(latent, max(cache.length_shift(latent), cache.value_shift(latent)))
    seen = layer.store("latent", Entry(layer.position, [codes, cache.key(layer.rotate(joined[rank:]))], codes))

    def output(n: int, plain_part: Vector, rotated_part: Vector) -> Vector:
        K, V = latent_matrices(layer, n, plain)
        mixed = cache.attend([linear(K, plain_part, layer.fast), rotated_part], model.scale, seen)
        return linear(V, mixed, layer.fast)

    return (output(n, *query) for n, query in enumerate(queries))
