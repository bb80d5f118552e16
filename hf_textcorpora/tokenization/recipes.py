"""The recipe beside each shipped tokenizer: a corpus, its splits, and the arguments of `train_tokenizer`."""

import json
from pathlib import Path
from typing import Any

from datasets import load_dataset

from hf_textcorpora.core.arguments import check_choice
from hf_textcorpora.core.installation import shipped_folder
from hf_textcorpora.tokenization.loading import shipped_names
from hf_textcorpora.tokenization.training import train_tokenizer


def recipe_of(name: str) -> dict[str, Any]:
    check_choice("The shipped tokenizer", name, shipped_names())
    return dict(json.loads((shipped_folder("tokenizer_configs") / name / "recipe.json").read_bytes()))


def rebuild(name: str, folder: Path) -> None:
    recipe = recipe_of(name)
    rows = load_dataset("hf_textcorpora", recipe["corpus"], split=recipe["split"])
    train_tokenizer(rows, **recipe["settings"]).save_pretrained(folder)


if __name__ == "__main__":
    for shipped in shipped_names():
        rebuild(shipped, shipped_folder("tokenizer_configs") / shipped)
