"""Compares the expert and latent-attention families with llama.cpp, on files that its own tools make.

    python gates/compare_llama_cpp.py build/nofloat LLAMA_SOURCE LLAMA_PROGRAMS GPT2_FOLDER TEXT

Each case is a seeded checkpoint, with GPT-2's tokenizer because convert_hf_to_gguf.py takes only those it knows.
llama-quantize makes Q8_0 and Q2_K files of it, and `nofloat gate peer` judges what llama-perplexity computes.

On a quantised file llama.cpp rounds its activations to 8 bits, which now and then changes a token's experts. So it also
runs its own F32 unpacking of that file, where the agreement must be close. Needs torch, transformers and gguf.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import gguf
import transformers
from seeded_checkpoints import (
    CONTEXT,
    HEADS,
    V2_LITE,
    V2_LITE_FLAGS,
    V3,
    V3_FLAGS,
    Case,
    call,
    joined_tensors,
    seeded_model,
)

CHUNKS = 4
MAX_KL_IN_FLOATS, MAX_KL_QUANTISED = 1e-6, 1e-2
OLDER, FUSED = "in the older layout", "with fused experts"
CASES = [
    Case("Mixtral", "mixtral"),
    Case("qwen3moe", "qwen3_moe"),
    Case("DeepSeek V2-Lite", "deepseek_v2", V2_LITE_FLAGS, V2_LITE),
    Case(f"DeepSeek V2-Lite {OLDER}", "deepseek_v2", V2_LITE_FLAGS, V2_LITE),
    Case("DeepSeek V3", "deepseek_v3", V3_FLAGS, V3),
    Case(f"DeepSeek V3 {OLDER}", "deepseek_v3", V3_FLAGS, V3),
    Case(f"DeepSeek V3 {FUSED}", "deepseek_v3", V3_FLAGS, V3),
]


def rewrite(source: Path, target: Path, older: bool) -> None:
    """Copies an F32 deepseek2 file, perhaps into the layout that the converter used to write.

    It also states a lite model's query rank of 0, which llama.cpp assumes only with 26 or 27 layers.
    """
    reader = gguf.GGUFReader(source)
    keys = {name: (field.contents(), field.types) for name, field in reader.fields.items() if "GGUF." not in name}
    count = [gguf.GGUFValueType.UINT32]
    keys.setdefault("deepseek2.attention.q_lora_rank", (0, count))
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    if older:
        tensors = {name: values.numpy() for name, values in joined_tensors(source).items()}
        keys["deepseek2.attention.head_count_kv"] = (HEADS, count)
        for length in ("deepseek2.attention.key_length", "deepseek2.attention.value_length"):
            keys[length] = keys.pop(length + "_mla")
    writer = gguf.GGUFWriter(target, keys.pop("general.architecture")[0])
    for name, (value, types) in keys.items():
        writer.add_key_value(name, value, *types)
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(arguments: argparse.Namespace, case: Case, folder: Path) -> Path:
    checkpoint, converted = folder / "checkpoint", folder / "converted.gguf"
    seeded_model(arguments.nofloat, case, folder / "seeded.gguf").float().save_pretrained(checkpoint)
    transformers.AutoTokenizer.from_pretrained(arguments.gpt2).save_pretrained(checkpoint)
    flags = ["--outtype", "f32"] + (["--fuse-gate-up-exps"] if FUSED in case.name else [])
    call(sys.executable, arguments.source / "convert_hf_to_gguf.py", checkpoint, "--outfile", converted, *flags)
    if case.architecture != "deepseek2" or (case.model_type == "deepseek_v3" and OLDER not in case.name):
        return converted
    rewrite(converted, folder / "rewritten.gguf", OLDER in case.name)
    return folder / "rewritten.gguf"


def mean_kl(arguments: argparse.Namespace, ours: Path, theirs: Path) -> float:
    """Of llama.cpp on one file, from nofloat's lossless path on the other."""
    base, text = ours.with_name("base.kld"), ours.with_name("text.txt")
    text.write_bytes(arguments.text.read_bytes()[: 10 * CHUNKS * CONTEXT])
    flags = f"-c {CONTEXT} -b {CONTEXT} --chunks {CHUNKS} -t 1 -fa off -ctk f32 -ctv f32 --no-warmup"
    call(
        arguments.programs / "llama-perplexity", "-m", theirs, "-f", text, "--kl-divergence-base", base, *flags.split()
    )
    return float(json.loads(call(arguments.nofloat, "gate", "peer", "-m", ours, "--logits", base, "--json"))["mean_kl"])


def compare(arguments: argparse.Namespace, case: Case, folder: Path) -> bool:
    floats, packed, unpacked = convert(arguments, case, folder), folder / "packed.gguf", folder / "unpacked.gguf"
    figures = [("F32", mean_kl(arguments, floats, floats), MAX_KL_IN_FLOATS)]
    for kind in ("Q8_0", "Q2_K"):
        call(arguments.programs / "llama-quantize", floats, packed, kind, 1)
        call(arguments.programs / "llama-quantize", "--allow-requantize", packed, unpacked, "F32", 1)
        figures.append((kind, mean_kl(arguments, packed, packed), MAX_KL_QUANTISED))
        figures.append((f"{kind} unpacked", mean_kl(arguments, packed, unpacked), MAX_KL_IN_FLOATS))
    passed = all(kl <= bar for _, kl, bar in figures)
    listed = ", ".join(f"{name} {kl:.1e}" for name, kl, _ in figures)
    print(f"{'pass' if passed else 'FAIL'}  {case.name}: {listed}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nofloat", help="the program")
    parser.add_argument("source", type=Path, help="the folder of llama.cpp's convert_hf_to_gguf.py")
    parser.add_argument("programs", type=Path, help="the folder of llama-quantize and llama-perplexity")
    parser.add_argument("gpt2", type=Path, help="openai-community/gpt2, for its tokenizer")
    parser.add_argument("text", type=Path, help="a few pages of text")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    passed = True
    for case in CASES:
        # K-quants need rows of 256.
        wide = replace(case, layers=3, head_size=64, vocabulary=50257, width=256, hidden=256, narrow=256)
        with tempfile.TemporaryDirectory() as folder:
            passed = compare(arguments, wide, Path(folder)) and passed
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
