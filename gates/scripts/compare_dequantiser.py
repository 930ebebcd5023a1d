"""Compares the unpacking of every block type with gguf-py's, on blocks that llama-quantize makes.

    python gates/scripts/compare_dequantiser.py build/nofloat path/to/llama-quantize

Needs gguf.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np

TYPES = [
    *("Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL", "MXFP4"),
    *("Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS", "TQ1_0", "TQ2_0"),
]
SHAPE = f"--arch llama --layers {len(TYPES)} --width 256 --hidden 512 --heads 4 --vocabulary 320"


def call(*words: object) -> None:
    result = subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{words[0]} failed: {result.stderr.strip()}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nofloat", help="the program")
    parser.add_argument("quantize", help="llama.cpp's llama-quantize")
    arguments = parser.parse_args()
    names = {kind: f"blk.{layer}.ffn_up.weight" for layer, kind in enumerate(TYPES)}
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        floats, packed, unpacked = (Path(folder, f"{name}.gguf") for name in ("floats", "packed", "unpacked"))
        call(arguments.nofloat, "seed", "-o", floats, "--type", "f32", *SHAPE.split())
        choices = [word for kind, name in names.items() for word in ("--tensor-type", f"{name}={kind}")]
        call(arguments.quantize, *choices, floats, packed, "Q8_0")
        call(arguments.nofloat, "convert", packed, "-o", unpacked, "--type", "f32")
        blocks, ours = (
            {tensor.name: tensor for tensor in gguf.GGUFReader(file).tensors} for file in (packed, unpacked)
        )
        for kind, name in names.items():
            theirs = gguf.quants.dequantize(blocks[name].data, blocks[name].tensor_type)
            # Both sides round an exact value once to float32, but nofloat first takes MXFP4 to Q24.
            allowed = 2.0**-25 if kind == "MXFP4" else 0.0
            wrong = int(np.count_nonzero(~(np.abs(ours[name].data - theirs) <= allowed)))
            good = blocks[name].tensor_type.name == kind and bool(theirs.any()) and wrong == 0
            passed = passed and good
            print(f"{'pass' if good else 'FAIL'}  {blocks[name].tensor_type.name}: {wrong} of {theirs.size} differ")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
