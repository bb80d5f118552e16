"""The recipe beside each shipped tokenizer: a corpus, its splits, and the arguments of `train_tokenizer`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datasets import Dataset, IterableDataset, load_dataset

from hf_textcorpora.arguments import check_choice
from hf_textcorpora.installation import shipped_folder
from hf_textcorpora.tokenization.loading import shipped_names
from hf_textcorpora.tokenization.training import train_tokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast


def recipe_of(name: str) -> dict[str, Any]:
    check_choice("The shipped tokenizer", name, shipped_names())
    return dict(json.loads((shipped_folder("tokenizer_configs") / name / "recipe.json").read_bytes()))


def train_like(name: str, dataset: Dataset | IterableDataset, **changes: Any) -> "PreTrainedTokenizerFast":
    """A tokenizer with the settings of a shipped one, trained on other text."""
    return train_tokenizer(dataset, **recipe_of(name)["settings"] | changes)


def rebuild(name: str, folder: Path) -> None:
    recipe = recipe_of(name)
    train_like(name, load_dataset("hf_textcorpora", recipe["corpus"], split=recipe["split"])).save_pretrained(folder)


if __name__ == "__main__":
    for shipped in shipped_names():
        rebuild(shipped, shipped_folder("tokenizer_configs") / shipped)
