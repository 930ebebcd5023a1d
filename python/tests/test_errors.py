"""Each mistake raises the exception that Python would, with its cause, and leaves the model usable."""

import copy
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import nofloat

REFUSED: list[tuple[Callable[[Any], object], type[Exception], str]] = [
    (lambda model: model.generate("a", max_token=1), TypeError, "max_token"),
    (lambda model: model.generate("a", tools=[]), TypeError, "tools"),
    (lambda model: model.generate(b"a"), TypeError, "not bytes"),
    (lambda model: model.generate(None), TypeError, "not NoneType"),
    (lambda model: model.generate("a", stop={"b", "c"}), TypeError, "set"),
    (lambda model: model.generate_many("abc"), TypeError, "list"),
    (lambda model: model.score("a", "bc"), TypeError, "list"),
    (lambda model: model.embed("abc"), TypeError, "list"),
    (copy.copy, TypeError, "open the file again"),
    (lambda model: model.generate("\ud800"), UnicodeError, "surrogate"),
    (lambda model: model.generate("a", temperature=math.nan), ValueError, "range"),
    (lambda model: model.generate("a", temperature=-1), nofloat.ArgumentError, "^temperature.*from 0 to 1000"),
    (lambda model: model.generate([]), nofloat.ArgumentError, "empty"),
    (lambda model: model.generate([400]), nofloat.ArgumentError, "0 to 399"),
    (lambda model: model.generate(["a", "b"]), nofloat.ArgumentError, "number"),
    (lambda model: model.generate("a", choices=[]), nofloat.ArgumentError, "no choice"),
    (lambda model: model.generate("a", grammar="root ::= missing"), nofloat.ArgumentError, "missing"),
    (lambda model: model.generate("a", schema={"type": "colour"}), nofloat.ArgumentError, "type"),
    (lambda model: model.generate_many(["a", [400], "b"]), nofloat.ArgumentError, "^item 1: .*0 to 399"),
    (lambda model: model.generate_many(["a", "b", []]), nofloat.ArgumentError, "^item 2: .*empty"),
    (lambda model: model.chat([{"role": "robot", "content": "a"}]), nofloat.ArgumentError, "role"),
    (lambda model: model.chat("a", tool_choice="required"), nofloat.ArgumentError, "tool_choice"),
    (lambda model: model.chat("a", tools=[{"name": "f"}], choices=["a"]), nofloat.ArgumentError, "constraint"),
    (lambda model: model.score("a", []), nofloat.ArgumentError, "continuation"),
    (lambda model: model.logits([1, 400]), nofloat.ArgumentError, "position 1"),
    (lambda model: model.detokenize([400]), nofloat.ArgumentError, "400"),
    (lambda model: model.embed(["a"]), nofloat.ArgumentError, "pooling"),
    (lambda model: model.rerank("a", ["b"]), nofloat.ArgumentError, "ranking head"),
]


@pytest.mark.parametrize(("call", "kind", "message"), REFUSED)
def test_a_bad_call_is_refused(
    model: nofloat.Model, call: Callable[[Any], object], kind: type[Exception], message: str
) -> None:
    before = model.generate("a", max_tokens=2)
    with pytest.raises(kind, match=message):
        call(model)
    assert model.generate("a", max_tokens=2) == before


def test_a_model_that_cannot_load_says_why(folder: Path, tmp_path: Path) -> None:
    whole = folder / "decoder.gguf"
    (tmp_path / "cut.gguf").write_bytes(whole.read_bytes()[:50000])
    with pytest.raises(nofloat.ModelError, match=r"cut\.gguf"):
        nofloat.Model(tmp_path / "cut.gguf")
    with pytest.raises(FileNotFoundError):
        nofloat.Model(tmp_path / "absent.gguf")
    with pytest.raises(OSError, match="folder|directory"):
        nofloat.Model(tmp_path)
    with pytest.raises(nofloat.ArgumentError, match="threads|-t"):
        nofloat.Model(whole, threads=-5)
    with pytest.raises(TypeError):
        nofloat.Model(whole, hf="owner/name")


def test_limits_name_the_input(folder: Path) -> None:
    with pytest.raises(nofloat.ArgumentError, match="9 tokens"):
        nofloat.Model(folder / "decoder.gguf", ctx_size=8).generate([1] * 9)
    encoder = nofloat.Model(folder / "encoder.gguf")
    with pytest.raises(nofloat.ArgumentError, match=r"texts\[1\].*64"):
        encoder.embed(["a", "!" * 100])
    with pytest.raises(nofloat.ArgumentError, match="encoder"):
        encoder.generate("a")
