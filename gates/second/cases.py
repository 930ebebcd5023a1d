"""The models and runs to compare. Between them they reach every formula of the page."""

from dataclasses import dataclass
from fractions import Fraction

from .edits import Double, Edit, copy, fused_qkv, noise, overwrite, settings, suppressed, zeros
from .generate import Job
from .graph import HYBRID, LOSSLESS, W8A8
from .sampling import Options
from .weights import TYPES

TINY = "--layers 2 --width 32 --hidden 64 --heads 2 --kv-heads 1 --head-size 16 --vocabulary 48 --context 128"


def prompt(length: int) -> list[int]:
    return [(7 * n * n + 5 * n + 1) % 47 for n in range(length)]


def in_each_mode(length: int, count: int) -> tuple[Job, ...]:
    return tuple(Job(mode, prompt(length), count, Options(temperature=1500000)) for mode in (LOSSLESS, W8A8, HYBRID))


SHORT = in_each_mode(3, 4)
ONCE = in_each_mode(2, 1)[:1]
LONG = in_each_mode(30, 8)  # past one chunk


@dataclass(frozen=True)
class Case:
    name: str
    flags: str  # for `nofloat seed`; they override TINY
    edits: tuple[Edit, ...] = ()
    jobs: tuple[Job, ...] = SHORT
    refused: bool = False
    long_rope: bool = False

    def seed_flags(self) -> dict[str, str]:
        flags = (flag.strip().partition(" ") for flag in f"{TINY} {self.flags}".split("--")[1:])
        return {f"--{name}": value for name, _, value in flags}


LLAMA = "--arch llama"
GEMMA = "--arch gemma3"
GPT2 = "--arch gpt2 --kv-heads 2"
COSMOS = "--arch cosmos --kv-heads 2 --state-size 6"
EXPERTS = "--experts 6 --experts-used 2"
DEEPSEEK = (
    f"--arch deepseek2 {EXPERTS} --expert-hidden 32 --shared-experts 1 --dense-layers 1 --kv-heads 2"
    " --latent 32 --query-rank 32 --rotated-size 8"
)
LFM2 = "--arch lfm2 --layers 3"
QWEN35 = "--arch qwen35 --heads 4 --kv-heads 2 --head-size 8"
GEMMA4 = "--arch gemma4 --head-size 8 --window 3"
GPT_OSS = f"--arch gpt-oss {EXPERTS} --expert-hidden 32 --window 3 --rope-scaling yarn"
PHI_FACTORS = (
    settings({"rope.scaling.original_context_length": 64, "rope.scaling.attn_factor": Fraction(9, 8)}),
    noise("rope_factors_short.weight", [8], 0, 1, signed=False),
    noise("rope_factors_long.weight", [8], 1, 5, signed=False),
)
GROUPS = "--sigmoid-routing --experts 12 --experts-used 3 --groups 4 --groups-used 2"
NARROW = "--width 8 --hidden 8 --heads 2 --head-size 2"  # for models of many layers
NARROW_DEEPSEEK = f"{DEEPSEEK} {NARROW} --expert-hidden 2 --latent 4 --rotated-size 2 --query-rank 0"
SHORTER_VALUES = (
    settings({"attention.value_length": 8}),
    noise("blk.0.attn_v.weight", [32, 8], -6, 0),
    noise("blk.0.attn_output.weight", [16, 32], -6, 0),
)

FAMILIES = [
    Case("llama", LLAMA, jobs=LONG),
    Case(
        "llama with biases and its own head", f"{LLAMA} --biases --separate-head --heads 4 --kv-heads 2 --head-size 8"
    ),
    Case("qwen2 with a bias on the head", "--arch qwen2 --separate-head", (noise("output.bias", [48], -8, 1),)),
    Case("llama with a fused attn_qkv", LLAMA, (fused_qkv,)),
    Case("llama with shorter values than keys", f"{LLAMA} --layers 1", SHORTER_VALUES),
    Case("smollm3", "--arch smollm3 --layers 5"),
    Case("qwen3", "--arch qwen3 --head-size 32"),
    Case("gemma3 with a window and a cap", f"{GEMMA} --layers 6 --window 3 --soft-cap 3 --width 96 --hidden 32"),
    Case("gemma3 with a window across chunks", f"{GEMMA} --layers 1 --window 20", jobs=LONG),
    Case("gemma3 with biases", f"{GEMMA} --biases"),
    Case("gemma3 of 62 layers", f"{GEMMA} {NARROW} --layers 62", jobs=ONCE),
    Case("granite", "--arch granite"),
    Case("granite with no RoPE", "--arch granite", (settings({"rope.scaling.finetuned": False}),), ONCE),
    Case("mistral3", "--arch mistral3 --rope-scaling yarn --context 8"),
    Case("phi3 with a window", "--arch phi3 --window 3", PHI_FACTORS),
    Case("phi3 with its long factors", "--arch phi3", PHI_FACTORS, ONCE, long_rope=True),
    Case("qwen3vl", "--arch qwen3vl", jobs=ONCE),
    Case("lfm2", LFM2, jobs=LONG),
    Case("lfm2moe", f"--arch lfm2moe {EXPERTS} --expert-hidden 32"),
    Case("qwen35", QWEN35, jobs=LONG),
    Case(
        "qwen35moe with joined gates",
        f"{QWEN35} --arch qwen35moe {EXPERTS} --expert-hidden 32 --joined-gates --layers 3",
    ),
    Case("gemma4 with a shared cache", f"{GEMMA4} --layers 4 --shared-layers 2 --soft-cap 3"),
    Case("gemma4 with experts", f"{GEMMA4} {EXPERTS} --expert-hidden 32 --layer-embedding 0"),
    Case("gpt-oss", GPT_OSS),
    Case("gpt2", GPT2),
    Case("cosmos", COSMOS, jobs=LONG),
    Case(
        "cosmos with a quantised state",
        f"{COSMOS} --blend 0.7",
        (copy("blk.0.attn_output.weight", "blk.0.attn_54.weight", 6),),
    ),
    Case("qwen3moe", f"--arch qwen3moe {EXPERTS} --expert-hidden 32"),
    Case("Mixtral", f"{LLAMA} {EXPERTS} --hidden 32"),
    Case(
        "Mixtral with a quantised router",
        f"{LLAMA} {EXPERTS}",
        (copy("blk.0.attn_q.weight", "blk.0.ffn_gate_inp.weight", 6),),
    ),
    Case("deepseek2", DEEPSEEK, jobs=LONG),
    Case("deepseek2 with a quantised K", f"{DEEPSEEK} --head-size 32 --value-size 16"),
    Case("deepseek2 in the older layout", f"{DEEPSEEK} --joined-kv --head-size 32 --value-size 16"),
    Case("deepseek2 with groups", f"{DEEPSEEK} {GROUPS} --fused-experts --shared-experts 0"),
    Case("deepseek2 with a block that does not run", f"{DEEPSEEK} --query-rank 0 --nextn-layers 1"),
    Case("deepseek2 of 27 layers", f"{NARROW_DEEPSEEK} --layers 27", (settings({"attention.q_lora_rank": 4}),), ONCE),
    Case(
        "deepseek2 of 48 layers and 128,256 tokens",
        f"{NARROW_DEEPSEEK} --width 2 --layers 48 --vocabulary 128256",
        (settings({"attention.q_lora_rank": 4}),),
        ONCE,
    ),
    Case(
        "deepseek2 of 47 layers and 154,880 tokens",
        f"{NARROW_DEEPSEEK} --width 2 --layers 47 --nextn-layers 2 --vocabulary 154880",
        (settings({"expert_gating_func": 0}),),
        ONCE,
    ),
]

YARN = "--rope-scaling yarn"
THIRD = Fraction(1, 3)
ATTN_FACTOR = settings({"rope.scaling.attn_factor": 4 * THIRD})
DIVISORS = noise("rope_freqs.weight", [8], 0, 5, signed=False)

SETTINGS = [
    Case("linear scaling", f"{LLAMA} --rope-scaling linear", (ATTN_FACTOR,)),
    Case("the older scaling key", LLAMA, (settings({"rope.scale_linear": 10 * THIRD, "rope.freq_base": None}),)),
    Case("no scaling", f"{LLAMA} --rope-scaling linear", (settings({"rope.scaling.type": "none"}),)),
    Case("a scaling factor of 0", LLAMA, (settings({"rope.scaling.factor": Fraction(0), "rope.scale_linear": THIRD}),)),
    Case("more than a turn a position", LLAMA, (settings({"rope.scaling.factor": Fraction(1, 100)}),)),
    Case("divisors", LLAMA, (DIVISORS,)),
    Case("part of a head rotates, in adjacent pairs", LLAMA, (settings({"rope.dimension_count": 6}),)),
    Case("part of a head rotates, in halves", "--arch qwen2", (settings({"rope.dimension_count": 6}),)),
    Case("YaRN", f"--arch qwen2 {YARN}"),
    Case(
        "YaRN with every key",
        f"{LLAMA} {YARN}",
        (
            ATTN_FACTOR,
            DIVISORS,
            settings({"rope.freq_base": Double(1000 * THIRD), "rope.scaling.original_context_length": 4096}),
            settings({"rope.scaling.yarn_beta_fast": 200 * THIRD, "rope.scaling.yarn_beta_slow": THIRD}),
        ),
    ),
    Case(
        "YaRN below 1",
        f"{LLAMA} {YARN} --context 32768",
        (settings({"rope.scaling.factor": THIRD, "rope.scaling.original_context_length": None}),),
    ),
    Case(
        "YaRN beside a window",
        f"{GEMMA} {YARN} --window 4",
        (ATTN_FACTOR, DIVISORS, settings({"attention.sliding_window_pattern": 2, "rope.freq_base_swa": 500 * THIRD})),
    ),
    Case("a window in every layer", f"{GEMMA} --window 1", (settings({"attention.sliding_window_pattern": 0}),)),
    Case("a cap outside gemma3", LLAMA, (settings({"final_logit_softcapping": 7 * THIRD}),)),
    Case("an epsilon in F64", LLAMA, (settings({"attention.layer_norm_rms_epsilon": Double(Fraction(1, 10**5))}),)),
    Case("deepseek2 with YaRN", f"{DEEPSEEK} {YARN}", (ATTN_FACTOR,)),
    Case("deepseek2 with a YaRN multiplier", f"{DEEPSEEK} {YARN} --yarn-multiplier 0.0707", (ATTN_FACTOR,)),
    Case("deepseek2 with divisors", f"{DEEPSEEK} --rotated-size 16", (DIVISORS,)),
    Case("deepseek2 with a scale", DEEPSEEK, (settings({"expert_weights_scale": 7 * THIRD, "expert_gating_func": 2}),)),
]


def norm_of(name: str, low: int, high: int) -> Edit:
    return noise(f"blk.0.{name}.weight", [32], low, high)


HUGE_VALUES = (noise("blk.0.attn_v.weight", [32, 16], 15, 18), noise("blk.0.attn_output.weight", [32, 32], -12, -8))

EXTREMES = [
    *(
        Case(f"massive outliers in {flags.split()[1]}", f"{flags} --outliers massive")
        for flags in (LLAMA, GEMMA, GPT2, COSMOS, DEEPSEEK)
    ),
    Case("a row of 1024", f"{LLAMA} --layers 1 --hidden 1024"),
    Case("weights finer than Q24", LLAMA, (noise("blk.0.attn_v.weight", [32, 16], -30, 0),)),
    Case(
        "MXFP4 finer than Q24", f"{LLAMA} --type mxfp4", (overwrite("blk.0.ffn_down.weight", slice(0, None, 17), 102),)
    ),
    Case(
        "ties in the 8-bit rule",
        f"{GPT2} --layers 1",
        (zeros("blk.0.ffn_up.weight"), overwrite("blk.0.ffn_up.bias", slice(None), 0x3F)),
    ),
    Case(
        "a faint chunk of huge values",
        f"{LLAMA} --layers 1",
        (*HUGE_VALUES, noise("blk.0.attn_q.weight", [32, 32], -2, 2)),
        LONG,
    ),
    Case(
        "a tiny value in the chunk after a huge one",
        f"{GEMMA} --layers 1 --biases --window 2",
        (
            *HUGE_VALUES,
            overwrite("blk.0.attn_v.weight", slice(32 * 4, None), 0),  # only a head's first value stays huge,
            overwrite("blk.0.attn_output.weight", slice(3, None, 16 * 4), 0),  # and nothing reads it
            overwrite("token_embd.weight", slice(34), 0),  # token 0, whose value is then the bias
            noise("blk.0.attn_v.bias", [16], -16, -14),
            zeros("blk.0.attn_q_norm.weight"),
        ),
        tuple(Job(W8A8, [*prompt(31), token, 0], 1, Options()) for token in (3, 4, 5)),
    ),
    Case(
        "a long latent",
        f"{DEEPSEEK} --layers 1 --latent 512 --outliers none",
        (noise("blk.0.attn_kv_a_norm.weight", [512], 6, 7),),
    ),
    Case("large heads", LLAMA, (norm_of("attn_norm", 0, 12),), LONG),
    Case("small heads", LLAMA, (norm_of("attn_norm", -26, -18),)),
    Case("a large hidden vector", LLAMA, (norm_of("ffn_norm", 2, 5),)),
    Case("a faint branch", GEMMA, (norm_of("ffn_norm", -9, -6),)),
    Case("a strong branch", GEMMA, (norm_of("ffn_norm", 2, 4),)),
    Case("a large state", COSMOS, (norm_of("attn_norm", 2, 7),)),
    Case("a large state in the delta rule", QWEN35, (norm_of("attn_norm", 4, 12),)),
    Case("a faint state in the delta rule", QWEN35, (norm_of("attn_norm", -16, -12),)),
    Case(
        "huge sinks and clamped experts",
        GPT_OSS,
        (noise("blk.0.attn_sinks.weight", [2], 3, 27), norm_of("post_attention_norm", 2, 4)),
    ),
    Case("a large latent", DEEPSEEK, (norm_of("attn_kv_a_norm", 0, 12),)),
    Case("a sharp softmax router", f"{LLAMA} {EXPERTS}", (noise("blk.0.ffn_gate_inp.weight", [32, 6], 1, 4),)),
    Case(
        "a sharp sigmoid router",
        f"{DEEPSEEK} {GROUPS}",
        (noise("blk.1.ffn_gate_inp.weight", [32, 12], 1, 4), noise("blk.1.exp_probs_b.bias", [12], 1, 4)),
    ),
    Case("tied experts", f"{DEEPSEEK} {GROUPS}", (zeros("blk.1.ffn_gate_inp.weight"), zeros("blk.1.exp_probs_b.bias"))),
    Case("all zeros", LLAMA, (zeros("token_embd.weight"), settings({"attention.layer_norm_rms_epsilon": Fraction(0)}))),
    Case("zeros in a layer norm", GPT2, (zeros("token_embd.weight"), zeros("position_embd.weight"))),
    Case("huge logits under a cap", f"{GEMMA} --soft-cap 30", (noise("output_norm.weight", [32], 8, 19),)),
    Case("a norm out of range", LLAMA, (norm_of("attn_norm", 19, 21),), refused=True),
    Case("a hidden vector out of range", LLAMA, (norm_of("ffn_norm", 9, 11),), refused=True),
    Case("a state out of range", COSMOS, (noise("blk.1.attn_54.weight", [32, 6], 9, 12),), refused=True),
    Case("the last query out of range", LLAMA, (noise("blk.1.attn_q.weight", [32, 32], 18, 21),), refused=True),
    Case("the last branch out of range", LLAMA, (noise("blk.1.ffn_down.weight", [64, 32], 18, 21),), refused=True),
    Case("a convolution out of range", LFM2, (norm_of("attn_norm", 10, 12),), refused=True),
    Case("the last K out of range", DEEPSEEK, (noise("blk.1.attn_k_b.weight", [16, 32, 2], 19, 22),), refused=True),
    Case("a logit out of range", LLAMA, (noise("output_norm.weight", [32], 10, 14),), refused=True),
]

TENSOR_TYPES = [
    Case(kind.name, f"{LLAMA} --layers 1 --type {kind.name} --hidden {max(kind.block_weights, 64)}")
    for kind in TYPES.values()
] + [Case("extra bits in the embedding and the head", f"{LLAMA} --layers 1 --type iq2_xs --width 256")]

BIASES = (*((token, None if token % 3 else 77777 * (token - 200)) for token in range(300, 120, -1)), (300, -1234567))
RECORD = 'root ::= "{ aa ba: " [a-zé]{2,4} ", ca: " [0-9]+ "}"'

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
            Job(W8A8, [*range(48), *[1] * 16], 16, Options(repeat_penalty=100000000)),
            Job(LOSSLESS, prompt(2), 60, Options(temperature=50000000, seed=1, ignore_eos=False)),
            Job(LOSSLESS, prompt(20), 8, Options(temperature=1, repeat_penalty=1)),
        ),
    ),
    Case(
        "sampling with biases, bans and penalties",
        f"{LLAMA} --layers 1 --heads 1 --vocabulary 320",
        (suppressed(0, 34, 999, *range(100, 140)),),
        (
            Job(LOSSLESS, prompt(6), 12, Options(repeat_penalty=9000000, repeat_window=3), likeliest=3),
            Job(W8A8, [*range(200, 300)], 6, Options(2000000, 5, repeat_penalty=1500000, repeat_window=-1)),
            Job(LOSSLESS, prompt(6), 16, Options(900000, presence_penalty=-1500001, frequency_penalty=3333333)),
            Job(HYBRID, prompt(6), 12, Options(3000000, 9, repeat_penalty=1300000, logit_bias=BIASES), likeliest=0),
        ),
    ),
    Case(
        "sampling under constraints",
        f"{LLAMA} --layers 1 --heads 1 --vocabulary 400",
        jobs=(
            Job(LOSSLESS, prompt(2), 30, Options(), RECORD, likeliest=2),
            Job(W8A8, prompt(2), 30, Options(5000000, 3, 900000, 10000, 1200000, seed=5, ignore_eos=False), RECORD),
            Job(HYBRID, prompt(2), 30, Options(9000000, seed=6, ignore_eos=False), "root ::= [a-c]+"),
            Job(LOSSLESS, prompt(2), 9, Options(9000000, ignore_eos=False), choices=("aa", "aab", "ba ca", "é")),
        ),
    ),
    Case(
        "sampling among ties",
        f"{LLAMA} --layers 1 --heads 1",
        (zeros("output_norm.weight"),),
        (
            Job(LOSSLESS, prompt(2), 2, Options()),
            Job(LOSSLESS, prompt(2), 12, Options(temperature=1000000, top_k=10, top_p=500000, min_p=1000000)),
        ),
    ),
]

CASES = FAMILIES + SETTINGS + EXTREMES + TENSOR_TYPES + SAMPLING
