"""The recurrent mixers. Each returns the input of its last matrix."""

from fractions import Fraction

from .curves import SILU, activate
from .elementary import exp, ln, over, plus, rsqrt, times
from .layer import DeltaState, Layer
from .norms import norm
from .notation import OutOfRange, R, Vector, activation, bits, pieces, rounded, scaled, two_to, width
from .products import dot, linear
from .routing import decay, sigmoid_factor
from .weights import split_real


def product(x: Vector, y: Vector) -> Vector:
    return activation([R(a * b, 24) for a, b in zip(x, y, strict=True)])


def convolve(layer: Layer, name: str, u: Vector) -> Vector:
    layer.memory.inputs.append(u)
    newest_first = layer.memory.inputs[::-1]
    return activation(
        [
            sum(R(tap * earlier[c], 24) for tap, earlier in zip(taps[::-1], newest_first, strict=False))
            for c, taps in enumerate(layer.matrix(name).rows)
        ]
    )


def short_conv(layer: Layer, h: Vector) -> Vector:
    B, C, X = pieces(layer.linear("shortconv.in_proj", h), len(h))
    return product(C, convolve(layer, "shortconv.conv", product(B, X)))


def step(state: DeltaState, q: Vector, k: Vector, v: Vector, g: int, beta: Fraction) -> Vector:
    def by_columns(x: Vector) -> Vector:
        return [dot(x, list(column)) for column in zip(*state.codes, strict=True)]

    recalled = scaled(by_columns(k), g * two_to(state.shift - 74))
    change = [256 * a - b for a, b in zip(v, recalled, strict=True)]
    unit = max(state.shift - 30, width(change) + bits(beta) - 42)
    G, d = rounded(g * two_to(state.shift - 30 - unit)), scaled(change, beta * two_to(-12 - unit))
    n = max(bits(G * 2 ** max(map(width, state.codes)) + 2 ** (29 + width(d))) - 30, -unit, 0)
    state.codes = [[R(G * code + k[i] * d[j], n) for j, code in enumerate(row)] for i, row in enumerate(state.codes)]
    state.shift = unit + n
    if state.shift > 40:
        raise OutOfRange
    return by_columns(q)


def forgetting(layer: Layer, head: int, alpha: int) -> int:
    """The page's `g`."""
    tensor = layer.model.file.tensors[layer.named("ssm_a")]
    size = len(tensor.data) // tensor.shape[0]
    m, e = split_real(tensor.data[head * size : (head + 1) * size], 5 if tensor.type_id == 1 else 8)
    a = alpha + layer.tensor("ssm_dt.bias")[head]
    tail = ln(1 + Fraction(decay(abs(a)), 2**48))
    power = times(-m * two_to(e), plus(Fraction(max(a, 0), 2**24), Fraction(tail, 2**52)))
    return 0 if power >= 32 else rounded(exp(-rounded(power * 2**52)) * 2**30)


def two_results(layer: Layer, names: tuple[str, str, str], h: Vector, fast: bool) -> Vector:
    """Of the first two matrices, or of the third, which holds them both."""
    held = names[2:] if layer.has(f"{names[2]}.weight") else names[:2]
    return [value for name in held for value in linear(layer.matrix(name), h, fast)]


def delta_rule(layer: Layer, h: Vector) -> Vector:
    model = layer.model
    D, heads, groups = (model.count(f"ssm.{key}") for key in ("state_size", "time_step_rank", "group_count"))
    wide = two_results(layer, ("attn_qkv", "attn_gate", "attn_qkv_gate"), h, layer.fast)
    gates = two_results(layer, ("ssm_beta", "ssm_alpha", "ssm_beta_alpha"), h, fast=False)
    qkv = pieces([activate(SILU, value) for value in convolve(layer, "ssm_conv1d", wide[: -heads * D])], D)
    z = pieces([activate(SILU, value) for value in wide[-heads * D :]], D)
    units = [norm(x, [rounded(rsqrt(D) * 2**28)] * D, [0] * D, over(model.epsilon, D)) for x in qkv[: 2 * groups]]
    gated: Vector = []
    for n in range(heads):
        state = layer.memory.states.setdefault(n, DeltaState([[0] * D for _ in range(D)]))
        q, k, v = units[n % groups], units[groups + n % groups], qkv[2 * groups + n]
        result = step(state, q, k, v, forgetting(layer, n, gates[heads + n]), sigmoid_factor(gates[n]))
        epsilon = times(model.epsilon, D) * 4 ** (52 - state.shift)
        gated += product(norm(result, layer.tensor("ssm_norm.weight"), [0] * D, epsilon), z[n])
    return gated
