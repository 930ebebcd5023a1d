"""Compares a nofloat program's ids and digests with this implementation's, on tiny seeded models."""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from .cases import CASES, Case
from .check_values import missing_from_page
from .container import File
from .edits import edited
from .generate import Refusal, generate
from .grammar import Vocabulary
from .model import Model
from .program import Program
from .texts import TEXT_CASES, text_differences


def write_model(program: Program, path: Path, case: Case) -> Model:
    program.seed(path, case.seed_flags())
    if case.edits:
        path.write_bytes(edited(path.read_bytes(), case.edits))
    return Model(File(path.read_bytes()), case.long_rope)


def vocabulary_of(model: Model) -> Vocabulary:
    """Of a seeded model. Its texts are right for SentencePiece's style, which is all that the cases constrain."""
    stored = model.file.metadata["tokenizer.ggml.tokens"]
    assert isinstance(stored, list)
    names = list(map(str, stored))
    texts = [bytes.fromhex(name[3:5]) if name.startswith("<0x") else name.replace("▁", " ").encode() for name in names]
    controls = {token: texts[token] for token, name in enumerate(names) if name in ("<unk>", "<s>", "</s>")}
    return Vocabulary(texts, controls, {token for token, text in controls.items() if text == b"</s>"})


def differences(program: Program, path: Path, case: Case, model: Model, version: int) -> list[str]:
    found = []
    for job in case.jobs:
        expected, actual = generate(model, job, vocabulary_of(model), version), program.run(path, job, case.long_rope)
        if expected != actual or isinstance(actual, Refusal) != case.refused:
            found.append(f"{case.name}, {job.mode.name}, {job.options}\n  page:    {expected}\n  program: {actual}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m gates.second", description=__doc__)
    parser.add_argument("program", type=Path, help="the path of nofloat")
    parser.add_argument("names", nargs="*", help="only the cases whose names hold one of these")
    arguments = parser.parse_args()
    program = Program(arguments.program.resolve())
    cases = [case for case in CASES + TEXT_CASES if any(name in case.name for name in arguments.names or [""])]
    if not cases:
        parser.error("no case has such a name")

    failures = [f"the page does not say: {phrase}" for phrase in missing_from_page()]
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.gguf"

        # The canary: with the last bit of a norm's weights wrong, the digests must differ.
        model = write_model(program, path, CASES[0])
        version = program.arithmetic_version(path)
        model.tensors["output_norm.weight"] = [weight ^ 1 for weight in model.tensors["output_norm.weight"]]
        if len(differences(program, path, CASES[0], model, version)) < len(CASES[0].jobs):
            failures.append("the canary went unnoticed")

        for case in cases:
            compare = text_differences if case in TEXT_CASES else differences
            failures += compare(program, path, case, write_model(program, path, case), version)

    for failure in failures:
        print(f"FAILED: {failure}")
    runs = sum(len(case.jobs) for case in cases if case not in TEXT_CASES)
    print(f"arithmetic version {version}: {len(cases)} models, {runs} runs that generate, {len(failures)} failures")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
