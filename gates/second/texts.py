"""The models and texts whose vectors and scores are compared."""

import json
from dataclasses import replace
from pathlib import Path

from .cases import Case, prompt
from .container import File
from .edits import Edit, noise, settings, wordpiece
from .embedding import Text, digest_of, result
from .graph import LOSSLESS, W8A8
from .model import Model
from .program import Program

QUERY, DOCUMENT = "one two", "three"


def ranking(labels: int, pooler: bool) -> tuple[Edit, ...]:
    head = (noise("cls.output.weight", [32, labels], -5, -2), settings({"pooling_type": 4}))
    return (*head, noise("cls.weight", [32, 32], -5, -2), noise("cls.bias", [32], -5, -2)) if pooler else head


BERT = "--arch bert --kv-heads 2"
RANKER = "--layers 1 --vocabulary 300"  # which can spell a text
TEXT_CASES = [
    Case("bert", f"{BERT} --hidden 96"),
    Case("nomic-bert", "--arch nomic-bert --kv-heads 2"),
    Case("gemma-embedding", "--arch gemma-embedding --window 9"),
    Case("a pooled qwen3", "--arch qwen3", (settings({"pooling_type": 3}),)),
    Case("bert with even attention", f"{BERT} --layers 1", (noise("token_embd_norm.weight", [32], -6, -4),)),
    Case("bert with large keys", f"{BERT} --layers 1", (noise("token_embd_norm.weight", [32], 4, 8),)),
    Case("bert that ranks", f"{BERT} {RANKER}", (*ranking(1, pooler=True), wordpiece(*QUERY.split(), DOCUMENT))),
    Case("bert that ranks by two labels", f"{BERT} {RANKER}", ranking(2, pooler=False)),
    Case("qwen3 that ranks", f"--arch qwen3 {RANKER}", ranking(2, pooler=False)),
]


def framed_pair(program: Program, path: Path, file: File) -> tuple[list[int], int | None]:
    """Also the start of token type 1, which only WordPiece has. Each text's ids start with a marker."""
    first, second = (
        json.loads(program.call("tokenize", "-m", path, "-p", text, "--add-eos", "--json").stdout)["ids"]
        for text in (QUERY, DOCUMENT)
    )
    return first + second[1:], len(first) if file.metadata["tokenizer.ggml.model"] == "bert" else None


def jobs(program: Program, path: Path, model: Model) -> list[tuple[Text, list[object]]]:
    """Each with its command."""
    if "cls.output" in model.matrices:
        tokens, second = framed_pair(program, path, model.file)
        command: list[object] = ["rerank", "-p", QUERY, "--document", DOCUMENT]
        return [(Text(mode, tokens, "rank", unit=False, second=second), command) for mode in (LOSSLESS, W8A8)]
    own = Text(LOSSLESS, prompt(6), "mean" if model.encoder else "last")
    variants: list[tuple[Text, list[object]]] = [
        (own, []),
        (replace(own, mode=W8A8, tokens=prompt(37 if model.encoder else 6)), []),
        (replace(own, mode=W8A8, pooling="cls", dimensions=7), ["--pooling", "cls", "--dimensions", 7]),
        (replace(own, mode=W8A8, pooling="last", unit=False), ["--pooling", "last", "--no-normalize"]),
    ]
    return [(text, ["embed", "--ids", ",".join(map(str, text.tokens)), *flags]) for text, flags in variants]


def text_differences(program: Program, path: Path, case: Case, model: Model, version: int) -> list[str]:
    found = []
    for text, command in jobs(program, path, model):
        done = program.call(*command, "-m", path, "--mode", text.mode.name, "--threads", 1, "--json")
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        expected = digest_of(version, text, text.first_of_type_1(model), result(model, text))
        if (actual := json.loads(done.stdout)["digests"]) != [expected]:
            found.append(f"{case.name}, {text.mode.name}, {text.pooling}\n  page:    {expected}\n  program: {actual}")
    return found
