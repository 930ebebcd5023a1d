#!/usr/bin/env python3
"""Times `nofloat bench` beside llama.cpp on the same files and threads, and prints Markdown tables.

The programs take turns, round after round, and each ratio is the median of the rounds' own ratios, so that a machine
whose speed drifts favours neither. Run it with nothing else running.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

Speeds = dict[str, float]  # tokens per second, by test
Rounds = dict[str, list[Speeds]]  # by engine or mode

PEERS = ("llama.cpp", "ik_llama.cpp")
START_PROMPT = "The capital of France is"
START_CONTEXT = 2048


def output_of(command: list[Any]) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {done.stderr.strip()[-500:]}")
    return done.stdout


def engine_flags(options: argparse.Namespace, model: Path) -> list[Any]:
    return ["-m", model, "-t", options.threads, *(["--kernel", options.kernel] if options.kernel else [])]


def test_flags(options: argparse.Namespace, prompt: int) -> list[Any]:
    depth = ["-d", options.depth] if options.depth else []
    return ["-p", prompt, "-n", options.generated, "-r", options.repetitions, *depth]


def time_peer(program: Path, options: argparse.Namespace, model: Path) -> Speeds:
    tests = json.loads(
        output_of([program, "-m", model, "-t", options.threads, *test_flags(options, options.prompt), "-o", "json"])
    )
    return {"prefill" if test["n_prompt"] else "decode": test["avg_ts"] for test in tests}


def time_mode(mode: str, options: argparse.Namespace, model: Path) -> Speeds:
    prompt = 0 if mode == "hybrid" else options.prompt  # its prefill is the lossless one
    flags = [*engine_flags(options, model), *test_flags(options, prompt)]
    result = json.loads(output_of([options.nofloat, "bench", *flags, "--mode", mode, "--json"]))
    return {test: result[f"{test}_tps"] for test in ("prefill", "decode") if result[f"{test}_tps"]}


def alternate(contestants: dict[str, Callable[[], Speeds]], count: int) -> Rounds:
    rounds: Rounds = defaultdict(list)
    for index in range(count):
        for name in reversed(contestants) if index % 2 else contestants:
            rounds[name].append(contestants[name]())
    return rounds


def median(rounds: Rounds, name: str, test: str) -> float:
    return statistics.median(speeds[test] for speeds in rounds[name])


def ratio(rounds: Rounds, name: str, peer: str, test: str) -> str:
    """The median, and the range if the rounds differ."""
    if peer not in rounds:
        return ""
    each = [ours[test] / theirs[test] for ours, theirs in zip(rounds[name], rounds[peer], strict=True)]
    return f"{statistics.median(each):.2f}" + (f" ({min(each):.2f}-{max(each):.2f})" if len(each) > 1 else "")


def share_of_limit(limits: dict[str, float], mode: str, test: str, speed: float) -> float:
    if test == "decode":
        return speed * limits["bytes_per_token"] / (limits["read_gbps"] * 1e9)
    if mode == "w8a8":
        return speed * limits["multiplies_per_token"] / (limits["byte_multiply_gps"] * 1e9)
    return speed * 2 * limits["multiplies_per_token"] / (limits["word_multiply_gps"] * 1e9)  # two limbs


def print_row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")


def limits_for(options: argparse.Namespace, model: Path) -> dict[str, float]:
    flags = [*engine_flags(options, model), "-p", 0, "-n", 1, "-r", 1]
    limits: dict[str, float] = json.loads(output_of([options.nofloat, "bench", *flags, "--limits", "--json"]))["limits"]
    return limits


def time_all(options: argparse.Namespace, model: Path) -> Rounds:
    peers = dict(zip(PEERS, (options.llama_bench, options.ik_bench), strict=True))
    contestants: dict[str, Callable[[], Speeds]] = {}
    for name, program in peers.items():
        if program:
            contestants[name] = partial(time_peer, program, options, model)
    for mode in options.modes:
        contestants[mode] = partial(time_mode, mode, options, model)
    return alternate(contestants, options.rounds)


def print_speeds(options: argparse.Namespace, model: Path, rounds: Rounds, machine: dict[str, float]) -> None:
    limits = limits_for(options, model) | machine
    for mode in options.modes:
        for test in rounds[mode][0]:
            speed = median(rounds, mode, test)
            ratios = (ratio(rounds, mode, peer, test) for peer in PEERS)
            share = f"{share_of_limit(limits, mode, test, speed):.0%}"
            print_row(
                model.stem, f"`{mode}` {test}", f"{speed:.0f}", f"{median(rounds, PEERS[0], test):.0f}", *ratios, share
            )


def cost_of(command: list[Any]) -> Speeds:
    """The wall time and the peak resident memory of a whole process."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen([str(word) for word in command], stdin=quiet, stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return {"ms": (time.perf_counter() - start) * 1000, "MiB": usage.ru_maxrss / 1024}


def compare_starts(options: argparse.Namespace, model: Path) -> None:
    """Times a short prompt, and weighs one that nearly fills the context."""
    cells = []
    for prompt, unit, count in ((START_PROMPT, "ms", 3 * options.rounds), (" the" * (START_CONTEXT - 16), "MiB", 1)):
        job = ["-p", prompt, "-n", 1, "-c", START_CONTEXT]
        ours = [options.nofloat, "run", *engine_flags(options, model), *job, "--mode", "w8a8"]
        theirs = [options.llama_bench.with_name("llama-completion"), "-m", model, "-t", options.threads, *job]
        theirs += ["-no-cnv", "--no-warmup"]
        rounds = alternate({"w8a8": partial(cost_of, ours), PEERS[0]: partial(cost_of, theirs)}, count)
        cells += [f"{median(rounds, name, unit):.0f}" for name in ("w8a8", PEERS[0])]
        cells.append(ratio(rounds, "w8a8", PEERS[0], unit))
    print_row(model.stem, *cells)


def time_peer_batch(options: argparse.Namespace, model: Path) -> Speeds:
    context = options.parallel * max(256, 2 * (options.depth + options.generated))  # it skips a test that does not fit
    flags = ["-c", context, "-npp", options.depth, "-ntg", options.generated, "-npl", options.parallel]
    program = options.llama_bench.with_name("llama-batched-bench")
    text = output_of([program, "-m", model, "-t", options.threads, *flags, "--output-format", "jsonl"])
    return {"decode": float(re.findall(r'"speed_tg": ([0-9.]+)', text)[0])}  # with no prompt, its line is not JSON


def time_batch(mode: str, sequences: int, options: argparse.Namespace, model: Path) -> Speeds:
    flags = [*engine_flags(options, model), *test_flags(options, 0), "-np", sequences, "--mode", mode, "--json"]
    return {"decode": json.loads(output_of([options.nofloat, "bench", *flags]))["decode_tps"]}


def compare_batches(options: argparse.Namespace, model: Path) -> None:
    """Times sequences that decode together, against one alone and against the peer's batch."""
    contestants: dict[str, Callable[[], Speeds]] = {PEERS[0]: partial(time_peer_batch, options, model)}
    for mode in options.modes:
        contestants[mode] = partial(time_batch, mode, options.parallel, options, model)
        contestants[f"{mode} alone"] = partial(time_batch, mode, 1, options, model)
    rounds = alternate(contestants, options.rounds)
    for mode in options.modes:
        cells = [f"{median(rounds, mode, 'decode'):.0f}"]
        for other in (f"{mode} alone", PEERS[0]):
            cells += [f"{median(rounds, other, 'decode'):.0f}", ratio(rounds, mode, other, "decode")]
        print_row(model.stem, f"`{mode}`", *cells)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("llama_bench", type=Path, help="llama.cpp's llama-bench")
    parser.add_argument("models", type=Path, nargs="+", help="GGUF files")
    parser.add_argument("--ik-bench", type=Path, help="ik_llama.cpp's llama-bench")
    parser.add_argument("--nofloat", type=Path, default=Path("build/nofloat"))
    parser.add_argument("--kernel", help="such as avx2, to match a peer that was built for it")
    parser.add_argument("--modes", type=lambda text: text.split(","), default=["w8a8", "lossless", "hybrid"])
    parser.add_argument("--start", action="store_true", help="compare start-up and memory, with llama-completion")
    parser.add_argument("--parallel", type=int, help="decode so many sequences together, with llama-batched-bench")
    for flag, default in (
        ("threads", 2),
        ("prompt", 512),
        ("generated", 64),
        ("depth", 0),
        ("rounds", 5),
        ("repetitions", 1),
    ):
        parser.add_argument(f"--{flag}", type=int, default=default, help=f"default: {default}")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.start:
        print_heading("File", "First token, ms", PEERS[0], "Ratio", "Peak memory, MiB", PEERS[0], "Ratio")
        for model in options.models:
            compare_starts(options, model)
        return
    if options.parallel:
        print_heading("File", "Mode", f"Tokens/s of {options.parallel}", "Of one", "Ratio", PEERS[0], "Ratio")
        for model in options.models:
            compare_batches(options, model)
        return
    largest = max(options.models, key=lambda model: model.stat().st_size)  # the least of it fits in the caches
    tries = [limits_for(options, largest)]
    timed = []
    for model in options.models:
        timed.append((model, time_all(options, model)))
        tries.append(limits_for(options, largest))  # a shared machine's limits drift, so keep the best
    machine = {name: max(each[name] for each in tries) for name in tries[0] if not name.endswith("per_token")}
    print(
        f"With {options.threads} threads this machine reads {machine['read_gbps']:.0f} GB/s, and does "
        f"{machine['byte_multiply_gps']:.0f} G 8-bit or "
        f"{machine['word_multiply_gps']:.0f} G 16-bit multiply-adds a second.\n"
    )
    print_heading("File", "Work", "Tokens/s", PEERS[0], *(f"Ratio to {peer}" for peer in PEERS), "Share of the limit")
    for model, rounds in timed:
        print_speeds(options, model, rounds, machine)


if __name__ == "__main__":
    main()
