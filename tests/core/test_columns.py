"""Which columns go with which tokens, through the steps and collators that rely on it."""

from collections import Counter

import pytest
from datasets import Dataset, Features, List, Value
from hypothesis import given, settings
from hypothesis import strategies as st
from support import applied, letters, lists, tokenizer

import hf_textcorpora as htc
from hf_textcorpora.core.counts import recording

PAD = 28


def collated(rows, **shaping):
    return lists(htc.PaddingCollator(letters(), **shaping)(rows))


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("make", [htc.PaddingCollator, htc.Seq2SeqCollator])
def test_the_sources_mask_belongs_to_the_source_alone(make, side):
    steps = [htc.TokenizePairs(letters(), "a", "b"), htc.Pad(letters(), 6, side=side)]
    for again in ([], [htc.Pad(letters(), 8)]):
        batch = lists(make(letters())(applied({"a": ["ab"], "b": ["cdefg"]}, *steps, *again)))
        assert [label for label in batch["labels"][0] if label != -100] == [3, 4, 5, 6, 7]
    with pytest.raises(ValueError, match="Seq2SeqCollator"):
        htc.CausalLMCollator(letters())(applied({"a": ["ab"], "b": ["cdefg"]}, *steps))


def test_labels_that_copy_padded_ids_lose_the_padding():
    ids = [5, 6, PAD]
    assert collated([{"input_ids": ids, "attention_mask": [1, 1, 0], "labels": ids}])["labels"] == [[5, 6, -100]]


def test_tags_are_cut_with_their_ids():
    rows = {"text": ["abcde", "f g"], "tags": [[1, 2, 3, 4, 5], [6, 0, 7]], "names": [list("ABCDE"), list("F G")]}
    found = applied(rows, htc.Tokenize(letters(), max_length=2), keep="names")
    assert found["tags"] == found["input_ids"] == [[1, 2], [3, 4], [5], [6], [7]]
    assert found["names"] == [["A", "B"], ["C", "D"], ["E"], ["F"], ["G"]]
    assert applied(rows, htc.Tokenize(letters(), max_length=2, overflow="truncate"))["tags"] == [[1, 2], [6]]
    assert Dataset.from_dict(rows).map(htc.Tokenize(letters(), max_length=2), batched=True)["tags"] == found["tags"]
    framed = {"text": ["شؤء"], "labels": [[-100, 7, 8, 9, -100]]}
    assert applied(framed, htc.Tokenize(tokenizer("arabic"), max_length=4))["labels"] == [
        [-100, 7, 8, -100],
        [-100, 9, -100],
    ]


@pytest.mark.parametrize(
    "run",
    [
        lambda rows, **declared: applied(
            rows | {"text": ["abc"]}, htc.Tokenize(letters(), output="x_ids", max_length=2, **declared)
        ),
        lambda rows, **declared: applied(rows | {"input_ids": [[1, 2, 3]]}, htc.Pad(letters(), 2, **declared)),
        lambda rows, **declared: collated(rows | {"input_ids": [[1, 2, 3]]}, length=2, **declared),
    ],
    ids=["Tokenize", "Pad", "PaddingCollator"],
)
def test_a_list_that_fits_both_readings_must_be_declared(run):
    rows = {"extra": [[7, 8, 9]]}
    with pytest.raises(ValueError, match=r"token_columns=\['extra'\] or row_columns=\['extra'\]"):
        run(rows)
    assert run(rows, token_columns="extra")["extra"][0] == [7, 8]
    assert run(rows, row_columns=["extra"])["extra"][0] == [7, 8, 9]
    with pytest.raises(ValueError, match="'typo', which is not a column"):
        run(rows, row_columns="typo")


def test_a_list_that_fits_neither_reading_is_refused():
    rows = {"input_ids": [[1], [2, 3]], "spans": [[1, 2, 3], [4]]}
    for run in (
        lambda: applied(rows, htc.Pack(4)),
        lambda: applied(rows, htc.Pad(letters(), 4)),
        lambda: collated(rows),
    ):
        with pytest.raises(ValueError, match="'spans' does not have a fixed size, and is not as long as input_ids"):
            run()
    assert collated(rows, row_columns="spans")["spans"] == rows["spans"]


def test_what_one_batch_has_shown_holds_for_the_next():
    collator = htc.PaddingCollator(letters(), pad_to_multiple_of=4)
    collator({"input_ids": [[1], [1, 2, 3]], "tags": [[5], [5, 6, 7]], "vector": [[0, 1], [2, 3]]})
    batch = lists(collator([{"input_ids": [1, 2], "tags": [5, 6], "vector": [8, 9]}]))
    assert (batch["tags"], batch["vector"]) == ([[5, 6, 0, 0]], [[8, 9]])
    with pytest.raises(ValueError, match="'tags' does not have a fixed size"):
        collator([{"input_ids": [1, 2], "tags": [5], "vector": [8, 9]}])


def test_labels_of_any_sequence_pad_with_minus_100_and_float_or_fixed_ones_are_stacked():
    rows = {"chosen_ids": [[1, 2], [3]], "chosen_labels": [[-100, 2], [3]]}
    assert collated(rows)["chosen_labels"] == [[-100, 2], [3, -100]]
    assert collated({"input_ids": [[1, 2, 3]], "labels": [[0.0, 1.0, 0.5]]}, pad_to_multiple_of=8)["labels"] == [
        [0, 1, 0.5]
    ]
    features = Features({"text": Value("string"), "labels": List(Value("int64"), length=3)})
    data = htc.apply(Dataset.from_dict({"text": ["abc"], "labels": [[0, 1, 1]]}, features), htc.Tokenize(letters()))
    assert collated(data.__getitems__([0]), length=8)["labels"] == htc.apply(data, htc.Pad(letters(), 8))["labels"][:]
    assert collated(data.__getitems__([0]), length=8)["labels"] == [[0, 1, 1]]


def test_each_sequence_has_its_own_mask_through_pad_and_a_collator():
    rows = {
        "input_ids": [[1]],
        "reply_input_ids": [[2, 3, 0]],
        "reply_attention_mask": [[1, 1, 0]],
        "reply_labels": [[-100, 3, -100]],
    }
    assert collated(applied(rows, htc.Pad(letters(), 4)), length=3) == {
        "input_ids": [[1, PAD, PAD]],
        "attention_mask": [[1, 0, 0]],
        "reply_input_ids": [[2, 3, PAD]],
        "reply_attention_mask": [[1, 1, 0]],
        "reply_labels": [[-100, 3, -100]],
    }


# Every token has an id of its own from here up, and each column of its sequence holds that id plus a constant.
FIRST_ID, LABEL, TAG = 100, 10_000, 20_000
SIDES = st.sampled_from(["right", "left"])
STEPS = st.one_of(
    st.tuples(st.just("pad"), st.integers(2, 12), SIDES),
    st.tuples(st.just("pack"), st.integers(2, 12), st.sampled_from(["concat", "best_fit"])),
    st.tuples(st.just("filter"), st.integers(2, 4), st.none()),
)
SHAPING = st.fixed_dictionaries(
    {"padding_side": SIDES, "length": st.none() | st.integers(2, 12), "pad_to_multiple_of": st.sampled_from([None, 4])}
)
LENGTHS = st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=8)


def numbered_rows(lengths, decoder):
    """Texts of ids. With `decoder`, `labels` are a third sequence, and otherwise a label for each input."""
    numbers, rows = iter(range(FIRST_ID, LABEL)), []
    for row, sizes in enumerate(lengths):
        ids, other, target = ([next(numbers) for _ in range(size)] for size in sizes)
        rows.append(
            {
                "text": " ".join(map(str, ids)),
                "labels": [token + LABEL for token in (target if decoder else ids)],
                "tags": [token + TAG for token in ids],
                "other_ids": other,
                "other_labels": [token + LABEL for token in other],
                "vector": [row + 0.5] * 3,
                "row": row,
            }
        )
    return rows


def check_sequence(batch, ids_name, mask_name, members):
    """Each member holds its token's value or its own fill, and the mask is set exactly at the tokens."""
    for row, ids in enumerate(batch[ids_name]):
        assert all(token == PAD or token >= FIRST_ID for token in ids)
        if mask_name in batch:
            assert batch[mask_name][row] == [int(token != PAD) for token in ids]
        for name, (shift, fill) in members.items():
            assert batch[name][row] == [fill if token == PAD else token + shift for token in ids], name


@settings(max_examples=300)
@given(
    LENGTHS,
    st.booleans(),
    st.none() | st.integers(1, 6),
    st.lists(STEPS, max_size=3),
    SHAPING,
    st.booleans(),
    st.integers(1, 4),
)
def test_random_chains_keep_every_value_on_its_token(
    small_blocks, lengths, decoder, split_at, chain, shaping, special, size
):
    rows, declared = numbered_rows(lengths, decoder), {"token_columns": ["tags"], "row_columns": ["vector"]}
    tokenizing = {"token_columns": ["tags"], "row_columns": ["vector", *["labels"] * decoder]}
    steps, packed = [htc.Tokenize(None, max_length=split_at, **tokenizing)], False
    for kind, number, option in chain:
        if kind == "pad":
            steps.append(htc.Pad(letters(), number, side=option, **declared))
        elif kind == "filter":
            steps.append(htc.Filter(lambda batch, n=number: [max(ids) % n > 0 for ids in batch["input_ids"]]))
        elif not decoder:
            steps.append(htc.Pack(number, option, **declared))
            declared, packed = {"token_columns": ["tags"]}, True
    with recording() as recorded:
        data = htc.apply(Dataset.from_list(rows), *steps)
    counted = " ".join(recorded["dataset"])
    make = htc.PaddingCollator if not special else htc.Seq2SeqCollator if decoder else htc.CausalLMCollator
    collator, targets = make(letters(), **shaping, **declared), Counter()
    for start in range(0, len(data), size):
        batch = lists(collator(data.__getitems__(list(range(start, min(start + size, len(data)))))))
        members = {"tags": (TAG, 0)} | ({} if decoder or special else {"labels": (LABEL, -100)})
        check_sequence(batch, "input_ids", "attention_mask", members)
        if "other_ids" in batch:
            check_sequence(batch, "other_ids", "other_mask", {"other_labels": (LABEL, -100)})
        if not packed:
            assert batch["vector"] == [[row + 0.5] * 3 for row in data[start : start + size]["row"]]
        for row, labels in enumerate(batch["labels"]):
            if make is htc.CausalLMCollator:
                ids = batch["input_ids"][row]
                positions = batch.get("position_ids", [range(len(ids))] * (row + 1))[row]
                assert labels == [
                    token + LABEL if token != PAD and at else -100 for token, at in zip(ids, positions, strict=True)
                ]
                labels = [token + LABEL for token in ids if token != PAD]
            elif decoder:
                whole, kept = rows[batch["row"][row]]["labels"], [label for label in labels if label != -100]
                assert kept == whole[: len(kept)]
            targets.update(label for label in [*labels, *batch.get("other_labels", [[]] * size)[row]] if label != -100)
    expected = {label for row in rows for label in row["labels"]}
    if not ("cut" in counted or "dropped" in counted or collator.rows_cut):
        assert expected <= set(targets) and (decoder or all(targets[label] == 1 for label in expected))
        others = {label for row in rows for label in row["other_labels"]}
        assert special or others <= set(targets) or "other_labels left out" in counted
