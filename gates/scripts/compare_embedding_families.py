"""Compares `embed` with transformers in float64, on seeded models that llama.cpp's converter writes.

    python gates/scripts/compare_embedding_families.py build/nofloat LLAMA_CPP_SOURCE LLAMA_CPP_PROGRAMS

These are the families that `nofloat convert` does not take. Needs torch and transformers.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from llama_cpp_tools import LlamaCpp
from programs import call
from safetensors.torch import save_file
from small_models import train_tokenizer

WIDTH, HIDDEN, HEADS, LAYERS = 64, 96, 4, 3
LENGTHS = (1, 9, 70)
# transformers rotates in float32, even in a float64 model.
MAX_ERRORS = {"lossless": 1e-10, "w8a8": 1e-3}


@dataclass
class Family:
    name: str
    model_class: str
    pooling: str
    config: dict[str, Any]
    dense: bool = False  # whether two matrices follow the pooling


# The published checkpoint spells its configuration so, and the converter reads only that.
NOMIC = {
    "n_positions": 8192,
    "rotary_emb_base": 1000,
    "activation_function": "swiglu",
    "rotary_emb_fraction": 1.0,
    "rotary_emb_scale_base": None,
} | dict.fromkeys(
    ("causal", "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias", "prenorm", "rotary_emb_interleaved"), False
)
GROUPED = {"num_key_value_heads": 2, "head_dim": 32, "max_position_embeddings": 128}
GEMMA = {
    "use_bidirectional_attention": True,
    "query_pre_attn_scalar": 32,
    "sliding_window": 12,
    "num_hidden_layers": 7,
}
FAMILIES = [
    Family("nomic-bert", "NomicBertModel", "mean", NOMIC),
    Family("gemma-embedding", "Gemma3TextModel", "mean", GROUPED | GEMMA, dense=True),
    Family("qwen3", "Qwen3ForCausalLM", "lasttoken", GROUPED),
]


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def seed(family: Family, folder: Path) -> torch.Tensor:
    """Writes a sentence-transformers checkpoint. Returns the matrix that follows its pooling."""
    tokenizer = train_tokenizer(__doc__)
    tokenizer.save_pretrained(folder)
    kind = getattr(transformers, family.model_class)
    sizes = {"hidden_size": WIDTH, "intermediate_size": HIDDEN, "num_attention_heads": HEADS}
    markers = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0)
    model = kind(
        kind.config_class(vocab_size=len(tokenizer), **sizes | markers | {"num_hidden_layers": LAYERS} | family.config)
    )
    torch.manual_seed(1)
    for name, parameter in model.named_parameters():
        scales = parameter.dim() == 1 and name.endswith("weight") and family.name != "gemma-embedding"
        torch.nn.init.normal_(parameter, mean=float(scales), std=0.15)
    model.save_pretrained(folder)

    modules = {"": "Transformer", "1_Pooling": "Pooling"}
    write_json(folder / "1_Pooling/config.json", {"pooling_mode": family.pooling})
    matrix = torch.eye(WIDTH, dtype=torch.float64)
    for path, rows in {"2_Dense": HIDDEN, "3_Dense": WIDTH}.items() if family.dense else ():
        modules[path] = "Dense"
        weight = torch.randn(rows, len(matrix)) / 8
        write_json(folder / path / "config.json", {"in_features": len(matrix), "out_features": rows})
        save_file({"linear.weight": weight}, folder / path / "model.safetensors")
        matrix = weight.double() @ matrix
    write_json(folder / "modules.json", [{"path": path, "type": kind} for path, kind in modules.items()])
    return matrix


def agrees(tools: LlamaCpp, family: Family, folder: Path) -> bool:
    matrix = seed(family, folder)
    model = transformers.AutoModel.from_pretrained(folder, attn_implementation="eager").double().eval()
    texts = [torch.randint(1, model.config.vocab_size, (length,)) for length in LENGTHS]
    with torch.no_grad():
        outputs = [model(text[None]).last_hidden_state[0] for text in texts]
    theirs = torch.stack([matrix @ (rows.mean(0) if family.pooling == "mean" else rows[-1]) for rows in outputs])

    files = {"lossless": folder / "f32.gguf", "w8a8": folder / "q8_0.gguf"}
    tools.convert(folder, files["lossless"], sentence_transformers_dense_modules=family.dense)
    tools.quantise(files["lossless"], files["w8a8"], "q8_0")
    ids = [word for text in texts for word in ("--ids", ",".join(map(str, text.tolist())))]
    passed = True
    for mode, file in files.items():
        report = json.loads(call(tools.nofloat, "embed", "-m", file, "--mode", mode, "--json", *ids))
        ours = torch.tensor(report["embeddings"], dtype=torch.float64)
        error = (1 - torch.cosine_similarity(ours, theirs)).max().item()
        passed &= error <= MAX_ERRORS[mode]
        print(f"{'pass' if error <= MAX_ERRORS[mode] else 'FAIL'}  {family.name}, {mode}: worst 1 - cosine {error:.1e}")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    LlamaCpp.add_arguments(parser)
    tools = LlamaCpp(**vars(parser.parse_args()))
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as scratch:
        results = [agrees(tools, family, Path(scratch, family.name)) for family in FAMILIES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
