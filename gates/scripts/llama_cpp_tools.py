"""llama.cpp's converter, quantiser and logits, for the scripts that compare nofloat with it."""

import argparse
import importlib
import json
import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from programs import call


@dataclass
class LlamaCpp:
    nofloat: str
    source: Path
    programs: Path

    def __post_init__(self) -> None:
        sys.path.insert(0, str(self.source / "gguf-py"))  # the converter needs its own version
        sys.path.append(str(self.source))

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("nofloat", help="the program")
        parser.add_argument("source", type=Path, help="the folder of llama.cpp's convert_hf_to_gguf.py")
        parser.add_argument("programs", type=Path, help="the folder of llama-quantize and llama-perplexity")

    def converter(self, checkpoint: Path) -> Callable[..., Any]:
        """The class that converts a checkpoint. It takes any tokenizer for GPT-2's kind, where it would refuse ours."""
        logging.disable(logging.WARNING)  # the converter has many
        architecture = json.loads((checkpoint / "config.json").read_text())["architectures"][0]
        stock = importlib.import_module("conversion").get_model_class(architecture)
        importlib.import_module("conversion.base").TextModel.get_vocab_base_pre = lambda *_: "gpt-2"
        members = {"model_arch": stock.model_arch, "no_mtp": True, "set_vocab": stock._set_vocab_gpt2}
        members["_is_tokenizer_xlmroberta"] = lambda _: False
        return type(stock.__name__, (stock,), members)

    def convert(self, checkpoint: Path, target: Path, **options: object) -> None:
        """To F32. The name hides the family, by which llama.cpp would look for tokens of the published vocabulary."""
        converter = self.converter(checkpoint)
        kind = importlib.import_module("gguf").LlamaFileType.ALL_F32
        converter(checkpoint, kind, target, model_name="small", **options).write()

    def quantise(self, source: Path, target: Path, kind: str) -> None:
        call(self.programs / "llama-quantize", "--allow-requantize", source, target, kind, 1)

    def mean_kl(self, ours: Path, theirs: Path, text: Path, flags: str) -> float:
        """Of llama-perplexity with these flags on one file, from nofloat's lossless path on the other."""
        base = ours.with_name("base.kld")
        words = f"{flags} -t 1 --no-warmup".split()
        call(self.programs / "llama-perplexity", "-m", theirs, "-f", text, "--kl-divergence-base", base, *words)
        return float(json.loads(call(self.nofloat, "gate", "peer", "-m", ours, "--logits", base, "--json"))["mean_kl"])


FLOAT_CACHE = "-fa off -ctk f32 -ctv f32"
