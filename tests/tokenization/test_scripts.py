"""T1 to T6: trained tokenizers suit every script, and no tokenizer fails or loses text without a word."""

import inspect
import json
import pickle
import sys
import unicodedata
from functools import cache

import pytest
import sentencepiece
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from support import SMOL, applied, arguments, column, load, python, tiny_model, tokenizer
from tokenizers import Tokenizer, pre_tokenizers, trainers
from transformers import AutoTokenizer, ByT5Tokenizer, MarianTokenizer

import hf_textcorpora as htc

FOUR_WORDS = {
    "English": "the river runs slowly",
    "Hindi": "नदी धीरे बहती है",
    "Tamil": "ஆறு மெதுவாக ஓடுகிறது இன்று",
    "Arabic": "يَجْرِي النَّهْرُ بِبُطْءٍ اليَوْمَ",
}
SCRIPTS = [
    *FOUR_WORDS.values(),
    "แม่น้ำไหลช้าๆผ่านหมู่บ้านที่เงียบสงบ",
    "河水慢慢流过村子。川はゆっくり流れる。",
    "강물이 천천히 흐른다",
    "Река течёт медленно",
    "Το ποτάμι κυλά αργά",
    "הַנָּהָר זוֹרֵם לְאַט",
    "ወንዙ በቀስታ ይፈስሳል",
    "Dòng sông chảy chậm 👩‍👩‍👧",
    "if tide:\n    sail()\r\n\tx  = {'a': 1024}  \n\n",
]


def trained(lines, kind, **settings):
    return htc.train_tokenizer(Dataset.from_dict({"text": lines}), kind, **settings)


def round_trip(of, text):
    return of.decode(of(text)["input_ids"], skip_special_tokens=True)


@pytest.mark.parametrize("language", FOUR_WORDS)
def test_t1_marks_stay_with_their_letters(language):
    text = FOUR_WORDS[language]
    assert len(trained([text] * 200, "bpe").tokenize(text)) == 4


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
@pytest.mark.parametrize("seen", [True, False])
def test_t2_every_script_and_source_code_come_back_whole(kind, seen, tmp_path):
    trained(SCRIPTS if seen else ["only the river"], kind).save_pretrained(tmp_path)
    saved = AutoTokenizer.from_pretrained(tmp_path)
    for text in [*SCRIPTS, inspect.getsource(json.decoder), " a▁", "a <mask> b <0x41>"]:
        assert round_trip(saved, text) == unicodedata.normalize("NFC", text)

    @given(st.text())
    def any_text(text):
        text = saved.backend_tokenizer.normalizer.normalize_str(text)
        assert round_trip(saved, text) == text

    any_text()


@pytest.mark.parametrize("repeats", [3, 30])
def test_t3_a_long_run_without_spaces_gets_its_pieces(repeats):
    text = SCRIPTS[4] * repeats
    pieces = trained([text], "wordpiece").tokenize(text)
    assert len(text) > 100 and "".join(pieces).replace("##", "") == text


@given(lines=st.lists(st.text("abc \n1é\u064eا紅", min_size=1), min_size=1), size=st.integers(261, 300))
def test_every_token_of_a_trained_bpe_can_be_reached(lines, size):
    ours = trained(lines, "bpe", vocab_size=size).backend_tokenizer
    ordinary = ours.get_vocab().keys() - {token.content for token in ours.get_added_tokens_decoder().values()}
    assert sorted(ours.get_vocab().values()) == list(range(ours.get_vocab_size())) and ours.get_vocab_size() <= size
    assert all([piece.value for piece in ours.model.tokenize(token)] == [token] for token in ordinary)


@pytest.mark.real
@pytest.mark.parametrize(("name", "path"), [("dialogs", "response"), ("arabic", "original")])
def test_a_trained_bpe_compresses_new_text_as_well_as_the_stock_trainer(name, path):
    train, test = (load(name, split=split)[path][:3000] for split in ("validation", "test"))
    ours = trained(train, "bpe", vocab_size=2000).backend_tokenizer
    stock = Tokenizer.from_str(ours.to_str())
    stock.train_from_iterator(
        train, trainers.BpeTrainer(vocab_size=1995, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    )
    sizes = [sum(map(len, it.encode_batch_fast(test, add_special_tokens=False))) for it in (ours, stock)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.002)


def test_min_frequency_limits_the_merges_of_a_bpe():
    assert trained(["ab ab xy"], "bpe", min_frequency=2).tokenize("ab xy") == ["ab", "Ġ", "x", "y"]


@cache
def marian(folder):
    pairs, pieces = load("en_fr", sample=True, split="train")["translation"], ["</s>", "<unk>", "<pad>"]
    for language in ("en", "fr"):
        lines, prefix = iter([pair[language] for pair in pairs]), str(folder / language)
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=lines, model_prefix=prefix, vocab_size=120)
        model = sentencepiece.SentencePieceProcessor(f"{prefix}.model")
        pieces += map(model.id_to_piece, range(len(model)))
    (folder / "vocab.json").write_text(json.dumps({piece: at for at, piece in enumerate(dict.fromkeys(pieces))}))
    return MarianTokenizer(*(str(folder / name) for name in ("en.model", "fr.model", "vocab.json")))


@pytest.mark.filterwarnings("ignore:Recommended")
@pytest.mark.parametrize("kind", ["ByT5", "Marian"])
def test_t4_tokenizers_without_a_fast_version_give_their_own_ids(kind, tmp_path_factory, tmp_path):
    slow = ByT5Tokenizer() if kind == "ByT5" else marian(tmp_path_factory.getbasetemp())
    pairs = load("en_fr", sample=True, split="train")
    sources, targets = ([pair[language] for pair in pairs["translation"]] for language in ("en", "fr"))
    wanted, step = slow(sources, text_target=targets), htc.TokenizePairs(slow)
    for found in (htc.apply(pairs, step), pairs.map(pickle.loads(pickle.dumps(step)), batched=True)):
        assert (column(found), column(found, "labels")) == (wanted["input_ids"], wanted["labels"])
    assert (
        applied({"text": [*sources, "", "紅"]}, htc.Tokenize(slow))["input_ids"] == slow([*sources, "", "紅"]).input_ids
    )
    assert max(map(len, applied({"text": sources}, htc.Tokenize(slow, max_length=6))["input_ids"])) == 6
    assert htc.report(pairs, slow)["train"]["tokens"] > len(pairs)

    job = htc.prepare("en_fr", sample=True, tokenizer=slow)
    assert sources[0].split()[0] in str(job.preview(100))
    job.save(tmp_path / "job")
    loaded, model = htc.Job.load(tmp_path / "job"), tiny_model("t5", slow)
    assert loaded.trainer(model, arguments(tmp_path, max_steps=1)).train().training_loss > 0
    assert job.evaluate(model)["loss"] == pytest.approx(loaded.evaluate(model)["loss"])
    with pytest.raises(TypeError, match="fast tokenizer"):
        htc.TokenizeChat(slow)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_t5_one_new_letter_in_a_long_row_takes_no_more_memory():
    code = """
import pyarrow as pa, hf_textcorpora as htc
step, half = htc.Tokenize(htc.load_tokenizer("dialogs")), "the tide rose over the wall " * 180_000
for letter in "éẞ":
    step(pa.table({"text": [half + letter + half]}))
    print(int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) >> 10)
"""
    without, with_it = map(int, python(code).split())
    assert with_it - without < 120


@pytest.mark.parametrize("rows", [1, 30_000])
def test_t6_bytes_that_the_vocabulary_lacks_are_counted(rows, caplog):
    smol, text = tokenizer(SMOL), "a\x04b\x06 the tide"
    assert applied({"text": [text] * rows}, htc.Tokenize(smol))["input_ids"] == [smol(text)["input_ids"]] * rows
    assert f"{2 * rows:,} bytes of text dropped" in caplog.text
    chat = [{"role": "user", "content": text}, {"role": "assistant", "content": "\x04"}]
    applied({"messages": [chat]}, htc.TokenizeChat(smol))
    assert "3 bytes of messages dropped" in caplog.text


def test_a_report_shows_when_a_tokenizer_does_not_suit_a_text():
    hindi = Dataset.from_dict({"text": [FOUR_WORDS["Hindi"]] * 200})
    own, english = (htc.report(hindi, it)["train"] for it in (htc.train_tokenizer(hindi, "bpe"), tokenizer("dialogs")))
    assert (own["tokens_per_word"], own["bytes_per_token"]) == (1, len(FOUR_WORDS["Hindi"].encode()) / 4)
    assert english["tokens_per_word"] > 8 and english["bytes_per_token"] < 1.2
