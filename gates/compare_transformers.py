"""Compares every architecture with Hugging Face transformers, on seeded weights.

    python gates/compare_transformers.py build/nofloat [--record]

Each case seeds a GGUF file and loads the same weights into transformers. nofloat then runs that file, and also its own
conversion of the checkpoint that transformers saves. --record prints the values for runtime/transformers_test.cpp.
Needs torch, transformers and gguf.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import tokenizers
import torch
import transformers

Logits = np.typing.NDArray[np.float64]

TOLERANCE = 1e-3  # transformers keeps norms, rotations and softmax in float32, even in a float64 model
VOCABULARY, WIDTH, HIDDEN, HEADS, KV_HEADS, CONTEXT = 320, 64, 96, 4, 2, 128
BASE, EPSILON = 1e6, 2.0**-20
TOKENS = [(7 * position * position + 3) % VOCABULARY for position in range(48)]
RECORDED = [(0, 5), (1, 100), (20, 200), (46, 300), (47, 0), (47, 319)]  # position and token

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
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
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
    architecture: str
    flags: str = ""  # for `nofloat seed`
    config: dict[str, Any] = field(default_factory=dict)  # the same choices, as transformers spells them
    layers: int = 2
    head_size: int = 16
    seeded_alike: bool = True  # False if only the conversion can express the configuration


def rope(kind: str = "default", **parameters: float) -> dict[str, Any]:
    return {"rope_type": kind, "rope_theta": BASE} | parameters


LINEAR = rope("linear", factor=4.0)
YARN = rope("yarn", factor=4.0, original_max_position_embeddings=CONTEXT // 4)
LLAMA3 = rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=64)
CASES = [
    Case("llama", "llama"),
    Case(
        "llama with biases and a separate head",
        "llama",
        "--biases --separate-head",
        {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": False},
    ),
    Case("llama with linear scaling", "llama", "--rope-scaling linear", {"rope_parameters": LINEAR}),
    Case("llama with rope_freqs", "llama", config={"rope_parameters": LLAMA3}, seeded_alike=False),
    Case("qwen2 with key biases in the hundreds", "qwen2", "--outliers massive"),
    Case("qwen2 with YaRN", "qwen2", "--rope-scaling yarn", {"rope_parameters": YARN}),
    Case("qwen3", "qwen3", head_size=32),
    Case(
        "gemma3",
        "gemma3",
        "--outliers massive --window 16 --soft-cap 8 --rope-scaling linear",
        {
            "sliding_window": 16,
            "final_logit_softcapping": 8.0,
            "query_pre_attn_scalar": 32,
            "rope_parameters": {"full_attention": LINEAR, "sliding_attention": rope(rope_theta=1e4)},
        },
        layers=7,
        head_size=32,
    ),
    Case("gpt2", "gpt2"),
]


def configuration(case: Case) -> transformers.PreTrainedConfig:
    common = {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 2}
    if case.architecture == "gpt2":
        sizes = {"n_embd": WIDTH, "n_inner": HIDDEN, "n_layer": case.layers, "n_head": HEADS, "n_positions": CONTEXT}
        return transformers.GPT2Config(layer_norm_epsilon=EPSILON, **sizes, **common)
    settings = {
        "hidden_size": WIDTH,
        "intermediate_size": HIDDEN,
        "num_hidden_layers": case.layers,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "head_dim": case.head_size,
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": EPSILON,
        "rope_parameters": rope(),
        "tie_word_embeddings": True,
    }
    model_type = "gemma3_text" if case.architecture == "gemma3" else case.architecture
    return transformers.AutoConfig.for_model(model_type, **(settings | case.config), **common)


def checkpoint_weights(case: Case, file: Path) -> dict[str, Any]:
    """The file's tensors, with what a converter does to them undone."""
    modules = MODULES | OWN_MODULES.get(case.architecture, {})
    weights = {}
    for tensor in gguf.GGUFReader(file).tensors:
        *block, stem, kind = tensor.name.split(".")
        values = torch.tensor(np.array(tensor.data), dtype=torch.float64)
        if case.architecture == "llama" and stem in ("attn_q", "attn_k"):
            values = values.unflatten(0, (-1, case.head_size // 2, 2)).transpose(1, 2).flatten(0, 2)
        if case.architecture == "gemma3" and stem.endswith("norm"):
            values = values - 1
        if case.architecture == "gpt2" and block:
            values = values.t()
        layers = "transformer.h" if case.architecture == "gpt2" else "model.layers"
        weights[(f"{layers}.{block[1]}." if block else "") + f"{modules[stem]}.{kind}"] = values
    return {"lm_head.weight": weights[modules["token_embd"] + ".weight"]} | weights


def save_tokenizer(folder: Path) -> None:
    """The converter needs one, though these runs start from ids."""
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    letters = sorted(byte_level.alphabet())
    merges = [("a", letter) for letter in letters[: VOCABULARY - len(letters)]]
    texts = letters + [left + right for left, right in merges]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({text: i for i, text in enumerate(texts)}, merges))
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))


def compare(nofloat: str, case: Case, folder: Path) -> tuple[Logits, dict[str, float]]:
    """transformers' logits, and the largest difference from them for each file."""

    def call(*words: object) -> None:
        result = subprocess.run([nofloat, *map(str, words)], capture_output=True, text=True, check=False)
        if result.returncode != 0:
            sys.exit(f"{case.name}: {result.stderr.strip()}")

    def difference(file: Path) -> float:
        call("logits", "-m", file, "--ids", ",".join(map(str, TOKENS)), "-o", folder / "logits.npy")
        return float(np.abs(np.load(folder / "logits.npy") / 2**20 - expected).max())

    seeded, converted, checkpoint = folder / "seeded.gguf", folder / "converted.gguf", folder / "checkpoint"
    shape = (
        f"--arch {case.architecture} --layers {case.layers} --width {WIDTH} --hidden {HIDDEN} --heads {HEADS} "
        f"--kv-heads {KV_HEADS} --head-size {case.head_size} --vocabulary {VOCABULARY} --context {CONTEXT} {case.flags}"
    )
    call("seed", "-o", seeded, "--type", "f32", *shape.split())
    model = transformers.AutoModelForCausalLM.from_config(configuration(case), attn_implementation="eager")
    model.double().eval().load_state_dict(checkpoint_weights(case, seeded))
    with torch.no_grad():
        expected: Logits = model(torch.tensor([TOKENS])).logits[0].double().numpy()

    model.float().save_pretrained(checkpoint)
    save_tokenizer(checkpoint)
    call("convert", checkpoint, "-o", converted, "--type", "f32")
    return expected, {file.stem: difference(file) for file in ([seeded] if case.seeded_alike else []) + [converted]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nofloat", help="the program")
    parser.add_argument("--record", action="store_true", help="also print the logits that the C++ test holds")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    passed = True
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            expected, differences = compare(arguments.nofloat, case, Path(folder))
        close = all(difference <= TOLERANCE for difference in differences.values())
        passed = passed and close
        figures = ", ".join(f"{file} {difference:.1e}" for file, difference in differences.items())
        print(f"{'pass' if close else 'FAIL'}  {case.name}: {figures}")
        if arguments.record and case.seeded_alike:
            print("      {" + ", ".join(f"{expected[at]:.5f}" for at in RECORDED) + "}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
