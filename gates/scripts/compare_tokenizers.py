"""Compares ids with those of Hugging Face's tokenizers, on random texts.

    python gates/scripts/compare_tokenizers.py build/nofloat [--gemma4 ggml-vocab-gemma-4.gguf] [--encoder GGUF JSON]...

Each rule gets a vocabulary that was trained with no splitting at all, so that a cut in the wrong place changes the ids.
WordPiece gets one with every character, so that a wrong normal form does. `--encoder` compares a converted file with
its checkpoint's tokenizer.json, and `--time TEXT` also times both on that file of text.
Needs gguf, and tokenizers below version 1, which has the trainer.
"""

import argparse
import itertools
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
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


# An encoder's normalizer also meets control characters, compatibility forms, clusters and long words.
ENCODER_ATOMS = [
    *ATOMS,
    *"\0\x01\x0b\x7f\x85\xad\u200b\u200c\u200d\ufeff\ufffd\u3000\u2028\ue000\u0130\u03a3\u00df\u1e69\u2260\u0323\u034f",
    *"\u00aa\u2122\ufb01\uff76\uff9e\ufdfa\u3316\uf900\ud55c\u1112\u1161\u0600\u094d\u0958\u0e33\ufe0f\U0001d165\U0001d16d",
    *("\r\n", "##", " unbelievably", "ing", " \u041f\u0440\u0438\u0432\u0435\u0442", "\u65e5\u672c\u8a9e", "x" * 33),
    *(
        " \u0645\u064e\u0631\u062d\u0628\u0627",
        "\u0e2a\u0e27\u0e31\u0e2a\u0e14\u0e35",
        " Vi\u1ec7t",
        "\U0001f1eb\U0001f1f7",
    ),
]
# Unassigned ones too, and the tags and variation selectors.
ANY_CHARACTERS = [chr(code) for code in [*range(0xD800), *range(0xE000, 0x32400), *range(0xE0000, 0xE0200)]]


def random_texts(count: int, atoms: list[str], characters: list[str]) -> list[str]:
    draw = random.Random(1)
    return [
        "".join(
            draw.choice(characters if draw.random() < 0.05 else atoms) * draw.choice([1] * 40 + [2, 3, 4, 35])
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
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(rule)
    writer.add_token_merges([" ".join(merge) for merge in merges])
    finish(writer, sorted(ids, key=ids.__getitem__))


def write_wordpiece(path: Path, pieces: list[str], lowercase: bool, strip_accents: bool) -> None:
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_tokenizer_model("bert")
    writer.add_unk_token_id(1)
    writer.add_bool("tokenizer.ggml.normalizer.lowercase", lowercase)
    writer.add_bool("tokenizer.ggml.normalizer.strip_accents", strip_accents)
    finish(writer, [SEPARATOR, *(piece[2:] if piece.startswith("##") else "\u2581" + piece for piece in pieces[1:])])


def finish(writer: gguf.GGUFWriter, tokens: list[str]) -> None:
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t == SEPARATOR else gguf.TokenType.NORMAL for t in tokens])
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
    between = SEPARATOR if theirs.token_to_id(SEPARATOR) is not None else "[PAD]"
    printed = subprocess.run(command, input=between.join(texts).encode(), stdout=subprocess.PIPE, check=True).stdout
    ours: list[list[int]] = [[]]
    separator = theirs.token_to_id(between)
    for token in map(int, printed.split(b",")):
        if token == separator:
            ours.append([])
        else:
            ours[-1].append(token)
    wrong = [
        text for text, ids in zip(texts, ours, strict=True) if theirs.encode(text, add_special_tokens=False).ids != ids
    ]
    print(f"{name}: {len(wrong)} of {len(texts)} texts differ", *map(ascii, sorted(wrong, key=len)[:3]))
    return not wrong


def wordpiece_agrees(program: Path, folder: Path, texts: list[str]) -> bool:
    words = [*ANY_CHARACTERS, "the", "un", "believ", "ably", "ing", "xxxx"]
    pieces = [SEPARATOR, "[UNK]", *words, *(f"##{word}" for word in words)]
    theirs = Tokenizer(models.WordPiece({piece: number for number, piece in enumerate(pieces)}, unk_token="[UNK]"))
    theirs.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    results = []
    for lowercase, strip_accents in itertools.product([True, False], repeat=2):
        write_wordpiece(folder / "bert.gguf", pieces, lowercase, strip_accents)
        theirs.normalizer = normalizers.BertNormalizer(lowercase=lowercase, strip_accents=strip_accents)
        name = f"bert, {lowercase=}, {strip_accents=}"
        results.append(agrees(name, program, folder / "bert.gguf", theirs, texts))
    return all(results)


def print_rates(program: Path, path: Path, theirs: Tokenizer, text: Path) -> None:
    """By CPU time. Ours is that of a whole process, which also loads the vocabulary and prints the ids."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([program, "tokenize", "-m", path, "-f", text], stdout=subprocess.DEVNULL, check=True)
    ours = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    lines = text.read_text(encoding="utf-8").splitlines()
    before = time.process_time()
    theirs.encode_batch_fast(lines)
    megabytes = text.stat().st_size / 1e6
    print(f"  {megabytes / ours:.1f} MB/s, against {megabytes / (time.process_time() - before):.1f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--gemma4", type=Path, help="a GGUF file with Gemma 4's vocabulary")
    parser.add_argument("--encoder", type=Path, nargs=2, action="append", default=[], metavar=("GGUF", "JSON"))
    parser.add_argument("--time", type=Path, metavar="TEXT")
    parser.add_argument("--texts", type=int, default=30000)
    arguments = parser.parse_args()
    texts = random_texts(arguments.texts, ATOMS, CHARACTERS)
    ids, merges = trained_vocabulary(texts)
    encoder_texts = random_texts(arguments.texts, ENCODER_ATOMS, ANY_CHARACTERS)
    # Each character inside a word, and before a mark.
    spelled = [f"a{character}a{character}\u0301" for character in ANY_CHARACTERS]
    encoder_texts += [" ".join(spelled[at : at + 8]) for at in range(0, len(spelled), 8)]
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
        results.append(wordpiece_agrees(arguments.program, Path(folder), encoder_texts))
    for path, description in arguments.encoder:
        theirs = Tokenizer.from_file(str(description))
        theirs.no_padding()
        theirs.no_truncation()
        results.append(agrees(path.name, arguments.program, path, theirs, encoder_texts))
        if arguments.time:
            print_rates(arguments.program, path, theirs, arguments.time)
    if arguments.gemma4:
        theirs = gemma4_tokenizer(arguments.gemma4)
        results.append(agrees("gemma4", arguments.program, arguments.gemma4, theirs, texts))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
