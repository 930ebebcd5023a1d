"""Compares the unpacking of every block type with gguf-py's, on seeded blocks, whose codes are random bytes.

    python gates/scripts/compare_dequantiser.py build/nofloat

Needs gguf. A type that the installed version cannot unpack is skipped; llama.cpp's own gguf-py has them all.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf

TYPES = [
    *("Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL", "MXFP4", "Q1_0", "Q2_0"),
    *("Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS", "TQ1_0", "TQ2_0"),
    *("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"),
]
SHAPE = "--arch llama --layers 1 --width 256 --hidden 1024 --heads 4 --vocabulary 320"
TENSOR = "blk.0.ffn_up.weight"


def call(*words: object) -> None:
    result = subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{words[0]} failed: {result.stderr.strip()}")


def verdict(nofloat: str, kind: str, folder: str) -> str:
    if not hasattr(gguf.quants, kind):
        return "skip"
    packed, unpacked = Path(folder, f"{kind}.gguf"), Path(folder, f"{kind}-f32.gguf")
    call(nofloat, "seed", "-o", packed, "--type", kind, *SHAPE.split())
    call(nofloat, "convert", packed, "-o", unpacked, "--type", "f32")
    blocks, ours = (
        next(tensor for tensor in gguf.GGUFReader(file).tensors if tensor.name == TENSOR) for file in (packed, unpacked)
    )
    theirs = gguf.quants.dequantize(blocks.data, blocks.tensor_type)
    # Both sides round an exact value once to float32, but nofloat first takes MXFP4 to Q24.
    allowed = 2.0**-25 if kind == "MXFP4" else 0.0
    good = blocks.tensor_type.name == kind and theirs.any() and (abs(ours.data - theirs) <= allowed).all()
    return "pass" if good else "FAIL"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nofloat", help="the program")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        verdicts = {kind: verdict(arguments.nofloat, kind, folder) for kind in TYPES}
    for kind, word in verdicts.items():
        print(f"{word}  {kind}")
    return 1 if "FAIL" in verdicts.values() else 0


if __name__ == "__main__":
    sys.exit(main())
