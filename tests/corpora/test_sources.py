"""Pinned sources, from a loopback server and from a folder."""

import hashlib
import socket
from pathlib import Path

import pytest
from support import QuietHandler, load, serving, texts

from hf_textcorpora import CorpusError
from hf_textcorpora.corpora.presets import ptb

CONTENT = b" a b \n c \n" * 50
LINES = ["a b", "c"] * 50


@pytest.fixture
def server(monkeypatch):
    """Stands in for the pinned host. Its `fault` can be set."""

    class Handler(QuietHandler):
        fault, requests = None, 0

        def do_GET(self):
            Handler.requests += 1
            if self.fault == "404":
                return self.answer(404)
            body = {"changed": CONTENT.replace(b"c", b"d", 1), "cut": CONTENT[:100]}.get(self.fault, CONTENT)
            self.answer(200, body, len(CONTENT))

        do_HEAD = do_GET

    with serving(Handler) as Handler.url:
        monkeypatch.setattr(ptb, "PINNED", {"train": ("t.txt", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())})
        monkeypatch.setattr(ptb, "BASE", Handler.url)
        monkeypatch.delenv("HF_TEXTCORPORA_MIRROR")
        yield Handler


@pytest.mark.parametrize("streaming", [False, True])
def test_a_good_download_is_fetched_once(server, tmp_path, streaming):
    assert texts("ptb", cache_dir=str(tmp_path), streaming=streaming) == LINES
    before = server.requests
    assert texts("ptb_char", cache_dir=str(tmp_path), streaming=streaming)[0] == "a_b"
    assert server.requests == before


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(("fault", "message"), [("changed", "SHA-256"), ("cut", "Could not fetch"), ("404", "404")])
def test_a_bad_download_is_refused_and_forgotten(server, tmp_path, fault, message, streaming):
    server.fault = fault
    with pytest.raises(CorpusError, match=message) as error:
        load("ptb", cache_dir=str(tmp_path), streaming=streaming)
    assert f"{server.url}/t.txt" in str(error.value)
    assert [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"] == []
    server.fault = None
    assert texts("ptb", cache_dir=str(tmp_path), streaming=streaming) == LINES


def test_with_no_network_the_error_says_what_to_do(server, tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setattr(ptb, "BASE", url)
        with pytest.raises(CorpusError, match=f"{url}/t.txt.*HF_TEXTCORPORA_MIRROR.*sample=True"):
            load("ptb", cache_dir=str(tmp_path))


def test_the_mirror_is_read_at_the_call_and_a_bad_file_in_it_stays(server, write, tmp_path, monkeypatch):
    path = Path(write("mirror/ptb/t.txt", CONTENT[:-1]))
    monkeypatch.setenv("HF_TEXTCORPORA_MIRROR", str(tmp_path / "mirror"))
    with pytest.raises(CorpusError, match=r"t\.txt.*499 bytes, not 500"):
        load("ptb", cache_dir=str(tmp_path / "cache"))
    assert path.read_bytes() == CONTENT[:-1]
    path.write_bytes(CONTENT)
    assert texts("ptb", cache_dir=str(tmp_path / "cache")) == LINES
    assert server.requests == 0
    monkeypatch.setenv("HF_TEXTCORPORA_MIRROR", f"{server.url}/")
    assert texts("ptb", cache_dir=str(tmp_path / "second")) == LINES
    assert server.requests > 0


@pytest.mark.parametrize("streaming", [False, True])
def test_own_files_at_a_url_are_followed_when_they_change(server, streaming):
    url = f"{server.url}/own.txt"
    assert texts("ptb", url, streaming=streaming) == LINES
    server.fault = "changed"
    assert texts("ptb", url, streaming=streaming)[1] == "d"
