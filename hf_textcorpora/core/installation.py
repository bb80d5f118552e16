"""What this installation holds: its shipped files, its optional libraries and the version of its code."""

import importlib
from functools import cache
from pathlib import Path
from types import ModuleType

import xxhash

PACKAGE = Path(__file__).parent.parent
# The layers whose code decides what a cache holds.
CACHED_LAYERS = ("core", "corpora", "tokenization", "batching", "steps")
EXTRAS = {"peft": "lora", "jax": "jax", "pyspark": "spark", "python_calamine": "xlsx"}
EXTRAS |= dict.fromkeys(("torch", "accelerate", "matplotlib", "sacrebleu"), "train")


def shipped_folder(name: str) -> Path:
    """`tokenizer_configs` or `cards`: inside the package in a wheel, beside it in a checkout."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name


@cache
def code_version() -> str:
    """Part of every cache key, so that no cache outlives the code that filled it."""
    digest = xxhash.xxh3_64()
    for path in sorted(path for layer in CACHED_LAYERS for path in (PACKAGE / layer).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def require(module: str) -> ModuleType:
    """Import an optional library, or say which extra brings it."""
    library = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {library}, which comes with the '{EXTRAS[library]}' extra. "
            f'In a clone of hf_textcorpora, run: pip install ".[{EXTRAS[library]}]"'
        ) from error
