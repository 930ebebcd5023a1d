"""Writes the table of BERT's characters: python3 generate_bert_table.py > wordpiece/bert_table.h

Hugging Face's tokenizers takes its categories, decompositions and cases from three versions of Unicode, so the table
records what it does with each character. Needs tokenizers below version 1, and unicodedata2 15.1, as nfc_table.h is.
"""

import unicodedata2
from generate_unicode_table import array, runs_of
from tokenizers import normalizers, pre_tokenizers

# As BertClass in bert_characters.h.
PLAIN, DROPPED, SPACE, PUNCTUATION, IDEOGRAPH, ACCENT, OPAQUE = range(7)

CLEAN = normalizers.BertNormalizer(clean_text=True, handle_chinese_chars=True, strip_accents=False, lowercase=False)
STRIP = normalizers.BertNormalizer(clean_text=False, handle_chinese_chars=False, strip_accents=True, lowercase=False)
NFD = normalizers.NFD()
LOWER = normalizers.Lowercase()
SPLIT = pre_tokenizers.BertPreTokenizer()


def class_of(character: str) -> int:
    cleaned = CLEAN.normalize_str(character)
    if cleaned != character or cleaned == " ":
        return {"": DROPPED, " ": SPACE}.get(cleaned, IDEOGRAPH)
    if len(SPLIT.pre_tokenize_str(f"a{character}a")) == 3:
        return PUNCTUATION
    if not STRIP.normalize_str(character):
        return ACCENT
    # A mark of the highest class goes before it, so that any other mark that NFD knows will move.
    marked = f"\u0345{character}"
    return PLAIN if NFD.normalize_str(marked) == unicodedata2.normalize("NFD", marked) else OPAQUE


def lower_runs(characters: list[str]) -> list[int]:
    runs: list[list[int]] = []  # the first capital, the last, the step between them, and the first's small letter
    for character in characters:
        code, small = ord(character), ord(LOWER.normalize_str(character)[0])
        if small == code:
            continue
        first, last, step, first_small = runs[-1] if runs else (0, 0, 0, 0)
        if small - code == first_small - first and code - last in ((1, 2) if first == last else (step,)):
            runs[-1][1:3] = code, code - last
        else:
            runs.append([code, code, 1, small])
    return [first << 40 | (last - first) << 24 | (step - 1) << 23 | small for first, last, step, small in runs]


def main() -> None:
    characters = ["\ufffd" if 0xD800 <= code < 0xE000 else chr(code) for code in range(0x110000)]
    print(f"""\
// tokenizer/wordpiece/bert_table.h: how BERT treats each character, as written by generate_bert_table.py.
#pragma once

#include <stdint.h>

namespace nf::unicode {{

// clang-format off
// 8 times a run's first code point, plus its BertClass.
{array("kBertRuns", runs_of(map(class_of, characters), 3), 32)}

// From bit 40, a run's first capital; from bit 24, the distance to its last; in bit 23, whether only every second code
// point is a capital; and below that, the first capital's small letter.
{array("kLowerRuns", lower_runs(characters), 64)}
// clang-format on

}}  // namespace nf::unicode""")


if __name__ == "__main__":
    main()
