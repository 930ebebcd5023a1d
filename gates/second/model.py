"""What a file means: its settings with their defaults, and its tensors as integers."""

from fractions import Fraction

from .attention import base_2_scale, score_scale
from .container import File
from .curves import ERF, GELU, SILU
from .elementary import exp2, ln, log2, times
from .notation import Real, Vector, pieces, rounded, two_to
from .products import Matrix
from .rotation import Rotation, Yarn, speeds, yarn_amplitude
from .routing import Routing
from .weights import TYPES, split_real

ADJACENT_PAIRS = ("llama", "smollm3", "deepseek2", "granite", "mistral3")
GEMMAS = ("gemma3", "gemma4", "gemma-embedding")
BERTS = ("bert", "nomic-bert")
QK_NORMS = (*GEMMAS, "qwen3", "qwen3moe", "qwen3vl", "lfm2", "lfm2moe", "qwen35", "qwen35moe")
FAMILIES = (*ADJACENT_PAIRS, *QK_NORMS, *BERTS, "qwen2", "gpt2", "cosmos", "phi3", "gpt-oss")
WINDOW_PATTERNS = {"gemma3": 6, "gemma-embedding": 6, "gpt-oss": 2, "phi3": 0}


class Model:
    def __init__(self, file: File, long_rope: bool = False) -> None:
        self.file, self.long_rope = file, long_rope
        self.family = str(file.metadata["general.architecture"])
        if self.family not in FAMILIES:
            raise ValueError(f"the page does not define {self.family}")
        self.tensors = {name: self.read_tensor(name) for name in file.tensors}
        self.matrices = {
            name.removesuffix(".weight"): self.read_matrix(name) for name in self.tensors if name.endswith(".weight")
        }

        self.like_gpt2 = self.family in ("gpt2", "cosmos", "bert")
        self.layer_norms = self.like_gpt2 or self.family in BERTS
        self.encoder = self.family in (*BERTS, "gemma-embedding")
        self.gemma = self.family in GEMMAS
        self.qwen35 = self.family in ("qwen35", "qwen35moe")
        self.lfm2 = self.family in ("lfm2", "lfm2moe")
        self.table = GELU if self.gemma else {"gpt2": GELU, "cosmos": ERF, "bert": ERF}.get(self.family, SILU)
        self.epsilon = self.real(
            "attention.layer_norm_epsilon" if self.layer_norms else "attention.layer_norm_rms_epsilon"
        )
        self.vocabulary = len(self.matrices["token_embd"].rows)
        self.width = self.count("embedding_length")
        self.layers = self.count("block_count") - self.count("nextn_predict_layers", 0)
        self.caching_layers = self.layers - self.count("attention.shared_kv_layers", 0)
        self.soft_cap = self.real("final_logit_softcapping", 0)

        self.heads = self.count("attention.head_count")
        self.original_context = self.count(
            "rope.scaling.original_context_length", min(self.count("context_length"), 2**24)
        )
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

    def listed(self, key: str, layer: int) -> int | None:
        """None unless the key is a list."""
        values = self.file.metadata.get(f"{self.family}.{key}")
        if not isinstance(values, list):
            return None
        value = values[layer]
        assert isinstance(value, int)
        return value

    def read_tensor(self, name: str) -> Vector:
        tensor = self.file.tensors[name]
        if self.family == "gemma4" and name == "rope_freqs.weight" and tensor.type_id == 0:  # it has no limit
            reals = (split_real(tensor.data[at : at + 4], 8) for at in range(0, len(tensor.data), 4))
            return [rounded(m * two_to(e + 24)) for m, e in reals]
        return TYPES[tensor.type_id].decode(tensor.data)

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
                self.original_context,
                self.real("rope.scaling.yarn_beta_fast", 32),
                self.real("rope.scaling.yarn_beta_slow", 1),
                self.family != "gpt-oss" or self.count("rope.scaling.yarn_truncate", 0) != 0,
            )
            amplitude = yarn_amplitude(attn_factor, scaling)
            multiplier = self.real("rope.scaling.yarn_log_multiplier", 0)
            if self.family == "mistral3" and multiplier and scaling >= 1:
                g = rounded(times(multiplier, ln(scaling) // 10))
                amplitude = times(amplitude, exp2(-log2(1 + Fraction(g, 2**52))))
            if self.family == "deepseek2":
                g = ln(scaling) // 10
                if multiplier:
                    g, amplitude = rounded(times(multiplier, ln(scaling))), attn_factor
                sharp = times(attn_factor, 1 + Fraction(g, 2**52))

        name = "rope_freqs"
        if self.family == "phi3":
            long = self.long_rope and self.original_context < self.count("context_length")
            name = "rope_factors_long" if long else "rope_factors_short"
        stored = self.tensors.get(f"{name}.weight", [2**24] * (self.rotated // 2))
        divisors: list[Real] = [Fraction(value, 2**24) for value in stored]
        adjacent = self.family in ADJACENT_PAIRS
        self.rotation = Rotation(
            speeds(self.real("rope.freq_base", 10000), divisors, scaling, yarn), amplitude, adjacent
        )
        if self.family == "gemma4":
            divisors = [1] * (self.count("rope.dimension_count_swa", self.count("attention.key_length_swa")) // 2)
        local = speeds(self.real("rope.freq_base_swa", 10000), divisors, 1, None)
        self.window_rotation = Rotation(local, attn_factor, adjacent) if self.gemma else self.rotation

        size = self.width // self.heads if self.family == "gemma3" and self.layers == 62 else self.key_length
        stated = 1 if self.family == "gemma4" else self.real("attention.scale", 0)
        self.scale = base_2_scale(stated) if stated else score_scale(size, sharp)

    def has_rope(self, layer: int) -> bool:
        if self.family == "granite":
            return self.count("rope.scaling.finetuned", 1) != 0
        if (listed := self.listed("attention.rope_pattern", layer)) is not None:
            return listed != 0
        return self.family != "smollm3" or (layer + 1) % 4 != 0

    def window(self, layer: int) -> int:
        """0 for none."""
        if self.family == "gemma4":
            has_one = bool(self.listed("attention.sliding_window_pattern", layer))
        else:
            pattern = self.count("attention.sliding_window_pattern", WINDOW_PATTERNS.get(self.family, 0))
            has_one = self.family in WINDOW_PATTERNS and (pattern == 0 or (layer + 1) % pattern != 0)
        return self.count("attention.sliding_window", 0) if has_one else 0

    def cache_layer(self, layer: int) -> int:
        """The layer whose keys and values this one reads."""
        candidates = range(min(layer + 1, self.caching_layers))
        return max(other for other in candidates if self.window(other) == self.window(layer))

    def kv_heads(self, layer: int) -> int:
        listed = self.listed("attention.head_count_kv", self.cache_layer(layer))
        return self.count("attention.head_count_kv", self.heads) if listed is None else listed

    def head_sizes(self, layer: int) -> tuple[int, int]:
        """Of a key, and of a value."""
        if self.family == "gemma4" and self.window(layer):
            return self.count("attention.key_length_swa"), self.count("attention.value_length_swa")
        return self.key_length, self.value_length

    def is_recurrent(self, layer: int) -> bool:
        if not self.qwen35:
            return self.kv_heads(layer) == 0
        listed = self.listed("attention.recurrent_layers", layer)
        return (layer + 1) % self.count("full_attention_interval", 4) != 0 if listed is None else listed != 0

    def has_query_latent(self) -> bool:
        lite = self.layers in (26, 27) or (self.layers == 48 and self.vocabulary == 128256)
        return self.count("attention.q_lora_rank", 0) > 0 and not lite

    def has_experts(self, layer: int) -> bool:
        return layer >= self.count("leading_dense_block_count", 0) and self.count("expert_count", 0) > 0

    def routing(self) -> Routing:
        if self.family not in ("deepseek2", "lfm2moe"):
            return Routing(self.count("expert_used_count"))
        default = 2 if self.layers in (47, 48) and self.vocabulary == 154880 else 1
        return Routing(
            used=self.count("expert_used_count"),
            groups=self.count("expert_group_count", 1),
            groups_used=self.count("expert_group_used_count", 1),
            sigmoid=(self.count("expert_gating_func", 0) or default) == 2,
            normalised=self.count("expert_weights_norm", int(self.lfm2)) != 0,
            scale=self.real("expert_weights_scale", 0) or 1,
        )
