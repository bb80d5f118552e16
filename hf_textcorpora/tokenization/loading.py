"""Tokenizers by shipped name, folder, Hub id, `tokenizer.json` or `word<TAB>count` file."""

import json
import os
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from hf_textcorpora.core.arguments import check_count
from hf_textcorpora.core.installation import shipped_folder
from hf_textcorpora.tokenization.word_counts import from_word_counts
from hf_textcorpora.tokenization.wrapping import roles_among, wrap

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

GENERIC_CLASSES = ("TokenizersBackend", "PreTrainedTokenizerFast")


def shipped_names() -> list[str]:
    return sorted(path.parent.name for path in shipped_folder("tokenizer_configs").glob("*/recipe.json"))


def load_tokenizer(
    name_or_path: str | os.PathLike[str], *, max_vocab_size: int | None = None, encoding: str = "utf-8"
) -> "PreTrainedTokenizerFast":
    """Load a `transformers` tokenizer by name, from the Hub, or from a file or folder.

    Args:
        name_or_path: The name of a built-in tokenizer, a Hub id, a folder, a `tokenizer.json`, or a word list with one
            word per line and optional counts. A built-in name takes priority, so write "./ptb" for a folder called ptb.
        max_vocab_size: For a word list, the number of words to keep.
        encoding: For a word list, the encoding of the file.

    Example:
        >>> load_tokenizer("ptb")("aer <unk> the")["input_ids"]
        [0, 26, 32, 24]
    """
    check_count("max_vocab_size", max_vocab_size, optional=True)
    shipped = isinstance(name_or_path, str) and name_or_path in shipped_names()
    path = shipped_folder("tokenizer_configs") / name_or_path if shipped else Path(name_or_path).expanduser()
    if path.is_file() and path.suffix.lower() != ".json":
        return from_word_counts(path, max_vocab_size, encoding)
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
    named = str(json.loads(config.read_bytes()).get("tokenizer_class")) if config.is_file() else ""
    import transformers

    # AutoTokenizer would import torch, and beside some models' `config.json` it builds another tokenizer.
    if named in GENERIC_CLASSES:
        return transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    if named.endswith("Tokenizer") and not (folder / "config.json").exists() and hasattr(transformers, named):
        return getattr(transformers, named).from_pretrained(folder)
    if not any(folder.glob("*config.json")):
        raise FileNotFoundError(f"{folder} holds no tokenizer.json or tokenizer_config.json.")
    return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def json_beside(name_or_path: str, file: str) -> dict[str, Any]:
    """A JSON file from a tokenizer's folder or Hub repository. It is empty if there is none."""
    from transformers.utils import cached_file

    with suppress(OSError):
        if name_or_path and (path := cached_file(name_or_path, file)):
            return dict(json.loads(Path(path).read_bytes()))
    return {}


def _from_hub(name: str) -> "PreTrainedTokenizerFast":
    problem = (
        f"{name!r} is not a shipped tokenizer, a file, a folder or a Hub model that can be reached. "
        f"The shipped ones are: {', '.join(shipped_names())}."
    )
    if get_close_matches(name.lower(), shipped_names(), cutoff=0.65) and "/" not in name:
        raise ValueError(problem)
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise ValueError(problem) from error


def _from_json(path: Path) -> "PreTrainedTokenizerFast":
    try:
        backend = Tokenizer.from_file(str(path))
    except Exception as error:  # `tokenizers` raises no narrower class.
        raise ValueError(f"{path} is not a tokenizer.json: {error}") from error
    specials = [token.content for token in backend.get_added_tokens_decoder().values() if token.special]
    return wrap(backend, roles_among(specials))
