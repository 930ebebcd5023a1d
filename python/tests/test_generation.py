"""Generation, chat and scoring give what the program gives."""

import json
import math
import pickle
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy
import pydantic
import pytest

import nofloat

Program = Callable[..., Any]
PROMPT = "il était une fois"
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
TOOL = {"type": "function", "function": {"name": "confirm", "parameters": SCHEMA}}
CONVERSATION = [{"role": "system", "content": "be brief"}, {"role": "user", "content": PROMPT}]

# Each changes the reply, so an option that was dropped would show.
OPTIONS: list[tuple[nofloat.Options, str]] = [
    ({"temperature": 0.8}, "--temp 0.8"),
    ({"temperature": 2, "seed": 2**64 - 1}, f"--temp 2 -s {2**64 - 1}"),
    ({"temperature": 5, "top_k": 3}, "--temp 5 --top-k 3"),
    ({"temperature": 5, "top_p": 0.5, "min_p": 1e-5}, "--temp 5 --top-p 0.5 --min-p 0.00001"),
    ({"repeat_penalty": 2, "repeat_last_n": 4}, "--repeat-penalty 2 --repeat-last-n 4"),
    ({"presence_penalty": 1.5, "frequency_penalty": 0.5}, "--presence-penalty 1.5 --frequency-penalty 0.5"),
    ({"logit_bias": {300: 100, 301: 200}}, "-l 300+100 -l 301+200"),
    ({"logit_bias": {300: 100, 301: 200}, "stop_ids": [301]}, "-l 300+100 -l 301+200 --stop-ids 301"),
    ({"logit_bias": {260: 100}, "stop": "aaa"}, "-l 260+100 --stop aaa"),
    ({"choices": ["yes", "no"]}, "--choice yes --choice no"),
    ({"grammar": 'root ::= [0-9]{3} "é"'}, "--grammar 'root ::= [0-9]{3} \"é\"'"),
    ({"schema": SCHEMA}, f"--json-schema '{json.dumps(SCHEMA)}'"),
]


def essence(completion: nofloat.Completion) -> dict[str, object]:
    return {name: getattr(completion, name) for name in ("text", "ids", "digest", "prompt_ids", "stop_reason")}


@pytest.mark.parametrize(("options", "flags"), OPTIONS, ids=[flags for _, flags in OPTIONS])
def test_each_option_is_its_flag(model: nofloat.Model, program: Program, options: nofloat.Options, flags: str) -> None:
    limited: nofloat.Options = {"max_tokens": 40, **options}
    result = model.generate(PROMPT, **limited)
    printed = program("run", "-m", "decoder.gguf", "-p", PROMPT, "-n", "40", *shlex.split(flags))
    assert essence(result).items() <= printed.items()
    assert result != model.generate(PROMPT, max_tokens=40)

    stream = model.stream(PROMPT, **limited)
    assert "".join(stream) == result.text
    assert stream.result() == result


@pytest.mark.parametrize("mode", ["lossless", "w8a8", "hybrid"])
def test_each_mode_is_the_programs(folder: Path, program: Program, mode: Literal["lossless", "w8a8", "hybrid"]) -> None:
    path = folder / "decoder.gguf"
    result = nofloat.Model(path, mode=mode, kernel="portable", batch_size=3, model_draft=path).generate(PROMPT)
    assert essence(result).items() <= program("run", "-m", path, "-p", PROMPT, "--mode", mode).items()


def test_ids_serve_as_a_prompt_in_any_container(model: nofloat.Model) -> None:
    result = model.generate(PROMPT, max_tokens=5)
    containers: list[Any] = [result.prompt_ids, tuple(result.prompt_ids), numpy.array(result.prompt_ids)]
    assert [model.generate(ids, max_tokens=5) for ids in containers] == [result] * 3
    assert pickle.loads(pickle.dumps(result)) == result


def test_no_limit_fills_the_context(folder: Path) -> None:
    result = nofloat.Model(folder / "decoder.gguf", ctx_size=300).generate([1], max_tokens=None, ignore_eos=True)
    assert (result.stop_reason, len(result.ids)) == ("context_full", 299)


def test_a_bias_of_minus_infinity_bans(model: nofloat.Model) -> None:
    (first,) = model.generate(PROMPT, max_tokens=1).ids
    assert first not in model.generate(PROMPT, max_tokens=20, logit_bias={first: -math.inf}).ids


def test_a_stream_comes_in_pieces_that_keep_bad_bytes_apart(model: nofloat.Model) -> None:
    cut_character = {3 + 0xE2: 100, 3 + 0x82: 100}
    stream = model.stream(PROMPT, max_tokens=60, temperature=1000, top_k=2, logit_bias=cut_character)
    pieces = list(stream)
    assert len(pieces) > 10
    assert "\ufffd\ufffd" in "".join(pieces)
    assert "".join(pieces) == stream.result().text


def test_log_probabilities_are_the_programs(model: nofloat.Model, program: Program) -> None:
    result = model.generate(PROMPT, max_tokens=3, logprobs=2, prompt_logprobs=1)
    printed = program("run", "-m", "decoder.gguf", "-p", PROMPT, "-n", "3", "--logprobs", "2", "--prompt-logprobs", "1")
    pairs = zip(
        result.prompt_logprobs + result.logprobs, printed["prompt_logprobs"][1:] + printed["logprobs"], strict=True
    )
    for ours, theirs in pairs:
        assert (ours.id, ours.logprob) == (theirs["id"], theirs["logprob"])
        assert list(ours.top.items()) == [(other["id"], other["logprob"]) for other in theirs["top"]]
    assert [entry.id for entry in result.logprobs] == result.ids


def test_a_receipt_verifies(model: nofloat.Model, program: Program, tmp_path: Path) -> None:
    receipt = model.generate(PROMPT, max_tokens=9, temperature=1, choices=["one", "two"], receipt=True).receipt
    assert receipt is not None
    (tmp_path / "receipt.json").write_text(receipt)
    assert program("verify", tmp_path / "receipt.json", "-m", "decoder.gguf")["verdict"] == "pass"


def test_scores_are_the_programs(model: nofloat.Model, program: Program) -> None:
    scores = model.score(PROMPT, [" un", " deux"])
    printed = program("score", "-m", "decoder.gguf", "-p", PROMPT, "--continuation", " un", "--continuation", " deux")
    assert [vars(score) for score in scores] == printed["scores"]
    as_ids = (model.tokenize(PROMPT), [score.ids for score in scores])
    assert model.score_many([as_ids, (PROMPT, [" deux"])]) == [scores, scores[1:]]


def test_many_prompts_give_what_each_gives_alone(model: nofloat.Model) -> None:
    prompts = [PROMPT * (i % 5) + str(i) for i in range(20)]
    options: nofloat.Options = {"max_tokens": 8, "temperature": 1}
    assert model.generate_many(iter(prompts), **options) == [model.generate(one, **options) for one in prompts]
    assert model.chat_many(prompts[:3], **options) == [model.chat(one, **options) for one in prompts[:3]]
    assert model.generate_many([]) == []


@pytest.mark.parametrize(
    ("options", "flags"), [OPTIONS[0], *OPTIONS[-3:]], ids=["free", "choices", "grammar", "schema"]
)
def test_chat_is_run_with_messages(
    model: nofloat.Model, program: Program, tmp_path: Path, options: nofloat.Options, flags: str
) -> None:
    (tmp_path / "chat.json").write_text(json.dumps(CONVERSATION))
    reply = model.chat(CONVERSATION, chat_template_kwargs={"lead": "bot"}, **options)
    template = ["--chat-template-file", "chat.jinja", "--chat-template-kwargs", '{"lead": "bot"}']
    printed = program("run", "-m", "decoder.gguf", "--messages", tmp_path / "chat.json", *template, *shlex.split(flags))
    assert essence(reply).items() <= printed.items()
    assert reply.message == {"role": "assistant", "content": reply.text}


def test_a_tool_call_goes_round(model: nofloat.Model) -> None:
    options: nofloat.ChatOptions = {"tools": [TOOL], "tool_choice": "required", "parallel_tool_calls": False}
    reply = model.chat(CONVERSATION, **options)
    (call,) = reply.tool_calls
    assert call.name == "confirm"
    assert json.loads(call.arguments) in ({"ok": True}, {"ok": False})

    stream = model.chat_stream(CONVERSATION, **options)
    first, *rest = stream
    assert first == nofloat.Delta("call", "confirm", 0)
    assert {delta.kind for delta in rest} == {"arguments"}
    assert "".join(delta.text for delta in rest) == call.arguments
    assert stream.result() == reply

    answered = [*CONVERSATION, reply.message, {"role": "tool", "tool_call_id": call.id, "content": "it is done"}]
    prompt = model.detokenize(model.chat(answered, tools=[TOOL], max_tokens=1).prompt_ids)
    assert prompt.rindex(call.arguments) < prompt.index("it is done")


def test_reasoning_is_apart_from_content_and_its_constraint(folder: Path, tmp_path: Path) -> None:
    template = "{{ messages[0].content }}<think>{% if enable_thinking is false %}</think>{% endif %}"
    (tmp_path / "think.jinja").write_text(template)
    model = nofloat.Model(folder / "decoder.gguf", chat_template_file=tmp_path / "think.jinja")
    options: nofloat.ChatOptions = {"max_tokens": 4, "choices": ["yes"], "logit_bias": {260: 100}}
    assert list(model.chat_stream("hi", **options)) == [nofloat.Delta("reasoning", "a", 0)] * 4
    assert model.chat("hi", **options).message == {"role": "assistant", "content": "", "reasoning_content": "aaaa"}
    options["thinking"] = False
    assert model.chat("hi", **options).content == "yes"


class Verdict(pydantic.BaseModel):
    label: Literal["spam", "ham"]
    stars: int = pydantic.Field(ge=1, le=5)


def test_a_schema_gives_its_class(model: nofloat.Model) -> None:
    for result in (model.generate(PROMPT, schema=Verdict), model.chat(PROMPT, schema=Verdict)):
        assert isinstance(result.parsed, Verdict)
    assert list(model.generate(PROMPT, schema=SCHEMA).parsed) == ["ok"]
    with pytest.raises(nofloat.ArgumentError, match="cut"):
        _ = model.generate(PROMPT, schema=Verdict, max_tokens=3).parsed


def test_tokens_are_the_programs(model: nofloat.Model, program: Program) -> None:
    text = 'é "<s>"\0\r\n😀'
    ids = model.tokenize(text)
    assert model.detokenize(ids) == text
    assert model.tokenize(text, bos=False) == ids[1:]
    assert ids[0] == model.info.bos_id
    assert (
        model.tokenize("a</s>", special=True)
        == program("tokenize", "-m", "decoder.gguf", "-p", "a</s>", "--special")["ids"]
    )
    assert model.detokenize([2], special=True) == "</s>"
    assert model.tokenize(CONVERSATION) == model.chat(CONVERSATION, max_tokens=0).prompt_ids
    assert model.detokenize([]) == ""
