"""These fail when a private name of `datasets` that we use moves, or changes its meaning."""

import datasets
from datasets import Dataset, IterableDataset
from support import load

import hf_textcorpora as htc
from hf_textcorpora.core import datasets_internals as internals
from hf_textcorpora.corpora import builder as builder_module


def test_fingerprint_and_cache_path():
    data = load("ptb", sample=True, split="train")
    mapped = data.map(lambda row: row, new_fingerprint="abc")
    assert internals.fingerprint_of(mapped) == "abc"
    assert internals.cache_path(data, "abc") == mapped.cache_files[0]["filename"]


def test_row_order_and_format():
    data = Dataset.from_dict({"n": [0, 1, 2]})
    assert internals.row_order(data) is None
    assert internals.row_order(data.select([2, 0])).tolist() == [2, 0]
    assert internals.is_unformatted(data)
    assert not internals.is_unformatted(data.with_format("numpy"))


def test_builder_folders(tmp_path):
    builder = datasets.load_dataset_builder("hf_textcorpora", "ptb", sample=True, cache_dir=str(tmp_path))
    internals.rekey_cache(builder, "abc")
    builder.download_and_prepare()
    files, folder = internals.output_folder(builder)
    assert files.exists(f"{folder}/dataset_info.json")
    assert "/abc/" in builder.as_dataset("train").cache_files[0]["filename"]


def test_the_builder_is_not_patched():
    datasets.load_dataset_builder("hf_textcorpora", "ptb", sample=True)
    assert not hasattr(builder_module, "open")


def test_stream_tables_and_shards():
    stream = load("ptb", sample=True, streaming=True, split="train")
    next(iter(stream))
    assert [len(table) for table in internals.stream_tables(stream)] == [40]
    assert [len(table) for table in internals.stream_tables(stream.take(3))] == [3]
    assert [shard.file.name for shard in internals.stream_shards(stream)] == ["ptb.train.txt"]


def test_one_shard_is_the_stock_shard_without_listing_the_others(write, monkeypatch):
    files = [write(f"{number}.txt", f"{number} 1\n{number} 2\n") for number in range(4)]
    ours = load("ptb", files, streaming=True, split="train")
    quick = [ours, datasets.load_dataset("text", data_files=files, streaming=True, split="train")]
    quick.append(htc.apply(ours, htc.Tokenize(None), htc.Pack(3)))
    others = [ours.map(lambda row: row), htc.mix({"a": ours, "b": load("ptb", files[:2], streaming=True)["train"]})]

    def shards(stream, shard):
        parts = (shard(stream, stream.num_shards, index) for index in range(stream.num_shards))
        return [[row for table in internals.stream_tables(part) for row in table.to_pylist()] for part in parts]

    expected = [shards(stream, IterableDataset.shard) for stream in quick + others]
    assert [shards(stream, internals.one_shard) for stream in quick + others] == expected
    monkeypatch.delattr(IterableDataset, "shard")
    assert [shards(stream, internals.one_shard) for stream in quick] == expected[:3]


def test_stages_that_treat_each_row_alike_are_known():
    stream = Dataset.from_dict({"a": range(8), "b": range(8)}).to_iterable_dataset(4)
    generated = IterableDataset.from_generator(lambda: iter([{"a": 1}]))
    alike = [generated, stream.select_columns("a"), stream.shuffle(0), stream.repeat(2), stream.map(lambda row: row)]
    alike += [stream.with_format("arrow").map(lambda rows: rows), datasets.concatenate_datasets([stream, stream])]
    assert {internals.sharding_of(rows) for rows in alike} == {internals.Sharding.KEEPS_ROWS}
    assert internals.sharding_of(stream.take(3)) == internals.Sharding.CHANGES_ROWS
