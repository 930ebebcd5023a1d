"""From a whole text to its vector or score, and the digest of that."""

import struct
from dataclasses import dataclass
from fractions import Fraction
from hashlib import sha256

from .curves import tanh
from .elementary import rsqrt
from .fast_encoder import TextHead
from .feed_forward import dense_branch
from .graph import Context, Mode, embedding, feed_forward
from .heads import ordinary_heads, prepared, projections
from .layer import Layer, Memory, named_norm
from .model import Model
from .notation import R, Vector, activation, add, pieces, rounded, scaled, within
from .products import dot, linear

POOLINGS = {"mean": 1, "cls": 2, "last": 3, "rank": 4}


@dataclass(frozen=True)
class Text:
    mode: Mode
    tokens: list[int]
    pooling: str = "mean"
    dimensions: int | None = None
    unit: bool = True
    second: int | None = None  # the start of a pair's second text

    def first_of_type_1(self, model: Model) -> int:
        has_types = "token_types" in model.matrices and len(model.matrices["token_types"].rows) > 1
        return self.second if has_types and self.second else len(self.tokens)


def bert_embedding(model: Model, token: int, position: int, token_type: int) -> Vector:
    indexes = {"token_embd": token, "position_embd": position, "token_types": token_type}
    rows = [model.matrices[name].rows[index] for name, index in indexes.items() if name in model.matrices]
    return named_norm(model, "token_embd_norm", activation([sum(column) for column in zip(*rows, strict=True)]))


def finish_layer(layer: Layer, x: Vector, attention: Vector) -> Vector:
    branch = layer.linear("attn_output", attention)
    if layer.model.gemma:
        x = add(x, layer.norm("post_attention_norm", branch))
        return add(x, feed_forward(layer, x))
    x = layer.norm("attn_output_norm", add(x, branch))
    return layer.norm("layer_output_norm", add(x, dense_branch(layer, x)))


def lossless_attention(layers: list[Layer], hs: list[Vector]) -> list[Vector]:
    # Every position stores its keys and values before any attends.
    heads = [ordinary_heads(layer, h) for layer, h in zip(layers, hs, strict=True)]
    return [[value for head in own for value in head] for own in heads]


def fast_attention(layers: list[Layer], hs: list[Vector]) -> list[Vector]:
    model = layers[0].model
    key_size, value_size = model.head_sizes(layers[0].index)
    queries, keys, values = [], [], []
    for layer, h in zip(layers, hs, strict=True):
        q, k, v = projections(layer, h)
        queries.append(prepared(layer, "attn_q_norm", pieces(q, key_size)))
        keys.append(prepared(layer, "attn_k_norm", pieces(k, key_size)))
        values.append(pieces(v, value_size))
    heads = [TextHead([k[n] for k in keys], [v[n] for v in values]) for n in range(len(keys[0]))]

    def attend(layer: Layer, n: int) -> Vector:
        seen = [p for p in range(len(layers)) if layer.sees_in_text(p)]
        return heads[n // (model.heads // len(heads))].attend(queries[layer.position][n], model.scale, seen)

    return [[value for n in range(model.heads) for value in attend(layer, n)] for layer in layers]


def encode(model: Model, text: Text) -> list[Vector]:
    second = text.first_of_type_1(model)
    xs = [
        embedding(model, token, p) if model.gemma else bert_embedding(model, token, p, int(p >= second))
        for p, token in enumerate(text.tokens)
    ]
    for index in range(model.layers):
        memory = Memory()
        layers = [Layer(model, index, text.mode.cache, memory, p, text.mode.fast_prompt) for p in range(len(xs))]
        hs = [layer.norm("attn_norm", x) if model.gemma else x for layer, x in zip(layers, xs, strict=True)]
        attended = (fast_attention if text.mode.fast_prompt else lossless_attention)(layers, hs)
        xs = [finish_layer(*each) for each in zip(layers, xs, attended, strict=True)]
    return [named_norm(model, "output_norm", x) for x in xs] if model.gemma else xs


def pooled(model: Model, text: Text) -> Vector:
    if model.encoder:
        outputs = encode(model, text)
    else:
        context = Context(model, text.mode)
        outputs = [context.feed(token, generated=False, want_logits=True) for token in text.tokens]
    if text.pooling == "mean":
        return [rounded(Fraction(sum(column), len(outputs))) for column in zip(*outputs, strict=True)]
    return outputs[0] if text.pooling == "cls" or (text.pooling == "rank" and model.encoder) else outputs[-1]


def unit(v: Vector) -> Vector:
    squares = dot(v, v)
    d = max(squares.bit_length() - 60, 0)
    return scaled(v, rsqrt(squares >> d << d) * 2**30) if squares else v


def score(model: Model, x: Vector) -> int:
    if "cls" in model.matrices:
        x = [tanh(value) for value in linear(model.matrices["cls"], x, fast=False)]
    labels = linear(model.matrices["cls.output"], x, fast=False)
    if len(labels) == 1:
        return labels[0]
    return labels[1] - labels[0] if model.encoder else labels[0] - labels[1]


def result(model: Model, text: Text) -> Vector:
    v = pooled(model, text)
    if text.pooling == "rank":
        v = [score(model, v)]
    elif "dense_2" in model.matrices:
        v = linear(model.matrices["dense_3"], linear(model.matrices["dense_2"], v, fast=False), fast=False)
    v = v[: text.dimensions]
    return unit(v) if text.unit else within([R(value, 4) for value in v], 31)


def digest_of(version: int, text: Text, second: int, values: Vector) -> str:
    settings = (version, text.mode.number, POOLINGS[text.pooling], 30 if text.unit else 20, len(text.tokens), second)
    return sha256(
        struct.pack(f"<IBBBII{len(text.tokens) + len(values)}i", *settings, *text.tokens, *values)
    ).hexdigest()


def text_digest(model: Model, text: Text, version: int) -> str:
    return digest_of(version, text, text.first_of_type_1(model), result(model, text))
