"""NumPy arrays as the tensors that the caller asked for."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, get_args

import numpy as np

from hf_textcorpora.core.arguments import check_choice
from hf_textcorpora.core.installation import require

TensorKind = Literal["pt", "np", "jax"]


def check_tensor_kind(return_tensors: str) -> None:
    check_choice("return_tensors", return_tensors, get_args(TensorKind))


@cache
def converter(return_tensors: str) -> Callable[[np.ndarray], Any]:
    if return_tensors == "pt":
        return require("torch").from_numpy
    return require("jax.numpy").asarray if return_tensors == "jax" else np.asarray


def with_tensor_kind(collator: Any, return_tensors: str) -> Any:
    if not hasattr(collator, "return_tensors"):
        raise ValueError("return_tensors needs a collator that has that setting. Convert in your own collator.")
    collator = copy.copy(collator)
    collator.return_tensors = return_tensors
    return collator
