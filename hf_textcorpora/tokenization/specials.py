"""The special ids of a tokenizer, and those that its template puts around a text."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from tokenizers import Encoding, Tokenizer, models

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

FastTokenizer: TypeAlias = "PreTrainedTokenizerBase"
# The models that go with these tokenizers count positions from their padding id + 1.
POSITIONS_AFTER_PADDING = ("Roberta", "XLMRoberta", "Camembert", "Longformer", "MPNet", "Luke", "MLuke", "MarkupLM")
# Stands for the text while the template is run. No vocabulary is this large.
PLACEHOLDER = 2**32 - 1


def backend_of(tokenizer: Any) -> Tokenizer:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if not isinstance(backend, Tokenizer):
        raise TypeError(
            f"Expected a fast tokenizer, from load_tokenizer(...) or AutoTokenizer, not {type(tokenizer).__name__}."
        )
    return backend


def is_python_only(tokenizer: Any) -> bool:
    return hasattr(tokenizer, "added_tokens_decoder") and not hasattr(tokenizer, "backend_tokenizer")


def vocabulary_of(tokenizer: Any) -> Tokenizer:
    """For looking up tokens and ids, and not for encoding: the backend, or a table where there is none."""
    if not is_python_only(tokenizer):
        return backend_of(tokenizer)
    table = Tokenizer(models.WordLevel(tokenizer.get_vocab(), tokenizer.unk_token))
    table.add_special_tokens(tokenizer.all_special_tokens)
    return table


@dataclass(frozen=True)
class Specials:
    prefix: tuple[int, ...] = ()
    suffix: tuple[int, ...] = ()
    bos: int | None = None
    eos: int | None = None
    sep: int | None = None
    pad: int | None = None
    mask: int | None = None
    unknown: int | None = None
    first_position: int = 0

    @classmethod
    def of(cls, tokenizer: Any, *, target: bool = False) -> "Specials":
        """With `target`, the template for labels, which multilingual models mark with another language."""
        backend = vocabulary_of(tokenizer)
        named = {role: getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "sep", "pad", "mask")}
        # Penn Treebank's `<unk>` is known to the model alone.
        unknown = getattr(backend.model, "unk_token", None) or tokenizer.unk_token
        if is_python_only(tokenizer) and not target:
            ids = tokenizer.build_inputs_with_special_tokens([PLACEHOLDER])
        elif target and (getattr(tokenizer, "tgt_lang", None) or is_python_only(tokenizer)):
            probe = tokenizer(text_target="a", return_special_tokens_mask=True)
            marks = zip(probe["input_ids"], probe["special_tokens_mask"], strict=True)
            ids = [token if special else PLACEHOLDER for token, special in marks]
        else:
            text = Encoding()
            text.pad(1, pad_id=PLACEHOLDER)
            ids = (backend.post_processor.process(text) if backend.post_processor else text).ids
        prefix, suffix = ids[: ids.index(PLACEHOLDER)], ids[len(ids) - ids[::-1].index(PLACEHOLDER) :]
        offset = any(kind.__name__.startswith(POSITIONS_AFTER_PADDING) for kind in type(tokenizer).__mro__)
        named["first_position"] = named["pad"] + 1 if offset and named["pad"] is not None else 0
        return cls(tuple(prefix), tuple(suffix), **named, unknown=unknown and backend.token_to_id(unknown))

    @property
    def end(self) -> int | None:
        return self.sep if self.eos is None else self.eos

    def required_end(self, purpose: str) -> int:
        if self.end is None:
            raise ValueError(
                f"{purpose} needs an end token, and this tokenizer has none. "
                'Add one: tokenizer.add_special_tokens({"eos_token": "<eos>"}).'
            )
        return self.end

    @property
    def padding(self) -> int:
        """Padding is told by length and never by id, so any id serves where the tokenizer has none."""
        return next(token for token in (self.pad, self.end, 0) if token is not None)
