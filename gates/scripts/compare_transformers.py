"""Compares every architecture that Hugging Face transformers has with it, on seeded weights.

    python gates/scripts/compare_transformers.py build/nofloat [--record]

Each case seeds a GGUF file and loads the same weights into transformers. nofloat then runs that file, and also its own
conversion of the checkpoint that transformers saves, with experts both apart and stacked. --record prints the values
for runtime/graph/transformers_test.cpp. Needs torch, transformers and gguf.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from programs import call
from seeded_checkpoints import LINEAR, V2_LITE, V2_LITE_FLAGS, V3, V3_FLAGS, YARN, Case, rope, seeded_model

Logits = np.typing.NDArray[np.float64]

TOLERANCE = 1e-3  # transformers keeps norms, rotations and softmax in float32, even in a float64 model
VOCABULARY = Case.vocabulary
TOKENS = [(7 * position * position + 3) % VOCABULARY for position in range(48)]
RECORDED = [(0, 5), (1, 100), (20, 200), (46, 300), (47, 0), (47, 319)]  # position and token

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
        "gemma3_text",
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
    Case("Mixtral", "mixtral"),
    Case("qwen3moe", "qwen3_moe", head_size=32),
    Case("DeepSeek V2", "deepseek_v2", layers=3),
    Case("DeepSeek V2-Lite", "deepseek_v2", V2_LITE_FLAGS, V2_LITE, layers=3),
    Case("DeepSeek V2-Lite in the older layout", "deepseek_v2", V2_LITE_FLAGS + " --joined-kv", V2_LITE, layers=3),
    Case("DeepSeek V3", "deepseek_v3", V3_FLAGS, V3, layers=3),
    Case(
        "DeepSeek V3 in the older layout, with fused experts and a nextn layer",
        "deepseek_v3",
        V3_FLAGS + " --joined-kv --fused-experts --nextn-layers 1",
        V3,
        layers=3,
    ),
    Case(
        "DeepSeek V2 with YaRN and no log multiplier, and no dense layer or shared expert",
        "deepseek_v2",
        "--rope-scaling yarn --dense-layers 0 --shared-experts 0",
        {"rope_parameters": YARN | {"mscale_all_dim": 1.0}, "first_k_dense_replace": 0, "n_shared_experts": 0},
    ),
    Case(
        "DeepSeek V2 with unequal mscales, scaled weights and groups that rule nothing out",
        "deepseek_v2",
        config={
            "rope_parameters": YARN | {"mscale": 0.5, "mscale_all_dim": 1.5},
            "routed_scaling_factor": 16.0,
            "topk_method": "group_limited_greedy",
            "n_group": 4,
            "topk_group": 3,
        },
        seeded_alike=False,
    ),
    Case(
        "DeepSeek V3 with one group and bare weights",
        "deepseek_v3",
        "--sigmoid-routing",
        {"n_group": 1, "topk_group": 1, "norm_topk_prob": False},
        seeded_alike=False,
    ),
]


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

    def difference(file: Path) -> float:
        call(nofloat, "logits", "-m", file, "--ids", ",".join(map(str, TOKENS)), "-o", folder / "logits.npy")
        return float(np.abs(np.load(folder / "logits.npy") / 2**20 - expected).max())

    model = seeded_model(nofloat, case, folder / "seeded.gguf")
    with torch.no_grad():
        expected: Logits = model(torch.tensor([TOKENS])).logits[0].double().numpy()
    differences = {"seeded": difference(folder / "seeded.gguf")} if case.seeded_alike else {}
    for form in ["converted", "stacked"] if case.has_experts else ["converted"]:
        model.float().save_pretrained(folder / form, save_original_format=form == "converted")
        save_tokenizer(folder / form)
        call(nofloat, "convert", folder / form, "-o", folder / "converted.gguf", "--type", "f32")
        differences[form] = difference(folder / "converted.gguf")
    return expected, differences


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
