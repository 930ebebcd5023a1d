"""Runs nofloat and its peers."""

import subprocess
import sys


def call(*words: object) -> str:
    result = subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False)
    if result.returncode != 0 and not result.stdout.startswith("{"):  # a gate that fails still reports
        sys.exit(f"{words[0]} {words[1]} failed: {result.stderr.strip()}")
    return result.stdout
