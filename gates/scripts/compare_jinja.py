"""Compares nofloat's chat templates with Jinja2's, under the settings that transformers gives it.

    python3 gates/scripts/compare_jinja.py build/release/nofloat FOLDER

Each *.jinja in the folder lays out each of a set of conversations. The two texts must be equal, or both programs must
refuse. The status is 0 if all agree, 1 if any differs, and 77 if the folder holds no template.
"""

import argparse
import copy
import datetime
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.parser
import jinja2.sandbox

Object = dict[str, Any]

SKIPPED = 77
SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
CONTINUE_TAG = "CONTINUE_FINAL_MESSAGE_TAG "

WEATHER = {
    "name": "get_weather",
    "description": 'Tells the weather <now> & "later", in °C.\nIt\'s quick.',
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "A city, such as Zürich"},
            "unit": {"type": "string", "enum": ["celsius", "fahrenheit"], "default": "celsius"},
            "days": {"type": "integer", "description": "How many", "minimum": 1, "maximum": 2**64 - 1},
        },
        "required": ["city"],
    },
}
PLAN = {
    "name": "plan",
    "description": "Plans a trip",
    "parameters": {
        "type": "object",
        "properties": {
            "stops": {"type": "array", "description": "In order", "items": {"type": "string"}},
            "budget": {"type": "number", "description": "In euros", "multipleOf": 0.05, "exclusiveMinimum": 1e-07},
            "party": {
                "type": "object",
                "description": "Who goes",
                "properties": {
                    "pets": {"type": "boolean", "description": "Any?"},
                    "note": {"type": ["string", "null"]},
                },
                "required": ["pets"],
                "additionalProperties": False,
            },
            "when": {"description": "A day", "anyOf": [{"type": "string"}, {"type": "null"}]},
        },
        "required": [],
    },
}


def say(role: str, content: str, **fields: object) -> Object:
    return {"role": role, "content": content, **fields}


def call(identifier: str, name: str, **arguments: object) -> Object:
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def conversations() -> dict[str, Object]:
    system, question, more = say("system", " Be brief.\n"), say("user", "Is it warm?"), say("user", "And tomorrow?")
    answer = say("assistant", "Yes, 21.5 degrees. ")
    odd = say("user", "\u00a0 Él dijo: “привет”, 你好 🙂\t\\n {{ 1 }} <b>&'\"\r\n\n")
    first = call("call00001", "get_weather", city="Zürich", days=2)
    second = call("call00002", "plan", stops=["a", "b's"], budget=99.5, party={"pets": True, "note": None})
    results = [
        say("tool", '{"degrees": 21.5}', name="get_weather", tool_call_id="call00001"),
        say("tool", "Booked.", name="plan", tool_call_id="call00002"),
    ]
    one_call = say("assistant", "", tool_calls=[first])
    two_calls = say("assistant", "Looking.", reasoning_content="I need both.", tool_calls=[first, second])
    tools = [{"type": "function", "function": function} for function in (WEATHER, PLAN)]
    return {
        "one message": {"messages": [question]},
        "system": {"messages": [system, question]},
        "odd text": {"messages": [odd, say("assistant", odd["content"]), say("user", "")]},
        "long": {"messages": [system, *[question, answer] * 4, more]},
        "out of turn": {"messages": [question, more, answer, system, question]},
        "closed": {"messages": [system, question, answer], "add_generation_prompt": False},
        "continued": {"messages": [question, say("assistant", "My pick is ")], "continue_final_message": True},
        "inline reasoning": {"messages": [question, say("assistant", "<think>\nHm.\n</think>\n\nYes."), more]},
        "reasoning": {
            "messages": [question, say("assistant", "Yes.", reasoning_content="Hm."), more],
            "chat_template_kwargs": {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"},
        },
        "no reasoning": {"messages": [question], "chat_template_kwargs": {"enable_thinking": False}},
        "documents": {"messages": [question], "chat_template_kwargs": {"documents": [{"title": "A", "text": "B"}]}},
        "one tool": {"messages": [question], "tools": tools[:1]},
        "two tools": {"messages": [system, question], "tools": tools},
        "one call": {"messages": [question, one_call, results[0]], "tools": tools[:1]},
        "two calls": {"messages": [system, question, two_calls, *results, answer, more], "tools": tools},
    }


class Generation(jinja2.ext.Extension):  # type: ignore[misc]
    """The tag with which a template shows the assistant's part, for training. It changes no text."""

    tags = {"generation"}

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def make_environment() -> jinja2.Environment:
    def refuse(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    def to_json(
        value: object,
        ensure_ascii: bool = False,
        indent: int | str | None = None,
        separators: tuple[str, str] | None = None,
        sort_keys: bool = False,
    ) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = to_json
    environment.globals.update(raise_exception=refuse, strftime_now=datetime.date(2024, 7, 26).strftime)
    return environment


def render(template: jinja2.Template, request: Object) -> str:
    messages = copy.deepcopy(request["messages"])
    for message in messages:
        if "reasoning_content" in message:
            message["thinking"] = message["reasoning_content"]
    continues = request.get("continue_final_message", False)
    if continues:
        messages[-1]["content"] += CONTINUE_TAG
    text: str = template.render(
        {"documents": None, **SPECIAL_TOKENS, **request.get("chat_template_kwargs", {})},
        messages=messages,
        tools=request.get("tools"),
        add_generation_prompt=request.get("add_generation_prompt", not continues),
    )
    if not continues:
        return text
    end = text.rindex(CONTINUE_TAG.strip())
    return text[:end] if text.startswith(CONTINUE_TAG, end) else text[:end].rstrip()


def byte_vocabulary() -> bytes:
    """A GGUF file with a token for each byte, so that the ids spell the text."""

    def string(text: str) -> bytes:
        return struct.pack("<Q", len(text.encode())) + text.encode()

    def strings(texts: list[str]) -> bytes:
        return struct.pack("<IIQ", 9, 8, len(texts)) + b"".join(map(string, texts))

    hidden = [*range(33), *range(127, 161), 173]  # byte-level BPE spells these from U+0100 on
    tokens = [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]
    keys = {
        "model": struct.pack("<I", 8) + string("gpt2"),
        "pre": struct.pack("<I", 8) + string("gpt-2"),
        "tokens": strings([*tokens, *SPECIAL_TOKENS.values(), "ab"]),
        "token_type": struct.pack("<IIQ259i", 9, 5, 259, *[1] * 256, 3, 3, 1),
        "merges": strings(["a b"]),
        "bos_token_id": struct.pack("<II", 4, 256),
        "eos_token_id": struct.pack("<II", 4, 257),
    }
    entries = b"".join(string("tokenizer.ggml." + key) + value for key, value in keys.items())
    return b"GGUF" + struct.pack("<IQQ", 3, 0, len(keys)) + entries


def compare(command: list[str], path: Path, environment: jinja2.Environment) -> list[str]:
    """For each conversation: "equal", "refused", or what differs."""
    verdicts = []
    template = None
    for name, request in conversations().items():
        try:
            template = template or environment.from_string(path.read_text(encoding="utf-8"))
            expected, refusal = render(template, request), ""
        except Exception as error:
            expected, refusal = None, repr(error)
        ours = subprocess.run([*command, str(path)], input=json.dumps(request).encode(), capture_output=True)
        text = json.loads(ours.stdout)["text"] if ours.returncode == 0 else None
        if text == expected and ours.returncode in (0, 2):
            verdicts.append("refused" if text is None else "equal")
        elif text is None or expected is None:
            verdicts.append(f"{path.name}, {name}: only one refuses: {refusal or ours.stderr.decode().strip()}")
        else:
            at = next(i for i in range(len(text) + 1) if text[i : i + 1] != expected[i : i + 1])
            verdicts.append(f"{path.name}, {name}: at {at}, {text[at : at + 60]!r} for {expected[at : at + 60]!r}")
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.jinja"))
    if not paths:
        print(f"skipped: {arguments.folder} holds no template")
        return SKIPPED
    environment = make_environment()
    with tempfile.TemporaryDirectory() as scratch:
        vocabulary = Path(scratch, "bytes.gguf")
        vocabulary.write_bytes(byte_vocabulary())
        command = [arguments.program, "tokenize", "-m", str(vocabulary), "-t", "1", "--messages", "-"]
        command += ["--decode", "--special", "--json", "--chat-template-file"]
        verdicts = [verdict for path in paths for verdict in compare(command, path, environment)]
    differences = [verdict for verdict in verdicts if verdict not in ("equal", "refused")]
    print(*differences, sep="\n")
    equal, refused = verdicts.count("equal"), verdicts.count("refused")
    print(f"{len(paths)} templates: {equal} texts are equal, both refuse {refused}, and {len(differences)} differ")
    return 1 if differences or equal == 0 else 0


if __name__ == "__main__":
    sys.exit(main())
