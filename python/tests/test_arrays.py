"""Logits, embeddings and rankings have the program's bits, in a form that NumPy reads."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import pytest

import nofloat

Program = Callable[..., Any]
TEXTS = [f"text {i} " * (i % 4) for i in range(90)]  # enough for several parts


def test_logits_are_the_programs(model: nofloat.Model, program: Program, tmp_path: Path) -> None:
    prompt = " ".join(TEXTS[:40])
    printed = program("logits", "-m", "decoder.gguf", "-p", prompt, "-o", tmp_path / "logits.npy")
    expected = numpy.load(tmp_path / "logits.npy")
    assert len(expected) > 256

    exact = model.logits(prompt, format="fixed")
    assert (exact.ids, exact.digest, exact.fraction_bits) == (printed["ids"], printed["digest"], 20)
    numpy.testing.assert_array_equal(numpy.asarray(exact), expected, strict=True)
    numpy.testing.assert_array_equal(numpy.asarray(exact.buffer), expected, strict=True)
    assert numpy.shares_memory(numpy.asarray(exact), numpy.asarray(exact.buffer))
    assert exact.tolist() == expected.tolist()
    assert pickle.loads(pickle.dumps(exact)) == exact

    last = model.logits(prompt, last=3)
    numpy.testing.assert_array_equal(numpy.asarray(last), (expected[-3:] / 2**20).astype(numpy.float32), strict=True)
    assert numpy.argmax(last[-1]) == model.generate(prompt, max_tokens=1).ids[0]


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, []),
        ({"format": "int8", "dimensions": 5}, ["--format", "int8", "--dimensions", "5"]),
        ({"format": "fixed", "normalize": False}, ["--format", "fixed", "--no-normalize"]),
        (
            {"pooling": "cls", "prefix": "a" * 99, "truncate": True},
            ["--pooling", "cls", "--prefix", "a" * 99, "--truncate"],
        ),
    ],
)
def test_embeddings_are_the_programs(
    folder: Path, program: Program, tmp_path: Path, options: dict[str, Any], flags: list[str]
) -> None:
    texts = [word for text in TEXTS for word in ("-p", text)]
    printed = program("embed", "-m", "encoder.gguf", *texts, *flags, "-o", tmp_path / "vectors.npy")
    vectors = nofloat.Model(folder / "encoder.gguf").embed(TEXTS, **options)
    numpy.testing.assert_array_equal(numpy.asarray(vectors), numpy.load(tmp_path / "vectors.npy"), strict=True)
    assert (vectors.digests, vectors.tokens) == (printed["digests"], printed["tokens"])


def test_no_texts_give_no_rows(folder: Path) -> None:
    assert numpy.asarray(nofloat.Model(folder / "encoder.gguf").embed([])).shape == (0, 64)
    assert nofloat.Model(folder / "reranker.gguf").rerank("query", []).order == []


def test_a_ranking_is_the_programs(folder: Path, program: Program) -> None:
    documents = [word for text in TEXTS for word in ("--document", text)]
    printed = program("rerank", "-m", "reranker.gguf", "-p", "query", *documents)
    ranking = nofloat.Model(folder / "reranker.gguf").rerank("query", TEXTS)
    assert (vars(ranking) | {"order": ranking.order}).items() <= printed.items()
