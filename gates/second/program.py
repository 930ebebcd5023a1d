"""The nofloat program, seen from outside."""

import json
import re
import subprocess
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from .generate import Job, Refusal, Result
from .sampling import MILLION


def decimal(millionths: int) -> str:
    return f"{'-' if millionths < 0 else ''}{abs(millionths) // MILLION}.{abs(millionths) % MILLION:06}"


def bias_flag(token: int, bias: int | None) -> str:
    return f"{token}-inf" if bias is None else f"{token}{'' if bias < 0 else '+'}{decimal(bias)}"


@dataclass(frozen=True)
class Program:
    path: Path

    def call(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run([self.path, *map(str, arguments)], capture_output=True, encoding="utf-8", check=False)

    def seed(self, model: Path, flags: dict[str, str]) -> None:
        done = self.call("seed", "-o", model, *(word for flag in flags.items() for word in flag if word))
        if done.returncode != 0:
            raise RuntimeError(done.stderr)

    def arithmetic_version(self, model: Path) -> int:
        return int(
            json.loads(self.call("run", "-m", model, "--ids", 0, "-n", 1, "--json").stdout)["arithmetic_version"]
        )

    def run(self, model: Path, job: Job, long_rope: bool) -> Result | Refusal:
        options = job.options
        done = self.call(
            *("run", "-m", model, "--json", "--threads", 1, "--mode", job.mode.name),
            *("--ids", ",".join(map(str, job.prompt)), "-n", job.count, "--seed", options.seed),
            *("--temp", decimal(options.temperature), "--repeat-penalty", decimal(options.repeat_penalty or MILLION)),
            *(
                "--top-k",
                options.top_k,
                "--top-p",
                decimal(options.top_p or MILLION),
                "--min-p",
                decimal(options.min_p),
            ),
            *("--repeat-last-n", options.repeat_window, "--presence-penalty", decimal(options.presence_penalty)),
            *("--frequency-penalty", decimal(options.frequency_penalty)),
            *(word for entry in options.logit_bias for word in ("--logit-bias", bias_flag(*entry))),
            *(word for choice in job.choices for word in ("--choice", choice)),
            *(["--grammar", job.grammar] if job.grammar else []),
            *(["--logprobs", job.likeliest] if job.likeliest is not None else []),
            *(["--ignore-eos"] if options.ignore_eos else []),
            *(["--long-rope"] if long_rope else []),
        )
        if done.returncode == 0:
            report = json.loads(done.stdout, parse_float=Fraction)
            entries = (entry for token in report.get("logprobs", []) for entry in (token, *token["top"]))
            return Result(report["ids"], report["digest"], [(entry["id"], entry["logprob"]) for entry in entries])
        if refusal := re.search(r"position (\d+)", done.stderr):
            return Refusal(int(refusal[1]))
        raise RuntimeError(done.stderr)
