#!/usr/bin/env python3
"""Times `nofloat embed` beside ONNX Runtime and llama.cpp on a file of lines, and prints a Markdown table.

The engines take turns, and each ratio is the median of the rounds' own. Errors come from `nofloat gate embeddings`,
against the lossless path on the F32 file. Run it with nothing else running.
"""

import argparse
import contextlib
import http.client
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from compare_speed import Speeds, alternate, median, output_of
from tokenizers import Tokenizer

BATCH_TOKENS = 512  # that ONNX Runtime gets in one call, in texts of about the same length


class Onnx:
    """A model that gives each token's output, with mean pooling. Its time leaves out loading and tokenizing."""

    def __init__(self, path: Path, threads: int, ids: list[list[int]]) -> None:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        settings.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(path, settings)
        self.ids = ids
        self.vectors: dict[int, Any] = {}
        self.batches: list[list[int]] = [[]]
        for index in sorted(range(len(ids)), key=lambda index: len(ids[index])):
            if self.batches[-1] and (len(self.batches[-1]) + 1) * len(ids[index]) > BATCH_TOKENS:
                self.batches.append([])
            self.batches[-1].append(index)

    def run(self) -> Speeds:
        start = time.perf_counter()
        for batch in self.batches:
            ids, mask, types = np.zeros((3, len(batch), len(self.ids[batch[-1]])), np.int64)
            for row, index in enumerate(batch):
                ids[row, : len(self.ids[index])] = self.ids[index]
                mask[row, : len(self.ids[index])] = 1
            outputs = self.session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": types})[0]
            for row, index in enumerate(batch):
                self.vectors[index] = outputs[row, : len(self.ids[index])].mean(0)
        return {"tokens": sum(map(len, self.ids)) / (time.perf_counter() - start)}


def time_nofloat(options: argparse.Namespace, model: Path, mode: str, tokens: int, output: Path) -> Speeds:
    """The whole process: loading, tokenizing and writing count."""
    flags = ["-m", model, "--mode", mode, "-t", options.threads, "--lines", options.lines, "-o", output]
    start = time.perf_counter()
    output_of([options.nofloat, "embed", *flags])
    return {"tokens": tokens / (time.perf_counter() - start)}


def time_llama(options: argparse.Namespace, length: int) -> Speeds:
    """One sequence of the texts' mean length, but at least 128 tokens, since short texts would share a batch."""
    flags = ["-m", options.q8_0, "-t", options.threads, "-p", max(length, 128), "-n", 0, "-embd", 1, "-r", 20]
    return {"tokens": json.loads(output_of([options.llama_bench, *flags, "-o", "json"]))[0]["avg_ts"]}


def llama_vectors(options: argparse.Namespace, ids: list[list[int]]) -> np.typing.NDArray[np.float32]:
    """From llama-server, on a free port of this machine."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = ["-m", options.q8_0, "-t", options.threads, "--embeddings", "--host", "127.0.0.1", "--port", port]
    with subprocess.Popen([options.llama_server, *map(str, flags)], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                connection = http.client.HTTPConnection("127.0.0.1", port)
                with contextlib.suppress(ConnectionRefusedError):
                    connection.request("POST", "/v1/embeddings", json.dumps({"input": ids}))
                    reply = connection.getresponse()
                    if reply.status == http.HTTPStatus.OK:
                        return np.array([row["embedding"] for row in json.load(reply)["data"]], np.float32)
                    if reply.status != http.HTTPStatus.SERVICE_UNAVAILABLE:  # which means that it is loading
                        sys.exit(f"llama-server failed: {reply.read().decode()}")
                time.sleep(0.2)
            sys.exit(f"llama-server ended with status {server.returncode}")
        finally:
            server.terminate()


def score(options: argparse.Namespace, vectors: Path) -> str:
    flags = ["-m", options.f32, "--lines", options.lines, "--vectors", vectors, "--json"]
    done = subprocess.run([options.nofloat, "gate", "embeddings", *flags], capture_output=True, text=True, check=False)
    if not done.stdout:
        sys.exit(done.stderr)
    report = json.loads(done.stdout)
    return f"{report['mean_error']:.1e} | {report['recall']:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("nofloat", "f32", "q8_0", "tokenizer", "lines"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--onnx", type=Path, action="append", default=[], help="an ONNX file; it may be repeated")
    parser.add_argument("--llama-bench", type=Path, help="for llama.cpp's speed")
    parser.add_argument("--llama-server", type=Path, help="for its error")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-errors", action="store_true", help="only time the engines")
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(options.tokenizer))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    ids = [tokenizer.encode(line).ids for line in options.lines.read_text(encoding="utf-8").rstrip("\n").split("\n")]
    tokens = sum(map(len, ids))
    with tempfile.TemporaryDirectory() as folder:
        engines: dict[str, Callable[[], Speeds]] = {}
        outputs: dict[str, Path] = {}
        for name, model, mode in (("w8a8", options.q8_0, "w8a8"), ("lossless", options.f32, "lossless")):
            outputs[name] = Path(folder, f"{name}.npy")
            engines[name] = partial(time_nofloat, options, model, mode, tokens, outputs[name])
        peers = {path.name: Onnx(path, options.threads, ids) for path in options.onnx}
        engines.update({name: peer.run for name, peer in peers.items()})
        if options.llama_bench:
            engines["llama.cpp"] = partial(time_llama, options, tokens // len(ids))
        rounds = alternate(engines, options.rounds)
        for name, peer in peers.items():
            outputs[name] = Path(folder, f"{name}.npy")
            np.save(outputs[name], np.stack([peer.vectors[index] for index in range(len(ids))]))
        if options.llama_server and not options.no_errors:
            outputs["llama.cpp"] = Path(folder, "llama.npy")
            np.save(outputs["llama.cpp"], llama_vectors(options, ids))

        print(f"{len(ids)} texts of {tokens / len(ids):.0f} tokens on average, on {options.threads} threads\n")
        print("| Engine | Tokens/s | Speed of `w8a8` over it | 1 - cosine | Recall |\n|---|---|---|---|---|")
        for name in engines:
            pairs = zip(rounds["w8a8"], rounds[name], strict=True)
            ratio = statistics.median(ours["tokens"] / theirs["tokens"] for ours, theirs in pairs)
            scores = score(options, outputs[name]) if name in outputs and not options.no_errors else " | "
            print(f"| {name} | {median(rounds, name, 'tokens'):,.0f} | {ratio:.2f} | {scores} |")


if __name__ == "__main__":
    main()
