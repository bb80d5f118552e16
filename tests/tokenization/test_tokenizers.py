"""Training, loading and the shipped tokenizers."""

import math
import unicodedata

import numpy as np
import pyarrow.compute as pc
import pytest
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, applied, column, load, tokenizer
from tokenizers import Tokenizer, pre_tokenizers, trainers
from transformers import AutoTokenizer

import hf_textcorpora as htc
from hf_textcorpora.tokenization.recipes import rebuild

SHIPPED = {
    "novels": 6067,
    "ptb": 10_000,
    "ptb_char": 50,
    "en_fr": 16_000,
    "en_word": 10_399,
    "fr_word": 15_932,
    "dialogs": 16_000,
    "arabic": 42,
}
KINDS = ["char", "word", "bpe", "wordpiece", "unigram"]


def trained(lines, kind, **settings):
    return htc.train_tokenizer(Dataset.from_dict({"text": lines}), kind, **settings)


def ids(tokenizer, text):
    return tokenizer(text)["input_ids"]


@pytest.mark.real
@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_tokenizer_is_rebuilt_byte_for_byte(name, tmp_path):
    rebuild(name, tmp_path)
    for file in ("tokenizer.json", "tokenizer_config.json"):
        assert (tmp_path / file).read_bytes() == (ROOT / "tokenizer_configs" / name / file).read_bytes()


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_tokenizer_opens_in_auto_tokenizer(name):
    stock, ours = AutoTokenizer.from_pretrained(ROOT / "tokenizer_configs" / name), tokenizer(name)
    assert sorted(stock.get_vocab().values()) == list(range(SHIPPED[name]))
    assert stock.special_tokens_map == ours.special_tokens_map
    assert stock.split_special_tokens
    assert ids(stock, "the_cat") == ids(ours, "the_cat")


def tokens_by_split(name):
    data = htc.apply(load(name), htc.Tokenize(tokenizer(name)))
    return [pc.list_flatten(split.data.table["input_ids"]).to_numpy() for split in data.values()]


@pytest.mark.real
def test_ptb_token_counts_and_unigram_perplexity():
    train, validation, test = tokens_by_split("ptb")
    assert [len(train), len(validation), len(test)] == [929_589, 73_760, 82_430]
    assert train[:27].tolist() == list(range(27))
    assert round(math.exp(-np.log(np.bincount(train)[test] / len(train)).mean()), 2) == 639.30
    assert list(map(len, tokens_by_split("ptb_char"))) == [5_017_482, 393_042, 442_423]


def test_ptb_ids(write):
    ptb = tokenizer("ptb")
    assert ids(ptb, "aer <unk> the zzzz") == [0, 26, 32, 26, 24]
    assert ptb.pad_token_id == ptb.eos_token_id == 24
    assert ptb.decode([32, 26, 24], skip_special_tokens=True) == "the <unk>"
    data = htc.apply(load("ptb", write("a.txt", "aer the\nthe"), split="train"), htc.Tokenize(ptb))
    assert column(data) == [[0, 32, 24], [32, 24]]


def test_ptb_char_refuses_another_character_by_name():
    assert ids(tokenizer("ptb_char"), "aer_a") == [0, 1, 2, 3, 0, 26]
    with pytest.raises(ValueError, match=r"'text', row 1: .* 'é' \(U\+00E9\)"):
        applied({"text": ["a", "aé"]}, htc.Tokenize(tokenizer("ptb_char")))


@pytest.mark.real
def test_the_novels_alphabet_is_sorted_and_decodes_exactly():
    novels, spans = tokenizer("novels"), load("novels", split="train+validation")["text"][:]
    alphabet = sorted(set("".join(spans)))
    assert novels.convert_ids_to_tokens(range(len(novels))) == [*alphabet, "<unk>", "<pad>", "<bos>", "<eos>", "<mask>"]
    assert all(novels.decode(ids(novels, span)) == span for span in spans[-101::10])


def test_word_tokenizers_for_translation():
    for name, text, words in [("en_word", "I'm here.", "I ' m here ."), ("fr_word", "C'est là !", "C ' est là !")]:
        word = tokenizer(name)
        assert word.convert_ids_to_tokens(range(4)) == ["[UNK]", "[PAD]", "[SOS]", "[EOS]"]
        assert word.convert_ids_to_tokens(ids(word, f"{text} zzzz")) == ["[SOS]", *words.split(), "[UNK]", "[EOS]"]


def test_arabic_ids():
    codes = (
        "0634 0624 0621 0630 0625 0623 0627 0636 0639 062D 0635 0637 0649 0638 0628 062F 0641 063A "
        "0647 062C 0643 0644 0645 0646 0629 0642 0631 0633 062A 062B 0648 062E 064A 0632 0622 0626"
    )
    arabic = tokenizer("arabic")
    assert ids(arabic, " " + "".join(chr(int(code, 16)) for code in codes.split()) + "x") == [1, *range(3, 40), 41, 2]
    assert (arabic.pad_token_id, arabic.mask_token_id) == (0, 40)
    assert ids(arabic, "سَأَلَ الـوَلَدُ ا\u0654") == ids(arabic, "سأل الولد أ")


@pytest.mark.parametrize("name", ["en_fr", "dialogs"])
@given(text=st.text() | st.just("a <eos>  b ."))
def test_byte_level_tokenizers_round_trip(name, text):
    text = tokenizer(name).backend_tokenizer.normalizer.normalize_str(unicodedata.normalize("NFC", text))
    assert tokenizer(name).decode(ids(tokenizer(name), text), skip_special_tokens=True) == text


def test_t1_word_ids_have_no_holes():
    word = trained(["a <unk> b <eos>", "c a"], "word")
    assert word.get_vocab() == {"a": 0, "<unk>": 1, "b": 2, "<eos>": 3, "c": 4}
    assert len(word) == 5


def test_vocab_size_and_min_frequency_keep_the_commonest():
    lines = ["c b a a", "b a d d d d"]
    assert trained(lines, "word", vocab_size=4).get_vocab() == {"a": 0, "<eos>": 1, "d": 2, "<unk>": 3}
    assert "c" not in trained(lines, "word", min_frequency=2).get_vocab()
    assert trained(lines, "word").unk_token == "<unk>"
    with pytest.raises(ValueError, match="vocab_size=10 is too small"):
        trained(lines, "bpe", vocab_size=10)


@pytest.mark.parametrize("kind", KINDS)
def test_t2_training_gives_one_file_from_a_dataset_or_a_stream(kind):
    files = set()
    for run in range(8):
        data = load("novels", sample=True, split="train", streaming=run % 2 == 1)
        files.add(htc.train_tokenizer(data, kind, vocab_size=900).backend_tokenizer.to_str())
    assert len(files) == 1


@pytest.mark.real
@pytest.mark.parametrize("kind", ["wordpiece", "unigram"])
def test_t2_holds_on_real_text(kind):
    data, columns = load("en_fr", split="test"), ["translation.en", "translation.fr"]
    runs = [htc.train_tokenizer(data, kind, columns=columns, vocab_size=2000) for _ in range(4)]
    assert len({run.backend_tokenizer.to_str() for run in runs}) == 1


@pytest.mark.parametrize("kind", ["word", "bpe", "wordpiece"])
@given(lines=st.lists(st.text("ab1 \t\n\0\xa0'.é\u0301\u0651\u064eا紅。\U00011f41😀", min_size=1), min_size=1))
def test_training_counts_the_words_that_tokenizers_counts(kind, lines):
    ours = trained(lines, kind, split="gpt2").backend_tokenizer
    words = [
        word for line in lines for word, _ in ours.pre_tokenizer.pre_tokenize_str(ours.normalizer.normalize_str(line))
    ]
    if kind == "word":
        assert sorted(ours.get_vocab().keys() - {"<unk>", "<eos>"}, key=ours.token_to_id) == list(dict.fromkeys(words))
        return
    stock = Tokenizer.from_str(ours.to_str())
    specials = [token.content for token in ours.get_added_tokens_decoder().values()]
    if kind == "bpe":
        trainer = trainers.BpeTrainer(special_tokens=specials, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    else:
        inner = sorted({f"##{character}" for word in words for character in word[1:]})
        trainer = trainers.WordPieceTrainer(special_tokens=specials + inner)
    stock.train_from_iterator(lines, trainer)
    assert ours.get_vocab() == stock.get_vocab()


def test_t3_a_character_tokenizer_is_lossless():
    char = trained(["ab c\n"], "char")
    assert char.decode(ids(char, "ab c")) == "ab c"
    assert ids(char, "\n\n") == [0, 0]


@pytest.mark.parametrize("kind", ["char", "bpe", "wordpiece", "unigram"])
def test_t4_text_that_spells_a_control_token_is_text(kind, tmp_path, engines_at_once):
    text = "a [MASK] b <mask>"
    trained([text], kind).save_pretrained(tmp_path)
    saved = AutoTokenizer.from_pretrained(tmp_path)
    assert saved.mask_token_id not in ids(saved, text)
    assert applied({"text": [text]}, htc.Tokenize(saved))["input_ids"] == [ids(saved, text)]


@pytest.mark.parametrize("kind", KINDS)
def test_t5_hamza_letters_stay_distinct(kind):
    model = trained(["أ إ آ ؤ ئ ا و ي"], kind)
    assert len({tuple(ids(model, letter)) for letter in "أإآؤئاوي"}) == 8


@pytest.mark.parametrize("kind", KINDS[1:])
def test_composed_and_decomposed_accents_agree(kind):
    model = trained(["été e\u0301te\u0301 là"], kind)
    assert ids(model, "e\u0301te\u0301 la\u0300") == ids(model, "été là")
    assert model.decode(ids(model, "été là"), skip_special_tokens=True) == "été là"


def test_training_errors():
    data = load("en_fr", sample=True)
    with pytest.raises(TypeError, match="one split"):
        htc.train_tokenizer(data, "word")
    with pytest.raises(ValueError, match=r"no column 'text'.*translation\.en"):
        htc.train_tokenizer(data["train"], "bpe")
    with pytest.raises(ValueError, match="'text' is null in row 1"):
        trained(["a", None], "unigram")


def test_a_word_count_file(write):
    path = write("vocab.txt", "\ufeffword\tcount\r\nthe\t9\r\n<UNK>\t5\r\ncat\t2\r\n\r\n")
    assert htc.load_tokenizer(path).get_vocab() == {"the": 0, "<UNK>": 1, "cat": 2, "<pad>": 3, "<bos>": 4, "<eos>": 5}
    capped = htc.load_tokenizer(path, max_vocab_size=1)
    assert (ids(capped, "the cat"), capped.pad_token_id) == ([0, 1], 2)
    for content, message in [
        ("a\t1\nb\n", "line 2: expected word<TAB>count"),
        ("a\t1\na\t2\n", "line 2: 'a' appears twice"),
    ]:
        with pytest.raises(ValueError, match=message):
            htc.load_tokenizer(write("bad.tsv", content))


def test_a_file_with_one_word_a_line(write):
    words = htc.load_tokenizer(write("vocab.txt", "[PAD]\r\ncount\r\n7\r\n\r\n"))
    assert (ids(words, "7 count"), words.pad_token_id) == ([2, 1], 0)
    with pytest.raises(ValueError, match="line 2 is blank"):
        htc.load_tokenizer(write("gap.txt", "a\n\nb\n"))


def test_a_folder_a_json_file_and_a_misspelt_name(tmp_path, write):
    tokenizer("en_word").save_pretrained(tmp_path / "saved")
    write("saved/config.json", '{"model_type": "qwen2"}')
    bare = write("bare.json", (tmp_path / "saved/tokenizer.json").read_bytes())
    for place in (tmp_path / "saved", tmp_path / "saved/tokenizer.json", bare):
        loaded = htc.load_tokenizer(place)
        assert ids(loaded, "I see.") == ids(tokenizer("en_word"), "I see.")
        assert (loaded.pad_token_id, loaded.bos_token_id, loaded.eos_token_id) == (1, 2, 3)
    for name in ("pbt", "dialog", "no/such/folder"):
        with pytest.raises(ValueError, match="The shipped ones are: arabic, dialogs"):
            htc.load_tokenizer(name)
