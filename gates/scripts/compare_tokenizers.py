"""Compares ids with those of Hugging Face's tokenizers, on random texts.

    python gates/scripts/compare_tokenizers.py build/nofloat [--gemma4 ggml-vocab-gemma-4.gguf]

Each rule gets a vocabulary that was trained with no splitting at all, so that a cut in the wrong place changes the ids.
Needs gguf, and tokenizers below version 1, which has the trainer.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import unicodedata
from pathlib import Path

import gguf
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

SEPARATOR = "<pad>"
CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"


def cased_words(ending: str = "", limit: str = "") -> str:
    upper, lower = (rf"[{case}\p{{Lm}}\p{{Lo}}\p{{M}}{limit}]" for case in (r"\p{Lu}\p{Lt}", r"\p{Ll}"))
    return f"{LEAD}{upper}*{lower}+{ending}|{LEAD}{upper}+{lower}*{ending}"


def either(*patterns: str) -> str:
    return "|".join([*patterns, SPACES])


RULES = {
    "qwen35": [either(CONTRACTION, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*")],
    "seed-coder": [either(CONTRACTION, LEAD + r"\p{L}+", r"\p{N}", r" ?[^\s\p{L}\p{N}\r\n]+")],
    "minicpm5": [r"\p{N}{1,3}", either(CONTRACTION, LEAD + r"\p{L}+", r"\p{N}+", SYMBOLS + r"[\r\n]*")],
    "tekken": [either(cased_words(), r"\p{N}", SYMBOLS + r"[\r\n/]*")],
    "gpt-4o": [either(cased_words(CONTRACTION + "?"), r"\p{N}{1,3}", SYMBOLS + r"[\r\n/]*")],
    "kimi-k2": [
        either(r"\p{Han}+", cased_words(CONTRACTION + "?", r"&&[^\p{Han}]"), r"\p{N}{1,3}", SYMBOLS + r"[\r\n]*")
    ],
}
IGNORE_MERGES = {"minicpm5", "tekken"}
ATOMS = [
    *"aZst19  \t\n\r/.!'\u00e9\u00c9\u01c5\u02b0\u0301\u0915\u093e\u00b2\u00a0\u2581\u4e2d\u3005\u3007\u2e80\u304b",
    *("'s", "'LL", "'Re", "'\u017f", "\U0001f642", "\U00016ff0", " the", "<b>"),
]
# Both sides know the characters of this Python's Unicode, up to 15.1.
CHARACTERS = [chr(code) for code in range(0x32400) if unicodedata.category(chr(code)) not in {"Cn", "Cs", "Co"}]


def random_texts(count: int) -> list[str]:
    draw = random.Random(1)
    return [
        "".join(
            draw.choice(CHARACTERS if draw.random() < 0.05 else ATOMS) * draw.choice([1] * 40 + [2, 3, 4, 35])
            for _ in range(draw.randint(1, 12))
        )
        for _ in range(count)
    ]


def trained_vocabulary(texts: list[str]) -> tuple[dict[str, int], list[tuple[str, str]]]:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=4000, initial_alphabet=alphabet, special_tokens=[SEPARATOR], show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [(left, right) for left, right in model["merges"]]


def write_vocabulary(path: Path, rule: str, ids: dict[str, int], merges: list[tuple[str, str]]) -> None:
    tokens = sorted(ids, key=ids.__getitem__)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(rule)
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t == SEPARATOR else gguf.TokenType.NORMAL for t in tokens])
    writer.add_token_merges([" ".join(merge) for merge in merges])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def gemma4_tokenizer(path: Path) -> Tokenizer:
    fields = gguf.GGUFReader(path).fields
    tokens, merges = (fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "merges"))
    ids = {token: number for number, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(ids, [tuple(merge.split(" ")) for merge in merges], byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "\u2581")
    return tokenizer


def agrees(name: str, program: Path, path: Path, theirs: Tokenizer, texts: list[str]) -> bool:
    command = [str(program), "tokenize", "-m", str(path), "-f", "-", "--special", "--no-bos"]
    printed = subprocess.run(command, input=SEPARATOR.join(texts).encode(), stdout=subprocess.PIPE, check=True).stdout
    ours: list[list[int]] = [[]]
    separator = theirs.token_to_id(SEPARATOR)
    for token in map(int, printed.split(b",")):
        if token == separator:
            ours.append([])
        else:
            ours[-1].append(token)
    wrong = [text for text, ids in zip(texts, ours, strict=True) if theirs.encode(text).ids != ids]
    print(f"{name}: {len(wrong)} of {len(texts)} texts differ", *map(ascii, sorted(wrong, key=len)[:3]))
    return not wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--gemma4", type=Path, help="a GGUF file with Gemma 4's vocabulary")
    parser.add_argument("--texts", type=int, default=30000)
    arguments = parser.parse_args()
    texts = random_texts(arguments.texts)
    ids, merges = trained_vocabulary(texts)
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for rule, patterns in RULES.items():
            path = Path(folder) / f"{rule}.gguf"
            write_vocabulary(path, rule, ids, merges)
            theirs = Tokenizer(models.BPE(ids, merges, ignore_merges=rule in IGNORE_MERGES))
            splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns]
            byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
            theirs.pre_tokenizer = pre_tokenizers.Sequence([*splits, byte_level])
            results.append(agrees(rule, arguments.program, path, theirs, texts))
    if arguments.gemma4:
        theirs = gemma4_tokenizer(arguments.gemma4)
        results.append(agrees("gemma4", arguments.program, arguments.gemma4, theirs, texts))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
