"""Each step, on literal values."""

from collections import Counter
from functools import partial

import pyarrow as pa
import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from support import BERT, GPT2, applied, letters, tokenizer
from tokenizers import pre_tokenizers

import hf_textcorpora as htc
from hf_textcorpora.core.ragged import Ragged

ID_ROWS = st.lists(st.lists(st.integers(1, 26), max_size=25), min_size=1, max_size=25).filter(any)


def parts(text, of=None, **settings):
    of = of or letters()
    return [of.decode(ids) for ids in applied({"text": [text]}, htc.Tokenize(of, **settings))["input_ids"]]


def test_a_long_line_breaks_at_the_last_space_that_fits():
    assert parts("abc de fgh", max_length=6) == ["abc de", "fgh"]
    assert parts("abc de fgh", max_length=5) == ["abc", "de", "fgh"]
    assert parts("abcdefgh i", max_length=3) == ["abc", "def", "gh", "i"]
    assert parts("abc de fgh", max_length=8, overflow="truncate") == ["abc de"]
    assert parts("ابت ثج حخد", tokenizer("arabic"), max_length=8) == ["<BOS>ابت ثج<EOS>", "<BOS>حخد<EOS>"]
    assert parts("we don't know", tokenizer(BERT), max_length=5) == [
        "[CLS] we [SEP]",
        "[CLS] don ' t [SEP]",
        "[CLS] know [SEP]",
    ]
    assert parts("a tokenizer is", tokenizer(GPT2), max_length=2) == ["a", " tokenizer", " is"]


def test_spaces_are_found_where_words_encode_differently_alone():
    prefixing = htc.load_tokenizer(GPT2)
    prefixing.backend_tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    assert parts("a\nb tokenizer is", prefixing, max_length=4) == [" a\nb", " tokenizer is"]


def split_slowly(text, limit):
    while len(text) > limit:
        cut = text.rfind(" ", 1, limit + 1)
        yield text[: limit if cut < 0 else cut]
        text = text[limit if cut < 0 else cut + 1 :]
    yield text


@given(
    st.lists(st.lists(st.text("abc", min_size=1, max_size=9), max_size=6).map(" ".join), min_size=1), st.integers(1, 9)
)
def test_splitting_against_the_plain_version(texts, limit):
    found = applied({"text": texts, "row": range(len(texts))}, htc.Tokenize(letters(), max_length=limit))
    expected = [(row, part) for row, text in enumerate(texts) for part in split_slowly(text, limit)]
    assert list(zip(found["row"], map(letters().decode, found["input_ids"]), strict=True)) == expected


def test_tokenize_errors_name_the_column_and_the_row(small_blocks):
    filler = ["abc"] * 100
    with pytest.raises(ValueError, match="'text' is null in row 100"):
        applied({"text": [*filler, None]}, htc.Tokenize(letters()))
    with pytest.raises(ValueError, match=r"'text', row 100: 5 tokens .* max_length=4"):
        applied({"text": [*filler, "abcde"]}, htc.Tokenize(letters(), max_length=4, overflow="error"))
    with pytest.raises(ValueError, match=r"'translation\.fr' is null in row 0"):
        applied({"translation": [{"en": "a", "fr": None}, {"en": "a", "fr": "b"}]}, htc.TokenizePairs(letters()))
    with pytest.raises(ValueError, match=r"no column 'text'.*'post'"):
        applied({"post": ["a"]}, htc.Tokenize(letters()))
    with pytest.raises(ValueError, match="no room"):
        htc.Tokenize(tokenizer("arabic"), max_length=2)
    with pytest.raises(TypeError, match="load_tokenizer"):
        htc.Tokenize("ptb")


def test_cuts_and_unknown_tokens_are_logged_once_a_split(small_blocks, caplog):
    applied({"text": ["the <unk> zzzz the"] * 100}, htc.Tokenize(tokenizer("ptb"), max_length=3, overflow="truncate"))
    assert caplog.messages == ["dataset: 100 unknown tokens in text; 100 rows of text cut to fit max_length=3"]


def test_append_eos_adds_an_end_only_where_none_is():
    assert applied({"text": ["the"]}, htc.Tokenize(tokenizer("ptb"), append_eos=True))["input_ids"] == [[32, 24]]
    step = htc.Tokenize(tokenizer(GPT2), append_eos=True, max_length=2)
    assert applied({"text": ["a", "a<|endoftext|>", ""]}, step)["input_ids"] == [[64, 50256], [64, 50256], [50256]]


def test_text_that_is_already_ids():
    assert applied({"post": [" 3  14 ", ""]}, htc.Tokenize(None, "post", output="post_ids")) == {
        "post_ids": [[3, 14], []]
    }
    assert applied({"text": ["1 2 3"]}, htc.Tokenize(None, max_length=2))["input_ids"] == [[1, 2], [3]]
    with pytest.raises(ValueError, match="row 1: 'cat' is not an id"):
        applied({"text": ["1", "2 cat"]}, htc.Tokenize(None))


def test_a_cut_source_keeps_its_end_token_and_a_cut_target_gets_none():
    en, fr = tokenizer("en_word"), tokenizer("arabic")
    step = htc.TokenizePairs(en, target_tokenizer=fr, max_length=4)
    found = applied({"translation": [{"en": "I see you now", "fr": "شؤءذ"}]}, step)
    assert found == {"input_ids": [en("I see")["input_ids"]], "labels": [[1, 4, 5, 6]]}


def test_dialog_rows():
    def row(post, response, **settings):
        found = applied({"post": [post], "response": [response]}, htc.TokenizeDialog(letters(), **settings))
        return found["input_ids"][0], found["labels"][0]

    assert row("ab", "c") == ([1, 2, 30, 3, 30], [-100, -100, -100, 3, 30])
    assert row("abcdefgh", "xyz", max_length=7) == ([7, 8, 30, 24, 25, 26, 30], [-100, -100, -100, 24, 25, 26, 30])
    assert row("ab", "cdefghijk", max_length=6)[0] == [2, 30, 3, 4, 5, 6]
    dialogs = tokenizer("dialogs")
    found = applied({"post": ["hi"], "response": ["yo"]}, htc.TokenizeDialog(dialogs))
    assert dialogs.decode(found["input_ids"][0]) == "hi<sep>yo<eos>"


@pytest.mark.parametrize("batch_size", [1000, 25, 5])
def test_p1_packing_keeps_all_700_tokens(batch_size, small_blocks):
    data = Dataset.from_dict({"input_ids": [list(range(start, start + 7)) for start in range(0, 700, 7)]})
    mapped = data.map(htc.Pack(64), batched=True, batch_size=batch_size)
    assert [token for block in mapped["input_ids"] for token in block] == list(range(700))
    assert htc.apply(data, htc.Pack(64))["input_ids"] == [list(range(700))[at : at + 64] for at in range(0, 700, 64)]


@pytest.mark.parametrize("kind", [pa.list_(pa.int32()), pa.large_list(pa.int64()), pa.list_(pa.int16(), 2)])
def test_p3_a_slice_gives_its_own_values(kind):
    table = pa.table({"input_ids": pa.array([[1, 2], [3, 4], [5, 6], [7, 8]], kind), "text": list("abcd")}).slice(1, 2)
    assert Ragged.from_arrow(table["input_ids"]).tolist() == [[3, 4], [5, 6]]
    assert htc.Pack(3)(table).to_pydict() == {"input_ids": [[3, 4, 5], [6]]}
    assert htc.Tokenize(letters())(table)["input_ids"].to_pylist() == [[2], [3]]


@given(ID_ROWS, st.integers(1, 12), st.data())
def test_concat_against_the_plain_version(small_blocks, rows, length, data):
    overlap = data.draw(st.integers(0, length - 1))
    stream = [token for row in rows for token in row]
    blocks = [stream[at : at + length] for at in range(0, max(len(stream) - overlap, 1), length - overlap)]
    found = applied(
        {"input_ids": rows, "labels": [[-token for token in row] for row in rows]}, htc.Pack(length, overlap=overlap)
    )
    assert found == {"input_ids": blocks, "labels": [[-token for token in block] for block in blocks]}


def best_fit_slowly(lengths, capacity):
    free = []
    for length in sorted(lengths, reverse=True):
        space = min((space for space in free if space >= length), default=None)
        free.append((capacity if space is None else free.pop(free.index(space))) - length)
    return sorted(capacity - space for space in free)


@given(ID_ROWS, st.integers(1, 30))
def test_best_fit_against_the_plain_version(rows, length):
    found = applied({"input_ids": rows, "labels": rows}, htc.Pack(length, "best_fit"))
    assert found["labels"] == found["input_ids"]
    unpacked = []
    for ids, positions in zip(found["input_ids"], found["position_ids"], strict=True):
        for token, position in zip(ids, positions, strict=True):
            unpacked += [[]] * (position == 0)
            assert position == len(unpacked[-1])
            unpacked[-1] = [*unpacked[-1], token]
    pieces = [row[at : at + length] for row in rows for at in range(0, len(row), length)]
    assert Counter(map(tuple, unpacked)) == Counter(map(tuple, pieces))
    assert sorted(map(len, found["input_ids"])) == best_fit_slowly(map(len, pieces), length)


def test_best_fit_literal():
    found = applied({"input_ids": [[1, 2, 3], [4, 5], [6]]}, htc.Pack(4, "best_fit"))
    assert found == {
        "input_ids": [[1, 2, 3, 6], [4, 5]],
        "position_ids": [[0, 1, 2, 0], [0, 1]],
        "seq_lengths": [[3, 1], [2]],
    }
    assert applied(found, htc.Pack(6, "best_fit"))["seq_lengths"] == [[3, 2, 1]]


def test_pack_takes_padding_out_and_refuses_what_it_cannot_carry():
    padded = {"input_ids": [[1, 2, 0], [3, 0, 0]], "attention_mask": [[1, 1, 0], [1, 0, 0]]}
    assert applied(padded, htc.Pack(4)) == {"input_ids": [[1, 2, 3]], "attention_mask": [[1, 1, 1]]}
    for labels in ([[1], [2]], [0, 1]):
        with pytest.raises(ValueError, match="one label for each token"):
            applied({"input_ids": [[1], [2, 3]], "labels": labels}, htc.Pack(4))
    with pytest.raises(ValueError, match="Put Tokenize before it"):
        applied({"text": ["a"]}, htc.Pack(4))
    with pytest.raises(ValueError, match="keep="):
        applied({"text": ["a"]}, htc.Tokenize(letters()), htc.Pack(4), keep=["text"])


def test_pad_on_either_side():
    rows = {"input_ids": [[1, 5, 2], [1, 5, 6, 7, 2]], "labels": [[-100, 5, -100], [-100, 5, 6, 7, -100]]}
    assert applied(rows, htc.Pad(tokenizer("arabic"), 4)) == {
        "input_ids": [[1, 5, 2, 0], [1, 5, 6, 2]],
        "labels": [[-100, 5, -100, -100], [-100, 5, 6, -100]],
        "attention_mask": [[1, 1, 1, 0], [1, 1, 1, 1]],
    }
    assert applied({"input_ids": [[1, 5, 2]]}, htc.Pad(tokenizer("arabic"), 4, side="left")) == {
        "input_ids": [[0, 1, 5, 2]],
        "attention_mask": [[0, 1, 1, 1]],
        "position_ids": [[0, 0, 1, 2]],
    }


def test_fixed_masks_differ_by_row_and_seed_and_ignore_padding():
    arabic, rows = tokenizer("arabic"), {"input_ids": [[1, *[4 + row] * 40, 2] for row in range(20)]}
    labels = applied(rows, htc.Mask(arabic))["labels"]
    assert len({tuple(label == -100 for label in row) for row in labels}) == 20
    assert applied(rows, htc.Mask(arabic, seed=1))["labels"] != labels
    pad = htc.Pad(arabic, 50)
    assert applied(rows, pad, htc.Mask(arabic)) == applied(rows, htc.Mask(arabic), pad)


def test_a_truncation_backs_up_to_a_space_by_32_tokens_at_most():
    step = htc.Tokenize(tokenizer("novels"), max_length=128, overflow="truncate")
    texts = ["第一章 " + "紅" * 500, "紅" * 96 + " " + "樓" * 500, "紅" * 95 + " " + "樓" * 500]
    assert list(map(len, applied({"text": texts}, step)["input_ids"])) == [128, 96, 128]


def test_no_end_token_is_a_target_unless_its_text_ended():
    end, rows = 30, {"post": ["a", "a", "a"], "response": ["b", "bcd", "bcdefg"]}
    for step in (
        htc.TokenizeDialog(letters(), max_length=5),
        htc.TokenizePairs(letters(), "post", "response", max_length=3, append_eos=True),
    ):
        assert [labels.count(end) for labels in applied(rows, step)["labels"]] == [1, 0, 0]
    for first in (htc.TokenizeDialog(letters()), htc.TokenizePairs(letters(), "post", "response", append_eos=True)):
        padded = applied(rows, first, htc.Pad(letters(), 5))["labels"]
        assert (padded[0].count(end), padded[2].count(end)) == (1, 0)
    assert parts("ab cd ef", max_length=3, append_eos=True) == ["ab", "cd", "ef<eos>"]
    assert parts("ab cd ef", max_length=3, append_eos=True, overflow="truncate") == ["ab"]


@pytest.mark.parametrize(
    "make",
    [
        lambda **settings: htc.Tokenize(letters(), "response", **settings),
        lambda **settings: htc.TokenizeDialog(letters(), **settings),
        lambda **settings: htc.TokenizePairs(letters(), "post", "response", **settings),
    ],
)
def test_long_rows_are_dropped_and_counted_or_refused(make, caplog):
    rows = {"post": ["a", "b", "c"], "response": ["d", "efghijk", "l"], "row": [0, 1, 2]}
    step, short = make(max_length=5, overflow="drop"), {name: cells[::2] for name, cells in rows.items()}
    assert applied(rows, step) == applied(short, make())
    assert caplog.messages == ["dataset: 1 rows dropped for being over max_length=5"]
    assert Dataset.from_dict(rows).map(step, batched=True)["post"] == ["a", "c"]
    with pytest.raises(ValueError, match="'response', row 1"):
        applied(rows, make(max_length=5, overflow="error"))


def test_two_steps_never_write_one_column():
    rows, dialog = {"post": ["a"], "good": ["b"], "bad": ["cd"]}, partial(htc.TokenizeDialog, letters(), "post")
    for steps in ([dialog("good"), dialog("bad")], [htc.Tokenize(letters(), "good"), htc.Tokenize(letters(), "bad")]):
        with pytest.raises(ValueError, match='output="chosen_ids"'):
            applied(rows, *steps)
    assert applied(rows, dialog("good", output="chosen_ids"), dialog("bad", output="rejected_input_ids")) == {
        "chosen_ids": [[1, 30, 2, 30]],
        "chosen_labels": [[-100, -100, 2, 30]],
        "rejected_input_ids": [[1, 30, 3, 4, 30]],
        "rejected_labels": [[-100, -100, 3, 4, 30]],
    }
    with pytest.raises(ValueError, match="would overwrite the column 'labels'"):
        applied(rows | {"labels": [1]}, dialog("good"))


def test_the_template_can_be_left_out():
    assert applied({"text": ["شؤ"]}, htc.Tokenize(tokenizer("arabic"), add_special_tokens=False))["input_ids"] == [
        [4, 5]
    ]


def test_absurd_sizes_are_refused_by_name():
    text = Dataset.from_dict({"text": ["a b"]})
    for name, call in {
        "max_length": lambda: htc.Tokenize(letters(), max_length=10**30),
        "length": lambda: htc.Pack(10**30),
        "vocab_size": lambda: htc.train_tokenizer(text, "bpe", vocab_size=10**10),
        "min_frequency": lambda: htc.train_tokenizer(text, "bpe", min_frequency=10**30),
    }.items():
        with pytest.raises(ValueError, match=f"^{name} must be at most"):
            call()
