"""Compares the expert and latent-attention families with llama.cpp, on files that its own tools make.

    python gates/scripts/compare_llama_cpp.py build/nofloat LLAMA_SOURCE LLAMA_PROGRAMS GPT2_FOLDER TEXT

Each case is a seeded checkpoint, with GPT-2's tokenizer because convert_hf_to_gguf.py takes only those it knows.
llama-quantize makes Q8_0 and Q2_K files of it, and `nofloat gate peer` judges what llama-perplexity computes.

On a quantised file llama.cpp rounds its activations to 8 bits, which now and then changes a token's experts. That error
is its own, so it is printed in brackets and not judged. What is judged is llama.cpp on its own exact unpacking of the
file to F32, against nofloat on the packed file. Needs torch, transformers and gguf.
"""

import argparse
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import gguf
import transformers
from llama_cpp_tools import FLOAT_CACHE, LlamaCpp
from programs import call
from seeded_checkpoints import (
    CONTEXT,
    HEADS,
    V2_LITE,
    V2_LITE_FLAGS,
    V3,
    V3_FLAGS,
    Case,
    fuse_experts,
    join_keys_and_values,
    read_tensors,
    seeded_model,
)

CHUNKS = 4
MAX_KL = 1e-7  # the 16-bit codes of a base file alone cost about 2e-9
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


def rewrite(source: Path, target: Path, case: Case) -> None:
    """Copies an F32 deepseek2 file, into a layout that llama.cpp runs but its converter does not write.

    It also states a lite model's query rank of 0, which llama.cpp assumes only with 26 or 27 layers.
    """
    reader = gguf.GGUFReader(source)
    keys = {name: (field.contents(), field.types) for name, field in reader.fields.items() if "GGUF." not in name}
    count = [gguf.GGUFValueType.UINT32]
    keys.setdefault("deepseek2.attention.q_lora_rank", (0, count))
    tensors = read_tensors(source)
    if FUSED in case.name:
        fuse_experts(tensors)
    if OLDER in case.name:
        join_keys_and_values(tensors)
        keys["deepseek2.attention.head_count_kv"] = (HEADS, count)
        for length in ("deepseek2.attention.key_length", "deepseek2.attention.value_length"):
            keys[length] = keys.pop(length + "_mla")
    writer = gguf.GGUFWriter(target, keys.pop("general.architecture")[0])
    for name, (value, types) in keys.items():
        writer.add_key_value(name, value, *types)
    for name, values in tensors.items():
        writer.add_tensor(name, values.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(arguments: argparse.Namespace, case: Case, folder: Path) -> Path:
    checkpoint, converted = folder / "checkpoint", folder / "converted.gguf"
    seeded_model(arguments.nofloat, case, folder / "seeded.gguf").float().save_pretrained(checkpoint)
    transformers.AutoTokenizer.from_pretrained(arguments.gpt2).save_pretrained(checkpoint)
    flags = ["--outfile", converted, "--outtype", "f32"]
    call(sys.executable, arguments.source / "convert_hf_to_gguf.py", checkpoint, *flags)
    if case.architecture != "deepseek2" or case.name == "DeepSeek V3":
        return converted
    rewrite(converted, folder / "rewritten.gguf", case)
    return folder / "rewritten.gguf"


def compare(arguments: argparse.Namespace, case: Case, folder: Path) -> bool:
    peer = LlamaCpp(arguments.nofloat, arguments.source, arguments.programs)
    floats, packed, unpacked = convert(arguments, case, folder), folder / "packed.gguf", folder / "unpacked.gguf"
    text = folder / "text.txt"
    text.write_bytes(arguments.text.read_bytes()[: 10 * CHUNKS * CONTEXT])
    mean_kl = partial(peer.mean_kl, text=text, flags=f"-c {CONTEXT} -b {CONTEXT} --chunks {CHUNKS} {FLOAT_CACHE}")
    judged = [mean_kl(floats, floats)]
    listed = f"F32 {judged[0]:.1e}"
    for kind in ("Q8_0", "Q2_K"):
        peer.quantise(floats, packed, kind)
        peer.quantise(packed, unpacked, "F32")
        judged.append(mean_kl(packed, unpacked))
        listed += f", {kind} {judged[-1]:.1e} ({mean_kl(packed, packed):.1e})"
    passed = max(judged) <= MAX_KL
    print(f"{'pass' if passed else 'FAIL'}  {case.name}: {listed}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    LlamaCpp.add_arguments(parser)
    parser.add_argument("gpt2", type=Path, help="openai-community/gpt2, for its tokenizer")
    parser.add_argument("text", type=Path, help="a few pages of text")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    passed = True
    for case in CASES:
        # K-quants need rows of 256. Seeded outliers would only add to llama.cpp's rounding.
        wide = replace(case, layers=3, head_size=64, vocabulary=50257, width=256, hidden=256, narrow=256)
        wide.flags += " --outliers none"
        with tempfile.TemporaryDirectory() as folder:
            passed = compare(arguments, wide, Path(folder)) and passed
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
