"""Own files at a URL, from a loopback server."""

import gzip
import traceback

import datasets
import pytest
from support import QuietHandler, by_split, jsonl, load, rows, serving, texts, zipped

from hf_textcorpora import CorpusError

FILES = {
    "/a.txt": b"a b\nc\n",
    "/a.txt.gz": gzip.compress(b"a b\nc\n"),
    "/a.jsonl": jsonl({"text": "a", "n": 1}).encode(),
    "/a.zip": zipped({"train.txt": "a", "test.txt": "b"}),
}
LINES = ["a b", "c"]
both_ways = pytest.mark.parametrize("streaming", [False, True])


class Server(QuietHandler):
    key, busy = None, 0

    def do_GET(self):
        path = self.path.partition("?")[0]
        if type(self).busy:
            type(self).busy -= 1
            self.send_response(429)
            self.send_header("Retry-After", "0")
            return self.end_headers()
        if path not in FILES or self.headers["X-Key"] != self.key:
            return self.answer(403)
        self.answer(200, FILES[path])

    do_HEAD = do_GET

    def end_headers(self):
        if self.path.endswith(".gz"):
            self.send_header("Content-Encoding", "gzip")
        super().end_headers()


@pytest.fixture
def server():
    class Handler(Server):
        pass

    with serving(Handler) as Handler.url:
        yield Handler


@both_ways
def test_headers_are_sent(server, streaming):
    server.key = "mine"
    for options in ({"http": {"headers": {"X-Key": "mine"}}}, {"client_kwargs": {"headers": {"X-Key": "mine"}}}):
        assert (
            texts(
                "ptb",
                f"{server.url}/a.txt",
                download_config=datasets.DownloadConfig(storage_options=options),
                streaming=streaming,
            )
            == LINES
        )
        assert texts("ptb", f"{server.url}/a.txt", storage_options=options, streaming=streaming) == LINES


@both_ways
def test_a_busy_server_gzip_as_an_encoding_an_archive_and_other_columns(server, streaming):
    server.busy = 3
    assert texts("ptb", f"{server.url}/a.txt.gz", streaming=streaming) == LINES
    assert by_split(load("ptb", f"{server.url}/a.zip", streaming=streaming)) == {"train": ["a"], "test": ["b"]}
    assert rows("text", f"{server.url}/a.jsonl", streaming=streaming) == [{"text": "a", "n": 1}]


def test_offline_the_earlier_copy_is_used_but_not_after_a_refusal(monkeypatch, caplog):
    with serving(Server) as url:
        assert texts("ptb", f"{url}/a.txt") == LINES
        with monkeypatch.context() as patch:
            patch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
            assert texts("ptb", f"{url}/a.txt") == LINES
        with monkeypatch.context() as patch, pytest.raises(CorpusError, match="403"):
            patch.setattr(Server, "key", "withdrawn")
            load("ptb", f"{url}/a.txt")
    assert texts("ptb", f"{url}/a.txt") == LINES
    assert caplog.text.count("the copy from an earlier load is used") == 2


@both_ways
@pytest.mark.parametrize(("config", "path"), [("ptb", "none.txt"), ("dialogs", "a.jsonl"), ("ptb", "none.zip")])
def test_a_secret_in_a_url_is_never_shown(server, streaming, config, path, caplog):
    secret = "S3" + "CRET"
    for url in (f"{server.url}/{path}?token={secret}&x=a(b)", f"{server.url.replace('//', f'//me:{secret}@')}/{path}"):
        with pytest.raises(CorpusError, match=path) as raised:
            rows(config, url, streaming=streaming)
        assert secret not in "".join(traceback.format_exception(raised.value)) + caplog.text
