"""Seeded models, and the program as the reference. These tests run on the installed package."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

import nofloat

pytest_plugins = ["pytester"]

SHAPE = "--layers 2 --width 64 --hidden 128 --heads 2 --kv-heads 2 --head-size 32 --vocabulary 400"
MODELS = {
    "decoder.gguf": "--arch llama --context 1000000",
    "encoder.gguf": "--arch bert --context 64",
    "reranker.gguf": "--arch bert --context 64 --pooling rank",
}
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}{{ lead | default('assistant') }}: {% endif %}"
)


@pytest.fixture(scope="session")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    made = tmp_path_factory.mktemp("models")
    for name, flags in MODELS.items():
        subprocess.run([nofloat.program(), "seed", "-o", made / name, *SHAPE.split(), *flags.split()], check=True)
    (made / "chat.jinja").write_text(TEMPLATE)
    return made


@pytest.fixture(scope="session")
def model(folder: Path) -> Iterator[nofloat.Model]:
    with nofloat.Model(folder / "decoder.gguf", chat_template_file=folder / "chat.jinja", threads=2) as opened:
        yield opened


@pytest.fixture(scope="session")
def program(folder: Path) -> Callable[..., Any]:
    """Runs a command in the folder of the models, and gives its JSON."""

    def run(*arguments: str | os.PathLike[str]) -> object:
        command = [nofloat.program(), *arguments, "--json"]
        return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)

    return run
