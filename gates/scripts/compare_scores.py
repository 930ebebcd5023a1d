"""Compares `nofloat score` and `run --prompt-logprobs` with Hugging Face transformers, on a real checkpoint.

    python gates/scripts/compare_scores.py build/nofloat [--model HuggingFaceTB/SmolLM2-135M-Instruct] [--record]

The model is a repository or a folder, with weights in BF16. nofloat converts it, and transformers runs it in float64.
Each pair of texts is split as lm-evaluation-harness splits it. --record prints the values for
host/settings/continuations_test.cpp. Needs torch and transformers.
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
import torch
import transformers

TOLERANCE = 1e-4  # nats, for a whole continuation
JOBS = [
    ("The capital of France is", [" Paris", " Rome", " a city on the Seine", " Paris."]),
    ("Question: Which gas do plants take in?\nAnswer: ", ["carbon dioxide", "oxygen", "helium, mostly", "N₂"]),
    ("def add(a, b):\n    ", ["return a + b", "pass"]),
    ("", ["Once upon a time"]),
]


@dataclass
class Score:
    prefix: list[int]
    ids: list[int]
    logprob: float
    greedy: bool


class Reference:
    def __init__(self, folder: Path) -> None:
        self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
        self.model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float64)

    def score(self, context: str, continuation: str) -> Score:
        prefix: list[int] = self.tokenizer.encode(context.rstrip())
        ids: list[int] = self.tokenizer.encode(context + continuation)[len(prefix) :]
        prefix = prefix or [self.tokenizer.bos_token_id]
        with torch.no_grad():
            rows = self.model(torch.tensor([prefix + ids[:-1]])).logits[0, len(prefix) - 1 :].double().log_softmax(-1)
        return Score(prefix, ids, float(rows[range(len(ids)), ids].sum()), rows.argmax(-1).tolist() == ids)


def results_of(command: list[str], lines: list[dict[str, Any]]) -> list[Any]:
    text = "".join(json.dumps(line) + "\n" for line in lines)
    done = subprocess.run([*command, "--prompts", "-"], input=text, stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def nofloat_scores(nofloat: str, file: Path) -> list[Score]:
    lines = [{"prompt": context, "continuation": continuations} for context, continuations in JOBS]
    results = results_of([nofloat, "score", "-m", str(file)], lines)
    return [Score(result["prompt_ids"], **score) for result in results for score in result["scores"]]


def echoed_scores(nofloat: str, file: Path, scores: list[Score]) -> list[float]:
    """The same sums, from the log-probabilities of whole prompts."""
    command = [nofloat, "run", "-m", str(file), "-n", "0", "--prompt-logprobs", "0"]
    results = results_of(command, [{"ids": score.prefix + score.ids} for score in scores])
    return [
        sum(entry["logprob"] for entry in result["prompt_logprobs"][len(score.prefix) :])
        for result, score in zip(results, scores, strict=True)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nofloat", help="the program")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a repository or a folder")
    parser.add_argument("--record", action="store_true", help="also print the values that the C++ test holds")
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    folder = Path(arguments.model)
    if not folder.is_dir():
        for name in ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]:
            folder = Path(huggingface_hub.hf_hub_download(arguments.model, name)).parent

    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "model.gguf"
        subprocess.run([arguments.nofloat, "convert", str(folder), "-o", str(file), "--type", "bf16"], check=True)
        scores = nofloat_scores(arguments.nofloat, file)
        echoed = echoed_scores(arguments.nofloat, file, scores)

    reference = Reference(folder)
    pairs = [(context, continuation) for context, continuations in JOBS for continuation in continuations]
    passed = True
    for (context, continuation), score, echo in zip(pairs, scores, echoed, strict=True):
        expected = reference.score(context, continuation)
        difference = max(abs(score.logprob - expected.logprob), abs(echo - expected.logprob))
        alike = (score.prefix, score.ids, score.greedy) == (expected.prefix, expected.ids, expected.greedy)
        close = alike and difference <= TOLERANCE
        passed = passed and close
        print(f"{'pass' if close else 'FAIL'}  {continuation!r}: {difference:.1e}{'' if alike else ', other tokens'}")
        if arguments.record:
            print(f"      {expected}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
