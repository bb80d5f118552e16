"""Training a tokenizer, against `train_from_iterator` with the same normalizer, pre-tokenizer and settings."""

import rustbpe
from harness import compare, heading, on_disk, race, scratch
from texts import LANGUAGES, label, lines, size_of
from tokenizers import Tokenizer, pre_tokenizers, trainers

import hf_textcorpora as htc
from hf_textcorpora.tokenization.splits import O200K

VOCAB_SIZE = 16_000


def stock_trainer(kind, ours):
    settings = {"special_tokens": ours.all_special_tokens, "show_progress": False}
    if kind == "char":
        return trainers.BpeTrainer(vocab_size=0, **settings)
    if kind == "word":
        return trainers.WordLevelTrainer(vocab_size=10**7, **settings)
    if kind == "bpe":
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        return trainers.BpeTrainer(vocab_size=VOCAB_SIZE, initial_alphabet=alphabet, **settings)
    if kind == "unigram":
        return trainers.UnigramTrainer(vocab_size=VOCAB_SIZE - 256, unk_token=ours.unk_token, **settings)
    return trainers.WordPieceTrainer(vocab_size=VOCAB_SIZE, **settings)


def measure(kind, language, size, target, folder):
    texts = lines(language, size)
    rows = on_disk({"text": texts}, folder)
    like = htc.train_tokenizer(rows.take(5), kind)

    def stock(_):
        backend = Tokenizer(type(like.backend_tokenizer.model)())
        backend.normalizer = like.backend_tokenizer.normalizer
        backend.pre_tokenizer = like.backend_tokenizer.pre_tokenizer
        backend.train_from_iterator((batch["text"] for batch in rows.iter(10_000)), stock_trainer(kind, like))
        backend.encode_special_tokens = True
        return backend

    def ours_alone(_):
        return htc.train_tokenizer(rows, kind).backend_tokenizer

    (ours, theirs), results = race(ours_alone, stock)
    # Trainers break ties differently, so the vocabularies are compared by the number of tokens that they need.
    sample = [text for text in texts[::20] if "<unk>" not in text]
    counts = [sum(map(len, it.encode_batch_fast(sample, add_special_tokens=False))) for it in results]
    if abs(counts[0] / counts[1] - 1) > 0.005:
        raise SystemExit(f"{kind}, {language}: the tokenizers need {counts} tokens, so the times mean nothing.")
    work = f"{kind}, {language}, {label(size_of(texts))}"
    if kind == "bpe":
        seconds, _ = race(
            ours_alone, lambda _: rustbpe.Tokenizer().train_from_iterator(iter(texts), VOCAB_SIZE - 5, 8192, O200K)
        )
        compare(work, seconds[0], "bare rustbpe", seconds[1], None, size_of(texts))
    compare(work, ours, "`tokenizers`", theirs, target, size_of(texts))


heading("Training a tokenizer")
with scratch() as folder:
    for language in LANGUAGES:
        measure("bpe", language, 30_000_000, 2.5, folder)
    for kind in ("char", "word", "wordpiece", "unigram"):
        measure(kind, "English", 5_000_000, None, folder)
