"""The program in the package, -hf names, the server and its fixture, and the examples in the docs."""

import re
import subprocess
import sys
import sysconfig
import urllib.request
from importlib import metadata, resources
from pathlib import Path

import pytest

import nofloat

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def mirror(folder: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """A hub in a folder, where owner/name has the file decoder.gguf."""
    files = tmp_path / "hub/owner/name/resolve/main"
    files.mkdir(parents=True)
    (files / "decoder.gguf").write_bytes((folder / "decoder.gguf").read_bytes())
    monkeypatch.setenv("HF_ENDPOINT", (tmp_path / "hub").as_uri())
    for name in ("NOFLOAT_CACHE", "HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)


def test_the_package_is_whole_and_needs_nothing() -> None:
    version = subprocess.check_output([Path(sysconfig.get_path("scripts")) / "nofloat", "--version"], text=True)
    assert version.split()[1] == metadata.version("nofloat")
    assert not metadata.requires("nofloat")
    assert (resources.files("nofloat") / "py.typed").is_file()


@pytest.mark.usefixtures("mirror")
def test_a_name_is_fetched(model: nofloat.Model) -> None:
    fetched = nofloat.Model(hf="owner/name", hf_file="decoder.gguf")
    assert fetched.generate("a", max_tokens=5) == model.generate("a", max_tokens=5)
    assert nofloat.fetch("owner/name:decoder.gguf") == Path(fetched.info.file)
    with pytest.raises(nofloat.Error):
        nofloat.Model(hf="owner/name", hf_file="absent.gguf")


def test_a_server_runs_until_it_is_closed(folder: Path) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with nofloat.Server("-m", folder / "decoder.gguf") as server, opener.open(f"{server.url}/health") as reply:
        assert reply.status == 200
    assert server.process.returncode == 0
    with pytest.raises(nofloat.Error):
        nofloat.Server("-m", folder / "absent.gguf")


def test_the_fixture_serves_the_model_of_the_settings(
    folder: Path, model: nofloat.Model, pytester: pytest.Pytester
) -> None:
    pytester.makepyfile(f"""
        import json, urllib.request

        def test_reply(nofloat_server):
            body = json.dumps({{"model": "any", "prompt": "a", "max_tokens": 5, "temperature": 0}}).encode()
            url = nofloat_server.base_url + "/completions"
            request = urllib.request.Request(url, body, {{"Content-Type": "application/json"}})
            reply = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open(request))
            assert reply["choices"][0]["text"] == {model.generate("a", max_tokens=5).text!a}
    """)
    pytester.runpytest().stdout.fnmatch_lines(["*nofloat_server has no model*"])
    pytester.makeini(f"[pytest]\nnofloat_serve = -m '{folder}/decoder.gguf'")
    pytester.runpytest().assert_outcomes(passed=1)
    pytester.runpytest("--nofloat-serve=-m absent.gguf").assert_outcomes(errors=1)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_run(folder: Path, page: str) -> None:
    """With seeded models in place of the named ones."""
    code = "\n".join(re.findall(r"```python\n(.*?)```", (REPOSITORY / page).read_text("utf-8"), re.DOTALL))
    assert "nofloat.Model(" in code
    stand_ins = {
        "HuggingFaceTB": "'decoder.gguf', chat_template_file='chat.jinja'",
        "sentence-transformers": "'encoder.gguf'",
        "cross-encoder": "'reranker.gguf'",
    }
    code = re.sub(r'hf="([\w-]+)/[^"]+"', lambda match: stand_ins[match[1]], code)
    assert subprocess.check_output([sys.executable, "-X", "utf8", "-c", code], cwd=folder)
