"""The models and runs to compare. Between them they reach every formula of the page."""

from dataclasses import dataclass

from .edits import Edit, noise
from .generate import Job
from .graph import HYBRID, LOSSLESS, W8A8
from .sampling import Options
from .weights import TYPES

END_TOKENS = {2}  # of a seeded vocabulary
TINY = "--layers 2 --width 32 --hidden 64 --heads 2 --kv-heads 1 --head-size 16 --vocabulary 48 --context 128"


def prompt(length: int) -> list[int]:
    return [(7 * n * n + 5 * n + 1) % 47 for n in range(length)]


def in_each_mode(length: int, count: int) -> tuple[Job, ...]:
    return tuple(Job(mode, prompt(length), count, Options(temperature=1500000)) for mode in (LOSSLESS, W8A8, HYBRID))


SHORT = in_each_mode(3, 4)
LONG = in_each_mode(30, 8)  # past one chunk


@dataclass(frozen=True)
class Case:
    name: str
    flags: str  # for `nofloat seed`; they override TINY
    edits: tuple[Edit, ...] = ()
    jobs: tuple[Job, ...] = SHORT
    refused: bool = False

    def seed_flags(self) -> dict[str, str]:
        flags = (flag.strip().partition(" ") for flag in f"{TINY} {self.flags}".split("--")[1:])
        return {f"--{name}": value for name, _, value in flags}


LLAMA = "--arch llama"
GEMMA = "--arch gemma3"
GPT2 = "--arch gpt2 --kv-heads 2"

FAMILIES = [
    Case("llama", LLAMA, jobs=LONG),
    Case(
        "llama with biases and its own head", f"{LLAMA} --biases --separate-head --heads 4 --kv-heads 2 --head-size 8"
    ),
    Case("qwen2 with a bias on the head", "--arch qwen2 --separate-head", (noise("output.bias", [48], -8, 1),)),
    Case("qwen3", "--arch qwen3 --head-size 32"),
    Case("gemma3 with a window and a cap", f"{GEMMA} --layers 6 --window 3 --soft-cap 3 --width 96 --hidden 32"),
    Case("gemma3 with a window across chunks", f"{GEMMA} --layers 1 --window 20", jobs=LONG),
    Case("gemma3 with biases", f"{GEMMA} --biases"),
    Case("gpt2", GPT2),
]

TENSOR_TYPES = [
    Case(kind.name, f"{LLAMA} --layers 1 --type {kind.name} --hidden {max(kind.block_weights, 64)}")
    for kind in TYPES.values()
]

SAMPLING = [
    Case(
        "sampling",
        f"{LLAMA} --layers 1 --heads 1",
        jobs=(
            Job(LOSSLESS, prompt(2), 12, Options()),
            Job(LOSSLESS, prompt(2), 12, Options(repeat_penalty=1300000)),
            Job(LOSSLESS, prompt(2), 12, Options(temperature=800000, seed=2**64 - 1)),
            Job(LOSSLESS, prompt(2), 12, Options(temperature=5000000, top_k=5, seed=1)),
            Job(LOSSLESS, prompt(2), 12, Options(temperature=5000000, top_p=700000, seed=2)),
            Job(LOSSLESS, prompt(2), 12, Options(temperature=5000000, min_p=100000, seed=3)),
            Job(HYBRID, prompt(2), 12, Options(1700001, 20, 950000, 20000, 1100000, seed=4)),
            Job(W8A8, [*range(3, 19), *[1] * 48], 16, Options(temperature=2000000, repeat_penalty=200000)),
            Job(LOSSLESS, prompt(2), 60, Options(temperature=50000000, seed=1, ignore_eos=False)),
        ),
    ),
]

CASES = FAMILIES + TENSOR_TYPES + SAMPLING
