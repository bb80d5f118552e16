"""How each kind of tokenizer is trained, so that the same text always gives the same model."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pyarrow as pa
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from hf_textcorpora.tokenization.counting import count_byte_level_words, count_characters, count_split_words
from hf_textcorpora.tokenization.merges import fast_bpe
from hf_textcorpora.tokenization.splits import O200K

SUBWORD_VOCAB_SIZE = 16_000
# WordPiece takes cubic time in the length of a word, so longer runs, as Thai has, are cut.
LONGEST_WORD = 256
# From this size on, a unigram vocabulary has room for a token for each byte, and so covers any text.
ROOM_FOR_BYTES = 1024
# Named as the unknown token where there is none, which makes `tokenizers` raise instead of dropping a character.
NO_UNKNOWN = "<no unknown token>"


@dataclass(frozen=True)
class Settings:
    batches: Callable[[], Iterator[pa.Array]]
    vocab_size: int | None
    min_frequency: int
    special_tokens: Mapping[str, str]
    order: str | None
    split_punctuation: bool
    alphabet: Sequence[str] | None
    drop: str | None
    split: str

    @property
    def specials(self) -> list[str]:
        return list(dict.fromkeys(self.special_tokens.values()))

    @property
    def unknown(self) -> str:
        return self.special_tokens.get("unk", NO_UNKNOWN)


def _vocabulary(counts: Counter[str], settings: Settings, order: str) -> dict[str, int]:
    """By frequency, the special tokens come first. In the other orders those that the text lacks come last."""
    specials = settings.specials
    kept = [token for token, count in counts.items() if count >= settings.min_frequency and token not in specials]
    if order == "frequency" or settings.vocab_size is not None:
        kept = sorted(sorted(kept), key=counts.__getitem__, reverse=True)
    if settings.vocab_size is not None:
        del kept[max(settings.vocab_size - len(specials), 1) :]
    if order == "appearance":
        return _numbered([*filter({*kept, *specials}.__contains__, counts), *specials])
    return _numbered(specials + kept if order == "frequency" else sorted(kept) + specials)


def _numbered(tokens: Sequence[str]) -> dict[str, int]:
    return {token: number for number, token in enumerate(dict.fromkeys(tokens))}


def _count_with_line_end(count: Callable[..., Counter[str]], backend: Tokenizer, settings: Settings) -> Counter[str]:
    """The end token first appears after the first line."""
    end = settings.special_tokens.get("eos")
    first_line = count([next(settings.batches())[:1]], backend)
    counts = Counter(dict.fromkeys([*first_line, *filter(None, [end])], 0))
    counts.update(count(settings.batches(), backend))
    return counts


def _characters(settings: Settings) -> Tokenizer:
    backend = Tokenizer(models.BPE())
    if settings.drop:
        backend.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Replace(Regex(settings.drop), "")])
    if settings.alphabet is not None:
        vocabulary = _numbered([*settings.alphabet, *settings.specials])
    else:
        counts = _count_with_line_end(count_characters, backend, settings)
        vocabulary = _vocabulary(counts, settings, settings.order or "code_point")
    backend.model = models.BPE(vocabulary, [], unk_token=settings.unknown)
    backend.decoder = decoders.Fuse()
    return backend


def _words(settings: Settings) -> Tokenizer:
    backend = Tokenizer(models.WordLevel())
    backend.normalizer = normalizers.NFC()
    split = pre_tokenizers.Whitespace if settings.split_punctuation else pre_tokenizers.WhitespaceSplit
    backend.pre_tokenizer = split()
    counts = _count_with_line_end(count_split_words, backend, settings)
    backend.model = models.WordLevel(_vocabulary(counts, settings, settings.order or "appearance"), settings.unknown)
    # Where the text itself has the unknown word, as Penn Treebank does, it is predicted and decoded like any other.
    if "unk" in settings.special_tokens and settings.unknown not in counts:
        backend.add_special_tokens([settings.unknown])
    return backend


def _trainer_arguments(settings: Settings) -> dict[str, Any]:
    size = settings.vocab_size or SUBWORD_VOCAB_SIZE
    return {"vocab_size": size, "special_tokens": settings.specials, "show_progress": False}


def _trained_on(words: Counter[str], model: models.Model, trainer: trainers.Trainer) -> Tokenizer:
    """A trainer takes no counts, but it reads ready words several times faster than it normalizes and splits text."""
    backend, each = Tokenizer(model), words.elements()
    backend.pre_tokenizer = pre_tokenizers.CharDelimiterSplit(" ")
    backend.train_from_iterator(iter(lambda: " ".join(islice(each, 256)), ""), trainer)
    return backend


def _byte_level_bpe(settings: Settings) -> Tokenizer:
    by_byte = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=settings.split == "gpt2")
    stages = (
        by_byte
        if settings.split == "gpt2"
        else pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(O200K), "isolated"), by_byte])
    )
    arguments, every_byte = _trainer_arguments(settings), pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(**arguments, min_frequency=settings.min_frequency, initial_alphabet=every_byte)
    if settings.split == "gpt2":
        # The shipped tokenizers rest on the order in which this trainer breaks ties.
        backend = _trained_on(count_byte_level_words(settings.batches()), models.BPE(), trainer)
    elif settings.min_frequency == 1:
        backend = Tokenizer(fast_bpe(settings.batches(), arguments["vocab_size"], settings.specials))
    else:
        # Only this trainer tells how often a pair was seen.
        backend = Tokenizer(models.BPE())
        backend.normalizer, backend.pre_tokenizer = normalizers.NFC(), stages
        backend.train_from_iterator((texts.to_pylist() for texts in settings.batches()), trainer)
    backend.normalizer, backend.pre_tokenizer, backend.decoder = normalizers.NFC(), stages, decoders.ByteLevel()
    return backend


def _wordpiece(settings: Settings) -> Tokenizer:
    backend = Tokenizer(models.WordPiece())
    # BERT's default would strip accents, and fold Arabic's five hamza letters into three.
    spaced_hanzi = normalizers.BertNormalizer(clean_text=False, strip_accents=False, lowercase=False)
    backend.normalizer = normalizers.Sequence([normalizers.NFC(), spaced_hanzi])
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.decoder = decoders.WordPiece(cleanup=False)
    words = count_split_words(settings.batches(), backend)
    # The trainer numbers these pieces in hash order and breaks ties by number, unless they are given to it.
    arguments = _trainer_arguments(settings)
    arguments["special_tokens"] += [f"##{inner}" for inner in sorted(set("".join(word[1:] for word in words)))]
    trainer = trainers.WordPieceTrainer(**arguments, min_frequency=settings.min_frequency)
    vocabulary = _trained_on(words, models.WordPiece(), trainer).get_vocab(with_added_tokens=False)
    backend.model = models.WordPiece(vocabulary, unk_token=settings.unknown, max_input_chars_per_word=LONGEST_WORD)
    runs = pre_tokenizers.Split(Regex(f".{{1,{LONGEST_WORD}}}"), "isolated")
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.BertPreTokenizer(), runs])
    return backend


def _unigram(settings: Settings) -> Tokenizer:
    if settings.min_frequency != 1 or "unk" not in settings.special_tokens:
        raise ValueError('A unigram tokenizer needs an "unk" special token, and takes no min_frequency.')
    backend = Tokenizer(models.Unigram())
    backend.normalizer = normalizers.NFC()
    # All white space is kept, and an indent can be one token.
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(" +"), "merged_with_next")
    backend.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    arguments = _trainer_arguments(settings)
    every_byte = [f"<0x{byte:02X}>" for byte in range(256)] * (arguments["vocab_size"] >= ROOM_FOR_BYTES)
    arguments["vocab_size"] -= len(every_byte)
    specials = settings.specials + every_byte
    # With their characters in the alphabet, text that spells a special token can be encoded as text.
    alphabet = sorted({" ", *"".join(specials)})
    trainer = trainers.UnigramTrainer(**arguments, unk_token=settings.unknown, initial_alphabet=alphabet)
    try:
        backend.train_from_iterator((texts.to_pylist() for texts in settings.batches()), trainer)
    except Exception as error:  # `tokenizers` raises no narrower class.
        if "vocabulary is not large enough" in str(error):
            raise ValueError(f"vocab_size={settings.vocab_size} is too small for the alphabet.") from error
        raise
    scores = {piece: score for piece, score in json.loads(backend.to_str())["model"]["vocab"] if piece not in specials}
    # The trainer gives the characters that it had pruned scores just above the lowest, in hash order, and its sums
    # differ in their last digits from run to run.
    lowest = min(scores.values())
    ceiling = lowest + 1e-4 * sum(len(piece) == 1 for piece in scores)
    scores = {piece: lowest if len(piece) == 1 and score <= ceiling else score for piece, score in scores.items()}
    pieces = sorted(((piece, round(score, 4)) for piece, score in scores.items()), key=lambda pair: (-pair[1], pair[0]))
    # Unigram matches special tokens in text like any piece. With this score, spelling them out always wins.
    controls = [(token, round(lowest, 4) * (len(token) + 1)) for token in specials]
    backend.model = models.Unigram(controls + pieces, specials.index(settings.unknown), bool(every_byte))
    return backend


def _angled(*roles: str) -> dict[str, str]:
    return {role: f"<{role}>" for role in roles}


# For each kind: its trainer, its special tokens and its template.
KINDS: dict[str, tuple[Callable[[Settings], Tokenizer], dict[str, str], tuple[str, ...]]] = {
    "char": (_characters, _angled("unk", "pad", "bos", "eos", "mask"), ("$A",)),
    "word": (_words, {"unk": "<unk>", "eos": "<eos>", "pad": "<eos>"}, ("$A", "eos")),
    "bpe": (_byte_level_bpe, _angled("pad", "bos", "eos", "sep", "mask"), ("$A", "eos")),
    "wordpiece": (
        _wordpiece,
        {role: f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")},
        ("cls", "$A", "sep"),
    ),
    "unigram": (_unigram, _angled("pad", "eos", "unk", "mask"), ("$A", "eos")),
}
