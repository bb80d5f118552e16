"""Every engine against its oracle, `tokenizer(texts)["input_ids"]`, and that the ids are the engine's own work."""

import copy
import json
import os
import pickle
import sys
import unicodedata
from functools import cache, partial

import pyarrow as pa
import pytest
from datasets import Dataset
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BERT, GPT2, NAMES, ROBERTA, T5, load, python, tokenizer
from tokenizer_forms import BYTE_FALLBACK, BYTE_LEVEL, REAL, real_form, split_at, trained_form
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import LlamaTokenizer, PreTrainedTokenizerFast

import hf_textcorpora as htc
from hf_textcorpora.tokenization.encoder import ENGINES
from hf_textcorpora.tokenization.splits import O200K

ENGINE = {
    **dict.fromkeys(["novels", "ptb_char", "arabic"], "character table"),
    **dict.fromkeys(["ptb", "en_word", "fr_word"], "word lookup"),
    **dict.fromkeys(["en_fr", "dialogs", GPT2, ROBERTA, "HuggingFaceTB/SmolLM2-135M-Instruct"], "gigatoken"),
    **dict.fromkeys([BERT, "google-bert/bert-base-cased", "google-bert/bert-base-multilingual-cased"], "piece cache"),
    **dict.fromkeys([T5, "FacebookAI/xlm-roberta-base", "wordpiece", "unigram"], "piece cache"),
    **dict.fromkeys(["bpe", *BYTE_LEVEL, *BYTE_FALLBACK, *REAL[: None if os.environ.get("SWEEP") else 1]], "gigatoken"),
}
FRAGMENTS = [
    *" \t\n\r\x0b\x1c\x85\xa0\u2009\u2028\u202f\u3000\u200b\u200d\ufeff\0\x01\x04\ufffd▁",
    *"\u0301\u0338\u064e\u0651\u0654\u0640\u0600\u08d3\u1161\u1100\u212a\ufefb\ufb01İΣ",
    *"😀𝔘\U00020000\U000323b0紅樓䷀。اأبé_-.,'<[1",
    *[
        "  ",
        "\r\n",
        "the",
        "The",
        " the",
        "e",
        "'s",
        "don't",
        "2024",
        "camelCase",
        "HTTPs",
        "I'LL",
        "/",
        "ẞ",
        "ア",
        "कि",
        "international",
        "a" * 120,
        "ab" * 400,
    ],
    *["<eos>", "<unk>", "<mask>", " <mask> ", "[MASK]", "[UNK]", "<MASK>", "</s>", "<|endoftext|>", "<extra_id_0>"],
    *[
        "<|im_start|>",
        "foo",
        "FOO",
        "new york",
        "\u212aelvin",
        "    ",
        "<|im",
        "start|>x",
        "\x01 \x02",
        "nineteen",
        "nineteenth",
    ],
]
TEXTS = st.lists(
    st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=12).map("".join), min_size=1, max_size=30
)
INVERTED = pre_tokenizers.Sequence(
    [
        pre_tokenizers.Split(Regex(O200K), "removed", invert=True),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
    ]
)
ADDED = {
    "plain": ["foo", "<|im_start|>"],
    "spaced": ["new york", "é", "Kelvin", "紅樓"],
    "overlapping": ["   ", "  ", "<|im", AddedToken("start|>x", normalized=False), AddedToken("e", normalized=False)],
    "control": [AddedToken("a\x01", normalized=False)],
    "stripping": [AddedToken("foo", lstrip=True, rstrip=True, normalized=False), AddedToken("the", single_word=True)],
}


@cache
def named(name):
    rows = load("novels", sample=True, split="train")
    if name in ("bpe", "wordpiece", "unigram"):
        return htc.train_tokenizer(rows, name, vocab_size=1200)
    if name in (*BYTE_LEVEL, *BYTE_FALLBACK):
        return trained_form(
            name, [*rows["text"], *(one + other for one in FRAGMENTS[:70] for other in FRAGMENTS[:70])], 3000
        )
    if name in REAL:
        return real_form(name)
    return like_llama_2() if name == "llama" else tokenizer(name)


def like_llama_2(*extra_merges, byte_tokens=256):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    specials = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(byte_tokens))]
    lines = load("ptb", sample=True, split="train")["text"]
    backend.train_from_iterator(lines, trainers.BpeTrainer(vocab_size=600, special_tokens=specials))
    model = json.loads(backend.to_str())["model"]
    merges = [*extra_merges, ("▁", "▁"), ("▁▁", "▁▁"), *map(tuple, model["merges"])]
    tokens = dict.fromkeys([*model["vocab"], *map("".join, merges)])
    return LlamaTokenizer({token: number for number, token in enumerate(tokens)}, merges)


# Each fast engine adds this to its ids here, which shows whose work a row is.
MARK = 1 << 24


@pytest.fixture(autouse=True)
def marked_engines(monkeypatch):
    for engine in ENGINES[:-1]:

        def encode(self, texts, unmarked=engine.encode):
            ids, unsure = unmarked(self, texts)
            return ids.with_values(ids.values + MARK), unsure

        monkeypatch.setattr(engine, "encode", encode)


def compare(found, expected):
    """Returns the share of the rows that a fast engine made."""
    assert [[token % MARK for token in ids] for ids in found] == expected
    return sum(max(ids, default=0) >= MARK for ids in found) / len(found)


def check(step, oracle, texts):
    if oracle.convert_tokens_to_ids(["a", "_"]) == [0, 3]:
        texts = ["".join(filter(oracle.get_vocab().__contains__, text)) for text in texts]
    sliced = pa.table({"text": ["before", *texts, "after"]}).slice(1, len(texts))
    return compare(step(sliced)["input_ids"].to_pylist(), oracle(texts, verbose=False)["input_ids"])


def check_on_odd_text(oracle, step, examples):
    @settings(max_examples=examples)
    @given(TEXTS)
    def run(texts):
        check(step, oracle, texts)

    run()
    texts = [first + middle + last for first in ("", "a", " ") for middle in FRAGMENTS for last in ("", " b")]
    share = check(step, oracle, texts)
    assert share == 0 if "engine='tokenizers'" in repr(step) else share > 0.5


@pytest.mark.parametrize("name", ENGINE)
def test_odd_text(name, engines_at_once):
    step = htc.Tokenize(named(name))
    assert f"engine='{ENGINE[name]}'" in repr(step)
    check_on_odd_text(named(name), step, 40)


@pytest.mark.parametrize("name", [name for name in ENGINE if name not in [*BYTE_LEVEL[:-1], *REAL]])
def test_odd_text_after_add_tokens(name, engines_at_once):
    changed = copy.deepcopy(named(name))
    step = htc.Tokenize(changed)
    for tokens in ADDED.values():
        changed.add_tokens(tokens)
        check_on_odd_text(changed, step, 8)


@cache
def real_text():
    """Some of every corpus, as it came."""
    found = []
    for name in NAMES:
        table = load(name, split="validation").data.table.flatten()
        for path in set(table.column_names) - {"book"}:
            found += [text[:2000] for text in table[path].to_pylist()[:1000]]
    return found


@pytest.mark.real
@pytest.mark.parametrize("name", ENGINE)
def test_real_text(name, engines_at_once):
    texts = real_text() if name != "ptb_char" else load("ptb_char", split="test")["text"][:]
    data = htc.apply(Dataset.from_dict({"text": texts}), htc.Tokenize(named(name)))
    assert compare(data["input_ids"][:], named(name)(texts, verbose=False)["input_ids"]) > 0.95


@pytest.mark.parametrize(
    "name", ["arabic", "word", "dialogs", *["o200k", "DeepSeek V3", "Gemma"] * bool(os.environ.get("SWEEP"))]
)
def test_every_character_up_to_the_emoji(name, engines_at_once):
    characters = [chr(code) for code in range(0x1FB00) if not (0x3400 <= code < 0xA000 or 0xAC80 <= code < 0xF900)]
    texts = [f"a{each}1{each} ا{each}\u064e {unicodedata.normalize('NFD', each)}" for each in characters]
    # Trained on this very text, so that a wrongly normalized word shows as another id.
    own = partial(htc.train_tokenizer, Dataset.from_dict({"text": texts}), "word", split_punctuation=True)
    oracle = own() if name == "word" else named(name)
    assert check(htc.Tokenize(oracle), oracle, texts) > 0.1


@pytest.mark.parametrize(
    ("name", "part", "value", "engine"),
    [
        ("ptb", "normalizer", normalizers.Lowercase(), "piece cache"),
        ("ptb", "pre_tokenizer", pre_tokenizers.BertPreTokenizer(), "word lookup"),
        ("llama", "pre_tokenizer", pre_tokenizers.Metaspace(split=False), "gigatoken"),
        ("llama", "pre_tokenizer", pre_tokenizers.Metaspace(prepend_scheme="never", split=False), "gigatoken"),
        ("ptb", "normalizer", normalizers.Replace("e t", "_"), "tokenizers"),
        (
            "novels",
            "normalizer",
            normalizers.Sequence([normalizers.NFD(), normalizers.StripAccents()]),
            "character table",
        ),
        ("novels", "normalizer", normalizers.Strip(), "tokenizers"),
        ("dialogs", "pre_tokenizer", pre_tokenizers.ByteLevel(add_prefix_space=True), "gigatoken"),
        ("unigram", "pre_tokenizer", pre_tokenizers.Metaspace(prepend_scheme="first"), "piece cache"),
        ("llama", "pre_tokenizer", pre_tokenizers.Metaspace(), "gigatoken"),
        ("o200k", "pre_tokenizer", INVERTED, "gigatoken"),
        ("o200k", "normalizer", normalizers.NFC(), "gigatoken"),
        ("dialogs", "pre_tokenizer", split_at(r"\w+"), "tokenizers"),
        ("unigram", "pre_tokenizer", pre_tokenizers.Metaspace(), "piece cache"),
        ("unigram", "pre_tokenizer", pre_tokenizers.Metaspace(split=False), "tokenizers"),
    ],
)
def test_the_engine_follows_the_parts(name, part, value, engine, engines_at_once):
    changed = copy.deepcopy(named(name))
    setattr(changed.backend_tokenizer, part, value)
    step = htc.Tokenize(changed)
    assert f"engine='{engine}'" in repr(step)
    check_on_odd_text(changed, step, 20)


def test_a_vocabulary_that_lacks_a_byte_goes_through_tokenizers():
    step = htc.Tokenize(oracle := like_llama_2(byte_tokens=128))
    assert "engine='tokenizers'" in repr(step)
    check(step, oracle, ["the cat", "a 紅 b"])


@pytest.mark.parametrize("name", ["o200k", "DeepSeek V3", "Llama 2", "Mistral", "Gemma", "prefix space"])
def test_rows_full_of_special_tokens_stay_on_the_fast_path(name, engines_at_once):
    texts = [f"<s><|im_start|>user\n{text}</s> <|im_start|>{text}<|endoftext|>" for text in ("hi", " a  b ", "\n", "")]
    assert check(htc.Tokenize(named(name)), named(name), texts) == 1


@pytest.mark.parametrize(
    "name", [GPT2, ROBERTA, "o200k", "DeepSeek V3", "Llama 3", "prefix space", "bpe", "FacebookAI/xlm-roberta-base"]
)
def test_t5_an_unsure_spot_sends_only_its_part_of_a_long_row_away(name, engines_at_once, monkeypatch):
    oracle, spot = named(name), " <mask> " if "xlm" in name else "ẞ"
    step = htc.Tokenize(oracle)
    for line in ["the tide rose ", *["紅樓。\n"] * ("prefix" not in name and "xlm" not in name)]:
        text = line * 3000 + spot + line * 3000
        [found] = step(pa.table({"text": [text]}))["input_ids"].to_pylist()
        assert (
            compare([found], oracle([text], verbose=False)["input_ids"])
            and 0.95 < sum(it >= MARK for it in found) / len(found) < 1
        )
    monkeypatch.setattr("hf_textcorpora.tokenization.encoder.PART_BYTES", 2)

    @given(TEXTS)
    def run(texts):
        check(step, oracle, [f"{text}{spot}{' '.join(texts)}" for text in texts[:3]])

    run()


def test_added_tokens_after_nfc(engines_at_once):
    """As for Qwen 2 and GPT-NeoX."""
    changed = copy.deepcopy(named(GPT2))
    changed.backend_tokenizer.normalizer = normalizers.NFC()
    changed.add_tokens(["  ", "   ", "foo", AddedToken("<|im_start|>", normalized=False)])
    step = htc.Tokenize(changed)
    assert "engine='gigatoken'" in repr(step)
    check_on_odd_text(changed, step, 40)
    check(step, changed, ["foo\u0301", "<|im_start|>\u0338", "  \u0301", "e<|im_start|>\u0301"])


@pytest.mark.parametrize("splitter", [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])
def test_a_vocabulary_with_gaps_and_shared_ids(splitter, engines_at_once):
    backend = Tokenizer(models.WordLevel({"<unk>": 0, "a": 5, "▁a": 5, "b": 7, "▁b": 7}, "<unk>"))
    backend.pre_tokenizer = splitter
    oracle = PreTrainedTokenizerFast(tokenizer_object=backend)
    assert check(htc.Tokenize(oracle), oracle, ["a b c", "b a"]) == 1


def test_threads_give_the_same_ids(small_blocks, engines_at_once):
    data = load("dialogs", sample=True, split="train")
    for name in ("dialogs", "en_word", BERT):
        ids = htc.apply(Dataset.from_dict({"text": data["post"][:] * 20}), htc.Tokenize(named(name)), num_proc=8)
        assert compare(ids["input_ids"][:], named(name)(data["post"][:])["input_ids"] * 20) == 1


def test_an_earlier_truncating_call_and_pickling_change_nothing():
    used = copy.deepcopy(tokenizer("dialogs"))
    step = htc.Tokenize(used)
    for candidate in (step, pickle.loads(pickle.dumps(step))):
        used(["a b c d"], truncation=True, padding="max_length", max_length=2)
        check(candidate, used, ["one two three <eos>", ""])


def test_using_the_tokenizer_while_a_stream_runs_changes_nothing(small_blocks):
    used, texts = copy.deepcopy(tokenizer(BERT)), [f"line number {number} of many" for number in range(100)]
    expected, found = used(texts)["input_ids"], []
    for row in htc.apply(Dataset.from_dict({"text": texts}).to_iterable_dataset(), htc.Tokenize(used)):
        found.append(row["input_ids"])
        used("a b c", truncation=True, max_length=3)
    assert compare(found, expected) == 1


def test_a_full_piece_cache_starts_again(monkeypatch):
    monkeypatch.setattr("hf_textcorpora.tokenization.engines.pieces.CACHED_PIECES", 3)
    check_on_odd_text(tokenizer(BERT), htc.Tokenize(tokenizer(BERT)), 10)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_text_that_never_repeats_does_not_fill_the_memory():
    code = """
import numpy as np, pyarrow as pa, hf_textcorpora as htc
from hf_textcorpora.tokenization.engines import giga
giga.NEW_BYTES = 4 << 20
tokenizer, random = htc.load_tokenizer("dialogs"), np.random.default_rng(0)
step = htc.Tokenize(tokenizer)
for megabytes in (20, 60):
    for _ in range(megabytes):
        text = random.integers(0x4E00, 0x9F00, 330_000, dtype="<u4").tobytes().decode("utf-32-le")
        rows = [text[start : start + 10] for start in range(0, len(text), 10)]
        ids = step(pa.table({"text": rows}))["input_ids"]
        assert ids[:3].to_pylist() == tokenizer(rows[:3])["input_ids"]
    print(int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) >> 10)
"""
    early, late = map(int, python(code).split())
    assert late - early < 100


def test_a_small_input_does_not_start_gigatoken():
    code = """
import sys, hf_textcorpora as htc
step = htc.Tokenize(htc.load_tokenizer("dialogs"))
for rows in (10, 100_000):
    step({"text": ["hello there"] * rows})
    print("gigatoken" in sys.modules)
"""
    assert python(code).split() == ["False", "True"]
