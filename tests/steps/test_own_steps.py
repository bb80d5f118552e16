"""A user's own functions and subclasses of `Step`."""

import os

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from datasets import ClassLabel, Dataset, DatasetDict
from support import applied, column, letters, load

import hf_textcorpora as htc

ROWS = {"text": ["a", "BC", "def"], "label": ["x", "y", "z"], "source": ["p", "q", "r"]}


def lower(batch):
    return {"text": [text.lower() for text in batch["text"]]}


def is_long(batch):
    return [len(text) > 1 for text in batch["text"]]


class DropShort(htc.Step):
    def transform(self, table):
        kept = table.filter(pc.greater(pc.utf8_length(table["text"]), 1))
        self.count("short rows dropped", len(table) - len(kept))
        return kept


class DropShortest(htc.Step):
    def first_pass(self, tables):
        self.shortest = min(len(text) for table in tables for text in table["text"].to_pylist())

    def transform(self, table):
        return table.filter(pc.greater(pc.utf8_length(table["text"]), self.shortest))


def test_text_goes_only_once_ids_are_made_and_a_label_never():
    assert applied(ROWS, lower) == ROWS | {"text": ["a", "bc", "def"]}
    assert applied(ROWS | {"topic_ids": [[1], [], [2]]}, lower)["source"] == ROWS["source"]
    for tokenize in (htc.Tokenize(letters()), lambda batch: {"input_ids": letters()(batch["text"])["input_ids"]}):
        assert applied(ROWS, lower, tokenize) == {"label": ROWS["label"], "input_ids": [[1], [2, 3], [4, 5, 6]]}
    split = Dataset.from_dict(ROWS).map(htc.Tokenize(letters(), max_length=2), batched=True)
    assert split["label"] == ["x", "y", "z", "z"]


def test_a_function_that_drops_rows_cannot_lose_a_label(caplog):
    def shorten(batch):
        return {"text": batch["text"][1:]}

    with pytest.raises(ValueError, match=r"did not return 'label'.*Filter"):
        applied(ROWS, shorten)
    assert applied({"text": ["a", "b"], "n": [1, 2]}, shorten) == {"text": ["b"]}
    assert "2 values of n dropped" in caplog.text and "1 rows dropped by shorten" in caplog.text
    with pytest.raises(TypeError, match=r"Filter\(function\)"):
        applied(ROWS, is_long)


@pytest.mark.parametrize(
    ("step", "message"),
    [(htc.Filter(is_long), "1 rows dropped by Filter(is_long)"), (DropShort(), "1 short rows dropped")],
)
def test_rows_are_dropped_and_counted_through_every_interface(step, message, caplog):
    data = Dataset.from_dict(ROWS).cast_column("label", ClassLabel(names=list("xyz")))
    expected = data.select([1, 2])
    result = htc.apply(data, step)
    assert (result.to_list(), result.features, caplog.messages) == (
        expected.to_list(),
        data.features,
        [f"dataset: {message}"],
    )
    stream = data.to_iterable_dataset()
    for rows in (htc.apply(stream, step), data.map(step, batched=True, batch_size=2), stream.map(step, batched=True)):
        assert list(rows) == expected.to_list()


def test_filter_needs_a_bool_for_each_row_and_may_drop_all():
    for wrong in (lambda batch: True, lambda batch: [1, 0, 1], lambda batch: [True]):
        with pytest.raises(ValueError, match="a bool for each"):
            applied(ROWS, htc.Filter(wrong))
    assert applied(ROWS, htc.Filter(lambda batch: [False] * 3), htc.Tokenize(letters())) == {
        "label": [],
        "input_ids": [],
    }


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("wrap", [lambda function: function, htc.Filter, "step"])
def test_stop_iteration_is_an_error_and_not_the_end_of_the_rows(wrap, threads, small_blocks):
    def failing(batch):
        if "20" in batch["text"]:
            next(iter(()))
        return batch if wrap is not htc.Filter else [True] * len(batch["text"])

    class Failing(htc.Step):
        thread_safe = True

        def transform(self, table):
            return pa.table(failing(table.to_pydict()))

    data = Dataset.from_dict({"text": list(map(str, range(30)))})
    for rows in (data, data.to_iterable_dataset()):
        with pytest.raises(RuntimeError, match="StopIteration"):
            list(htc.apply(rows, Failing() if wrap == "step" else wrap(failing), num_proc=threads))


def test_a_users_code_runs_each_time_unless_its_version_is_named(write):
    raw, suffix = load("ptb", write("a.txt", "runs each time"), split="train"), ["a"]

    def replace(batch):
        return {"text": suffix[-1:]}

    class Replace(htc.Step):
        def transform(self, table):
            return pa.table({"text": suffix[-1:]})

    for step in (replace, Replace()):
        for letter in "ab":
            suffix.append(letter)
            assert column(htc.apply(htc.apply(raw, step), htc.Tokenize(letters()))) == [letters()(letter)["input_ids"]]
        assert htc.apply(raw, step, cache_key="1")["text"] == ["b"]
        suffix.append("c")
        assert [htc.apply(raw, step, cache_key=key)["text"][0] for key in "12"] == ["b", "c"]
    folder = os.path.dirname(htc.apply(raw, replace).cache_files[0]["filename"])
    files = os.listdir(folder)
    htc.apply(raw, replace)
    assert os.listdir(folder) == files


def test_a_cached_result_reports_its_counts_again(write, caplog):
    raw = load("ptb", write("a.txt", "counted twice"), split="train")
    for _ in range(2):
        htc.apply(raw, htc.Tokenize(letters(), max_length=3, overflow="truncate"))
    assert caplog.messages == ["train: 1 rows of text cut to fit max_length=3"] * 2


def test_a_first_pass_sees_each_split_after_the_steps_before_it(small_blocks):
    splits = DatasetDict(
        train=Dataset.from_dict({"text": ["abcd"] * 30 + ["a", "ab", "abc"]}),
        test=Dataset.from_dict({"text": ["abc", "abcd"]}),
    )
    result = htc.apply(splits, htc.Filter(is_long), DropShortest())
    assert [set(rows["text"]) for rows in result.values()] == [{"abc", "abcd"}, {"abcd"}]
    assert column(htc.apply(splits["test"].to_iterable_dataset(), DropShortest()), "text") == ["abcd"]
    with pytest.raises(TypeError, match="needs a first pass"):
        splits.map(DropShortest(), batched=True)


def test_a_step_has_one_method_to_write():
    assert htc.Step.__abstractmethods__ == {"transform"}
