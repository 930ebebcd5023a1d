"""What a file means: its settings with their defaults, and its tensors as integers."""

from fractions import Fraction

from .attention import score_scale
from .container import File
from .curves import ERF, GELU, SILU
from .elementary import ln, times
from .notation import Real, Vector, pieces, rounded
from .products import Matrix
from .rotation import Rotation, Yarn, speeds, yarn_amplitude
from .routing import Routing
from .weights import TYPES

FAMILIES = ("llama", "qwen2", "qwen3", "qwen3moe", "gemma3", "gpt2", "cosmos", "deepseek2", "smollm3")


class Model:
    def __init__(self, file: File) -> None:
        self.file = file
        self.family = str(file.metadata["general.architecture"])
        if self.family not in FAMILIES:
            raise ValueError(f"the page does not define {self.family}")
        self.tensors = {name: TYPES[tensor.type_id].decode(tensor.data) for name, tensor in file.tensors.items()}
        self.matrices = {
            name.removesuffix(".weight"): self.read_matrix(name) for name in self.tensors if name.endswith(".weight")
        }

        self.like_gpt2 = self.family in ("gpt2", "cosmos")
        self.table = {"gemma3": GELU, "gpt2": GELU, "cosmos": ERF}.get(self.family, SILU)
        self.epsilon = self.real(
            "attention.layer_norm_epsilon" if self.like_gpt2 else "attention.layer_norm_rms_epsilon"
        )
        self.vocabulary = len(self.matrices["token_embd"].rows)
        self.width = self.count("embedding_length")
        self.layers = self.count("block_count")
        if self.family == "deepseek2":
            self.layers -= self.count("nextn_predict_layers", 0)
        self.soft_cap = self.real("final_logit_softcapping", 0)

        self.heads = self.count("attention.head_count")
        self.kv_heads = self.count("attention.head_count_kv", self.heads)
        self.key_length = self.count("attention.key_length", self.width // self.heads)
        self.value_length = self.count("attention.value_length", self.width // self.heads)
        if self.family == "cosmos":
            self.key_length = self.value_length
        if self.family == "deepseek2":
            self.key_length = self.count("attention.key_length_mla", self.key_length)
            self.value_length = self.count("attention.value_length_mla", self.value_length)
        self.rotated = self.count("rope.dimension_count", self.key_length)
        self.read_rotations()

    def real(self, key: str, default: Real | None = None) -> Real:
        value = self.file.metadata.get(f"{self.family}.{key}", default)
        if not isinstance(value, Fraction | int):
            raise ValueError(f"{key} must be a number")
        return value

    def count(self, key: str, default: int | None = None) -> int:
        return int(self.real(key, default))

    def read_matrix(self, name: str) -> Matrix:
        """A norm is a matrix of one row here, and a stack of matrices is all of their rows."""
        tensor = self.file.tensors[name]
        rows = pieces(self.tensors[name], tensor.shape[0])
        kind = TYPES[tensor.type_id]
        return Matrix(rows, self.bias(name.removesuffix(".weight"), len(rows)), kind.quantised, kind.extra_bits)

    def bias(self, name: str, size: int) -> Vector:
        return self.tensors.get(f"{name}.bias", [0] * size)

    def read_rotations(self) -> None:
        """Also reads the scale of the scores, which YaRN can change."""
        kind = self.file.metadata.get(f"{self.family}.rope.scaling.type", "linear")
        scaling = 1 if kind == "none" else self.real("rope.scaling.factor", self.real("rope.scale_linear", 1)) or 1
        attn_factor = self.real("rope.scaling.attn_factor", 1)
        yarn, amplitude, sharp = None, attn_factor, None
        if kind == "yarn":
            yarn = Yarn(
                self.count("rope.scaling.original_context_length", min(self.count("context_length"), 2**24)),
                self.real("rope.scaling.yarn_beta_fast", 32),
                self.real("rope.scaling.yarn_beta_slow", 1),
            )
            amplitude = yarn_amplitude(attn_factor, scaling)
            if self.family == "deepseek2":
                g = ln(scaling) // 10
                if multiplier := self.real("rope.scaling.yarn_log_multiplier", 0):
                    g, amplitude = rounded(times(multiplier, ln(scaling))), attn_factor
                sharp = times(attn_factor, 1 + Fraction(g, 2**52))

        stored = self.tensors.get("rope_freqs.weight", [2**24] * (self.rotated // 2))
        divisors: list[Real] = [Fraction(value, 2**24) for value in stored]
        adjacent = self.family in ("llama", "smollm3", "deepseek2")
        self.rotation = Rotation(
            speeds(self.real("rope.freq_base", 10000), divisors, scaling, yarn), amplitude, adjacent
        )
        local = speeds(self.real("rope.freq_base_swa", 10000), divisors, 1, None)
        self.window_rotation = Rotation(local, attn_factor, adjacent)

        size = self.width // self.heads if self.family == "gemma3" and self.layers == 62 else self.key_length
        self.scale = score_scale(size, sharp)

    def has_rope(self, layer: int) -> bool:
        listed = self.file.metadata.get("smollm3.attention.rope_pattern")
        if isinstance(listed, list):
            return bool(listed[layer])
        return self.family != "smollm3" or (layer + 1) % 4 != 0

    def window(self, layer: int) -> int:
        """0 for none."""
        pattern = self.count("attention.sliding_window_pattern", 6)
        if self.family != "gemma3" or (pattern > 0 and (layer + 1) % pattern == 0):
            return 0
        return self.count("attention.sliding_window", 0)

    def has_query_latent(self) -> bool:
        lite = self.layers in (26, 27) or (self.layers == 48 and self.vocabulary == 128256)
        return self.count("attention.q_lora_rank", 0) > 0 and not lite

    def has_experts(self, layer: int) -> bool:
        if self.family == "deepseek2" and layer < self.count("leading_dense_block_count", 0):
            return False
        return self.family in ("llama", "qwen3moe", "deepseek2") and self.count("expert_count", 0) > 0

    def routing(self) -> Routing:
        if self.family != "deepseek2":
            return Routing(self.count("expert_used_count"))
        default = 2 if self.layers in (47, 48) and self.vocabulary == 154880 else 1
        return Routing(
            used=self.count("expert_used_count"),
            groups=self.count("expert_group_count", 1),
            groups_used=self.count("expert_group_used_count", 1),
            sigmoid=(self.count("expert_gating_func", 0) or default) == 2,
            normalised=self.count("expert_weights_norm", 0) != 0,
            scale=self.real("expert_weights_scale", 0) or 1,
        )
