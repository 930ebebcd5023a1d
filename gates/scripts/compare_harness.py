#!/usr/bin/env python3
"""Runs lm-evaluation-harness against `nofloat serve` and on its own transformers back end, and compares the two.

A multiple-choice task and a generation task are written to local files. It needs lm-eval[api], torch and transformers,
and fails if a score or a generated text differs, or a log-likelihood does by more than the tolerance.
"""

import argparse
import json
import os
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

from served import served

# Some are well known and some are not, so that a small model scores neither all nor nothing.
CAPITALS = """
    France:Paris Japan:Tokyo Egypt:Cairo Peru:Lima Kenya:Nairobi Norway:Oslo Canada:Ottawa Australia:Canberra
    Turkey:Ankara Brazil:Brasília Iceland:Reykjavík Colombia:Bogotá Togo:Lomé Moldova:Chișinău Bhutan:Thimphu
    Eritrea:Asmara Suriname:Paramaribo Belize:Belmopan Malawi:Lilongwe Laos:Vientiane Morocco:Rabat Nigeria:Abuja
    Lesotho:Maseru Tuvalu:Funafuti"""
TASKS: dict[str, dict[str, Any]] = {
    "pick_capital": {
        "output_type": "multiple_choice",
        "doc_to_choice": "choices",
        "doc_to_target": "label",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    },
    "name_capital": {
        "output_type": "generate_until",
        "doc_to_target": "capital",
        "num_fewshot": 2,
        "generation_kwargs": {"until": ["\n", "."], "max_gen_toks": 12, "do_sample": False, "temperature": 0},
        "filter_list": [{"name": "trimmed", "filter": [{"function": "remove_whitespace"}, {"function": "take_first"}]}],
        "metric_list": [{"metric": "exact_match"}],
    },
}


def write_tasks(folder: Path) -> None:
    capitals = dict(pair.split(":") for pair in CAPITALS.split())
    draw = random.Random(0)
    with open(folder / "capitals.jsonl", "w") as file:
        for country, capital in capitals.items():
            choices = draw.sample([other for other in capitals.values() if other != capital], 3)
            choices.insert(label := draw.randrange(4), capital)
            print(json.dumps({"country": country, "capital": capital, "choices": choices, "label": label}), file=file)
    shared = {
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(folder / "capitals.jsonl")}, "cache_dir": str(folder / "cache")},
        "test_split": "test",
        "doc_to_text": "Question: What is the capital of {{country}}?\nAnswer:",
    }
    for name, task in TASKS.items():
        (folder / f"{name}.yaml").write_text(json.dumps({"task": name} | shared | task))  # JSON is YAML


def evaluate(folder: Path, back_end: str, **arguments: object) -> dict[str, Any]:
    import lm_eval.tasks

    manager = lm_eval.tasks.TaskManager(include_path=str(folder), include_defaults=False)
    return dict(lm_eval.simple_evaluate(back_end, arguments, list(TASKS), task_manager=manager, batch_size=8))


def scores(run: dict[str, Any]) -> dict[str, float]:
    return {
        f"{task} {key}": float(value)
        for task, result in run["results"].items()
        for key, value in result.items()
        if "," in key and "stderr" not in key
    }


def answers(run: dict[str, Any], task: str) -> list[Any]:
    samples = sorted(run["samples"][task], key=lambda sample: sample["doc_id"])
    return [answer for sample in samples for (answer,) in sample["resps"]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nofloat")
    parser.add_argument("model", help="the GGUF file")
    parser.add_argument("checkpoint", help="the folder that it was converted from")
    parser.add_argument("--dtype", default="float32", help="that transformers computes in")
    parser.add_argument("--tolerance", type=float, default=1e-3, help="in nats")
    parser.add_argument("--threads", type=int, default=0)
    options = parser.parse_args()
    os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1", no_proxy="127.0.0.1")

    with tempfile.TemporaryDirectory() as name:
        write_tasks(folder := Path(name))
        with served([options.nofloat, "serve", "-m", options.model, "-t", options.threads]) as port:
            url = f"http://127.0.0.1:{port}/v1/completions"
            ours = evaluate(folder, "local-completions", base_url=url, model=options.checkpoint, num_concurrent=2)
        theirs = evaluate(folder, "hf", pretrained=options.checkpoint, dtype=options.dtype, device="cpu")

    for key, score in scores(ours).items():
        print(f"{key}: {score:.4f} served, {scores(theirs)[key]:.4f} by transformers")
    picks, texts = (list(zip(answers(ours, task), answers(theirs, task), strict=True)) for task in TASKS)
    gap = max(abs(own[0] - other[0]) for own, other in picks)
    same_flags = sum(own[1] == other[1] for own, other in picks)
    same_texts = sum(own == other for own, other in texts)
    print(f"{len(picks)} log-likelihoods differ by at most {gap:.2g} nats, and {same_flags} agree on being greedy")
    print(f"{same_texts} of {len(texts)} generated texts are the same")
    agrees = scores(ours) == scores(theirs) and (same_flags, same_texts) == (len(picks), len(texts))
    return 0 if agrees and gap <= options.tolerance else 1


if __name__ == "__main__":
    sys.exit(main())
