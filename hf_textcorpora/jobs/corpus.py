"""A loaded corpus with what is known about it, and the tokenizer that goes with it."""

import os
from dataclasses import dataclass
from typing import Any, Self

from datasets import load_dataset

from hf_textcorpora.batching.spans import SENTINEL
from hf_textcorpora.corpora.families import family_named
from hf_textcorpora.corpora.family import Family
from hf_textcorpora.corpora.registration import NAME
from hf_textcorpora.tokenization.loading import load_tokenizer, shipped_names
from hf_textcorpora.tokenization.recipes import recipe_of, train_like

SENTINELS = 100


@dataclass
class Corpus:
    family: Family
    splits: dict[str, Any]
    own: bool

    @classmethod
    def load(cls, name: str, **load_options: Any) -> Self:
        if "split" in load_options:
            raise ValueError("All splits are loaded here, so there is no split= to pass.")
        kind = family_named(name)
        splits = load_dataset(NAME, name, **load_options)
        ours = {key: load_options[key] for key in kind.option_names() if load_options.get(key) is not None}
        own = any(load_options.get(key) is not None for key in ("data_files", "data_dir"))
        return cls(kind(kind.options_class(**ours)), dict(splits), own)

    @property
    def train(self) -> Any:
        if "train" not in self.splits:
            raise ValueError(f"There is no train split, only {', '.join(self.splits)}. Name one in data_files.")
        return self.splits["train"]

    def tokenizer(self, choice: Any, task: str | None = None) -> Any:
        """`choice` is None for the family's own, "train", what `load_tokenizer` takes, or a tokenizer."""
        name = self.family.tokenizer
        if choice is not None and not isinstance(choice, str | os.PathLike):
            return choice
        if choice == "train":
            changes: dict[str, Any] = {"columns": self.family.text_columns}
            # Other splits may hold what train does not.
            if specials := recipe_of(name)["settings"].get("special_tokens"):
                changes["special_tokens"] = specials | {"unk": specials.get("unk", "<unk>")}
            tokenizer = train_like(name, self.train, **changes)
        else:
            tokenizer = load_tokenizer(name if choice is None else choice)
        # No pretrained model depends on the size of these, so they can grow by what the task needs.
        if choice in (None, "train", *shipped_names()):
            if task == "masked_lm" and tokenizer.mask_token is None:
                tokenizer.add_special_tokens({"mask_token": "<mask>"})
            if task == "span_corruption":
                tokenizer.add_tokens([SENTINEL.format(number) for number in range(SENTINELS)], special_tokens=True)
        return tokenizer

    def on_unknown(self, choice: Any) -> str:
        """A tokenizer that the user did not choose must cover the user's text."""
        return "error" if self.own and choice is None else "count"
