"""Makes `datasets` answer to our name. It has no plug-in point, so we wrap the function that resolves names."""

import os
from functools import wraps
from typing import Any

import datasets.inspect
import datasets.load

NAME = "hf_textcorpora"


def register() -> None:
    resolve = datasets.load.dataset_module_factory
    if getattr(resolve, "answers", None) == NAME:
        return

    @wraps(resolve)
    def resolve_ours_too(path: str, *args: Any, **kwargs: Any) -> datasets.load.DatasetModule:
        if path != NAME:
            return resolve(path, *args, **kwargs)
        builder_kwargs = {
            "dataset_name": NAME,
            "base_path": os.getcwd(),
            "download_config": kwargs.get("download_config"),
        }
        return datasets.load.DatasetModule("hf_textcorpora.corpora.builder", "", builder_kwargs)

    resolve_ours_too.answers = NAME  # type: ignore[attr-defined]
    datasets.load.dataset_module_factory = datasets.inspect.dataset_module_factory = resolve_ours_too
