"""Drives `nofloat serve` with the `openai` package and with plain sockets, on seeded models and loopback.

NOFLOAT=build/nofloat pytest gates/scripts/test_server.py
"""

import base64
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
import struct
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import openai
import pydantic
import pytest
from openai.types import Completion, CreateEmbeddingResponse
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from served import free_port

PROGRAM = os.environ.get("NOFLOAT", "nofloat")
NGINX = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
KEY = "key-for-tests"
PATIENCE = 120  # seconds, which only a fault makes a test wait
SOAK_PHASES = int(os.environ.get("NOFLOAT_SOAK_PHASES", "3"))
SHAPE = ["--layers=2", "--width=64", "--hidden=64", "--heads=2", "--head-size=32", "--vocabulary=300"]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}{{ 'assistant:' if add_generation_prompt }}"
)
HELLO: Any = [{"role": "user", "content": "Hello"}]
ENDLESS = {"prompt": "a", "n": 128, "max_tokens": 2000, "ignore_eos": True, "stream": True}
# Its 10 MB are more than a connection's buffers hold.
WORDY = {"prompt": [7] * 900, "n": 16, "max_tokens": 0, "echo": True, "logprobs": 20, "stream": True}


class Weather(pydantic.BaseModel):
    city: Literal["Oslo", "São Paulo"]
    days: int = pydantic.Field(ge=1, le=9)
    metric: bool


TOOL = openai.pydantic_function_tool(Weather, name="weather", description="The forecast")
FLAT_TOOL: Any = {"type": "function", **TOOL["function"]}  # as Responses has it
FORMAT = {"type": "json_schema", "json_schema": {"name": "weather", "schema": Weather.model_json_schema()}}

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # as the package calls Completions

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
    subprocess.run([*seed, path / "embed.gguf", "--arch=bert", "--kv-heads=2", "--context=256"], check=True)
    subprocess.run(
        [*seed, path / "rank.gguf", "--arch=bert", "--kv-heads=2", "--context=256", "--pooling=rank"], check=True
    )
    (path / "chat.jinja").write_text(TEMPLATE)
    return path


@contextlib.contextmanager
def serving(folder: Path, *flags: str) -> Iterator[Server]:
    command = [PROGRAM, "serve", "--port=0", "-m", f"{folder}/chat.gguf", f"--chat-template-file={folder}/chat.jinja"]
    command += [f"--model-embed={folder}/embed.gguf", f"--model-rerank={folder}/rank.gguf"]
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
    fields |= {"response_format": FORMAT, "logit_bias": {"70": 3.5}, "presence_penalty": 1, "frequency_penalty": -0.5}
    reply = client.chat.completions.create(**fields, extra_body={"receipt": True})
    chunks = list(client.chat.completions.create(**fields, stream=True, stream_options={"include_usage": True}))
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1]) == reply.choices[0].message.content
    assert chunks[-1].usage == reply.usage
    (folder / "receipt.json").write_text(json.dumps(reply.choices[0].to_dict()["receipt"]))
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


def test_parse_gives_a_pydantic_model(client: openai.OpenAI) -> None:
    chat = client.chat.completions.parse(model="any", messages=HELLO, response_format=Weather)
    response = client.responses.parse(model="any", input="Hello", text_format=Weather)
    assert isinstance(response.output_parsed, Weather)
    assert chat.choices[0].message.parsed == response.output_parsed
    with pytest.raises(openai.LengthFinishReasonError):
        client.chat.completions.parse(model="any", messages=HELLO, response_format=Weather, max_tokens=3)


def test_a_tool_round_trip_is_the_same_streamed_and_through_responses(client: openai.OpenAI) -> None:
    shared: dict[str, Any] = {"model": "any", "tools": [TOOL], "tool_choice": "required", "parallel_tool_calls": False}
    asking = client.chat.completions.parse(**shared, messages=HELLO).choices[0]
    assert asking.finish_reason == "tool_calls" and asking.message.tool_calls
    (call,) = asking.message.tool_calls
    assert call.function.name == "weather" and isinstance(call.function.parsed_arguments, Weather)
    with client.chat.completions.stream(**shared, messages=HELLO) as stream:
        (streamed,) = stream.get_final_completion().choices[0].message.tool_calls or []
    assert (streamed.id, streamed.function.arguments) == (call.id, call.function.arguments)
    shared["tools"] = [FLAT_TOOL]
    with client.responses.stream(**shared, input="Hello") as events:
        (item,) = events.get_final_response().output
    assert item.type == "function_call" and item.arguments == call.function.arguments

    def chat_digest(result: str) -> str:
        messages: list[Any] = [*HELLO, asking.message, {"role": "tool", "tool_call_id": call.id, "content": result}]
        reply = client.chat.completions.create(model="any", messages=messages, tools=[TOOL], max_tokens=4)
        return str(reply.choices[0].to_dict()["digest"])

    items: list[Any] = [*HELLO, item, {"type": "function_call_output", "call_id": item.call_id, "output": "Rain"}]
    answer = client.responses.create(model="any", input=items, tools=[FLAT_TOOL], max_output_tokens=4)
    assert answer.to_dict()["digest"] == chat_digest("Rain") != chat_digest("Snow")


def test_log_probabilities_are_those_of_the_score_command(client: openai.OpenAI, folder: Path) -> None:
    flags = ["--ids=5,6", "--continuation-ids=7,8,9", "--json"]
    (score,) = json.loads(subprocess.check_output([PROGRAM, "score", "-m", folder / "chat.gguf", *flags]))["scores"]
    echo = client.completions.create(model="any", prompt=[5, 6, 7, 8, 9], max_tokens=0, echo=True, logprobs=1)
    assert echo.choices[0].logprobs and echo.choices[0].logprobs.token_logprobs
    assert sum(echo.choices[0].logprobs.token_logprobs[2:]) == pytest.approx(score["logprob"], abs=1e-8)

    fields: dict[str, Any] = {"model": "any", "messages": HELLO, "max_tokens": 20, "logprobs": True, "top_logprobs": 3}
    whole = client.chat.completions.create(**fields).choices[0].logprobs
    parts = [chunk.choices[0].logprobs for chunk in client.chat.completions.create(**fields, stream=True)]
    assert whole and whole.content and {len(entry.top_logprobs) for entry in whole.content} == {3}
    assert [entry for part in parts if part for entry in part.content or []] == whole.content


def test_embeddings_and_ranks_are_those_of_the_commands(server: Server, client: openai.OpenAI, folder: Path) -> None:
    texts = [f"Text {number} " * (1 + number % 9) for number in range(40)]  # for several passes
    flags = [word for text in texts for word in ("-p", text)]
    embed = json.loads(subprocess.check_output([PROGRAM, "embed", "-m", folder / "embed.gguf", *flags, "--json"]))
    as_digits = client.embeddings.create(model="any", input=texts, encoding_format="float")
    assert [item.embedding for item in as_digits.data] == embed["embeddings"]
    assert as_digits.usage.total_tokens == sum(embed["tokens"])
    as_bytes = client.embeddings.create(model="any", input=texts)  # the package asks for base64
    for item, digits in zip(as_bytes.data, embed["embeddings"], strict=True):
        assert struct.pack("64f", *item.embedding) == struct.pack("64f", *digits)
    for dimensions in (1, 2, 3):  # each kind of padding
        request = {"input": "a", "dimensions": dimensions, "encoding_format": "base64"}
        text = json.loads(server.post(("/v1/embeddings", request))[1])["data"][0]["embedding"]
        vector = struct.unpack(f"<{dimensions}f", base64.b64decode(text, validate=True))
        assert sum(value**2 for value in vector) == pytest.approx(1)

    flags = ["-p", "Which?", "--top-n=5", "--json", *(f"--document={text}" for text in texts)]
    rank = json.loads(subprocess.check_output([PROGRAM, "rerank", "-m", folder / "rank.gguf", *flags]))
    ranked = json.loads(server.post(("/v1/rerank", {"query": "Which?", "documents": texts, "top_n": 5}))[1])
    found = [(result["index"], result["logit"]) for result in ranked["results"]]
    assert found == [(index, rank["scores"][index]) for index in rank["order"]]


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
    extras += [{"logit_bias": {"70": 4, "71": -100}}, {"presence_penalty": 1.5, "frequency_penalty": 0.5}]
    body |= draw.choice(extras)
    chat = body | {"messages": [{"role": "user", "content": text}], "max_tokens": count}
    forced = {"tool_choice": "required", "parallel_tool_calls": False}
    least = int("receipt" in body)  # tokens
    requests: list[Request] = [
        ("/v1/chat/completions", chat | {"n": draw.randint(1, 3), "stream_options": {"include_usage": True}}),
        (
            "/v1/completions",
            body | {"prompt": [text, [7, 8, index]], "max_tokens": max(count - 1, least), "echo": True},
        ),
        ("/v1/responses", body | {"input": text, "max_output_tokens": count, "top_logprobs": index % 3}),
        ("/v1/chat/completions", chat | {"response_format": FORMAT, "logprobs": True, "max_tokens": 6 * count}),
        (
            "/v1/completions",
            body | {"prompt": text, "max_tokens": least + count % 3, "echo": True, "logprobs": index % 4},
        ),
        ("/v1/chat/completions", chat | forced | {"tools": [TOOL], "max_tokens": 120}),
        ("/v1/responses", body | forced | {"input": text, "tools": [FLAT_TOOL]}),
        ("/v1/embeddings", {"input": [text, f"Number {index}"]}),
        ("/v1/rerank", {"query": f"Number {index}", "documents": [text, "Another"]}),
    ]
    return requests[index % len(requests)]


REQUESTS = [mixed_request(index) for index in range(200)]


@pytest.fixture(scope="module")
def answers(folder: Path) -> list[tuple[int, bytes]]:
    with serving(folder, "-np", "1", "--draft=0", "--cache-ram=0") as alone:
        found = [alone.post(request) for request in REQUESTS]
    assert {status for status, _ in found} == {200}
    assert len(set(found)) > 180
    return found


def test_answers_have_the_published_types(answers: list[tuple[int, bytes]]) -> None:
    types: dict[str, tuple[Any, Any]] = {
        "/v1/chat/completions": (ChatCompletion, ChatCompletionChunk),
        "/v1/responses": (Response, ResponseStreamEvent),
        "/v1/completions": (Completion, None),
        "/v1/embeddings": (CreateEmbeddingResponse, None),
    }
    adapters = {path: [pydantic.TypeAdapter(kind) for kind in kinds] for path, kinds in types.items()}
    for (path, body), (_, answer) in zip(REQUESTS, answers, strict=True):
        streamed = body.get("stream", False)
        if path == "/v1/rerank":
            continue  # it is not OpenAI's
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
            assert [server.post(request), server.post(request)] == [answer] * 2  # the second finds its prompt cached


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
    log = "log_format peer $upstream_addr; access_log peers.log peer;"
    return f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ {log} {paths} {text} }}"


@pytest.mark.skipif(NGINX is None, reason="nginx is not installed")
def test_replicas_behind_nginx_give_the_same_bytes_while_one_dies(
    folder: Path, answers: list[tuple[int, bytes]]
) -> None:
    certificate = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"]
    certificate += ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*certificate, "-keyout", "nofloat.key", "-out", "nofloat.crt"], cwd=folder, check=True)
    trust = ssl.create_default_context(cafile=folder / "nofloat.crt")
    port = free_port()

    def post(request: Request) -> tuple[int, bytes]:
        return exchange(http.client.HTTPSConnection("127.0.0.1", port, timeout=PATIENCE, context=trust), request)

    with contextlib.ExitStack() as stack:
        fastest = stack.enter_context(serving(folder))
        portable = stack.enter_context(serving(folder, "--kernel=portable"))
        (folder / "nginx.conf").write_text(nginx_configuration(folder, port, [fastest, portable]))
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


def soak(server: Server, pool: ThreadPoolExecutor, answers: list[tuple[int, bytes]]) -> int:
    """Returns the resident KiB once every bad client is gone. Before that, it depends on how many have timed out."""
    descriptors = resources(server)[1]
    stalled = []
    deaf = []
    for _ in range(4):
        stalled += [server.send("x", length=100) for _ in range(4)]
        deaf.append(server.send(WORDY))
        bad = [pool.submit(misbehave, server, index) for index in range(24)]
        assert list(pool.map(server.post, REQUESTS[:40])) == answers[:40]
        for future in bad:
            future.result()
    for connection in stalled:
        with connection:
            assert connection.recv(12) == b"HTTP/1.1 408"
    deadline = time.monotonic() + PATIENCE
    while resources(server)[1] > descriptors:  # a request that still ran would hold its connection
        assert time.monotonic() < deadline
        time.sleep(0.02)
    for connection in deaf:
        with connection, connection.makefile("rb") as stream:
            assert b"[DONE]" not in stream.read()  # the server has given up on it
    return resources(server)[0]


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="memory is read from /proc")
def test_a_soak_with_bad_clients_loses_no_reply_and_no_memory(folder: Path, answers: list[tuple[int, bytes]]) -> None:
    with serving(folder, "--timeout=2", "--cache-ram=1", "-c", "1024") as server, ThreadPoolExecutor(8) as pool:
        first, *_, last = memory = [soak(server, pool, answers) for _ in range(SOAK_PHASES)]
        print("resident KiB after each phase:", memory)
        assert last < first + 4096  # the first fills the caches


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
