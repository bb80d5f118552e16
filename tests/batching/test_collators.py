"""The collators, on literal values, stated rates and shared properties."""

import copy
import pickle
from functools import cache

import jax
import numpy as np
import pytest
import torch
import transformers
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from support import BERT, GPT2, T5, applied, as_rows, letters, lists, load, tokenizer
from torch.utils.data import DataLoader

import hf_textcorpora as htc

PAD, EOS, MASK, SENTINEL = 28, 30, 31, 32


@cache
def with_sentinels():
    larger = copy.deepcopy(letters())
    larger.add_tokens([f"<extra_id_{number}>" for number in range(5)], special_tokens=True)
    return larger


def real(batch, name="input_ids"):
    return [
        [value for value, kept in zip(*pair, strict=True) if kept]
        for pair in zip(batch[name], batch["attention_mask"], strict=True)
    ]


def scored(batch):
    return [[label for label in row if label != -100] for row in batch["labels"]]


def unmasked(batch):
    pairs = zip(real(batch), real(batch, "labels"), strict=True)
    return [[token if label == -100 else label for token, label in zip(*pair, strict=True)] for pair in pairs]


def uncorrupted(batch):
    rows = []
    for inputs, labels in zip(real(batch), scored(batch), strict=True):
        assert labels.pop() == EOS
        spans = {}
        for label in labels:
            (spans.setdefault(label, []) if label >= SENTINEL else spans[max(spans)]).extend(
                [label] * (label < SENTINEL)
            )
        assert (
            [token for token in inputs if token >= SENTINEL] == list(spans) == [*range(SENTINEL, SENTINEL + len(spans))]
        )
        assert spans and all(spans.values())
        rows.append([token for place in inputs for token in spans.get(place, [place])])
    return rows


# Each collator, and how to get the rows back from its batch.
COLLATORS = {
    "causal": (htc.CausalLMCollator, real),
    "masked": (htc.MaskedLMCollator, unmasked),
    "whole word": (lambda of, **shaping: htc.MaskedLMCollator(of, whole_word=True, **shaping), unmasked),
    "spans": (lambda of, **shaping: htc.SpanCorruptionCollator(of, 0.4, 1.5, **shaping), uncorrupted),
    "seq2seq": (htc.Seq2SeqCollator, scored),
    "padding": (htc.PaddingCollator, real),
}
ROWS = st.lists(st.lists(st.integers(0, 26), max_size=30).map(lambda ids: [1, *ids, EOS]), min_size=1, max_size=6)
SHAPING = st.fixed_dictionaries(
    {"padding_side": st.sampled_from(["left", "right"]), "pad_to_multiple_of": st.sampled_from([None, 8])}
)


def rows_for(kind, id_lists, convert=list):
    names = ["input_ids", "labels"] if kind == "seq2seq" else ["input_ids"]
    return [{name: convert(ids) for name in names} for ids in id_lists]


@pytest.mark.parametrize("kind", COLLATORS)
@given(ROWS, SHAPING, st.sampled_from([list, np.array, torch.tensor]), st.sampled_from([None, "concat", "best_fit"]))
def test_no_token_is_lost_added_or_reordered_and_padding_is_never_scored(kind, id_lists, shaping, convert, packing):
    make, undo = COLLATORS[kind]
    if packing and kind != "spans":
        id_lists = applied({"input_ids": id_lists}, htc.Pack(16, packing))["input_ids"]
    rows = rows_for(kind, id_lists, convert)
    tensors = pickle.loads(pickle.dumps(make(with_sentinels(), **shaping)))(rows)
    batch = lists(tensors)
    assert undo(batch) == id_lists == [list(row["input_ids"]) for row in rows]
    assert {tensor.dtype for tensor in tensors.values()} == {torch.int64}
    assert tensors["input_ids"].shape[1] % (shaping["pad_to_multiple_of"] or 1) == 0
    padding = tensors["attention_mask"] == 0
    assert (tensors["input_ids"][padding] == PAD).all()
    assert not padding[:, 0 if shaping["padding_side"] == "right" else -1].any()
    if kind in ("causal", "masked", "whole word"):
        assert (tensors["labels"][padding] == -100).all()


@pytest.mark.parametrize("kind", COLLATORS)
def test_outputs_cuts_and_the_missing_step(kind, caplog):
    make, undo = COLLATORS[kind]
    rows = rows_for(kind, [[1, 2, 3, 4, 5, EOS], [1, EOS]])
    for name, expected in [("np", np.ndarray), ("jax", jax.Array)]:
        assert isinstance(make(with_sentinels(), return_tensors=name)(rows)["input_ids"], expected)
    collator = make(with_sentinels(), length=4)
    for _ in range(2):
        assert undo(lists(collator(rows))) == [[1, 2, 3, 4 if kind in ("causal", "seq2seq") else EOS], [1, EOS]]
    assert (collator.rows_cut, len(caplog.messages)) == (2, 1)
    with pytest.raises(ValueError, match=r"needs input_ids.*Tokenize"):
        collator([{"text": "a"}])


def test_c1_an_end_token_that_also_pads_is_learned():
    gpt2 = tokenizer(GPT2)
    assert lists(htc.CausalLMCollator(gpt2)(as_rows([[10, 11, 50256], [12]]))) == {
        "input_ids": [[10, 11, 50256], [12, 50256, 50256]],
        "attention_mask": [[1, 1, 1], [1, 0, 0]],
        "labels": [[-100, 11, 50256], [-100, -100, -100]],
    }
    assert gpt2.pad_token is None


def test_c2_labels_that_rows_bring_are_kept():
    rows = [{"input_ids": [1, 2, 3], "labels": [-100, -100, 3]}, {"input_ids": [4, 5], "labels": [-100, 5]}]
    expected = [[-100, -100, 3], [-100, 5, -100]]
    for make in (htc.CausalLMCollator, htc.MaskedLMCollator):
        batch = lists(make(letters())(rows))
        assert (batch["input_ids"], batch["labels"]) == ([[1, 2, 3], [4, 5, PAD]], expected)


def test_rows_that_came_padded_keep_their_padding_out_of_the_loss():
    rows = htc.apply(Dataset.from_dict({"input_ids": [[32, 24]]}), htc.Pad(tokenizer("ptb"), 4, side="left")).to_list()
    assert lists(htc.CausalLMCollator(tokenizer("ptb"))(rows)) == {
        "input_ids": [[24, 24, 32, 24]],
        "attention_mask": [[0, 0, 1, 1]],
        "position_ids": [[0, 0, 0, 1]],
        "labels": [[-100, -100, -100, 24]],
    }


def test_packed_rows():
    rows = [{"input_ids": [5, 6, 7, 8], "position_ids": [0, 1, 0, 1]}, {"input_ids": [9, 10], "position_ids": [0, 1]}]
    assert lists(htc.CausalLMCollator(letters())(rows)) == {
        "input_ids": [[5, 6, 7, 8], [9, 10, PAD, PAD]],
        "labels": [[-100, 6, -100, 8], [-100, 10, -100, -100]],
        "position_ids": [[0, 1, 0, 1], [0, 1, 0, 0]],
        "use_cache": False,
        **dict.fromkeys(["cu_seq_lens_q", "cu_seq_lens_k"], [0, 2, 4, 6, 7, 8]),  # noqa: RUF024
        **dict.fromkeys(["max_length_q", "max_length_k"], 2),
    }
    with pytest.raises(ValueError, match="cannot keep rows"):
        htc.MaskedLMCollator(letters())(rows)


@cache
def many_rows():
    random = np.random.default_rng(0)
    return [[1, *random.integers(3, 40, size).tolist(), 2] for size in random.integers(10, 200, 2000)]


def test_masking_rates_and_c8_replacements_are_never_special():
    batch = htc.MaskedLMCollator(tokenizer("arabic"), return_original=True, return_tensors="np")(as_rows(many_rows()))
    assert real(lists(batch), "original_ids") == many_rows()
    ordinary, target = batch["original_ids"] > 2, batch["labels"] != -100
    assert not target[~ordinary].any()
    assert target.sum() / ordinary.sum() == pytest.approx(0.15, abs=0.002)
    shown, original = batch["input_ids"][target], batch["labels"][target]
    assert (shown == 40).mean() == pytest.approx(0.8, abs=0.01)
    assert (shown == original).mean() == pytest.approx(0.1 + 0.1 / 37, abs=0.01)
    assert set(shown[shown != original]) == set(range(3, 41))
    assert np.abs(target[:, 1:11].mean(axis=0) - 0.15).max() < 0.03


def test_c7_every_row_has_a_target():
    for whole_word in (False, True):
        collator = htc.MaskedLMCollator(letters(), whole_word=whole_word)
        assert all(scored(lists(collator(as_rows([[1, 2, 3]]))))[0] for _ in range(100))


def test_labels_that_copy_the_ids_do_not_switch_masking_off():
    assert len(scored(lists(htc.MaskedLMCollator(letters())([{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}])))[0]) == 1


@pytest.mark.parametrize("name", ["novels", GPT2, BERT, T5])
def test_c9_whole_words_are_masked_one_by_one(name):
    of = copy.deepcopy(tokenizer(name))
    of.add_special_tokens({"mask_token": of.mask_token or "<mask>"})
    words = ["tokenizers", "of", "unbelievably", "zxqv", "hyperparameters"]
    collator, rows = htc.MaskedLMCollator(of, whole_word=True), [of(" ".join(words))]
    assert {of.decode(scored(lists(collator(rows)))[0]).strip() for _ in range(100)} == set(words)


def test_chinese_without_spaces_is_not_one_word():
    novels = tokenizer("novels")
    assert len(scored(lists(htc.MaskedLMCollator(novels, whole_word=True)([novels("紅樓夢" * 20)])))[0]) == 9


RANDOM = ["masked", "whole word", "spans"]


def passes(kind, epochs, **loading):
    """For each pass, each row's labels, keyed by the row."""
    make, undo = COLLATORS[kind]
    collator = make(with_sentinels())
    rows = as_rows([[*np.random.default_rng(row).integers(0, 9, 60).tolist(), EOS] for row in range(8)])
    loader = DataLoader(rows, **{"batch_size": 4} | loading, collate_fn=collator)
    for epoch in epochs:
        if epoch is not None:
            collator.set_epoch(epoch)
        batches = [lists(batch) for batch in loader]
        yield {tuple(row): shown for batch in batches for row, shown in zip(undo(batch), real(batch), strict=True)}


@pytest.mark.parametrize("kind", RANDOM)
@pytest.mark.parametrize("loading", [{}, {"num_workers": 1}, {"num_workers": 1, "persistent_workers": True}])
def test_c5_every_pass_draws_fresh_masks(kind, loading):
    first, second = passes(kind, [None, None], generator=torch.Generator().manual_seed(0), **loading)
    # A row of a few words may draw the same one twice.
    assert sum(first[row] != second[row] for row in first) >= 6


@pytest.mark.parametrize("kind", RANDOM)
def test_after_set_epoch_a_mask_depends_on_the_row_alone(kind):
    expected = list(passes(kind, [3, 4]))
    assert expected[0] != expected[1]
    workers = {"num_workers": 1, "multiprocessing_context": "spawn"} if kind == "masked" else {"num_workers": 2}
    assert list(passes(kind, [3, 4], batch_size=3, shuffle=True, persistent_workers=True, **workers)) == expected


def test_mask_and_the_collator_agree():
    collator = htc.MaskedLMCollator(tokenizer("arabic"), seed=5)
    collator.set_epoch(0)
    fixed = applied({"input_ids": many_rows()[:9]}, htc.Mask(tokenizer("arabic"), seed=5))
    assert real(lists(collator(as_rows(many_rows()[:9])))) == fixed["input_ids"]


def test_span_corruption_rates_and_sentinels():
    t5 = tokenizer(T5)
    batch = htc.SpanCorruptionCollator(t5, return_tensors="np")(
        as_rows([[*range(10 + row, 210 + row), 1] for row in range(50)])
    )
    # 30 of 200 tokens, in 10 spans.
    assert (batch["input_ids"].shape, batch["labels"].shape) == ((50, 181), (50, 41))
    assert batch["labels"][0][batch["labels"][0] >= 32000].tolist() == list(range(32099, 32089, -1))
    assert (batch["input_ids"][:, -1] == 1).all()
    with pytest.raises(ValueError, match=r"add_tokens.*extra_id"):
        htc.SpanCorruptionCollator(letters())
    with pytest.raises(ValueError, match="mask_token"):
        htc.MaskedLMCollator(t5)


PAIRS = [
    {"input_ids": [2, 7, 3], "labels": [2, 8, 9, 3], "source": "a"},
    {"input_ids": [2, 3], "labels": [2, 3], "source": "b"},
]


def test_seq2seq_with_explicit_masks():
    collator = htc.Seq2SeqCollator(tokenizer("en_word"), target_tokenizer=tokenizer("fr_word"), explicit_masks=True)
    assert lists(collator(PAIRS)) == {
        "input_ids": [[2, 7, 3], [2, 3, 1]],
        "attention_mask": [[1, 1, 1], [1, 1, 0]],
        "decoder_input_ids": [[2, 8, 9], [2, 1, 1]],
        "labels": [[8, 9, 3], [3, -100, -100]],
        "encoder_mask": [[[[1, 1, 1]]], [[[1, 1, 0]]]],
        "decoder_mask": [[[[1, 0, 0], [1, 1, 0], [1, 1, 1]]], [[[1, 0, 0], [1, 0, 0], [1, 0, 0]]]],
        "source": ["a", "b"],
    }
    fixed = htc.Seq2SeqCollator(tokenizer("en_word"), explicit_masks=True, length=350)(PAIRS)
    assert (fixed["encoder_mask"].shape, fixed["decoder_mask"].shape) == ((2, 1, 1, 350), (2, 1, 350, 350))


def test_seq2seq_start_ids():
    plain = lists(htc.Seq2SeqCollator(tokenizer("en_word"))(PAIRS))
    assert "decoder_input_ids" not in plain
    assert plain["labels"] == [[2, 8, 9, 3], [2, 3, -100, -100]]
    other = lists(htc.Seq2SeqCollator(tokenizer("en_word"), decoder_start_token_id=3)(PAIRS))
    assert (other["decoder_input_ids"][0], other["labels"]) == ([3, 2, 8, 9], plain["labels"])


def test_two_tower_batches():
    rows = [
        {"post_ids": [5, 6, 7, 8], "resp_ids": [1], "label": 1, "score": 0.5, "id": "x"},
        {"post_ids": [0], "resp_ids": [], "label": 0, "score": 2, "id": "y"},
    ]
    batch = htc.PaddingCollator(None, pad_id=9, length=3)(rows)
    assert lists(batch) == {
        "post_ids": [[5, 6, 7], [0, 9, 9]],
        "post_mask": [[1, 1, 1], [1, 0, 0]],
        "resp_ids": [[1, 9, 9], [9, 9, 9]],
        "resp_mask": [[1, 0, 0], [0, 0, 0]],
        "label": [1, 0],
        "score": [0.5, 2.0],
        "id": ["x", "y"],
    }
    assert (batch["label"].dtype, batch["score"].dtype) == (torch.int64, torch.float32)
    with pytest.raises(ValueError, match="'label' is null"):
        htc.PaddingCollator(letters())([rows[0], rows[1] | {"label": None}])


def test_padding_time_major_with_other_token_columns():
    rows = [
        {"input_ids": [1, 2], "token_type_ids": [0, 1], "labels": [3, 4]},
        {"input_ids": [5], "token_type_ids": [1], "labels": [6]},
    ]
    assert lists(htc.PaddingCollator(letters(), batch_first=False)(rows)) == {
        "input_ids": [[1, 5], [2, PAD]],
        "attention_mask": [[1, 1], [1, 0]],
        "token_type_ids": [[0, 1], [1, 0]],
        "labels": [[3, 6], [4, -100]],
    }


def test_the_same_tensors_as_stock_where_stock_is_right():
    bert, t5 = tokenizer(BERT), tokenizer(T5)
    sentences = [row["translation"] for row in load("en_fr", sample=True, split="test")]
    rows = [dict(bert(pair["en"], pair["fr"])) for pair in sentences]
    stock = transformers.DataCollatorWithPadding(bert, pad_to_multiple_of=8)(rows)
    assert lists(htc.PaddingCollator(bert, pad_to_multiple_of=8)(rows)) == lists(stock)
    rows = as_rows(row["input_ids"] for row in rows)
    stock = transformers.DataCollatorForLanguageModeling(bert, mlm=False)(rows)
    stock["labels"][:, 0] = -100
    assert lists(htc.CausalLMCollator(bert)(rows)) == lists(stock)
    rows = [dict(t5(pair["en"], text_target=pair["fr"])) for pair in sentences]
    model = transformers.T5ForConditionalGeneration(
        transformers.T5Config(vocab_size=8, num_layers=1, decoder_start_token_id=0)
    )
    stock = transformers.DataCollatorForSeq2Seq(t5, model)(copy.deepcopy(rows))
    assert lists(htc.Seq2SeqCollator(t5, decoder_start_token_id=0)(rows)) == lists(stock)


@pytest.mark.parametrize("name", ["completion_mask", "assistant_masks"])
def test_a_mask_of_targets_is_honoured(name):
    rows = [{"input_ids": [5, 6, 7, 8], name: [0, 0, 1, 1]}]
    assert lists(htc.CausalLMCollator(letters())(rows)) == {
        "input_ids": [[5, 6, 7, 8]],
        "attention_mask": [[1, 1, 1, 1]],
        "labels": [[-100, -100, 7, 8]],
    }
    packed = htc.apply(Dataset.from_list(rows * 2), htc.Pack(8, "best_fit"))
    assert scored(lists(htc.CausalLMCollator(letters())(packed.to_list()))) == [[7, 8, 7, 8]]
    with pytest.raises(ValueError, match="remove_unused_columns=False"):
        packed.remove_columns(name)


def test_a_column_that_only_some_rows_have_is_refused():
    for rows in (
        [{"input_ids": [1]}, {"input_ids": [2], "labels": [3]}],
        [{"input_ids": [2], "labels": [3]}, {"input_ids": [1]}],
    ):
        with pytest.raises(ValueError, match="Only some rows of the batch have the column 'labels'"):
            htc.CausalLMCollator(letters())(rows)
