"""`train_tokenizer`. The same text and settings always give the same file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

import pyarrow as pa
from datasets import Dataset, IterableDataset
from tokenizers import processors

from hf_textcorpora.core.arguments import as_names, check_choice, check_count
from hf_textcorpora.core.tables import placed_in_split, tables_of, text_at
from hf_textcorpora.tokenization.kinds import KINDS, Settings
from hf_textcorpora.tokenization.wrapping import SPELLINGS, wrap

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

# The trainers reserve memory for the whole vocabulary, and abort the process if they cannot.
LARGEST_VOCABULARY = 10_000_000


def train_tokenizer(
    dataset: Dataset | IterableDataset,
    kind: Literal["char", "word", "bpe", "wordpiece", "unigram"],
    *,
    columns: str | Sequence[str] = ("text",),
    vocab_size: int | None = None,
    min_frequency: int = 1,
    special_tokens: Mapping[str, str] | None = None,
    template: str | None = None,
    order: Literal["appearance", "frequency", "code_point"] | None = None,
    split_punctuation: bool = False,
    alphabet: Sequence[str] | None = None,
    drop: str | None = None,
    split: Literal["o200k", "gpt2"] = "o200k",
) -> "PreTrainedTokenizerFast":
    """Train a tokenizer on one split of a dataset or a stream. The same text and settings give the same file.

    Args:
        dataset: The rows to train on.
        kind: "char", "word", "bpe" (byte-level), "wordpiece" or "unigram".
        columns: The text columns. A dotted path such as "translation.en" selects a nested field.
        vocab_size: The maximum vocabulary size. By default it is 16,000 for subword models, and unlimited otherwise.
        min_frequency: Tokens that occur fewer times than this are left out.
        special_tokens: The special tokens by role, such as {"unk": "[UNK]", "eos": "[EOS]"}.
        template: The special tokens to put around each text `$A`, such as "<bos> $A <eos>".
        order: For "char" and "word", the order of the ids: "appearance", "frequency" or "code_point".
        split_punctuation: For "word", whether to split at punctuation as well as at white space.
        alphabet: For "char", a fixed list of tokens in id order, instead of the characters of the text.
        drop: For "char", a regular expression for the characters to delete after NFKC normalization.
        split: For "bpe", the pattern that splits text into words. "o200k" keeps vowel marks with their letters, and
            "gpt2" does not.

    Example:
        >>> train_tokenizer(Dataset.from_dict({"text": ["a cab"]}), "char")("cab")["input_ids"]
        [3, 1, 2]
    """
    check_choice("kind", kind, KINDS)
    check_choice("order", order, (None, "appearance", "frequency", "code_point"))
    check_choice("split", split, ("o200k", "gpt2"))
    check_count("vocab_size", vocab_size, most=LARGEST_VOCABULARY, optional=True)
    check_count("min_frequency", min_frequency)
    if not isinstance(dataset, Dataset | IterableDataset):
        raise TypeError(f"Train on one split, such as dataset['train'], not on a {type(dataset).__name__}.")
    train, default_specials, default_template = KINDS[kind]
    roles = default_specials if special_tokens is None else special_tokens
    for role in roles:
        check_choice("A key of special_tokens", role, SPELLINGS)
    paths = as_names(columns)

    def batches() -> Iterator[pa.Array]:
        table = None
        for first_row, table in placed_in_split(tables_of(dataset)):
            yield from (text_at(table, path, first_row) for path in paths)
        if table is None:
            raise ValueError("The dataset has no rows to train a tokenizer on.")

    backend = train(
        Settings(batches, vocab_size, min_frequency, roles, order, split_punctuation, alphabet, drop, split)
    )
    if vocab_size is not None and backend.get_vocab_size() > vocab_size:
        raise ValueError(
            f"vocab_size={vocab_size} is too small: the alphabet and special tokens need {backend.get_vocab_size()}."
        )
    if template is None:
        template = " ".join(roles.get(part, part) for part in default_template if part == "$A" or part in roles)
    marks = [(token, backend.token_to_id(token)) for token in dict.fromkeys(template.split()) if token != "$A"]
    if template.split().count("$A") != 1 or any(token not in roles.values() for token, _ in marks):
        raise ValueError(f"template must be $A between special tokens, such as '<bos> $A <eos>', not {template!r}.")
    second = template[template.index("$A") :].replace("$A", "$B")
    backend.post_processor = processors.TemplateProcessing(template, f"{template} {second}", marks)
    ordinary = "unk" if kind == "word" and not backend.get_added_tokens_decoder() else None
    return wrap(backend, {role: token for role, token in roles.items() if role != ordinary})
