"""The order of `StreamBatches`: D1 to D5, any number of ranks, and the states of the first release."""

import json
import tracemalloc
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from datasets import Dataset, concatenate_datasets, interleave_datasets
from hypothesis import given
from hypothesis import strategies as st
from stored import streams as first_release
from support import ROOT, load

import hf_textcorpora as htc
from hf_textcorpora.core.randomness import shuffled_places


def ids_of(rows):
    return [row["input_ids"] for row in rows]


def every_row(batches):
    return sorted(row for batch in batches for row in batch)


@pytest.fixture
def lines(write, monkeypatch):
    """Row `n` of file `f` is "f n 1". A window holds about 40 of them."""
    monkeypatch.setattr("hf_textcorpora.batching.shards.WINDOW_WEIGHT", 280)

    def lines(sizes):
        texts = ["".join(f"{file} {row:04} 1\n" for row in range(size)) for file, size in enumerate(sizes)]
        files = [write(f"{file:02}.txt", text) for file, text in enumerate(texts)]
        return load("ptb", files, streaming=True, split="train")

    return lines


def tokenized(rows):
    return htc.apply(rows, htc.Tokenize(None))


class Numbering(htc.Step):
    def first_pass(self, tables):
        self.rows = sum(map(len, tables))

    def transform(self, table):
        return pa.table({"input_ids": [[*ids, self.rows] for ids in table["input_ids"].to_pylist()]})


CHANGES = {
    "skip": lambda rows: rows.skip(100),
    "take": lambda rows: rows.take(100),
    "shuffle and skip": lambda rows: rows.shuffle(seed=0).skip(70),
    "skip and a step": lambda rows: htc.apply(rows.skip(100), htc.Pack(7)),
    "shuffle": lambda rows: rows.shuffle(seed=0),
    "filter": lambda rows: rows.filter(lambda row: row["input_ids"][1] % 3),
    "indices": lambda rows: rows.map(lambda row, place: {"input_ids": [place]}, with_indices=True),
    "batches": lambda rows: rows.map(lambda batch: {"input_ids": batch["input_ids"][:1]}, batched=True, batch_size=7),
    "blocks": lambda rows: htc.apply(rows, htc.Pack(7)),
    "best fit": lambda rows: htc.apply(rows, htc.Pack(40, "best_fit")),
    "first pass": lambda rows: htc.apply(rows, Numbering()),
    "joined": lambda rows: concatenate_datasets([rows, rows]).repeat(2),
    "interleaved": lambda rows: interleave_datasets([rows, rows.skip(9)], [0.7, 0.3], seed=0),
    "mixed": lambda rows: htc.mix({"a": rows, "b": rows.take(9)}, temperature=2),
}


@pytest.mark.parametrize("change", CHANGES)
def test_d1_the_rows_are_those_that_iterating_gives(lines, change):
    stream = CHANGES[change](tokenized(lines([60, 50, 70, 61])))
    assert every_row(htc.StreamBatches(stream, ids_of, 8)) == sorted(ids_of(stream))


def test_large_files_are_packed_apart_and_lose_no_token(lines, monkeypatch):
    monkeypatch.setattr("hf_textcorpora.batching.shards.SMALL_BYTES", 1000)
    stream = htc.apply(lines([10] * 70), htc.Tokenize(None), htc.Pack(7))
    rows = every_row(htc.StreamBatches(stream, ids_of, 8))
    assert Counter(token for row in rows for token in row) == Counter(token for row in ids_of(stream) for token in row)
    assert 1 < sum(len(row) < 7 for row in rows) <= 32


@pytest.mark.parametrize("kind", ["stream", "shuffled stream", "uneven stream", "dataset"])
def test_d2_a_step_mixes_the_topics_of_sorted_files(lines, kind, monkeypatch):
    monkeypatch.setattr("hf_textcorpora.batching.shards.WINDOW_WEIGHT", 3000)
    sizes = [30, 100, 170, 500] * 7 if kind == "uneven stream" else [200] * 28
    rows = tokenized(lines(sizes))
    rows = {"dataset": Dataset.from_list(list(rows)), "shuffled stream": rows.shuffle(seed=0)}.get(kind, rows)

    def distance(steps):
        shares = [np.bincount([ids[0] // 4 for ids in step], minlength=7) / 64 for step in steps if len(step) == 64]
        return np.abs(np.array(shares) - 1 / 7).sum(1).mean() / 2

    # A full shuffle gives 0.12.
    assert 0.1 < distance(htc.StreamBatches(rows, ids_of, 64)) < 0.135


def test_d3_a_dataset_is_shuffled_as_a_whole():
    rows = Dataset.from_dict({"input_ids": np.arange(100_000).repeat(100).reshape(-1, 100)})
    firsts = [next(iter(htc.StreamBatches(rows, ids_of, 64, seed=seed))) for seed in range(20)]
    thirds = np.array([np.bincount([ids[0] * 3 // 100_000 for ids in first], minlength=3) for first in firsts])
    assert thirds.min() > 5 and np.ptp(thirds.sum(0)) < 120


@given(st.integers(1, 3000), st.integers(0, 2**64 - 1))
def test_the_stateless_shuffle_is_a_permutation(size, salt):
    order = shuffled_places(np.arange(size), size, salt)
    assert sorted(order) == [*range(size)]
    assert shuffled_places(np.arange(size)[::7], size, salt).tolist() == order[::7].tolist()


def test_the_shuffle_is_fixed_for_stored_states_and_needs_no_memory():
    tracemalloc.start()
    assert shuffled_places(np.arange(3), 10**12, 5).tolist() == [60725461620, 488597983837, 216467316030]
    assert tracemalloc.get_traced_memory()[1] < 100_000
    tracemalloc.stop()


def test_a_rank_reads_rows_of_any_columns_without_an_index():
    columns = {"input_ids": [[n] * (n % 3) for n in range(50)], "text": list(map(str, range(50))), "x": [0.5] * 50}
    rows = concatenate_datasets([Dataset.from_dict(columns)] * 2).shuffle(seed=0).select(range(70))
    assert [row for batch in htc.StreamBatches(rows, list, 8, shuffle=False) for row in batch] == rows.to_list()
    many = Dataset(
        pa.table({"input_ids": pa.ListArray.from_arrays(np.arange(2_000_001), np.zeros(2_000_000, "i1"))}),
        fingerprint="a",
    )
    tracemalloc.start()
    next(iter(htc.StreamBatches(many, ids_of, 8, rank=63, world_size=64)))
    assert tracemalloc.get_traced_memory()[1] < 2_000_000
    tracemalloc.stop()


def test_d4_an_edit_in_what_was_delivered_is_refused(lines, tmp_path):
    stream = tokenized(lines([200]))
    batches = htc.StreamBatches(stream, ids_of, 10, shuffle=False)
    list(islice(batches, 15))
    state, file = batches.state_dict(), tmp_path / "00.txt"
    file.write_text(file.read_text().replace("0 0090 1", "0 0090 2"))
    with pytest.raises(ValueError, match="other data"):
        batches.load_state_dict(state)


@pytest.mark.parametrize("kind", ["stream", "dataset"])
def test_d5_every_step_resumes_on_any_ranks_with_the_same_global_batch(lines, kind, monkeypatch):
    monkeypatch.setattr("hf_textcorpora.batching.shards.SHARDS_AT_ONCE", 2)
    rows = tokenized(lines([30, 2, 28]))
    rows = Dataset.from_list(list(rows)) if kind == "dataset" else rows

    def run(world, state=None):
        steps = []
        for rank in range(world):
            loader = htc.StreamBatches(rows, ids_of, 12 // world, epochs=2, rank=rank, world_size=world, prefetch=rank)
            if state:
                loader.load_state_dict(json.loads(json.dumps(state)))
            steps.append([(batch, loader.state_dict()) for batch in loader])
        assert all(len({json.dumps(state) for _, state in step}) == 1 for step in zip(*steps, strict=True))
        return [([row for batch, _ in step for row in batch], step[0][1]) for step in zip(*steps, strict=True)]

    expected = [step for step, _ in run(1)]
    assert len(expected) == 10
    for before in (1, 2, 3):
        for done, (step, state) in enumerate(run(before), 1):
            assert step == expected[done - 1]
            for after in (1, 2, 4):
                assert [step for step, _ in run(after, state)] == expected[done:]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_textcorpora.batching.shards.WINDOW_WEIGHT", first_release.WINDOW_WEIGHT)
    return first_release.sources(tmp_path), json.loads(Path(ROOT, "tests/stored/states.json").read_bytes())


@pytest.mark.parametrize("name", ["ids", "blocks", "best fit", "shuffled", "dataset"])
def test_every_state_of_the_first_release_gives_its_batches(stored, name):
    rows, steps = stored[0][name], stored[1][name]

    def resumed(state):
        loader = htc.StreamBatches(rows, ids_of, 3, world_size=2, **first_release.SETTINGS)
        loader.load_state_dict(json.loads(json.dumps(state)))
        return loader

    for done, step in enumerate(steps, 1):
        later = [step["batch"] for step in steps[done:]]
        assert list(resumed(step["state"])) == later
        # A state that is saved after such a resume keeps the old order.
        again = resumed(step["state"])
        assert [*islice(again, 1), *resumed(again.state_dict())] == later


def test_a_first_release_state_whose_rows_a_fix_changed_is_refused_with_that_cause(stored):
    loader = htc.StreamBatches(stored[0]["skip"], ids_of, 3, world_size=2, **first_release.SETTINGS)
    with pytest.raises(ValueError, match="applied skip and take to each file"):
        loader.load_state_dict(stored[1]["skip"][0]["state"])
