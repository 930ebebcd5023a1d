#!/usr/bin/env python3
"""Times `nofloat serve` beside llama-server over HTTP, on the same file and threads, and prints a Markdown table.

The servers take turns, and each figure is a median. Every round has new prompts. Run it with nothing else running.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import random
import re
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from served import PATIENCE, served

CLIENTS = 8
LONG_PROMPT = 4000  # tokens
CHAT = "/v1/chat/completions"
# The two servers' defaults differ.
SAMPLER = {"temperature": 0.7, "top_k": 40, "top_p": 0.95, "min_p": 0, "seed": 1, "ignore_eos": True}
TOPICS = ["tides", "bees", "glass", "bridges", "chess", "bread", "volcanoes", "radio", "rivers", "clocks", "owls"]


def connect(port: int) -> contextlib.closing[http.client.HTTPConnection]:
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE))


def ask(connection: http.client.HTTPConnection, path: str, body: dict[str, Any]) -> http.client.HTTPResponse:
    connection.request("POST", path, json.dumps(SAMPLER | body).encode(), {"Content-Type": "application/json"})
    response = connection.getresponse()
    if response.status != 200:
        raise RuntimeError(response.read())
    return response


def post(port: int, path: str, body: dict[str, Any]) -> dict[str, Any]:
    with connect(port) as connection:
        return dict(json.load(ask(connection, path, body)))


def arrivals(port: int, body: dict[str, Any]) -> Iterator[float]:
    """The time at which each piece of a streamed reply's text comes."""
    with connect(port) as connection:
        for line in ask(connection, CHAT, body | {"stream": True}):
            if line.startswith(b"data: {") and json.loads(line[6:])["choices"][0]["delta"].get("content"):
                yield time.perf_counter()


def user(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def essay(draw: random.Random) -> list[dict[str, str]]:
    return [user("Write a long essay on {}, and on what they teach us about {}.".format(*draw.sample(TOPICS, 2)))]


def total_speed(port: int, draw: random.Random) -> float:
    bodies = [{"messages": essay(draw), "max_tokens": 128} for _ in range(CLIENTS)]
    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        tokens = sum(pool.map(lambda body: post(port, CHAT, body)["usage"]["completion_tokens"], bodies))
    return float(tokens / (time.perf_counter() - start))


def second_turn(port: int, draw: random.Random) -> float:
    messages = essay(draw)
    reply = post(port, CHAT, {"messages": messages, "max_tokens": 100})["choices"][0]["message"]["content"]
    question = f"Thank you. Now say in one sentence how all of this bears on {draw.choice(TOPICS)}."
    messages += [{"role": "assistant", "content": reply}, user(question)]
    start = time.perf_counter()
    return 1000 * (min(arrivals(port, {"messages": messages, "max_tokens": 4})) - start)


def longest_pause(port: int, draw: random.Random) -> float:
    prompt = {"prompt": [draw.randrange(500, 20000) for _ in range(LONG_PROMPT)], "max_tokens": 1}
    stream = arrivals(port, {"messages": essay(draw), "max_tokens": 2000})
    times = list(itertools.islice(stream, 5))
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(post, port, "/v1/completions", prompt)
        while not reading.done():
            times.append(next(stream))
        reading.result()
    return 1000 * max(after - before for before, after in itertools.pairwise(times))


def added_time(port: int, draw: random.Random) -> float:
    """A chat request's time at the client, less the engine's, which only nofloat's header gives."""
    body = {"messages": essay(draw), "max_tokens": 1}
    added = []
    with connect(port) as connection:
        for _ in range(30):
            start = time.perf_counter()
            response = ask(connection, CHAT, body)
            response.read()
            elapsed = 1000 * (time.perf_counter() - start)
            added.append(elapsed - sum(map(float, re.findall(r"dur=([\d.]+)", response.headers["Server-Timing"]))))
    return statistics.median(added)


MEASURES: dict[str, tuple[str, Callable[[int, random.Random], float]]] = {
    "total": (f"Tokens a second, for {CLIENTS} clients together", total_speed),
    "turn": ("Milliseconds to a second turn's first token", second_turn),
    "pause": (f"Longest pause of a stream beside a prompt of {LONG_PROMPT:,} tokens, in milliseconds", longest_pause),
    "added": ("Milliseconds that the server adds to a request", added_time),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nofloat")
    parser.add_argument("model", help="a chat model's GGUF file")
    parser.add_argument("--llama-server", help="the peer's program")
    parser.add_argument("--mode", default="w8a8")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    options = parser.parse_args()

    shared = ["-m", options.model, "-t", options.threads, "-np", CLIENTS]
    commands = {"nofloat": [options.nofloat, "serve", *shared, "--mode", options.mode]}
    if options.llama_server:
        commands["llama-server"] = [options.llama_server, *shared, "-c", 8192, "--kv-unified", "--log-disable"]
    with contextlib.ExitStack() as stack:
        ports = {name: stack.enter_context(served(command)) for name, command in commands.items()}
        for port in ports.values():
            post(port, CHAT, {"messages": [user("Hello")], "max_tokens": 4})
        print("| |", " | ".join(ports), "|\n|---" + "|---" * len(ports) + "|")
        for key in options.measures:
            title, measure = MEASURES[key]
            figures: dict[str, list[float]] = {name: [] for name in ports}
            for seed, name in itertools.product(range(options.rounds), ["nofloat"] if key == "added" else ports):
                figures[name].append(measure(ports[name], random.Random(f"{key} {seed}")))
            cells = [
                f"{statistics.median(own):.4g} ({min(own):.4g} to {max(own):.4g})" if own else ""
                for own in figures.values()
            ]
            print("|", " | ".join([title, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
