"""Finding a user's files, and the cache."""

import bz2
import gzip
import io
import lzma
import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest
from support import load, python, texts

from hf_textcorpora import CorpusError


def by_split(data):
    return {split: [row["text"] for row in rows] for split, rows in data.items()}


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


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("inner/a.txt", data)
        archive.writestr("__MACOSX/._a.txt", b"\0")
    return buffer.getvalue()


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        ("gz", gzip.compress),
        ("GZ", lambda data: gzip.compress(data[:2]) + gzip.compress(data[2:])),
        ("bz2", bz2.compress),
        ("xz", lzma.compress),
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("zip", zipped),
    ],
)
def test_compressed_files(write, suffix, pack, streaming):
    packed = pack(b"a b\nc\n")
    assert texts("ptb", write(f"a.txt.{suffix}", packed), streaming=streaming) == ["a b", "c"]
    with pytest.raises(CorpusError, match=f"cut.txt.{suffix} cannot be read"):
        texts("ptb", write(f"cut.txt.{suffix}", packed[:-5]), streaming=streaming)


def test_missing_and_empty_files(write, tmp_path):
    for missing in ("none.txt", "none*.txt"):
        with pytest.raises(FileNotFoundError, match="none"):
            load("ptb", str(tmp_path / missing))
    with pytest.raises(FileNotFoundError, match="holds no data file"):
        load("ptb", data_dir=tmp_path)
    with pytest.raises(CorpusError, match=r"empty\.txt is empty"):
        load("ptb", write("empty.txt", "\n\n"))
    assert texts("ptb", [write("empty.txt", ""), write("full.txt", "a")]) == ["a"]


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
