"""Finding a user's files, and the cache."""

import bz2
import gzip
import lzma
import os
import re
import subprocess
import sys
import tarfile
import time
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest
from support import by_split, jsonl, load, pairs, python, rows, tarred, texts, zipped

from hf_textcorpora import CorpusError
from hf_textcorpora.core.hashing import file_hash


def test_a_path_a_list_a_glob_and_a_dict(write, tmp_path):
    two, ten = write("part2.txt", "two"), write("part10.txt", "ten")
    assert texts("ptb", Path(two)) == ["two"]
    assert texts("ptb", [ten, two]) == ["ten", "two"]
    assert texts("ptb", str(tmp_path / "part*.txt")) == texts("ptb", tmp_path) == ["two", "ten"]
    assert by_split(load("ptb", {"fit": two, "held_out": [ten]})) == {"fit": ["two"], "held_out": ["ten"]}
    assert texts("ptb", "part2.txt", data_dir=tmp_path) == ["two"]
    assert texts("ptb", write("draft [1].txt", "brackets")) == ["brackets"]
    assert list(load("ptb", write("test.txt", "bare"))) == ["train"]


def test_a_folder_is_split_by_its_names(write, tmp_path):
    for name in [
        "Train.TXT",
        "more/train_02.txt",
        "x.dev.txt",
        "val/a.txt",
        "valid-001.txt",
        "my_test.txt",
        "contest.txt",
    ]:
        write(name, name)
    for litter in [".DS_Store", "._train.txt", "__MACOSX/a.txt", "README.md", "Thumbs.db", "train.txt~", "a.png"]:
        write(litter, b"\0\xff")
    assert list(load("ptb", tmp_path)) == ["train", "validation", "test"]
    assert by_split(load("ptb", data_dir=tmp_path)) == {
        "train": ["Train.TXT", "contest.txt", "more/train_02.txt"],
        "validation": ["val/a.txt", "valid-001.txt", "x.dev.txt"],
        "test": ["my_test.txt"],
    }


def test_folders_above_data_dir_name_no_split(write, tmp_path):
    write("test/data/a.txt", "a")
    assert list(load("ptb", data_dir=tmp_path / "test" / "data")) == ["train"]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        ("gz", gzip.compress),
        ("GZ", lambda data: gzip.compress(data[:2]) + gzip.compress(data[2:])),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("zip", lambda data: zipped({"inner/a.txt": data, "__MACOSX/._a.txt": b"\0"})),
        ("tar.xz", lambda data: tarred({"./inner/a.txt": data, "./README": "no"}, "xz")),
    ],
)
def test_compressed_files(write, suffix, pack, streaming):
    packed = pack(b"a b\nc\n")
    assert texts("ptb", write(f"a.txt.{suffix}", packed), streaming=streaming) == ["a b", "c"]
    with pytest.raises(CorpusError, match=f"cut.txt.{suffix} cannot be read"):
        texts("ptb", write(f"cut.txt.{suffix}", packed[:-5]), streaming=streaming)


def test_missing_and_empty_files(write, tmp_path, caplog):
    for missing in ("none.txt", "none*.txt"):
        with pytest.raises(FileNotFoundError, match="none"):
            load("ptb", str(tmp_path / missing))
    with pytest.raises(FileNotFoundError, match="holds no data file"):
        load("ptb", data_dir=tmp_path)
    with pytest.raises(CorpusError, match=r"empty\.txt is empty"):
        load("ptb", write("empty.txt", "\n\n"))
    assert texts("ptb", [write("empty.txt", ""), write("full.txt", "a")]) == ["a"]
    assert "1 files with no rows" in caplog.text


def test_l1_the_cache_follows_content_and_options(write, tmp_path):
    path = write("data/train.txt", "é1\n")
    first = load("ptb", data_dir=tmp_path / "data", split="train")
    os.utime(path, (1, 1))
    assert load("ptb", data_dir=tmp_path / "data", split="train").cache_files == first.cache_files
    write("data/train.txt", "é2\n")
    os.utime(path, (1, 1))
    assert texts("ptb", data_dir=tmp_path / "data") == ["é2"]
    assert texts("ptb", data_dir=tmp_path / "data", encoding="latin-1") == ["Ã©2"]


def test_a_stream_has_a_shard_a_file(write):
    stream = load("ptb", [write(f"{number}.txt", str(number)) for number in range(3)], streaming=True, split="train")
    assert [list(stream.shard(3, index)) for index in range(3)] == [[{"text": text}] for text in "012"]


LOAD = """
import sys, hf_textcorpora, datasets
data = datasets.load_dataset("hf_textcorpora", "arabic", data_files=sys.argv[1], cache_dir=sys.argv[2], split="train")
print(len(data), data[-1]["text"])
"""


def test_a_killed_load_and_two_at_once_leave_the_right_rows(write, tmp_path):
    path, cache = write("big.txt", "كَتَبَ الوَلَدُ\n" * 2_000_000 + "تم"), tmp_path / "cache"
    command = [sys.executable, "-c", LOAD, path, str(cache)]
    with subprocess.Popen(command) as process:
        while not any(file.stat().st_size for file in cache.rglob("*.incomplete/*.arrow")):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert not list(cache.rglob("dataset_info.json"))
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [process.communicate()[0].strip() for process in both] == ["2000001 تم"] * 2
    assert python(LOAD, path, cache) == "2000001 تم"


THREE = {"ptb.train.txt": "a", "ptb.valid.txt": "b", "ptb.test.txt": "c"}


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("way", ["zip", "tar", "tgz", "glob", "list of one archive"])
def test_names_decide_in_an_archive_or_a_glob(way, streaming, write, tmp_path, caplog):
    inside = {f"training_data/{name}": text for name, text in THREE.items()}
    named = [write(f"test/{name}", text) for name, text in THREE.items()]
    files = {
        "zip": write("all.zip", zipped(inside)),
        "tar": write("all.tar", tarred(THREE)),
        "tgz": write("all.tgz", tarred(inside, "gz")),
        "glob": str(tmp_path / "test/*.txt"),
        "list of one archive": [str(tmp_path / "all.zip")],
    }[way]
    assert by_split(load("ptb", files, streaming=streaming)) == {"train": ["a"], "validation": ["b"], "test": ["c"]}
    [line] = caplog.messages
    assert re.search(r"train: \S*ptb.train.txt; validation: \S*ptb.valid.txt; test: \S*ptb.test.txt", line)
    assert by_split(load("ptb", named)) == {"train": ["a", "b", "c"]}
    assert sorted(by_split(load("ptb", {"all_of_it": files}))["all_of_it"]) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("ptb", {"test/night-train.txt": "test", "train/the-driving-test.txt": "train"}),
        ("ptb", {"train_test_split/test.txt": "test", "train_test_split/train.txt": "train", "more.txt": "train"}),
        (
            "ptb",
            {
                "newstest2014.txt": "test",
                "ted.tst2012.txt": "test",
                "devtest": "test",
                "newsdev2016.txt": "validation",
                "latest.txt": "train",
            },
        ),
        (
            "novels",
            {
                "The Acid Test.txt": "train",
                "Mr. Test.txt": "train",
                "the-acid-test.txt": "train",
                "val.txt": "validation",
            },
        ),
        (
            "novels",
            {
                "poems_train.txt": "train",
                "poems_val.txt": "validation",
                "test_001.txt": "test",
                "wiki.test.raw": "test",
            },
        ),
        (
            "novels",
            {"the_train.txt": "train", "the_test.txt": "train", "Test of Time/1.txt": "train", "test/x.txt": "test"},
        ),
        (
            "text",
            {
                "src/a.py": "train",
                "test/b.py": "train",
                "train.py": "train",
                "eval.py": "train",
                "docs/train/c.md": "train",
            },
        ),
        (
            "text",
            {"train/test/a.py": "train", "test/b.py": "test", "val.txt": "validation", "The Acid Test.txt": "train"},
        ),
    ],
)
def test_which_names_decide(config, expected, write, tmp_path):
    for name in expected:
        write(name, name)
    assert {
        text: split for split, found in by_split(load(config, data_dir=tmp_path)).items() for text in found
    } == expected


def test_books_with_a_splits_word_in_their_title_are_striped(write, tmp_path):
    for title in ("Emma", "Dracula", "The Acid Test"):
        write(f"{title}.txt", "words " * 500)
    assert [set(rows["book"]) for rows in load("novels", data_dir=tmp_path).values()] == [
        {"Emma", "Dracula", "The Acid Test"}
    ] * 2


def test_brackets_in_a_folders_name_are_no_pattern(write, tmp_path):
    write("[raw] set/a.txt", "found")
    assert (
        texts("ptb", "*.txt", data_dir=tmp_path / "[raw] set")
        == texts("ptb", str(tmp_path / "[raw] set/*.txt"))
        == ["found"]
    )


@pytest.mark.parametrize("name", ["b.txt", "b.txt.gz", "b.parquet", "b.zip", "b.jsonl", "b.xlsx"])
@pytest.mark.parametrize("config", ["ptb", "text"])
def test_a_git_lfs_pointer_is_no_data(config, name, write, tmp_path):
    write("a.txt", "a")
    write(name, "version https://git-lfs.github.com/spec/v1\noid sha256:00ff\nsize 12\n")
    with pytest.raises(CorpusError, match=f"{name} is a Git LFS pointer.*git lfs pull"):
        load(config, data_dir=tmp_path)


@pytest.mark.parametrize("pack", [zipped, lambda files: tarred(files, "gz")], ids=["zip", "tar.gz"])
def test_an_archive_is_listed_once_and_not_for_each_member(pack, write, monkeypatch):
    suffix = "zip" if pack is zipped else "tar.gz"
    path, listings = write(f"a.{suffix}", pack({f"{number}.txt": str(number) for number in range(300, 0, -1)})), []
    for kind in (zipfile.ZipFile, tarfile.TarFile):
        monkeypatch.setattr(
            kind, "__init__", lambda *given, start=kind.__init__, **named: listings.append(1) or start(*given, **named)
        )
    assert texts("ptb", path) == list(map(str, range(1, 301)))
    assert len(listings) <= 2


def test_archives_that_cannot_be_read_name_the_cause(write):
    locked = bytearray(zipped({"a.txt": "a"}))
    locked[6] = locked[locked.index(b"PK\x01\x02") + 8] = 1
    # The header of a frame whose window is 2 GiB, as `zstd --long=31` writes it, and one raw block.
    long_window = b"\x28\xb5\x2f\xfd\x00\xa8\x09\x00\x00a"
    for name, content, message in [
        ("a.zip", bytes(locked), "is encrypted. Unpack it with its password"),
        ("a.txt.zst", long_window, "zstd -d --long=31"),
        ("a.tar", tarred({"a.txt": "a", "b.txt": "b"})[:1024], "incomplete"),
    ]:
        with pytest.raises(CorpusError, match=message):
            load("ptb", write(name, content))


def test_a_file_that_changes_while_it_is_read_is_an_error(write, monkeypatch):
    path = write("a.txt", ("x" * 99 + "\n") * 200_000)
    stream = iter(load("ptb", path, streaming=True, split="train").with_format("arrow").iter(1000))
    next(stream)
    os.truncate(path, 15_000_000)
    with pytest.raises(CorpusError, match=r"a\.txt changed while"):
        list(stream)

    def hash_and_then_edit(location):
        digest = file_hash(location)
        write("b.txt", "the new text")
        return digest

    with monkeypatch.context() as patch, pytest.raises(CorpusError, match=r"b\.txt changed while"):
        patch.setattr("hf_textcorpora.corpora.builder.file_hash", hash_and_then_edit)
        os.utime(path := write("b.txt", "the old text"), (1, 1))
        load("ptb", path)
    assert texts("ptb", write("b.txt", "the old text")) == ["the old text"]


@pytest.mark.parametrize("name", ["chunk_1", "part-00000", "chats.txt"])
def test_json_lines_whose_name_does_not_say_so(name, write):
    assert pairs("dialogs", write(name, jsonl({"post": "a", "response": "b"}) * 2)) == [("a", "b")] * 2
    assert rows("text", path := write("chunk_2", jsonl({"text": "a", "n": 1}))) == [{"text": "a", "n": 1}]
    assert (texts("ptb", path), texts("text", path, format="text")) == (["a"], [jsonl({"text": "a", "n": 1})])


def test_format_names_any_other(write, tmp_path):
    write("a.dat", "text,n\nhello,1\n")
    assert texts("ptb", data_dir=tmp_path, format="csv") == ["hello"]


def test_a_zip_member_with_no_name_is_refused_by_name(write):
    data = zipped({"a.txt": "a"})
    place = data.rindex(b"a.txt")
    with pytest.raises(CorpusError, match=r"a\.zip"):
        load("text", write("a.zip", data[:place] + b"\0" + data[place + 1 :]))
