"""What `nofloat run` computes: the generated ids, and the digest."""

from dataclasses import dataclass

from . import digest
from .graph import Context, Mode, head
from .model import Model
from .notation import OutOfRange
from .sampling import Options, pick


@dataclass(frozen=True)
class Job:
    mode: Mode
    prompt: list[int]
    count: int
    options: Options


@dataclass(frozen=True)
class Result:
    ids: list[int]
    digest: str


@dataclass(frozen=True)
class Refusal:
    position: int  # the earliest with a value out of its range


def generate(model: Model, job: Job, end_tokens: set[int], version: int) -> Result | Refusal:
    context = Context(model, job.mode)
    tokens = job.prompt.copy()
    chain = digest.start(version, job.mode.number)
    for token in tokens:
        chain = digest.after_prompt_token(chain, token)
    for _ in range(job.count):
        try:
            for position in range(context.position, len(tokens)):
                head_input = context.feed(tokens[position], position >= len(job.prompt), position == len(tokens) - 1)
            logits = head(model, head_input)
        except OutOfRange:
            return Refusal(position)
        token = pick(logits, tokens, end_tokens, job.options)
        tokens.append(token)
        chain = digest.after_generated_token(chain, token, logits[token], head_input)
        if token in end_tokens:
            break
    return Result(tokens[len(job.prompt) :], chain.hex())
