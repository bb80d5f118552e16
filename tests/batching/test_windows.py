"""Batches for hand-written loops."""

import pickle
from collections import Counter

import jax
import numpy as np
import pytest
import torch
from datasets import Dataset, concatenate_datasets
from hypothesis import given
from hypothesis import strategies as st
from support import letters, load, tokenizer
from torch.utils.data import DataLoader

import hf_textcorpora as htc


def counting(lengths):
    """Rows of these lengths that count up from 0, each in an Arrow chunk of its own."""
    rows = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    return concatenate_datasets([Dataset.from_dict({"input_ids": [row]}) for row in rows])


def test_windows_are_uniform_and_never_cross_a_seam():
    x, y = htc.RandomWindows(counting([5, 3, 4]), 3).batch(6000, 0)
    assert (x.shape, x.dtype) == ((6000, 3), torch.int64)
    assert torch.equal(y, x + 1) and torch.equal(x[:, 1:], y[:, :-1])
    starts = Counter(x[:, 0].tolist())
    assert set(starts) == {0, 1, 8}
    assert all(1850 < count < 2150 for count in starts.values())


@pytest.mark.parametrize("seed", [int, np.random.default_rng, jax.random.key, jax.random.PRNGKey])
def test_a_seed_is_an_int_a_generator_or_a_jax_key(seed):
    windows = htc.RandomWindows(counting([500]), 4, return_tensors="jax")
    first, again, other = (windows.batch(8, seed(number))[0] for number in (1, 1, 2))
    assert isinstance(first, jax.Array)
    assert first.tolist() == again.tolist() != other.tolist()


def test_windows_follow_a_selection_pickle_small_and_name_a_block_too_large():
    data = htc.apply(load("novels", sample=True, split="train"), htc.Tokenize(tokenizer("novels")))
    windows = pickle.loads(pickle.dumps(htc.RandomWindows(data.select([2, 1]), 30)))
    spans = [tokenizer("novels").decode(row["input_ids"]) for row in data.select([2, 1])]
    assert all(any(tokenizer("novels").decode(x) in span for span in spans) for x in windows.batch(50, 0)[0])
    with pytest.raises(ValueError, match="needs a row of 6 tokens, and the longest has 5"):
        htc.RandomWindows(counting([5]), 5)


def test_the_bptt_matrix():
    batches = htc.BPTTBatches(counting([4, 7]), 3, 5)
    assert batches.matrix.T.tolist() == [[0, 1, 2], [4, 5, 6], [7, 8, 9]]
    assert htc.BPTTBatches(counting([10]), 4, 5).matrix[0].tolist() == [0, 3, 5, 8]


@pytest.mark.parametrize("kind", ["np", "pt"])
def test_repeat_is_a_view(kind):
    batches = htc.BPTTBatches(counting([4, 2]), 3, 4, repeat=True, return_tensors=kind)
    assert batches.matrix.T.tolist() == [[0, 1, 2, 3, 4, 5]] * 3
    assert np.asarray(batches.matrix).strides[1] == 0
    assert [y.tolist() for _, y in batches][-1] == [[5, 5, 5]]


@given(st.lists(st.integers(0, 20), min_size=1, max_size=5), st.integers(1, 5), st.integers(1, 6))
def test_bptt_against_the_plain_version(lengths, columns, steps):
    lengths = [2 * columns, *lengths]
    total = sum(lengths)
    matrix = [
        [int(column * total / columns + 0.5) + row for column in range(columns)] for row in range(total // columns)
    ]
    expected = [(matrix[:-1][at : at + steps], matrix[1:][at : at + steps]) for at in range(0, len(matrix) - 1, steps)]
    batches = htc.BPTTBatches(counting(lengths), columns, steps)
    assert [(x.tolist(), y.tolist()) for x, y in batches] == expected
    assert len(batches) == len(expected)


@given(st.lists(st.integers(1, 20), min_size=1, max_size=60), st.integers(20, 70))
def test_the_token_budget_holds_and_every_row_comes_once(lengths, budget):
    data = Dataset.from_dict({"input_ids": [[1] * length for length in lengths]})
    sampler = htc.TokenBudgetSampler(data, budget)
    assert sorted(row for batch in sampler for row in batch) == list(range(len(lengths)))
    sizes = [
        batch["input_ids"].numel()
        for batch in DataLoader(data, batch_sampler=sampler, collate_fn=htc.CausalLMCollator(letters()))
    ]
    assert len(sizes) == len(sampler) and max(sizes) <= budget


def test_the_sampler_has_a_new_order_each_epoch_and_counts_labels():
    data = Dataset.from_dict({"input_ids": [[1]] * 40, "labels": [[1] * 5] * 40})
    sampler = htc.TokenBudgetSampler(data, 10)
    first, second = list(sampler), list(sampler)
    assert first != second and set(map(len, first)) == {2}
    sampler.set_epoch(0)
    assert list(sampler) == first
    with pytest.raises(ValueError, match="Row 0 has 5 tokens"):
        htc.TokenBudgetSampler(data, 4)


def test_rows_of_several_files_and_of_memory_are_read_where_they_lie(write, small_blocks):
    files = [
        write(f"{start}.txt", "".join(f"{row} {row + 1} {row + 2}\n" for row in range(start, start + 90, 3)))
        for start in (0, 90)
    ]
    parts = [htc.apply(load("ptb", file, split="train"), htc.Tokenize(None)) for file in files]
    assert parts[0].data.column(0).num_chunks > 3
    for data in (parts[0], concatenate_datasets([*parts, parts[0].map(dict, keep_in_memory=True)])):
        assert htc.BPTTBatches(data, 1, 7).matrix.T.tolist() == [[token for row in data for token in row["input_ids"]]]
        x, y = htc.RandomWindows(data, 2).batch(50, 0)
        assert torch.equal(y, x + 1) and not (x[:, 0] % 3).any()
        mixed = htc.mix({"all": data})
        assert mixed.__getitems__(list(range(len(mixed)))) == mixed.to_list()
