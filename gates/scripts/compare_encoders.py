"""Compares `convert`, `embed` and `rerank` with Hugging Face transformers in float64, from text to result.

    python gates/scripts/compare_encoders.py build/nofloat [--folder FOLDER]

It fetches four trained checkpoints, or finds them by name in FOLDER, and seeds those of the kinds that they leave out.
Needs torch and transformers.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import tokenizers
import torch
import transformers

Values = np.typing.NDArray[np.float64]

MAX_COSINE_ERROR = 1e-10
MAX_SCORE_ERROR = 1e-4
SEEDED_LIMIT = 38
QUERY = "How many people live in Berlin?"
TEXTS = [
    "Berlin has 3,520,031 inhabitants. Caf\u00e9 \u4e2d\u6587 \u041f\u0440\u0438\u0432\u0435\u0442 \U0001f642",
    "",
    " The QUICK brown fox\tjumps\r\nover the lazy dog's na\u00efve re\u0301sume\u0301. ",
    "\u0645\u064e\u0631\u062d\u0628\u0627 \u0928\u092e\u0938\u094d\u0924\u0947 \u0e2a\u0e27\u0e31\u0e2a\u0e14\u0e35",
    "\uc548\ub155\ud558\uc138\uc694 \uff76\uff9e\u3053\u3093 \ufb01ne \u0130stanbul \u039f\u0394\u039f\u03a3",
    "zero\u200bwidth\x00 and\x07 control \U0001f468\u200d\U0001f469\u200d\U0001f467 \u2122\ufe0f",
    "pneumonoultramicroscopicsilicovolcanoconiosis " + "x" * 120,
    "A text that runs past the limit of every one of these models. " * 50,
]
QUERIES = [QUERY, "Where is the limit of a long question? " * 40]


@dataclass
class Case:
    name: str
    limit: int  # in tokens, as sentence-transformers has it
    pooling: str = "mean"  # or "cls", or "rank" for a cross-encoder


TRAINED = [
    Case("sentence-transformers/all-MiniLM-L6-v2", 256),
    Case("intfloat/e5-small-v2", 512),
    Case("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 128),
    Case("cross-encoder/ms-marco-MiniLM-L6-v2", 512, "rank"),
]
SEEDED = [Case(kind, SEEDED_LIMIT, pooling) for kind in ("roberta", "xlm-roberta") for pooling in ("cls", "rank")]


def seeded_tokenizer(kind: str, multilingual: Path) -> transformers.PreTrainedTokenizerBase:
    if kind == "xlm-roberta":
        return transformers.AutoTokenizer.from_pretrained(multilingual)
    trained = tokenizers.ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trained.train_from_iterator(TEXTS, vocab_size=400, special_tokens=specials, show_progress=False)
    model = json.loads(trained.to_str())["model"]
    return transformers.RobertaTokenizer(vocab=model["vocab"], merges=[tuple(merge) for merge in model["merges"]])


def seed(case: Case, folder: Path, multilingual: Path) -> None:
    """Its rows fit no block of a quantised type."""
    tokenizer = seeded_tokenizer(case.name, multilingual)
    sizes = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        case.name, vocab_size=len(tokenizer), max_position_embeddings=case.limit + 2, type_vocab_size=1, **sizes
    )
    config.num_labels = 1
    ranks = case.pooling == "rank"
    model = (transformers.AutoModelForSequenceClassification if ranks else transformers.AutoModel).from_config(config)
    torch.manual_seed(1)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, mean=float(name.endswith("LayerNorm.weight")), std=0.2)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if not ranks:
        modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
        listed = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in modules]
        (folder / "modules.json").write_text(json.dumps(listed))
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode": case.pooling}))


def their_results(case: Case, folder: Path) -> tuple[Values, list[int]]:
    """A row for each text, or for each query with each text; and their lengths in tokens."""
    ranks = case.pooling == "rank"
    kind = transformers.AutoModelForSequenceClassification if ranks else transformers.AutoModel
    model = kind.from_pretrained(folder).double().eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    rows, lengths = [], []
    for texts in [(query, text) for query in QUERIES for text in TEXTS] if ranks else [(text,) for text in TEXTS]:
        # In a list, an empty second text still makes a pair.
        inputs = tokenizer(*([text] for text in texts), truncation=True, max_length=case.limit, return_tensors="pt")
        with torch.no_grad():
            result = model(**inputs)[0][0]
        rows.append((result if ranks else result[0] if case.pooling == "cls" else result.mean(0)).numpy())
        lengths.append(inputs["input_ids"].shape[1])
    return np.array(rows), lengths


def our_results(nofloat: str, case: Case, file: Path) -> tuple[Values, list[int]]:
    def report(*words: str) -> dict[str, Any]:
        command = [nofloat, *words, "-m", str(file), "--truncate", "--json"]
        return dict(json.loads(subprocess.check_output(command, input=json.dumps(TEXTS).encode())))

    if case.pooling != "rank":
        embedded = report("embed", "--prompts", "-")
        return np.array(embedded["embeddings"]), embedded["tokens"]
    ranked = [report("rerank", "-p", query, "--documents", "-") for query in QUERIES]
    return np.array([[score] for one in ranked for score in one["scores"]]), [
        n for one in ranked for n in one["tokens"]
    ]


def agrees(nofloat: str, case: Case, folder: Path, file: Path) -> bool:
    subprocess.run([nofloat, "convert", folder, "-o", file, "--type", "f32"], stdout=subprocess.DEVNULL, check=True)
    ours, our_lengths = our_results(nofloat, case, file)
    theirs, their_lengths = their_results(case, folder)
    if case.pooling == "rank":
        measure, error, limit = "score", np.abs(ours - theirs).max(), MAX_SCORE_ERROR
    else:
        ours, theirs = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (ours, theirs))
        measure, error, limit = "1 - cosine", ((ours - theirs) ** 2).sum(axis=1).max() / 2, MAX_COSINE_ERROR
    passed = bool(error <= limit) and our_lengths == their_lengths
    print(f"{'pass' if passed else 'FAIL'}  {case.name}, {case.pooling}: worst {measure} {error:.1e}")
    if our_lengths != their_lengths:
        print(f"      lengths {our_lengths}, against {their_lengths}")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nofloat", help="the program")
    parser.add_argument("--folder", type=Path, help="holds the checkpoints, each under its name without the owner")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    wanted = ["*.json", "model.safetensors"]
    folders = [
        arguments.folder / case.name.split("/")[1]
        if arguments.folder
        else Path(huggingface_hub.snapshot_download(case.name, allow_patterns=wanted))
        for case in TRAINED
    ]
    with tempfile.TemporaryDirectory() as scratch:
        for case in SEEDED:
            folders.append(Path(scratch) / f"{case.name}-{case.pooling}")
            seed(case, folders[-1], multilingual=folders[2])
        results = [
            agrees(arguments.nofloat, case, folder, Path(scratch) / "model.gguf")
            for case, folder in zip([*TRAINED, *SEEDED], folders, strict=True)
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
