"""Tokenizers by shipped name, folder, Hub id, `tokenizer.json` or `word<TAB>count` file."""

import json
import os
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from tokenizers import Tokenizer, models, pre_tokenizers

from hf_textcorpora.arguments import check_count
from hf_textcorpora.corpora.files import InputFile
from hf_textcorpora.corpora.readers.blocks import read_blocks
from hf_textcorpora.installation import shipped_folder
from hf_textcorpora.tokenization.wrapping import wrap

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
ADDED_TO_WORD_LISTS = ("unk", "pad", "bos", "eos")
GENERIC_CLASSES = ("TokenizersBackend", "PreTrainedTokenizerFast")


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in shipped_folder("tokenizer_configs").glob("*/recipe.json"))


def load_tokenizer(
    name_or_path: str | os.PathLike[str], *, max_vocab_size: int | None = None
) -> "PreTrainedTokenizerFast":
    """A shipped name wins over a folder of that name: write `./ptb` for the folder.

    `max_vocab_size` keeps the first words of a `word<TAB>count` file.
    """
    check_count("max_vocab_size", max_vocab_size, optional=True)
    shipped = isinstance(name_or_path, str) and name_or_path in shipped_names()
    path = shipped_folder("tokenizer_configs") / name_or_path if shipped else Path(name_or_path).expanduser()
    if path.is_file() and path.suffix.lower() != ".json":
        return _from_word_counts(path, max_vocab_size)
    if max_vocab_size is not None:
        raise ValueError(f"max_vocab_size applies only to a word<TAB>count file, and {name_or_path} is not one.")
    if path.is_dir():
        return _from_folder(path)
    if not path.is_file():
        return _from_hub(os.fspath(name_or_path))
    if path.name == "tokenizer.json" and path.with_name("tokenizer_config.json").is_file():
        return _from_folder(path.parent)
    return _from_json(path)


def _from_folder(folder: Path) -> "PreTrainedTokenizerFast":
    config = folder / "tokenizer_config.json"
    if not config.is_file() and (folder / "tokenizer.json").is_file():
        return _from_json(folder / "tokenizer.json")
    if config.is_file() and json.loads(config.read_bytes()).get("tokenizer_class") in GENERIC_CLASSES:
        # AutoTokenizer would import torch, and beside some models' `config.json` it builds another tokenizer.
        from transformers import PreTrainedTokenizerFast

        return PreTrainedTokenizerFast.from_pretrained(folder)
    if not any(folder.glob("*config.json")):
        raise FileNotFoundError(f"{folder} holds no tokenizer.json or tokenizer_config.json.")
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


def _from_hub(name: str) -> "PreTrainedTokenizerFast":
    problem = (
        f"{name!r} is not a shipped tokenizer, a file, a folder or a Hub model that can be reached. "
        f"The shipped ones are: {', '.join(shipped_names())}."
    )
    if get_close_matches(name.lower(), shipped_names(), cutoff=0.65) and "/" not in name:
        raise ValueError(problem)
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise ValueError(problem) from error


def _from_json(path: Path) -> "PreTrainedTokenizerFast":
    try:
        backend = Tokenizer.from_file(str(path))
    except Exception as error:  # `tokenizers` raises no narrower class.
        raise ValueError(f"{path} is not a tokenizer.json: {error}") from error
    specials = [token.content for token in backend.get_added_tokens_decoder().values() if token.special]
    return wrap(backend, _roles_among(specials))


def _roles_among(tokens: list[str]) -> dict[str, str]:
    by_spelling = {token.lower(): token for token in reversed(tokens)}
    return {
        role: by_spelling[spelling]
        for role, spellings in SPELLINGS.items()
        for spelling in reversed(spellings)
        if spelling in by_spelling
    }


def _from_word_counts(path: Path, limit: int | None) -> "PreTrainedTokenizerFast":
    """A word's id is its line's number from 0. Special tokens that the file lacks go after its words."""
    lines = [
        line for block in read_blocks(InputFile(str(path), str(path)), "utf-8") for line in block.lines().to_pylist()
    ]
    rows = [(number, line.split()) for number, line in enumerate(lines, 1) if line.strip()]
    if rows and [cell.lower() for cell in rows[0][1][1:]] in (["count"], ["frequency"], ["freq"]):
        del rows[0]
    vocabulary: dict[str, int] = {}
    for number, cells in rows[:limit]:
        if len(cells) != 2 or not cells[1].replace(".", "", 1).isdigit():
            raise ValueError(f"{path}, line {number}: expected word<TAB>count but found {lines[number - 1][:60]!r}.")
        if cells[0] in vocabulary:
            raise ValueError(f"{path}, line {number}: {cells[0]!r} stands twice, so it would have two ids.")
        vocabulary[cells[0]] = len(vocabulary)
    if not vocabulary:
        raise ValueError(f"{path} holds no words.")
    roles = {role: SPELLINGS[role][0] for role in ADDED_TO_WORD_LISTS} | _roles_among(list(vocabulary))
    for token in roles.values():
        vocabulary.setdefault(token, len(vocabulary))
    backend = Tokenizer(models.WordLevel(vocabulary, roles["unk"]))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return wrap(backend, roles)
