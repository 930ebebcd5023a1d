"""Each case of a suite as a test of pytest. NOFLOAT names the program, and SUITE the file."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest

NOFLOAT = os.environ.get("NOFLOAT", "nofloat")
SUITE = os.environ.get("SUITE", str(Path(__file__).with_name("suite.json")))


def gate_suite(flag: str) -> Any:
    command = [NOFLOAT, "gate", "suite", SUITE, "--json", flag]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", gate_suite("--list")["cases"])
def test_case(name: str) -> None:
    (case,) = gate_suite(f"--only={name}")["cases"]
    reasons = "; ".join(case["reasons"])
    if case["excused"]:
        pytest.skip(reasons)
    assert case["verdict"] == "pass", reasons
