"""Exports, read by stock `datasets`, and their way to a stand-in for the Hub."""

import base64
import json
import os
import time
from pathlib import Path

import pytest
from datasets import Dataset, load_dataset
from huggingface_hub import DatasetCard
from markdown_it import MarkdownIt
from support import NAMES, SAMPLE_AND_REAL, QuietHandler, cli, load, python, serving, tokenizer

import hf_textcorpora as htc

READ_WITHOUT_US = """
import json, os, sys
import datasets, transformers
folder, found = sys.argv[1], {}
for name in datasets.get_dataset_config_names(folder):
    eager, streamed = (datasets.load_dataset(folder, name, streaming=streaming) for streaming in (False, True))
    for split, rows in eager.items():
        assert rows.features == streamed[split].features
        place = 0
        for batch in streamed[split].with_format("arrow").iter(20_000):
            assert batch.equals(rows.data.table.slice(place, len(batch)))
            place += len(batch)
        assert place == len(rows)
    found[name] = {split: rows.cache_files[0]["filename"] for split, rows in eager.items()}
    if not name.endswith("_tokenized"):
        found[name]["ids"] = len(transformers.AutoTokenizer.from_pretrained(folder, subfolder=f"tokenizers/{name}"))
assert "hf_textcorpora" not in sys.modules
print(json.dumps(found), flush=True)
# After streaming Parquet, stock `datasets` sometimes aborts while the interpreter shuts down.
os._exit(0)
"""


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("sample", SAMPLE_AND_REAL)
def test_a_process_without_the_package_reads_every_config(sample, tmp_path):
    htc.export(tmp_path / "out", NAMES, sample=sample, tokenized=True)
    found = json.loads(python(READ_WITHOUT_US, tmp_path / "out"))
    assert sorted(found) == sorted([*NAMES, *(f"{name}_tokenized" for name in NAMES)])
    for name in NAMES:
        assert found[name].pop("ids") == len(tokenizer(name))
        for split, rows in load(name, sample=sample).items():
            theirs = Dataset.from_file(found[name][split])
            assert theirs.features == rows.features and theirs.data.table.equals(rows.data.table)
    ids = Dataset.from_file(found["ptb_tokenized"]["test"])["input_ids"][:]
    assert ids == tokenizer("ptb")(load("ptb", sample=sample)["test"]["text"][:])["input_ids"]


def test_a_second_export_adds_and_replaces(write, tmp_path, monkeypatch, small_blocks):
    monkeypatch.setattr("hf_textcorpora.publishing.exporting.ROW_GROUP_BYTES", 500)
    monkeypatch.setattr("hf_textcorpora.publishing.exporting.SHARD_BYTES", 1000)
    out = tmp_path / "out"
    htc.export(out, "ptb", sample=True)
    write("out/notes.txt", "mine")
    for text, tokenized in [("the old", True), ("the new", False)]:
        htc.export(out, "ptb", data_files=write("a.txt", text), config_name="own", tokenized=tokenized)
        assert load_dataset(str(out), "own", split="train")["text"] == [text]
    assert len(os.listdir(out / "data/own")) == 1 and len(os.listdir(out / "data/ptb")) > 3
    assert load_dataset(str(out), "ptb", split="train")[:] == load("ptb", sample=True, split="train")[:]
    assert (out / "notes.txt").read_text() == "mine"


def test_an_export_of_format_1_is_added_to(write, tmp_path):
    entry = {"section": "## old", "languages": [], "licence": None, "restricted": False, "task": "fill-mask", "rows": 1}
    entry["configs"] = {"old": {"train": ["data/old/old-train-00000-0123456789ab.parquet"]}}
    files = {"README.md": ["99aa06d3014798d86001c324468d497f"]}
    write("README.md", "")
    write(
        ".hf_textcorpora.json", json.dumps({"format": 1, "kind": "export", "files": files, "details": {"old": entry}})
    )
    card = DatasetCard.load(htc.export(tmp_path, "ptb", sample=True) / "README.md")
    assert [config["config_name"] for config in card.data.configs] == ["old", "ptb"]


def test_a_failed_export_changes_nothing(write, tmp_path):
    uncovered = {"data_files": write("a.txt", "Привет"), "tokenized": True}
    with pytest.raises(ValueError, match='tokenizer="train"'):
        htc.export(tmp_path / "out", ["novels", "ptb"], **uncovered)
    assert os.listdir(tmp_path) == ["a.txt"]
    htc.export(tmp_path / "out", "ptb", tokenizer="train", **uncovered)
    write("out/tokenizers/ptb/tokenizer.json", "my own words")
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match=r"tokenizer\.json was added or changed after `export`"):
        htc.export(tmp_path / "out", "ptb", sample=True)
    with pytest.raises(FileExistsError, match="did not write"):
        htc.export(tmp_path, "arabic", sample=True)
    with pytest.raises(ValueError, match="config_name"):
        htc.export(tmp_path / "out", "ptb", sample=True, config_name="../up")
    assert contents(tmp_path) == before


def test_own_files_get_a_card_of_their_own_in_which_text_stays_text(write, tmp_path):
    words = ["<script>alert(1)</script>", "[a](b)|**c**", "\n---\nlicense:", "\x1b[31m", "`x`_y_"]
    cli("export", tmp_path / "out", "ptb", "--data-files", write("secret-folder/a.txt", " ".join(words * 2) + " ---"))
    card = DatasetCard.load(tmp_path / "out/README.md")
    assert card.data.license is None and card.data.language is None
    assert not any(claim in card.content for claim in ("Wall Street", "Marcus", "Licence", "\x1b"))
    assert not any(b"secret-folder" in data or bytes(tmp_path) in data for data in contents(tmp_path / "out").values())
    row = next(
        line
        for line in MarkdownIt("gfm-like", {"linkify": False}).render(card.text).split("<tr>")
        if "most common" in line
    )
    assert "&lt;script&gt;alert(1)&lt;/script&gt; (2)" in row and "[a](b)|**c** (2)" in row
    assert row.count("<td") == 2


def test_the_card_says_what_the_publisher_gave_and_what_the_rows_are(write, tmp_path):
    file, marked = write("a.tsv", "Ebbe ``` <b>\tebb\nFlut\tflood\nFlut\tflood\n"), "<script>*x*</script>\n# [a](b)"
    fields = [
        "--title",
        "Tides: a glossary",
        "--description",
        marked,
        "--licence",
        "CC BY 4.0",
        "--source",
        "https://example.org/a_b",
    ]
    cli(
        "export",
        tmp_path / "out",
        "en_fr",
        "--data-files",
        file,
        "--languages",
        "de,en",
        "--tokenized",
        "--deduplicate",
        *fields,
        "--citation",
        "```\n<i>",
    )
    card = DatasetCard.load(tmp_path / "out/README.md")
    assert (card.data.pretty_name, card.data.license, card.data.language) == (
        "Tides: a glossary",
        "cc-by-4.0",
        ["de", "en"],
    )
    assert [[entry["config_name"] for entry in card.data[key]] for key in ("configs", "dataset_info")] == [
        ["de_en", "de_en_tokenized"]
    ] * 2
    page = MarkdownIt("gfm-like", {"linkify": False}).render(card.text)
    assert not any(tag in page for tag in ("<script", "<b>", "<i>", "<em>", "<a ", "en_fr")) and page.count("<h1>") == 1
    for part in (
        "<h1>Tides: a glossary",
        "<td>translation.de",
        "Ebbe ``` &lt;b&gt;",
        "Deduplicate(near=False)",
        "train: 1 duplicate rows dropped",
        "example.org/a_b",
    ):
        assert part in page
    htc.export(tmp_path / "out", "text", data_files=file, format="text", languages=["de"], license="Our Terms")
    data = DatasetCard.load(tmp_path / "out/README.md").data
    assert (data.pretty_name, data.license, data.license_name) == (
        "Tides: a glossary",
        ["cc-by-4.0", "other"],
        "our-terms",
    )


def test_a_card_that_was_edited_keeps_its_edits_and_follows_the_files(write, tmp_path):
    out = htc.export(tmp_path / "out", "text", data_files=write("a.txt", "old"), license="mit")
    text = (out / "README.md").read_text().replace("license: mit", "license: odc-by\ntags: [tides]")
    write("out/README.md", f"{text}\n## Thanks\n\nTo the lock keepers.\n")
    for word in ("newer", "newest"):
        htc.export(out, "text", data_files=write("a.txt", word))
        card = DatasetCard.load(out / "README.md")
        assert (card.data.license, card.data.tags) == ("odc-by", ["tides"])
        assert "To the lock keepers." in card.text and f'"text": "{word}"' in card.text
        assert load_dataset(str(out), "text", split="train")["text"] == [word]


TOKEN = "hf_NotARealTokenJustForTests"


@pytest.fixture
def hub():
    class Hub(QuietHandler):
        # None until the repository exists.
        private = None
        refusal, drops, files = None, 0, {}
        # The paths of each commit, and the status to give in place of the commit with a number.
        commits, failures, times = [], {}, []

        def reply(self, **fields):
            self.answer(200, json.dumps(fields).encode())

        def do_GET(self):
            if self.refusal == 401:
                return self.answer(401, f"bad {self.headers['Authorization']}".encode())
            if Hub.private is None:
                self.send_response(404)
                self.send_header("X-Error-Code", "RepoNotFound")
                return self.end_headers()
            self.reply(id="me/data", private=Hub.private, siblings=[{"rfilename": name} for name in Hub.files])

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.refusal:
                self.answer(self.refusal, json.dumps({"error": f"bad {self.headers['Authorization']}"}).encode())
            elif self.path.endswith("repos/create"):
                Hub.private = json.loads(body).get("visibility") == "private" or json.loads(body).get("private", False)
                self.reply(url=f"{Hub.url}/datasets/me/data")
            elif "preupload" in self.path:
                files = json.loads(body)["files"]
                self.reply(
                    files=[{"path": file["path"], "uploadMode": "regular", "shouldIgnore": False} for file in files]
                )
            elif "commit" not in self.path:
                self.reply()
            elif Hub.drops:
                Hub.drops -= 1
            elif status := Hub.times.append(time.monotonic()) or Hub.failures.pop(len(Hub.commits), None):
                self.send_response(status)
                self.send_header("Retry-After", "2")
                self.end_headers()
            else:
                Hub.commits.append([json.loads(line)["value"]["path"] for line in body.splitlines()[1:]])
                for line in map(json.loads, body.splitlines()):
                    if line["key"] == "file":
                        Hub.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                    elif line["key"] == "deletedFile":
                        del Hub.files[line["value"]["path"]]
                self.reply(commitUrl=f"{Hub.url}/datasets/me/data/commit/1", commitOid="1" * 40)

    def push(folder, *flags, fails=False):
        settings = {"HF_ENDPOINT": Hub.url, "HF_TOKEN": TOKEN, "HF_HUB_DISABLE_XET": "1"}
        shown = cli("push", folder, "me/data", *flags, fails=fails, env=os.environ | settings)
        assert TOKEN not in shown
        return shown

    Hub.push = staticmethod(push)
    with serving(Hub) as Hub.url:
        yield Hub


def test_push_is_private_retries_and_sends_only_the_export(hub, write, tmp_path):
    out = htc.export(tmp_path / "out", "arabic", data_files=write("a.txt", "كتب"))
    write("out/.env", "secret")
    hub.drops = 1
    assert "which is private" in hub.push(out)
    assert (hub.private, hub.drops) == (True, 0)
    htc.export(out, "arabic", data_files=write("a.txt", "قرأ"))
    hub.files["theirs.txt"] = b""
    hub.push(out)
    assert hub.files == {name: data for name, data in contents(out).items() if name[0] != "."} | {"theirs.txt": b""}


def test_a_large_push_goes_in_lots_waits_when_told_and_never_repeats_a_file(hub, write, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_textcorpora.publishing.exporting.ROW_GROUP_BYTES", 1)
    monkeypatch.setattr("hf_textcorpora.publishing.exporting.SHARD_BYTES", 1)
    out = htc.export(tmp_path / "out", "ptb", data_files=write("a.txt", "\n".join(map(str, range(120)))))
    hub.files[stale := "data/ptb/ptb-train-00000-0123456789ab.parquet"] = b""
    hub.failures |= {1: 429, 2: 400}
    assert "Run it again" in hub.push(out, fails=True)
    assert hub.times[2] - hub.times[1] >= 2 and "README.md" not in hub.files and stale in hub.files
    hub.push(out)
    assert [*map(len, hub.commits)] == [50, 50, 20, 4] and hub.commits[-1][-2:] == ["README.md", stale]
    assert hub.files == {name: data for name, data in contents(out).items() if name[0] != "."}


def test_a_public_repository_needs_the_flag(hub, tmp_path):
    out = htc.export(tmp_path, "ptb", sample=True)
    assert "which is public" in hub.push(out, "--public")
    hub.files.clear()
    assert "Pass --public" in hub.push(out, fails=True)
    assert hub.files == {}


@pytest.mark.parametrize(("status", "advice"), [(401, "hf auth login"), (403, "write access"), (400, "<token>")])
def test_a_refusal_says_what_to_do_and_hides_the_token(hub, tmp_path, status, advice):
    hub.refusal = status
    assert advice in hub.push(htc.export(tmp_path, "arabic", sample=True), fails=True)


@pytest.mark.real
def test_penn_treebank_goes_only_with_the_rights(hub, tmp_path):
    htc.export(tmp_path, "ptb_char")
    htc.export(tmp_path, "arabic", sample=True)
    assert "--i-have-the-rights" in hub.push(tmp_path, fails=True)
    assert hub.private is None
    hub.push(tmp_path, "--i-have-the-rights")
    assert b"No open licence" in hub.files["README.md"]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_dataset_is_exported_after_its_steps(streaming, tmp_path):
    rows = Dataset.from_dict({"content": ["The Cat", "x", "A Dog"], "label": ["pet", "none", "pet"]})
    steps = [
        htc.Filter(lambda batch: [len(text) > 1 for text in batch["text"]]),
        lambda batch: {"text": [text.lower() for text in batch["text"]]},
    ]
    htc.export(
        tmp_path,
        rows.to_iterable_dataset() if streaming else rows,
        steps=steps,
        columns={"text": "content"},
        tokenized=True,
    )
    assert load_dataset(str(tmp_path))["train"][:] == {"text": ["the cat", "a dog"], "label": ["pet", "pet"]}
    ids, trained = (
        load_dataset(str(tmp_path), "default_tokenized")["train"][0],
        htc.load_tokenizer(tmp_path / "tokenizers/default"),
    )
    assert (trained.decode(ids["input_ids"]), ids["label"]) == ("the cat<eos>", "pet")
