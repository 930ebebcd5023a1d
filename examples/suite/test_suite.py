"""Each case of a suite as a test of pytest. NOFLOAT names the program, and SUITE the file."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest

NOFLOAT = os.environ.get("NOFLOAT", "nofloat")
SUITE = os.environ.get("SUITE", str(Path(__file__).with_name("suite.json")))


def cases(flag: str) -> list[Any]:
    command = [NOFLOAT, "gate", "suite", SUITE, "--json", flag]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode in (0, 1), done.stderr
    return list(json.loads(done.stdout)["cases"])


@pytest.mark.parametrize("name", cases("--list"))
def test_case(name: str) -> None:
    (case,) = cases(f"--only={name}")
    reasons = "; ".join(case["reasons"])
    if case["excused"]:
        pytest.skip(reasons)
    assert case["verdict"] == "pass", reasons
