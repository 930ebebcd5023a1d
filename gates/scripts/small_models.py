"""Small models of the newer families, trained with transformers, so that routers, gates and ranges are learned."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

VOCABULARY, LENGTH, BATCH = 2048, 256, 4
# K-quants need rows of 256.
COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 32768,
    "tie_word_embeddings": True,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "pad_token_id": 0,
}
DELTA = {
    "head_dim": 64,
    "linear_key_head_dim": 64,
    "linear_value_head_dim": 64,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "rope_parameters": {"rope_type": "default", "partial_rotary_factor": 0.25, "mrope_section": [3, 3, 2]},
}
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 256}
BALANCED = {"output_router_logits": True, "router_aux_loss_coef": 0.01}
CONVOLUTIONS = {"layer_types": ["conv", "conv", "full_attention", "conv"]}
GEMMA = {
    "head_dim": 64,
    "global_head_dim": 128,
    "sliding_window": 64,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "final_logit_softcapping": 30.0,
    "vocab_size_per_layer_input": VOCABULARY,
}

GRANITE = {
    "embedding_multiplier": 12.0,
    "attention_multiplier": 1 / 64,
    "residual_multiplier": 0.22,
    "logits_scaling": 1.5,
}


@dataclass
class Family:
    name: str
    model_type: str
    steps: int
    config: dict[str, Any]


FAMILIES = [
    Family("qwen35moe", "qwen3_5_moe_text", 400, DELTA | EXPERTS | BALANCED | {"shared_expert_intermediate_size": 256}),
    Family("gemma4", "gemma4_text", 400, GEMMA | {"num_kv_shared_layers": 2, "use_double_wide_mlp": True}),
    Family("lfm2", "lfm2", 400, CONVOLUTIONS | {"intermediate_size": 768}),
    Family("qwen35", "qwen3_5_text", 20, DELTA),
    Family(
        "gemma4-experts",
        "gemma4_text",
        20,
        GEMMA
        | {"hidden_size_per_layer_input": 0, "attention_k_eq_v": True, "num_global_key_value_heads": 1}
        | {"enable_moe_block": True, "num_experts": 8, "top_k_experts": 2, "moe_intermediate_size": 256},
    ),
    Family("lfm2moe", "lfm2_moe", 20, CONVOLUTIONS | EXPERTS | {"num_dense_layers": 1}),
    Family(
        "gpt-oss",
        "gpt_oss",
        20,
        BALANCED
        | {"num_local_experts": 8, "num_experts_per_tok": 2, "intermediate_size": 256, "tie_word_embeddings": False}
        # llama.cpp rounds the ends of YaRN's ramp whatever the file says.
        | {"rope_parameters": {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 4096}},
    ),
    Family("granite", "granite", 20, GRANITE),
    Family("mistral3", "ministral3", 20, {"head_dim": 64, "max_position_embeddings": 262144}),
    Family("phi3", "phi3", 20, {"original_max_position_embeddings": 32768}),
]


def train_tokenizer(text: str) -> transformers.PreTrainedTokenizerFast:
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([text], VOCABULARY, show_progress=False, special_tokens=["<|endoftext|>"])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(tokenizer.to_str()), eos_token="<|endoftext|>"
    )


def train(family: Family, ids: list[int], checkpoint: Path) -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # decays make many, and they are slow
    config = transformers.AutoConfig.for_model(family.model_type, **COMMON | family.config)
    model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="eager")
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, total_steps=family.steps, pct_start=0.15)
    windows = torch.tensor(ids).unfold(0, LENGTH, 1)
    for _ in range(family.steps):
        batch = windows[torch.randint(len(windows), (BATCH,))]
        model(batch, labels=batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    model.save_pretrained(checkpoint)
