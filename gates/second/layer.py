"""One layer at one position: its two branches, in every family."""

from dataclasses import dataclass
from fractions import Fraction

from .attention import Cache, Entry, coded
from .curves import activate
from .elementary import LOG2E, ONE, factor
from .model import Model
from .norms import centred, norm
from .notation import R, Vector, activation, add, pieces, scaled, width
from .products import Matrix, dot, linear

STATE_SCALE = factor(Fraction(LOG2E, ONE))


def named_norm(model: Model, name: str, x: Vector, lift: int = 0) -> Vector:
    weight, bias = model.tensors[f"{name}.weight"], model.bias(name, len(x))
    return norm(centred(x) if model.like_gpt2 else x, weight, bias, model.epsilon * 4**lift)


@dataclass(frozen=True)
class Layer:
    model: Model
    index: int
    cache: Cache
    entries: dict[str, list[Entry]]  # what each of this layer's heads has kept; `run` adds this position
    position: int
    fast: bool

    def run(self, x: Vector) -> Vector:
        family = self.model.family
        h = self.norm("attn_norm", x)
        heads = self.latent_attention(h) if family == "deepseek2" else self.attention(h)
        branch = self.linear("attn_output", [value for head in heads for value in head])
        if family == "gemma3":
            branch = self.norm("post_attention_norm", branch)
        x = add(x, branch)

        h = self.norm("ffn_norm", x)
        return add(x, self.experts(h) if self.model.has_experts(self.index) else self.feed_forward(h))

    def named(self, name: str) -> str:
        return f"blk.{self.index}.{name}"

    def has(self, name: str) -> bool:
        return self.named(name) in self.model.matrices

    def matrix(self, name: str, part: int = 0, parts: int = 1) -> Matrix:
        whole = self.model.matrices[self.named(name)]
        rows = len(whole.rows) // parts
        return whole.part(part * rows, rows)

    def linear(self, name: str, x: Vector, part: int = 0, parts: int = 1) -> Vector:
        return linear(self.matrix(name, part, parts), x, self.fast)

    def norm(self, name: str, x: Vector, lift: int = 0) -> Vector:
        return named_norm(self.model, self.named(name), x, lift)

    def store(self, head: str, entry: Entry) -> list[Entry]:
        """Returns the entries that this position sees."""
        entries = self.entries.setdefault(head, [])
        entries.append(entry)
        window = self.model.window(self.index)
        return entries[-window:] if window else entries

    def projections(self, h: Vector) -> tuple[list[Vector], list[Vector], list[Vector]]:
        """The heads of the query, key and value."""
        model = self.model
        if self.has("attn_qkv"):
            fused = self.linear("attn_qkv", h)
        else:
            fused = self.linear("attn_q", h) + self.linear("attn_k", h) + self.linear("attn_v", h)
        values_start = (model.heads + model.kv_heads) * model.key_length
        heads = pieces(fused[:values_start], model.key_length)
        if model.family in ("qwen3", "qwen3moe", "gemma3"):
            heads = [self.norm("attn_q_norm" if n < model.heads else "attn_k_norm", x) for n, x in enumerate(heads)]
        if not model.like_gpt2:
            rotation = model.window_rotation if model.window(self.index) else model.rotation
            heads = [rotation.rotate(head, self.position) for head in heads]
        return heads[: model.heads], heads[model.heads :], pieces(fused[values_start:], model.value_length)

    def attention(self, h: Vector) -> list[Vector]:
        model, cache = self.model, self.cache
        q, k, v = self.projections(h)
        seen = [
            self.store(f"head {n}", Entry(self.position, [cache.key(k[n])], cache.value(v[n])))
            for n in range(model.kv_heads)
        ]
        group = model.heads // model.kv_heads
        ordinary = [cache.attend([query], model.scale, seen[n // group]) for n, query in enumerate(q)]
        return self.blend_with_states(h, v, ordinary) if model.family == "cosmos" else ordinary

    def blend_with_states(self, h: Vector, v: list[Vector], ordinary: list[Vector]) -> list[Vector]:
        cache = self.cache
        state = self.linear("attn_54", h)
        key = [cache.key(state), cache.key(activation([-R(dot(state, state), 25)]))]
        (gate,) = self.model.tensors[self.named("attn_gate.weight")]
        heads = []
        for n, first in enumerate(ordinary):
            seen = self.store(f"state {n}", Entry(self.position, key, cache.value(v[n])))
            second = cache.attend([state, [2**24]], STATE_SCALE, seen)
            heads.append(activation([a + R((b - a) * gate, 24) for a, b in zip(first, second, strict=True)]))
        return heads

    def latent_attention(self, h: Vector) -> list[Vector]:
        model, cache = self.model, self.cache
        if model.has_query_latent():
            q = self.linear("attn_q_b", self.norm("attn_q_a_norm", self.linear("attn_q_a", h)))
        else:
            q = self.linear("attn_q", h)
        rank = model.count("attention.kv_lora_rank")
        joined = self.linear("attn_kv_a_mqa", h)
        latent = self.norm("attn_kv_a_norm", joined[:rank])
        codes = coded(latent, max(cache.length_shift(latent), cache.value_shift(latent)))
        key = cache.key(model.rotation.rotate(joined[rank:], self.position))
        seen = self.store("latent", Entry(self.position, [codes, key], codes))

        plain = model.key_length - model.rotated
        heads = []
        for n, head in enumerate(pieces(q, model.key_length)):
            K, V = self.latent_matrices(n, plain)
            query = [linear(K, head[:plain], self.fast), model.rotation.rotate(head[plain:], self.position)]
            heads.append(linear(V, cache.attend(query, model.scale, seen), self.fast))
        return heads

    def latent_matrices(self, head: int, plain: int) -> tuple[Matrix, Matrix]:
        heads = self.model.heads
        if self.has("attn_k_b"):
            return self.matrix("attn_k_b", head, heads), self.matrix("attn_v_b", head, heads)
        both = self.matrix("attn_kv_b", head, heads)
        rows = [list(column) for column in zip(*both.rows[:plain], strict=True)]
        return Matrix(rows, [0] * len(rows), quantised=False), both.part(plain, self.model.value_length)

    def gated(self, gate: Vector, up: Vector, may_lift: bool = False) -> tuple[Vector, int]:
        """The page's `hidden` and `lift`, from the results of ffn_gate and ffn_up."""
        gate = [activate(self.model.table, value) for value in gate]
        lift = min(max(54 - width(gate) - width(up), 0), 8) if may_lift else 0
        return activation([R(g * u, 24 - lift) for g, u in zip(gate, up, strict=True)]), lift

    def feed_forward(self, h: Vector, suffix: str = "") -> Vector:
        model = self.model
        up = self.linear(f"ffn_up{suffix}", h)
        if model.like_gpt2:
            return self.linear("ffn_down", activation([activate(model.table, value) for value in up]))
        gemma3 = model.family == "gemma3"
        may_lift = gemma3 and not self.fast and self.named("ffn_down.bias") not in model.tensors
        hidden, lift = self.gated(self.linear(f"ffn_gate{suffix}", h), up, may_lift)
        branch = self.linear(f"ffn_down{suffix}", hidden)
        return self.norm("post_ffw_norm", branch, lift) if gemma3 else branch

    def expert(self, h: Vector, e: int, count: int) -> Vector:
        if self.has("ffn_gate_up_exps"):
            gate, up = (self.linear("ffn_gate_up_exps", h, 2 * e + half, 2 * count) for half in (0, 1))
        else:
            gate, up = self.linear("ffn_gate_exps", h, e, count), self.linear("ffn_up_exps", h, e, count)
        hidden, _ = self.gated(gate, up)
        return self.linear("ffn_down_exps", hidden, e, count)

    def experts(self, h: Vector) -> Vector:
        r = linear(self.matrix("ffn_gate_inp"), h, fast=False)
        weights = self.model.routing().weights(r, self.model.bias(self.named("exp_probs_b"), len(r)))
        terms = [scaled(self.expert(h, e, len(r)), weight) for e, weight in weights.items()]
        if self.has("ffn_up_shexp"):
            terms.append(self.feed_forward(h, "_shexp"))
        return activation([sum(column) for column in zip(*terms, strict=True)])
