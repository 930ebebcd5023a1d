"""Drives `nofloat serve` with the `openai` package and with plain sockets, on seeded models and loopback.

NOFLOAT=build/release/nofloat pytest gates/scripts/test_server.py
"""

import contextlib
import http.client
import json
import os
import random
import re
import shutil
import signal
import socket
import ssl
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import openai
import pydantic
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent

PROGRAM = os.environ.get("NOFLOAT", "nofloat")
NGINX = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
KEY = "key-for-tests"
PATIENCE = 120  # seconds, which only a fault makes a test wait
SHAPE = ["--layers=2", "--width=64", "--hidden=64", "--heads=2", "--head-size=32", "--vocabulary=300"]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{{ 'assistant:' if add_generation_prompt }}"
)
HELLO: Any = [{"role": "user", "content": "Hello"}]
ENDLESS = {"prompt": "a", "n": 128, "max_tokens": 2000, "ignore_eos": True, "stream": True}

Request = tuple[str, dict[str, Any]]


def exchange(connection: http.client.HTTPConnection, request: Request) -> tuple[int, bytes]:
    with contextlib.closing(connection):
        connection.request("POST", request[0], json.dumps(request[1]), {"Authorization": f"Bearer {KEY}"})
        response = connection.getresponse()
        return response.status, response.read()


@dataclass
class Server:
    process: subprocess.Popen[str]
    port: int

    def client(self, key: str = KEY) -> openai.OpenAI:
        direct = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(
            base_url=f"http://127.0.0.1:{self.port}/v1", api_key=key, max_retries=0, http_client=direct
        )

    def post(self, request: Request) -> tuple[int, bytes]:
        return exchange(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE), request)

    def send(self, body: object, length: int | None = None) -> socket.socket:
        """Starts a request for completions, which may state a length that it does not have."""
        text = json.dumps(body)
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        head = f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {KEY}\r\n"
        connection.sendall(f"{head}Content-Length: {length or len(text)}\r\n\r\n{text}".encode())
        return connection


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("server")
    seed = [PROGRAM, "seed", *SHAPE, "-o"]
    subprocess.run([*seed, path / "chat.gguf", "--kv-heads=1", "--context=2048"], check=True)
    (path / "chat.jinja").write_text(TEMPLATE)
    return path


@contextlib.contextmanager
def serving(folder: Path, *flags: str) -> Iterator[Server]:
    command = [PROGRAM, "serve", "--port=0", "-m", f"{folder}/chat.gguf", f"--chat-template-file={folder}/chat.jinja"]
    command += flags if "-t" in flags else ["-t", "1", *flags]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"NOFLOAT_API_KEY": KEY}
    ) as process:
        try:
            assert process.stdout
            yield Server(process, int(process.stdout.readline().rsplit(":", 1)[1]))
            process.terminate()
            assert process.wait(PATIENCE) in (0, -signal.SIGKILL)  # a sanitizer's report is another status
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(folder: Path) -> Iterator[Server]:
    with serving(folder) as running:
        yield running


@pytest.fixture(scope="module")
def client(server: Server) -> Iterator[openai.OpenAI]:
    with server.client() as opened:
        yield opened


# ---- The client's own calls ----


def test_chat_is_the_same_streamed_and_has_a_receipt_that_verifies(client: openai.OpenAI, folder: Path) -> None:
    fields: dict[str, Any] = {"model": "any", "messages": HELLO, "max_tokens": 12, "seed": 3}
    reply = client.chat.completions.create(**fields, extra_body={"receipt": True})
    chunks = list(client.chat.completions.create(**fields, stream=True, stream_options={"include_usage": True}))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1]) == reply.choices[0].message.content
    assert chunks[-1].usage == reply.usage
    (folder / "receipt.json").write_text(json.dumps(reply.choices[0].receipt))
    subprocess.run([PROGRAM, "verify", folder / "receipt.json", "-m", folder / "chat.gguf"], check=True)


def test_a_completion_has_the_digest_of_the_run_command(client: openai.OpenAI, folder: Path) -> None:
    flags = ["-p", "Once", "-n", "16", "--temp=0.7", "--top-k=0", "--top-p=0.9", "--min-p=0", "--json"]
    run = json.loads(subprocess.check_output([PROGRAM, "run", "-m", folder / "chat.gguf", *flags]))
    name = client.models.retrieve(client.models.list().data[0].id).id
    reply = client.completions.create(model=name, prompt="Once", temperature=0.7, top_p=0.9)
    assert (reply.id, reply.model, reply.choices[0].text) == ("cmpl-" + run["digest"][:32], name, run["text"])


def test_a_response_is_the_same_streamed(client: openai.OpenAI) -> None:
    fields: dict[str, Any] = {"model": "any", "input": "Hello", "instructions": "Be brief", "max_output_tokens": 9}
    response = client.responses.create(**fields)
    with client.responses.stream(**fields) as events:
        deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert "".join(deltas) == response.output_text != ""


def test_errors_are_the_clients_own_exceptions(server: Server, client: openai.OpenAI) -> None:
    with pytest.raises(openai.BadRequestError) as lacking:
        client.chat.completions.create(model="any", messages=HELLO, web_search_options={})
    assert (lacking.value.param, lacking.value.code) == ("web_search_options", "unsupported_parameter")
    with pytest.raises(openai.BadRequestError) as too_long:
        client.completions.create(model="any", prompt=[5] * 3000, stream=True)
    assert too_long.value.code == "context_length_exceeded"
    with pytest.raises(openai.AuthenticationError), server.client("wrong") as stranger:
        stranger.models.list()


# ---- The same bytes ----


def mixed_request(index: int) -> Request:
    draw = random.Random(index)
    text = draw.choice(["", "A start that others share. " * 3]) + f"Request {index % 50}"
    count = draw.randint(1, 12)
    body: dict[str, Any] = {"seed": index, "temperature": draw.choice([0, 0.7, 1]), "stream": draw.random() < 0.4}
    extras: list[dict[str, Any]] = [{}, {"top_p": 0.8}, {"stop": ["e", "th"]}, {"receipt": True}]
    body |= draw.choice(extras)
    chat = body | {"messages": [{"role": "user", "content": text}], "max_tokens": count}
    requests: list[Request] = [
        ("/v1/chat/completions", chat | {"n": draw.randint(1, 3), "stream_options": {"include_usage": True}}),
        ("/v1/completions", body | {"prompt": [text, [7, 8, index]], "max_tokens": count - 1, "echo": True}),
        ("/v1/responses", body | {"input": text, "max_output_tokens": count}),
    ]
    return requests[index % len(requests)]


REQUESTS = [mixed_request(index) for index in range(200)]


@pytest.fixture(scope="module")
def answers(folder: Path) -> list[tuple[int, bytes]]:
    with serving(folder, "-np", "1", "--draft=0") as alone:
        found = [alone.post(request) for request in REQUESTS]
    assert {status for status, _ in found} == {200}
    assert len(set(found)) > 180
    return found


def test_answers_have_the_published_types(answers: list[tuple[int, bytes]]) -> None:
    types: dict[str, tuple[Any, Any]] = {
        "/v1/chat/completions": (ChatCompletion, ChatCompletionChunk),
        "/v1/responses": (Response, ResponseStreamEvent),
        "/v1/completions": (Completion, None),
    }
    adapters = {path: [pydantic.TypeAdapter(kind) for kind in kinds] for path, kinds in types.items()}
    for (path, body), (_, answer) in zip(REQUESTS, answers, strict=True):
        streamed = body.get("stream", False)
        if path == "/v1/completions" and (streamed or "logprobs" in body):
            continue  # the type lacks the nulls that OpenAI itself sends: for an unfinished choice, and a first token
        documents = re.findall(rb"^data: (\{.*)$", answer, re.MULTILINE) if streamed else [answer]
        assert documents
        for document in documents:
            adapters[path][streamed].validate_json(document, strict=True)


def test_mixed_requests_give_the_same_bytes_under_any_load(folder: Path, answers: list[tuple[int, bytes]]) -> None:
    with serving(folder, "-np", "32", "-t", "2", "-b", "64") as server, ThreadPoolExecutor(32) as pool:
        assert list(pool.map(server.post, REQUESTS)) == answers
        order = random.Random(1).sample(range(len(REQUESTS)), len(REQUESTS))
        assert list(pool.map(server.post, [REQUESTS[index] for index in order])) == [answers[index] for index in order]
    with serving(folder) as server:
        for request, answer in zip(REQUESTS, answers, strict=True):
            assert [server.post(request), server.post(request)] == [
                answer,
                answer,
            ]  # the second finds its prompt cached


def nginx_configuration(folder: Path, port: int, replicas: list[Server]) -> str:
    """That of docs/server.md, with this test's addresses and files."""
    page = (Path(__file__).parents[2] / "docs/server.md").read_text()
    text = page.split("```nginx")[1].split("```")[0].replace("/etc/ssl", str(folder))
    ports = [port, *(replica.port for replica in replicas)]
    for documented, own in zip(["443", "10.0.0.1:8080", "10.0.0.2:8080"], ports, strict=True):
        text, count = re.subn(rf"(?<= ){documented}\b", f"127.0.0.1:{own}", text)
        assert count == 1
    assert len(re.findall(r"^ *(?:server [^{]|listen )", text, re.MULTILINE)) == len(ports)
    paths = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    return f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {paths} {text} }}"


@pytest.mark.skipif(NGINX is None, reason="nginx is not installed")
def test_replicas_behind_nginx_give_the_same_bytes_while_one_dies(
    folder: Path, answers: list[tuple[int, bytes]]
) -> None:
    certificate = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    subprocess.run([*certificate, "-keyout", "nofloat.key", "-out", "nofloat.crt"], cwd=folder, check=True)
    trust = ssl.create_default_context(cafile=folder / "nofloat.crt")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def post(request: Request) -> tuple[int, bytes]:
        return exchange(http.client.HTTPSConnection("127.0.0.1", port, timeout=PATIENCE, context=trust), request)

    with contextlib.ExitStack() as stack:
        fastest = stack.enter_context(serving(folder))
        portable = stack.enter_context(serving(folder, "--kernel=portable"))
        (folder / "nginx.conf").write_text(
            nginx_configuration(folder, port, [fastest, portable]).replace(
                "access_log off", "log_format peer $upstream_addr; access_log peers.log peer"
            )
        )
        nginx = stack.enter_context(subprocess.Popen([str(NGINX), "-p", folder, "-c", "nginx.conf", "-e", "nginx.log"]))
        stack.callback(nginx.kill)
        while not (folder / "nginx.pid").exists():  # it is written once the port is open
            assert nginx.poll() is None
            time.sleep(0.01)
        pool = stack.enter_context(ThreadPoolExecutor(8))
        assert list(pool.map(post, REQUESTS[:100])) == answers[:100]
        assert set((folder / "peers.log").read_text().split()) == {f"127.0.0.1:{s.port}" for s in (fastest, portable)}

        fastest.process.send_signal(signal.SIGSTOP)  # so that it dies with requests that it has not begun to answer
        later = [pool.submit(post, request) for request in REQUESTS[100:]]
        time.sleep(0.3)
        fastest.process.kill()
        assert [future.result() for future in later] == answers[100:]
        assert f"127.0.0.1:{fastest.port}, 127.0.0.1:{portable.port}" in (folder / "peers.log").read_text()


# ---- Clients that misbehave, and the process ----


def resources(server: Server) -> tuple[int, int]:
    """Resident KiB, and open descriptors."""
    process = Path(f"/proc/{server.process.pid}")
    return int(process.joinpath("status").read_text().split("VmRSS:")[1].split()[0]), len(list(process.glob("fd/*")))


def misbehave(server: Server, index: int) -> None:
    if index % 4 == 0:  # it leaves in mid-stream
        with server.send(ENDLESS) as connection:
            assert connection.recv(12) == b"HTTP/1.1 200"
    elif index % 4 == 1:  # it leaves before any answer
        server.send(ENDLESS | {"stream": False}).close()
    elif index % 4 == 2:
        with server.send("x" * 200_000, length=1 << 30) as connection:
            assert connection.recv(12) == b"HTTP/1.1 413"
    else:  # it leaves in mid-body
        server.send("x" * 200_000, length=1 << 20).close()


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="memory is read from /proc")
def test_a_soak_with_bad_clients_loses_no_reply_and_no_memory(folder: Path, answers: list[tuple[int, bytes]]) -> None:
    with serving(folder, "--timeout=2", "-c", "1024") as server, ThreadPoolExecutor(8) as pool:
        descriptors = resources(server)[1]
        stalled = []
        memory = []
        for _ in range(6):
            stalled += [server.send("x", length=100) for _ in range(4)]
            bad = [pool.submit(misbehave, server, index) for index in range(24)]
            assert list(pool.map(server.post, REQUESTS[:40])) == answers[:40]
            for future in bad:
                future.result()
            memory.append(resources(server)[0])
        for connection in stalled:
            with connection:
                assert connection.recv(12) == b"HTTP/1.1 408"
        deadline = time.monotonic() + PATIENCE
        while resources(server)[1] > descriptors:  # a request that still ran would hold its connection
            assert time.monotonic() < deadline
            time.sleep(0.02)
        print("resident KiB after each round:", memory)
        assert memory[-1] < memory[1] + 8192


def test_sigterm_lets_a_running_request_finish(folder: Path) -> None:
    with serving(folder) as server, server.send(ENDLESS | {"n": 2, "max_tokens": 400}) as connection:
        stream = connection.recv(12)
        server.process.terminate()
        while more := connection.recv(1 << 16):
            stream += more
        assert stream.count(b'"finish_reason": "length"') == 2
        assert stream.endswith(b"data: [DONE]\n\n\r\n0\r\n\r\n")
        assert server.process.wait(PATIENCE) == 0


def test_keys_come_from_a_file_as_people_save_it(folder: Path) -> None:
    (folder / "keys.txt").write_bytes(b"\xef\xbb\xbfone \r\n\r\n# old\r\ntwo")
    with serving(folder, f"--api-key-file={folder}/keys.txt") as server:
        for key in ("one", "two", "# old", KEY):
            refusal = contextlib.nullcontext() if key in ("one", "two") else pytest.raises(openai.AuthenticationError)
            with refusal, server.client(key) as client:
                assert client.models.list().data


def test_an_unsafe_start_is_refused_in_one_line(server: Server) -> None:
    environment = {name: value for name, value in os.environ.items() if name != "NOFLOAT_API_KEY"}
    for flags, complaint in [
        (["--port=0", "--host=0.0.0.0"], "needs an API key"),
        (["--port=0", "--api-key="], "holds no API key"),
        (["--port=0", "--allow-origin=*"], "takes an origin"),
        ([f"--port={server.port}"], "cannot listen on port"),
    ]:
        command = [PROGRAM, "serve", "-m", "missing.gguf", *flags]  # with no model, it could never listen
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert complaint in done.stderr
