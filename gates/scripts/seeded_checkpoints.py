"""Seeded models as Hugging Face transformers holds them, for the scripts that compare nofloat with other programs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from programs import call

HEADS, KV_HEADS, CONTEXT, EXPERTS, EXPERTS_USED = 4, 2, 128, 8, 3
BASE, EPSILON = 1e6, 2.0**-20
ARCHITECTURES = {
    "gemma3_text": "gemma3",
    "mixtral": "llama",
    "qwen3_moe": "qwen3moe",
    "deepseek_v2": "deepseek2",
    "deepseek_v3": "deepseek2",
}

MODULES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "attn_q_a": "self_attn.q_a_proj",
    "attn_q_a_norm": "self_attn.q_a_layernorm",
    "attn_q_b": "self_attn.q_b_proj",
    "attn_kv_a_mqa": "self_attn.kv_a_proj_with_mqa",
    "attn_kv_a_norm": "self_attn.kv_a_layernorm",
    "attn_kv_b": "self_attn.kv_b_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "ffn_gate_inp": "mlp.gate",
    "ffn_gate_shexp": "mlp.shared_experts.gate_proj",
    "ffn_up_shexp": "mlp.shared_experts.up_proj",
    "ffn_down_shexp": "mlp.shared_experts.down_proj",
}
BARE_TENSORS = {
    "ffn_gate_up_exps": "mlp.experts.gate_up_proj",
    "ffn_down_exps": "mlp.experts.down_proj",
    "exp_probs_b": "mlp.gate.e_score_correction_bias",
}
OWN_MODULES = {
    "gemma3": {
        "post_attention_norm": "post_attention_layernorm",
        "ffn_norm": "pre_feedforward_layernorm",
        "post_ffw_norm": "post_feedforward_layernorm",
    },
    "gpt2": {
        "token_embd": "transformer.wte",
        "position_embd": "transformer.wpe",
        "output_norm": "transformer.ln_f",
        "attn_norm": "ln_1",
        "attn_qkv": "attn.c_attn",
        "attn_output": "attn.c_proj",
        "ffn_norm": "ln_2",
        "ffn_up": "mlp.c_fc",
        "ffn_down": "mlp.c_proj",
    },
}


@dataclass
class Case:
    name: str
    model_type: str
    flags: str = ""  # for `nofloat seed`
    config: dict[str, Any] = field(default_factory=dict)  # the same choices, as transformers spells them
    layers: int = 2
    head_size: int = 16
    seeded_alike: bool = True  # False if only the conversion can express the configuration
    vocabulary: int = 320
    width: int = 64
    hidden: int = 96
    narrow: int = 32  # the size of an expert and of each latent

    @property
    def architecture(self) -> str:
        return ARCHITECTURES.get(self.model_type, self.model_type)

    @property
    def has_experts(self) -> bool:
        return self.model_type in ("mixtral", "qwen3_moe") or self.architecture == "deepseek2"


def rope(kind: str = "default", **parameters: float) -> dict[str, Any]:
    return {"rope_type": kind, "rope_theta": BASE} | parameters


LINEAR = rope("linear", factor=4.0)
YARN = rope("yarn", factor=4.0, original_max_position_embeddings=CONTEXT // 4)

# The same two models, as flags and as configurations.
V2_LITE_FLAGS = "--query-rank 0 --rope-scaling yarn --yarn-multiplier 0.0707"
V2_LITE = {"q_lora_rank": None, "rope_parameters": YARN | {"mscale": 0.707, "mscale_all_dim": 0.707}}
V3_FLAGS = "--sigmoid-routing --groups 4 --groups-used 2 --rope-scaling yarn --yarn-multiplier 0.1 --separate-head"
V3 = {
    "scoring_func": "sigmoid",
    "n_group": 4,
    "topk_group": 2,
    "rope_parameters": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0},
    "tie_word_embeddings": False,
}


def seed_flags(case: Case) -> list[str]:
    flags = (
        f"--arch {case.architecture} --layers {case.layers} --width {case.width} --hidden {case.hidden} "
        f"--heads {HEADS} --kv-heads {KV_HEADS} --head-size {case.head_size} --vocabulary {case.vocabulary} "
        f"--context {CONTEXT} --type f32 "
    )
    if case.has_experts:
        flags += f"--experts {EXPERTS} --experts-used {EXPERTS_USED} --expert-hidden {case.narrow} "
    if case.architecture == "deepseek2":
        flags += f"--latent {case.narrow} --query-rank {case.narrow} --rotated-size {case.head_size // 2} "
        flags += f"--value-size {2 * case.head_size} --shared-experts 2 "
    # A case's own flags replace these.
    given = {name: values for name, *values in map(str.split, (flags + case.flags).split("--")[1:])}
    return [word for name, values in given.items() for word in (f"--{name}", *values)]


def configuration(case: Case) -> transformers.PreTrainedConfig:
    common = {"vocab_size": case.vocabulary, "bos_token_id": 1, "eos_token_id": 2}
    if case.architecture == "gpt2":
        sizes = {"n_embd": case.width, "n_inner": case.hidden, "n_layer": case.layers, "n_head": HEADS}
        return transformers.GPT2Config(layer_norm_epsilon=EPSILON, n_positions=CONTEXT, **sizes, **common)
    settings = {
        "hidden_size": case.width,
        "intermediate_size": case.hidden,
        "num_hidden_layers": case.layers,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "head_dim": case.head_size,
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": EPSILON,
        "rope_parameters": rope(),
        "tie_word_embeddings": True,
    }
    if case.has_experts:
        settings |= {"num_experts_per_tok": EXPERTS_USED}
    if case.model_type == "mixtral":
        settings |= {"num_local_experts": EXPERTS}
    if case.model_type == "qwen3_moe":
        settings |= {"num_experts": EXPERTS, "moe_intermediate_size": case.narrow, "norm_topk_prob": True}
    if case.architecture == "deepseek2":
        settings |= {
            "num_key_value_heads": HEADS,
            "rms_norm_eps": 1e-6,  # as the latents' norms have in any case
            "kv_lora_rank": case.narrow,
            "q_lora_rank": case.narrow,
            "qk_nope_head_dim": case.head_size,
            "qk_rope_head_dim": case.head_size // 2,
            "head_dim": case.head_size // 2,
            "v_head_dim": 2 * case.head_size,
            "n_routed_experts": EXPERTS,
            "moe_intermediate_size": case.narrow,
            "n_shared_experts": 2,
            "first_k_dense_replace": 1,
        }
    return transformers.AutoConfig.for_model(case.model_type, **(settings | case.config), **common)


def read_tensors(file: Path) -> dict[str, torch.Tensor]:
    return {tensor.name: torch.tensor(np.array(tensor.data)) for tensor in gguf.GGUFReader(file).tensors}


def join_keys_and_values(tensors: dict[str, torch.Tensor]) -> None:
    """Makes attn_k_b and attn_v_b the one matrix that they came from."""
    for name in [name for name in tensors if "attn_k_b" in name]:
        keys, values = tensors.pop(name), tensors.pop(name.replace("k_b", "v_b"))
        tensors[name.replace("k_b", "kv_b")] = torch.cat([keys.transpose(1, 2), values], dim=1).flatten(0, 1)


def fuse_experts(tensors: dict[str, torch.Tensor]) -> None:
    for name in [name for name in tensors if "ffn_gate_exps" in name]:
        gates, ups = tensors.pop(name), tensors.pop(name.replace("gate", "up"))
        tensors[name.replace("gate", "gate_up")] = torch.cat([gates, ups], dim=1)


def checkpoint_weights(case: Case, file: Path) -> dict[str, torch.Tensor]:
    """The file's tensors, with what a converter does to them undone."""
    modules = MODULES | OWN_MODULES.get(case.architecture, {})
    tensors = read_tensors(file)
    join_keys_and_values(tensors)
    fuse_experts(tensors)
    weights = {}
    for name, stored in tensors.items():
        *block, stem, kind = name.split(".")
        values = stored.double()
        if block and int(block[1]) >= case.layers:
            continue
        if case.architecture == "llama" and stem in ("attn_q", "attn_k"):
            values = values.unflatten(0, (-1, case.head_size // 2, 2)).transpose(1, 2).flatten(0, 2)
        if case.architecture == "gemma3" and stem.endswith("norm"):
            values = values - 1
        if case.architecture == "gpt2" and block:
            values = values.t()
        layers = "transformer.h" if case.architecture == "gpt2" else "model.layers"
        ending = BARE_TENSORS.get(stem) or f"{modules[stem]}.{kind}"
        weights[f"{layers}.{block[1]}.{ending}" if block else ending] = values
    return {"lm_head.weight": weights[modules["token_embd"] + ".weight"]} | weights


def seeded_model(nofloat: str, case: Case, file: Path) -> transformers.PreTrainedModel:
    """Seeds the file, and returns the same weights in float64."""
    call(nofloat, "seed", "-o", file, *seed_flags(case))
    model: transformers.PreTrainedModel = transformers.AutoModelForCausalLM.from_config(
        configuration(case), attn_implementation="eager", experts_implementation="eager"
    )
    empty = {name: values for name, values in model.state_dict().items() if values.numel() == 0}
    model.double().eval().load_state_dict(empty | checkpoint_weights(case, file))
    return model
