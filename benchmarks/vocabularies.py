"""Training a tokenizer, against `train_from_iterator` with the same normalizer, pre-tokenizer and settings."""

from harness import check_equal, on_disk, ratio_cell, scratch, timed
from texts import lines
from tokenizers import Tokenizer, pre_tokenizers, trainers
from tokenizing import LANGUAGES
from transformers import PreTrainedTokenizerFast

import hf_textcorpora as htc

SIZE, VOCAB_SIZE = 5_000_000, 16_000
KINDS = ["char", "word", "bpe", "wordpiece", "unigram"]


def stock_trainer(kind, ours):
    settings = {
        "special_tokens": sorted(ours.all_special_tokens, key=ours.convert_tokens_to_ids),
        "show_progress": False,
    }
    if kind == "char":
        return trainers.BpeTrainer(vocab_size=0, **settings)
    if kind == "word":
        return trainers.WordLevelTrainer(vocab_size=10**7, **settings)
    if kind == "bpe":
        return trainers.BpeTrainer(
            vocab_size=VOCAB_SIZE, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **settings
        )
    if kind == "unigram":
        return trainers.UnigramTrainer(vocab_size=VOCAB_SIZE, unk_token=ours.unk_token, **settings)
    # Without these in a fixed order, no two runs of the stock trainer agree.
    settings["special_tokens"] += sorted(token for token in ours.get_vocab() if token[:2] == "##" and len(token) == 3)
    return trainers.WordPieceTrainer(vocab_size=VOCAB_SIZE, **settings)


def ratio(kind, text):
    mine, ours = timed(lambda _: htc.train_tokenizer(text, kind))

    def stock(trainer):
        like = ours.backend_tokenizer
        backend = Tokenizer(type(like.model)())
        backend.normalizer, backend.pre_tokenizer = like.normalizer, like.pre_tokenizer
        backend.train_from_iterator((batch["text"] for batch in text.iter(1000)), trainer)
        return PreTrainedTokenizerFast(tokenizer_object=backend)

    theirs, other = timed(stock, lambda: stock_trainer(kind, ours))
    check_equal(set(ours.get_vocab()), set(other.get_vocab()), kind)
    return theirs / mine


def grid():
    print("\n### Training a tokenizer on 5 MB, in times the speed of stock\n")
    print(f"| text | {' | '.join(KINDS)} |\n{'|---' * (len(KINDS) + 1)}|")
    with scratch() as folder:
        for language in LANGUAGES:
            text = on_disk({"text": lines(language, SIZE)}, folder)
            print(f"| {language} | {' | '.join(ratio_cell(ratio(kind, text)) for kind in KINDS)} |", flush=True)


if __name__ == "__main__":
    grid()
