"""Writes files in the shapes of published models, with random weights, and runs a few tokens of each.

    python gates/scripts/flagship_shapes.py build/nofloat LLAMA_SOURCE LLAMA_PROGRAMS FOLDER

transformers names the tensors, and llama.cpp's converter lays out the file. Matrices are Q4_K with a Q6_K head, or Q8_0
where rows do not fit those; gpt-oss has MXFP4 experts, as published. In a file too large to time, the matrices are
holes, which read as zeros and take no disk. Needs torch and transformers.
"""

import argparse
import importlib
import math
import sys
import tempfile
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers
from llama_cpp_tools import LlamaCpp
from programs import call

MOST_FILLED_WEIGHTS = 5e9


@dataclass
class Flagship:
    name: str
    model_type: str
    config: dict[str, Any]  # where it differs from transformers' defaults


def shape(layers: int, width: int, hidden: int, heads: int, kv_heads: int, **rest: object) -> dict[str, Any]:
    sizes = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": hidden}
    return sizes | {"num_attention_heads": heads, "num_key_value_heads": kv_heads} | rest


def gemma(period: int, layers: int, *sizes: int, **rest: int) -> dict[str, Any]:
    kinds = ["sliding_attention" if (layer + 1) % period else "full_attention" for layer in range(layers)]
    return shape(layers, *sizes, layer_types=kinds, final_logit_softcapping=30.0, **rest)


def convolutions(layers: int, *attention: int) -> list[str]:
    return ["full_attention" if layer in attention else "conv" for layer in range(layers)]


QWEN: dict[str, Any] = {"max_position_embeddings": 262144}
SMALL_QWEN = QWEN | {"tie_word_embeddings": True}
LARGE_GEMMA: dict[str, Any] = {"hidden_size_per_layer_input": 0, "attention_k_eq_v": True, "sliding_window": 1024}
LARGE_GEMMA |= {"max_position_embeddings": 262144}
GEMMA_EXPERTS = {"enable_moe_block": True, "num_experts": 128, "top_k_experts": 8, "moe_intermediate_size": 704}
FLAGSHIPS = [
    Flagship("Qwen3.5-0.8B", "qwen3_5_text", shape(24, 1024, 3584, 8, 2, linear_num_value_heads=16) | SMALL_QWEN),
    Flagship("Qwen3.5-4B", "qwen3_5_text", shape(32, 2560, 9216, 16, 4) | SMALL_QWEN),
    Flagship("Qwen3.5-27B", "qwen3_5_text", shape(64, 5120, 17408, 24, 4, linear_num_value_heads=48) | QWEN),
    Flagship("Qwen3.5-35B-A3B", "qwen3_5_moe_text", QWEN),
    Flagship(
        "Gemma-4-E2B", "gemma4_text", gemma(5, 35, 1536, 6144, 8, 1, num_kv_shared_layers=20, use_double_wide_mlp=True)
    ),
    Flagship("Gemma-4-E4B", "gemma4_text", gemma(6, 42, 2560, 10240, 8, 2, num_kv_shared_layers=18)),
    Flagship(
        "Gemma-4-26B-A4B",
        "gemma4_text",
        gemma(6, 30, 2816, 2112, 16, 8, num_global_key_value_heads=2) | LARGE_GEMMA | GEMMA_EXPERTS,
    ),
    Flagship(
        "Gemma-4-31B", "gemma4_text", gemma(6, 60, 5376, 21504, 32, 16, num_global_key_value_heads=4) | LARGE_GEMMA
    ),
    Flagship("LFM2-1.2B", "lfm2", shape(16, 2048, 12288, 32, 8, layer_types=convolutions(16, 2, 5, 8, 10, 12, 14))),
    Flagship(
        "LFM2-8B-A1B", "lfm2_moe", {"num_hidden_layers": 24, "layer_types": convolutions(24, 2, 6, 10, 14, 18, 21)}
    ),
    Flagship("gpt-oss-20b-4-layers", "gpt_oss", {"num_hidden_layers": 4, "num_local_experts": 32}),
    Flagship("gpt-oss-20b", "gpt_oss", {"num_hidden_layers": 24, "num_local_experts": 32}),
    Flagship("gpt-oss-120b", "gpt_oss", {}),
    Flagship("Ministral-3-8B", "ministral3", {}),
]


@cache
def random_blocks(nofloat: str, kind: str) -> np.ndarray[Any, Any]:
    """Rows of 256 weights, of a prime count, so that their repeats do not line up with a matrix's rows."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "blocks.gguf"
        flags = f"--arch llama --type {kind} --layers 1 --width 256 --hidden 10007 --vocabulary 300 --outliers none"
        call(nofloat, "seed", "-o", path, *flags.split())
        tensors = importlib.import_module("gguf").GGUFReader(path).tensors
        return next(np.array(tensor.data).ravel() for tensor in tensors if tensor.name == "blk.0.ffn_up.weight")


def matrix_type(name: str, columns: int, model_type: str) -> str:
    if model_type == "gpt_oss" and "_exps" in name:
        return "MXFP4"
    if columns % 256 != 0:
        return "Q8_0"
    return "Q6_K" if name in ("token_embd.weight", "output.weight") else "Q4_K"


def small_tensor(name: str, sizes: torch.Size) -> torch.Tensor:
    return torch.ones(sizes) if "norm" in name or "scal" in name else torch.randn(sizes) * 0.05


def made_up_tokenizer(size: int) -> transformers.PreTrainedTokenizerFast:
    pieces = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "ab"]
    pieces += [f"piece{number}" for number in range(size - len(pieces))]
    bpe = tokenizers.models.BPE({piece: number for number, piece in enumerate(pieces)}, [("a", "b")])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(bpe))


def write(peer: LlamaCpp, flagship: Flagship, checkpoint: Path, target: Path) -> None:
    config = transformers.AutoConfig.for_model(flagship.model_type, **flagship.config)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    config.architectures = [type(model).__name__]
    config.save_pretrained(checkpoint)
    made_up_tokenizer(config.vocab_size).save_pretrained(checkpoint)
    tensors = importlib.import_module("transformers.core_model_loading").revert_weight_conversion(
        model, model.state_dict()
    )
    if config.tie_word_embeddings:
        del tensors["lm_head.weight"]

    converter = peer.converter(checkpoint)
    gguf, base = importlib.import_module("gguf"), importlib.import_module("conversion.base")
    lazy = base.LazyTorchTensor
    makers = {
        name: partial(lazy, meta=meta, args=(name, meta.shape), func=small_tensor) for name, meta in tensors.items()
    }
    base.ModelBase.index_local_tensors = lambda self, _: dict(filter(None, map(self.filter_tensors, makers.items())))
    conversion = converter(checkpoint, gguf.LlamaFileType.MOSTLY_F16, target)
    conversion = getattr(conversion, "impl", conversion)  # mistral3's only wraps another
    conversion.prepare_tensors()
    conversion.prepare_metadata(vocab_only=False)

    # What the converter would write as F16 is a matrix, and is never computed.
    writer = conversion.gguf_writer
    for name, info in writer.tensors[0].items():
        if info.dtype == gguf.GGMLQuantizationType.F16:
            info.tensor, info.dtype = (
                None,
                gguf.GGMLQuantizationType[matrix_type(name, info.shape[-1], config.model_type)],
            )
            info.nbytes = math.prod(gguf.quant_shape_to_byte_shape(info.shape, info.dtype))
    writer.write_header_to_file(target)
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    file = writer.fout[0]
    for info in writer.tensors[0].values():
        writer.write_padding(file, file.tell())
        if info.tensor is not None:
            info.tensor.tofile(file)
        elif model.num_parameters() <= MOST_FILLED_WEIGHTS:
            np.resize(random_blocks(peer.nofloat, info.dtype.name.lower()), info.nbytes).tofile(file)
        else:
            file.seek(info.nbytes, 1)
    file.truncate()
    writer.close()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    LlamaCpp.add_arguments(parser)
    parser.add_argument("folder", type=Path, help="for the files, which take 10 GB")
    parser.add_argument("--only", nargs="+", choices=[flagship.name for flagship in FLAGSHIPS])
    arguments = parser.parse_args()
    peer = LlamaCpp(arguments.nofloat, arguments.source, arguments.programs)
    torch.manual_seed(0)
    for flagship in FLAGSHIPS:
        if arguments.only and flagship.name not in arguments.only:
            continue
        target = arguments.folder / f"{flagship.name}.gguf"
        with tempfile.TemporaryDirectory() as checkpoint:
            write(peer, flagship, Path(checkpoint), target)
        call(peer.nofloat, "run", "-m", target, "--ids", "1,2,3", "-n", 2, "--mode", "w8a8")
        print(f"{flagship.name} runs: {target.stat().st_size / 1e9:.1f} GB", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
