"""What `nofloat run` computes: the generated ids, their log-probabilities, and the digest."""

from dataclasses import dataclass
from fractions import Fraction

from . import digest
from .grammar import Constraint, Vocabulary
from .graph import Context, Mode, head
from .model import Model
from .notation import OutOfRange, Vector
from .sampling import Options, pick
from .softmax import logprobs


@dataclass(frozen=True)
class Job:
    mode: Mode
    prompt: list[int]
    count: int
    options: Options
    grammar: str | None = None
    choices: tuple[str, ...] = ()
    likeliest: int | None = None  # if given, log-probabilities are reported


@dataclass(frozen=True)
class Result:
    ids: list[int]
    digest: str
    logprobs: list[tuple[int, Fraction]]  # for each token, its own and then the likeliest, to 9 places


@dataclass(frozen=True)
class Refusal:
    position: int  # the earliest with a value out of its range


def report(row: Vector, token: int, likeliest: int) -> list[tuple[int, Fraction]]:
    values = logprobs(row)
    ranked = sorted(range(len(row)), key=lambda each: (-row[each], each))
    return [(each, round(Fraction(values[each], 2**32), 9)) for each in (token, *ranked[:likeliest])]


def generate(model: Model, job: Job, vocabulary: Vocabulary, version: int) -> Result | Refusal:
    context = Context(model, job.mode)
    suppressed = model.file.metadata.get("tokenizer.ggml.suppress_tokens", [])
    assert isinstance(suppressed, list)
    unbanned = {token for token in range(len(vocabulary.texts)) if token not in suppressed}
    if job.options.ignore_eos:
        unbanned -= vocabulary.ends
    constraint = Constraint(vocabulary, job.grammar, job.choices) if job.grammar or job.choices else None
    reported = []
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
        allowed = unbanned & constraint.allowed() if constraint else unbanned
        token = pick(logits, tokens, tokens[len(job.prompt) :], allowed, job.options)
        if job.likeliest is not None:
            reported += report(logits, token, job.likeliest)
        tokens.append(token)
        chain = digest.after_generated_token(chain, token, logits[token], head_input)
        if constraint:
            constraint.advance(token)
        if token in vocabulary.ends or (constraint and constraint.must_end()):
            break
    return Result(tokens[len(job.prompt) :], chain.hex(), reported)
