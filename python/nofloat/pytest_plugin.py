"""Fixtures for tests that call a real model through OpenAI's API. pytest loads this by itself."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence

import pytest

from ._program import Server

HELP = "the arguments of `nofloat serve` for the fixture nofloat_server, such as -m model.gguf"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("nofloat_serve", HELP)
    parser.getgroup("nofloat").addoption("--nofloat-serve", metavar="ARGUMENTS", help=HELP)


@pytest.fixture(scope="session")
def nofloat_server_arguments(pytestconfig: pytest.Config) -> Sequence[str | os.PathLike[str]]:
    """From --nofloat-serve, or else the setting nofloat_serve. Override it to work them out in code."""
    given = pytestconfig.getoption("nofloat_serve") or pytestconfig.getini("nofloat_serve")
    if not given:
        pytest.fail('nofloat_server has no model: set nofloat_serve = "-m FILE" in pytest\'s settings', pytrace=False)
    return shlex.split(given)


@pytest.fixture(scope="session")
def nofloat_server(nofloat_server_arguments: Sequence[str | os.PathLike[str]]) -> Iterator[Server]:
    """A server on a free port of loopback, for the whole session. Give its `base_url` to the client."""
    with Server(*nofloat_server_arguments) as server:
        yield server
