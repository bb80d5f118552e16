"""`StreamBatches` and `mix`."""

import json
import threading
import time
from collections import Counter
from itertools import islice

import pyarrow.compute as pc
import pytest
from datasets import Dataset, IterableDataset
from datasets.distributed import split_dataset_by_node
from support import arguments, column, letters, lists, load, python, tiny_model

import hf_textcorpora as htc


@pytest.fixture
def numbered(write, monkeypatch, small_blocks):
    """A stream over files of these sizes, whose row `n` is `[n, 1, 2, 3]`. A window holds five rows."""
    monkeypatch.setattr("hf_textcorpora.batching.shards.WINDOW_WEIGHT", 40)

    def numbered(sizes, step=None):
        rows = (f"{number} 1 2 3\n" for number in range(sum(sizes)))
        files = [write(f"{place}.txt", "".join(islice(rows, size))) for place, size in enumerate(sizes)]
        return htc.apply(load("ptb", files, streaming=True, split="train"), step or htc.Tokenize(None))

    return numbered


def numbers(rows):
    return [row["input_ids"][0] for row in rows]


@pytest.mark.parametrize("world", [1, 2, 3])
@pytest.mark.parametrize("sizes", [[13], [9, 1], [6, 0, 6], [1] * 7, [2, 12, 5]], ids=str)
def test_resuming_at_every_step_gives_the_uninterrupted_batches(numbered, sizes, world):
    stream = numbered(sizes)
    for rank in range(world):

        def loader(rank=rank):
            collator = htc.MaskedLMCollator(letters(), 0.5, return_tensors="np")
            return htc.StreamBatches(stream, collator, 2, epochs=2, seed=3, rank=rank, world_size=world)

        whole = loader()
        states, batches = [whole.state_dict()], []
        for batch in whole:
            batches.append(lists(batch))
            states.append(whole.state_dict())
        for done, state in [*enumerate(states), (len(batches), whole.state_dict())]:
            resumed = loader()
            resumed.load_state_dict(json.loads(json.dumps(state)))
            assert [lists(batch) for batch in resumed] == batches[done:]
            assert resumed.rows_left_over == (2 * (sum(sizes) % (2 * world)) if world > 1 else 0)


def test_l7_a_shuffled_stream_resumed_after_20_rows(numbered):
    stream = numbered([30, 30, 40])
    first, second = (htc.StreamBatches(stream, numbers, 1) for _ in range(2))
    expected, head = list(first), list(islice(first, 20))
    second.load_state_dict(first.state_dict())
    assert head + list(second) == expected != sorted(expected) == [[number] for number in range(100)]


def test_l8_uneven_files_give_equal_steps_and_disjoint_rows(numbered, caplog):
    stream = numbered([9, 1])
    ranks = [list(htc.StreamBatches(stream, numbers, 1, rank=rank, world_size=2)) for rank in range(2)]
    assert list(map(len, ranks)) == [5, 5]
    assert sorted(ranks[0] + ranks[1]) == [[number] for number in range(10)]
    assert len(list(htc.StreamBatches(stream, numbers, 2, world_size=2))) == 2
    assert "2 rows were left over" in caplog.text
    with pytest.raises(ValueError, match="10 rows, too few for one step of 12"):
        list(htc.StreamBatches(stream, numbers, 6, world_size=2, epochs=None))


def test_r3_a_stream_that_is_already_split_by_rank_loses_nothing(numbered):
    def of_rank(rank, wrap):
        stream = wrap(split_dataset_by_node(numbered([4, 4]), rank, 2))
        return list(htc.StreamBatches(stream, numbers, 1, rank=rank, world_size=2))

    for wrap in (lambda stream: stream, lambda stream: htc.apply(stream, htc.Pack(4))):
        assert sorted(of_rank(0, wrap) + of_rank(1, wrap)) == [[number] for number in range(8)]


def test_a_stored_state_of_format_1_resumes(write):
    files = [write(f"{name}.txt", "".join(f"{name} {row}\n" for row in range(5))) for name in (1, 2)]
    stream = htc.apply(load("ptb", files, streaming=True, split="train"), htc.Tokenize(None))
    batches = htc.StreamBatches(stream, column, 3, seed=5)
    batches.load_state_dict(
        {
            "format": 1,
            "position": {"epoch": 0, "shard": 0, "row": 3, "rows_left_over": 0},
            "identity": {
                "batch_size": 3,
                "world_size": 1,
                "shuffle": True,
                "seed": 5,
                "collator_seed": None,
                "files": "47b7b5698154d9ba",
                "rows": "ffcd3e4c863eef13",
            },
        }
    )
    assert list(batches) == [[[1, 0], [1, 1], [2, 4]], [[2, 3], [2, 1], [2, 0]], [[2, 2]]]


def test_order_by_seed_and_epoch_and_a_short_last_batch(numbered):
    stream = numbered([5, 5, 5, 5])
    assert list(htc.StreamBatches(stream, numbers, 8, shuffle=False)) == [
        [*range(8)],
        [*range(8, 16)],
        [*range(16, 20)],
    ]
    epochs = [*htc.StreamBatches(stream, numbers, 20, epochs=3), *htc.StreamBatches(stream, numbers, 20, seed=1)]
    assert len({tuple(epoch) for epoch in epochs}) == 4 and all(sorted(epoch) == [*range(20)] for epoch in epochs)
    assert len({tuple(number // 5 for number in epoch) for epoch in epochs}) > 1


def test_resuming_does_not_read_finished_shards(numbered, write):
    stream = numbered([4, 4, 4])
    first = htc.StreamBatches(stream, numbers, 2, shuffle=False)
    list(islice(first, 4))
    state = first.state_dict()
    for name in ("0.txt", "1.txt"):
        write(name, b"\xff" * 32)
    first.load_state_dict(state)
    assert list(first) == [[8, 9], [10, 11]]


def test_a_state_from_other_data_or_settings_is_refused(numbered):
    stream = numbered([4, 4])
    state = htc.StreamBatches(stream, numbers, 2).state_dict()
    assert len(json.dumps(state)) < 300
    for settings in ({"batch_size": 3}, {"seed": 1}, {"shuffle": False}, {"world_size": 2}):
        with pytest.raises(ValueError, match=f"saved with {next(iter(settings))}="):
            htc.StreamBatches(stream, numbers, **{"batch_size": 2} | settings).load_state_dict(state)
    for sizes, step in [([4, 4], htc.Tokenize(letters())), ([4, 5], None), ([4, 4, 4], None)]:
        with pytest.raises(ValueError, match="other data"):
            htc.StreamBatches(numbered(sizes, step), numbers, 2).load_state_dict(state)
    for broken, message in [(state | {"format": 3}, "Upgrade"), ({}, "not a state")]:
        with pytest.raises(ValueError, match=message):
            htc.StreamBatches(stream, numbers, 2).load_state_dict(broken)


def test_the_queue_is_bounded_and_leaves_no_thread(numbered):
    before, made = set(threading.enumerate()), []
    for _ in htc.StreamBatches(numbered([200]), made.append, 1, prefetch=3):
        while len(made) < 4:
            time.sleep(0.01)
        time.sleep(0.1)
        break
    assert len(made) <= 6
    assert set(threading.enumerate()) <= before


def test_a_program_may_end_in_the_middle_of_a_loop(write):
    code = """
import atexit, sys, threading
atexit.register(lambda: print(threading.active_count()))
import datasets, hf_textcorpora as htc
stream = datasets.load_dataset("hf_textcorpora", "ptb", data_files=sys.argv[1], streaming=True, split="train")
batches = iter(htc.StreamBatches(htc.apply(stream, htc.Tokenize(None)), len, 8, epochs=None, prefetch=10**6))
next(batches)
"""
    assert python(code, write("a.txt", "1 2 3\n" * 1_000_000)) == "1"


def test_a_slow_reader_does_not_end_the_epoch_and_its_error_arrives(write):
    def slowly():
        for number in range(3):
            time.sleep(0.05)
            yield {"input_ids": [number]}

    assert list(htc.StreamBatches(IterableDataset.from_generator(slowly), numbers, 1, shuffle=False)) == [[0], [1], [2]]
    stream = load("dialogs", [write("1.csv", "post,response\na,b"), write("2.csv", "post,response\nc")], streaming=True)
    batches = iter(htc.StreamBatches(stream["train"], list, 1, shuffle=False))
    assert next(batches) == [{"post": "a", "response": "b"}]
    with pytest.raises(htc.CorpusError, match=r"2\.csv, line 2"):
        next(batches)


def test_r3_trainer_gets_every_batch_of_a_stream_intact(tmp_path):
    job, seen = htc.prepare("dialogs", sample=True, streaming=True), []
    model = tiny_model("gpt2", job.tokenizer)
    model.register_forward_pre_hook(lambda _, __, batch: seen.append(batch["input_ids"].tolist()), with_kwargs=True)
    job.trainer(model, arguments(tmp_path, max_steps=10, seed=7)).train()
    expected = htc.StreamBatches(job.dataset["train"], job.collator, 8, seed=7, epochs=2)
    assert seen == [batch["input_ids"].tolist() for batch in expected]
    assert len({len(batch[0]) for batch in seen}) > 1


def sources(kind):
    sizes = {"a": 9000, "b": 1000}
    made = {name: Dataset.from_dict({"text": [f"{name}{row}" for row in range(size)]}) for name, size in sizes.items()}
    return {name: rows.to_iterable_dataset(2) for name, rows in made.items()} if kind == "stream" else made


@pytest.mark.parametrize("kind", ["dataset", "stream"])
def test_mix_by_size_and_temperature(kind):
    members = sources(kind)
    mixed = column(htc.mix(members), "text")
    assert sorted(mixed) == sorted(text for rows in members.values() for text in column(rows, "text"))
    assert 70 < sum(text[0] == "b" for text in mixed[:1000]) < 130
    assert column(htc.mix(members), "text") == mixed != column(htc.mix(members, seed=1), "text")
    warmer = Counter(column(htc.mix(members, temperature=2), "text"))
    assert Counter(text[0] for text in warmer.elements()) == {"a": 7500, "b": 2500}
    assert {(text[0], count) for text, count in warmer.items()} == {("a", 1), ("b", 2), ("b", 3)}


@pytest.mark.parametrize("kind", ["dataset", "stream"])
def test_mix_by_weights(kind):
    mixed = column(htc.mix(sources(kind), weights={"a": 1, "b": 1}), "text")
    first = [text for text in mixed if text[0] == "a"]
    assert len(first) / len(mixed) == pytest.approx(0.5, abs=0.02)
    assert len(set(first)) == len(first) == (9000 if kind == "stream" else 5000)
    assert {text[0] for text in column(htc.mix(sources(kind), weights={"a": 0, "b": 2}), "text")} == {"b"}


def test_a_mixture_feeds_steps_and_resumable_batches():
    stream = htc.apply(htc.mix(sources("stream"), temperature=3), htc.Tokenize(letters()))
    first = htc.StreamBatches(stream, list, 3000)
    expected = list(first)
    next(iter(first))
    first.load_state_dict(first.state_dict())
    assert list(first) == expected[1:] and sum(map(len, expected)) == 10_000


def test_mix_errors():
    with pytest.raises(ValueError, match="same columns"):
        htc.mix(sources("dataset") | {"c": Dataset.from_dict({"post": ["a"]})})
    with pytest.raises(ValueError, match="weights needs"):
        htc.mix(sources("dataset"), weights={"a": 1, "c": 1})


@pytest.mark.parametrize("kind", ["dataset", "stream"])
def test_mix_by_tokens_gives_the_shares_and_logs_them(kind, caplog):
    # The long rows grow, so that their first ones say little of the rest.
    made = {"short": [[1] * 3] * 60_000, "long": [[2] * (10 + row // 20) for row in range(1000)]}
    made = {name: Dataset.from_dict({"input_ids": rows}) for name, rows in made.items()}
    made = {name: rows.to_iterable_dataset() for name, rows in made.items()} if kind == "stream" else made
    for options, wanted in [
        ({"weights": {"short": 9, "long": 1}}, 0.1),
        ({"temperature": 1e9}, 0.5),
        ({}, 34.5 / 214.5),
    ]:
        batches = htc.mix(made, by="tokens", **options).with_format("arrow").iter(100_000)
        tokens = Counter(token for batch in batches for token in pc.list_flatten(batch["input_ids"]).to_pylist())
        assert tokens[2] / tokens.total() == pytest.approx(wanted, abs=0.01)
    assert "long has 1.6% of the rows and 16.1% of the tokens, in 1.00 passes" in caplog.text
    with pytest.raises(ValueError, match="Tokenize each source"):
        htc.mix(sources(kind), by="tokens")


@pytest.mark.parametrize("kind", ["dataset", "stream"])
def test_sources_with_other_extra_columns_mix(kind):
    made = {
        "a": Dataset.from_dict({"id": [1], "text": ["a"], "url": ["/"]}),
        "b": Dataset.from_dict({"text": ["b"], "id": ["x"]}),
    }
    made = {name: rows.to_iterable_dataset() for name, rows in made.items()} if kind == "stream" else made
    assert sorted(htc.mix(made), key=lambda row: row["text"]) == [
        {"id": "1", "text": "a", "url": "/"},
        {"id": "x", "text": "b", "url": None},
    ]
    with pytest.raises(ValueError, match="'b' has no 'labels'"):
        htc.mix(
            {
                "a": Dataset.from_dict({"input_ids": [[1]], "labels": [[1]]}),
                "b": Dataset.from_dict({"input_ids": [[1]]}),
            }
        )
