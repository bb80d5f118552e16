"""A `tokenizers` model as the `transformers` tokenizer that we hand out."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast


# How tokens of each role are usually spelled. The first is used where we add one.
SPELLINGS = {
    "unk": ("<unk>", "[unk]", "_unk"),
    "pad": ("<pad>", "[pad]", "_pad"),
    "bos": ("<bos>", "<s>", "<sos>", "[bos]", "[sos]", "<go>", "_go"),
    "eos": ("<eos>", "</s>", "[eos]", "<|endoftext|>", "_eos"),
    "sep": ("<sep>", "[sep]"),
    "mask": ("<mask>", "[mask]"),
    "cls": ("<cls>", "[cls]"),
}


def roles_among(tokens: list[str]) -> dict[str, str]:
    by_spelling = {token.lower(): token for token in reversed(tokens)}
    return {
        role: by_spelling[spelling]
        for role, spellings in SPELLINGS.items()
        for spelling in reversed(spellings)
        if spelling in by_spelling
    }


def wrap(backend: Tokenizer, special_tokens: Mapping[str, str]) -> "PreTrainedTokenizerFast":
    """`special_tokens` maps roles such as "eos" to tokens."""
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        # Text that happens to spell a control token is still text.
        split_special_tokens=True,
        clean_up_tokenization_spaces=False,
        model_input_names=["input_ids", "attention_mask"],
        **{f"{role}_token": token for role, token in special_tokens.items()},
    )
