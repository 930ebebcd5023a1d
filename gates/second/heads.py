"""The heads of a layer's attention, in every family.

Each function stores the position's keys and values at once. Its heads attend only when the result is iterated.
"""

from collections.abc import Iterator
from fractions import Fraction

from .attention import Entry, coded
from .elementary import LOG2E, ONE, factor
from .layer import Layer
from .notation import R, Vector, activation, pieces
from .products import Matrix, dot, linear

STATE_SCALE = factor(Fraction(LOG2E, ONE))


def projections(layer: Layer, h: Vector) -> tuple[list[Vector], list[Vector], list[Vector]]:
    """The heads of the query, key and value."""
    model = layer.model
    if layer.has("attn_qkv.weight"):
        fused = layer.linear("attn_qkv", h)
    else:
        fused = layer.linear("attn_q", h) + layer.linear("attn_k", h) + layer.linear("attn_v", h)
    values_start = (model.heads + model.kv_heads) * model.key_length
    heads = pieces(fused[:values_start], model.key_length)
    if model.family in ("qwen3", "qwen3moe", "gemma3"):
        heads = [layer.norm("attn_q_norm" if n < model.heads else "attn_k_norm", x) for n, x in enumerate(heads)]
    if not model.like_gpt2:
        heads = [layer.rotate(head) for head in heads]
    return heads[: model.heads], heads[model.heads :], pieces(fused[values_start:], model.value_length)


def ordinary_heads(layer: Layer, h: Vector) -> Iterator[Vector]:
    model, cache = layer.model, layer.cache
    q, k, v = projections(layer, h)
    seen = [
        layer.store(f"head {n}", Entry(layer.position, [cache.key(k[n])], cache.value(v[n])))
        for n in range(model.kv_heads)
    ]
    group = model.heads // model.kv_heads
    heads = (cache.attend([query], model.scale, seen[n // group]) for n, query in enumerate(q))
    return blended_heads(layer, h, v, heads) if model.family == "cosmos" else heads


def blended_heads(layer: Layer, h: Vector, v: list[Vector], ordinary: Iterator[Vector]) -> Iterator[Vector]:
    model, cache = layer.model, layer.cache
    state = layer.linear("attn_54", h)
    key = [cache.key(state), cache.key(activation([-R(dot(state, state), 25)]))]
    seen = [layer.store(f"state {n}", Entry(layer.position, key, cache.value(value))) for n, value in enumerate(v)]
    (gate,) = model.tensors[layer.named("attn_gate.weight")]

    def blend(n: int, first: Vector) -> Vector:
        second = cache.attend([state, [2**24]], STATE_SCALE, seen[n // (model.heads // model.kv_heads)])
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
