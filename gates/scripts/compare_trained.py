"""Measures accuracy on small trained models of the newer families, and prints a Markdown table.

    python gates/scripts/compare_trained.py build/nofloat LLAMA_SOURCE LLAMA_PROGRAMS wiki.test.raw FOLDER

Each model is trained once into FOLDER, on all but the start of the text, and scored on that start. llama.cpp's
converter and quantiser write the files. The exit status judges the graphs:

- `lossless` on the F32 file, against transformers in float64.
- llama.cpp on the F32 file and on its own exact unpacking of each quantised one, against `lossless` on the packed file.

The last columns give the mean KL of `w8a8`, `hybrid` and llama.cpp from `lossless`, on each quantised file.

Needs torch and transformers.
"""

import argparse
import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import transformers
from llama_cpp_tools import FLOAT_CACHE, LlamaCpp
from programs import call
from small_models import FAMILIES, LENGTH, Family, train, train_tokenizer

HELD_OUT = 20000  # characters
CHUNKS = f"-c {LENGTH} --chunks 16"
KINDS = ("Q8_0", "Q4_K_M")
MAX_LOSSLESS_KL, MAX_LOGIT_ERROR = 1e-9, 1e-3
MAX_PEER_KL = 1e-6  # llama.cpp looks GELU up in an F16 table


def against_transformers(nofloat: str, checkpoint: Path, floats: Path, start: str) -> tuple[float, float, float]:
    """The perplexity on a text, and lossless's mean KL and worst logit error."""
    text = checkpoint / "start.txt"
    text.write_text(start, encoding="utf-8")
    ids = transformers.AutoTokenizer.from_pretrained(checkpoint).encode(start)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        checkpoint, dtype=torch.float64, experts_implementation="eager"
    )
    # transformers takes RoPE, norms and the delta rule to float32 even in a float64 model, which shows in a long text.
    with (
        mock.patch.multiple(torch, float=torch.float64, float32=torch.float64),
        mock.patch.object(torch.Tensor, "float", torch.Tensor.double),
        torch.no_grad(),
    ):
        for name, module in list(model.model.named_children()):
            if "Rotary" in type(module).__name__:
                setattr(model.model, name, type(module)(model.config))
        cache = transformers.DynamicCache(config=model.config)
        parts = torch.tensor([ids]).split(LENGTH, dim=1)  # all at once, a long text's scores would not fit in memory
        exact = torch.cat([model(part, past_key_values=cache, output_router_logits=False).logits[0] for part in parts])
    call(nofloat, "logits", "-m", floats, "-f", text, "-o", checkpoint / "logits.npy")
    ours = torch.from_numpy(np.load(checkpoint / "logits.npy")).double() / 2**20
    kl = torch.nn.functional.kl_div(ours.log_softmax(-1), exact.log_softmax(-1), reduction="batchmean", log_target=True)
    loss = torch.nn.functional.cross_entropy(exact[:-1], torch.tensor(ids[1:]))
    return float(loss.exp()), float(kl), float((ours - exact).abs().max())


def mode_kl(nofloat: str, model: Path, text: Path, mode: str) -> float:
    report = call(nofloat, "gate", "distribution", "-m", model, "-f", text, "--mode", mode, "--json", *CHUNKS.split())
    return float(json.loads(report)["mean_kl"])


def compare(peer: LlamaCpp, family: Family, checkpoint: Path, text: Path, start: str) -> bool:
    floats, unpacked = checkpoint / "F32.gguf", checkpoint / "unpacked.gguf"
    peer.convert(checkpoint, floats)
    perplexity, kl, worst = against_transformers(peer.nofloat, checkpoint, floats, start)
    passed = kl <= MAX_LOSSLESS_KL and worst <= MAX_LOGIT_ERROR
    in_floats = [peer.mean_kl(floats, floats, text, f"{CHUNKS} {FLOAT_CACHE}")]
    cells = []
    for kind in KINDS:
        packed = checkpoint / f"{kind}.gguf"
        peer.quantise(floats, packed, kind)
        peer.quantise(packed, unpacked, "F32")
        in_floats.append(peer.mean_kl(packed, unpacked, text, f"{CHUNKS} {FLOAT_CACHE}"))
        ours = [mode_kl(peer.nofloat, packed, text, mode) for mode in ("w8a8", "hybrid")]
        theirs = peer.mean_kl(packed, packed, text, CHUNKS)
        cells.append(", ".join(f"{each:.1e}" for each in [*ours, theirs]))
    passed = passed and max(in_floats) <= MAX_PEER_KL
    judged = [f"{kl:.1e}, {worst:.1e}", f"{max(in_floats):.1e}", "pass" if passed else "FAIL"]
    print("|", " | ".join([f"`{family.name}`", f"{perplexity:.0f}", *judged, *cells]), "|", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    LlamaCpp.add_arguments(parser)
    parser.add_argument("text", type=Path, help="the raw test split of WikiText-2")
    parser.add_argument("folder", type=Path, help="keeps the trained models between runs")
    parser.add_argument("--only", nargs="+", choices=[family.name for family in FAMILIES])
    parser.add_argument("--tokens", type=int, default=LENGTH, help="to compare with transformers; at most 32768")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    peer = LlamaCpp(arguments.nofloat, arguments.source, arguments.programs)
    text = arguments.text.read_text(encoding="utf-8")
    tokenizer = train_tokenizer(text[HELD_OUT:])
    arguments.folder.mkdir(exist_ok=True)
    held_out = arguments.folder / "held-out.txt"
    held_out.write_text(text[:HELD_OUT], encoding="utf-8")
    start = tokenizer.decode(tokenizer.encode(text)[: arguments.tokens])

    kinds = " | ".join(f"{kind}: `w8a8`, `hybrid`, llama.cpp" for kind in KINDS)
    print(f"| Family | Perplexity | `lossless`: KL, worst logit | llama.cpp in F32 | | {kinds} |\n" + "|---" * 7 + "|")
    passed = True
    for family in FAMILIES:
        if arguments.only and family.name not in arguments.only:
            continue
        checkpoint = arguments.folder / family.name
        if not checkpoint.exists():
            train(family, tokenizer.encode(text[HELD_OUT:]), checkpoint)
        tokenizer.save_pretrained(checkpoint)
        passed = compare(peer, family, checkpoint, held_out, start) and passed
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
