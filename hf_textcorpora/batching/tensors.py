"""NumPy arrays as the tensors that the caller asked for."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from hf_textcorpora.arguments import check_choice
from hf_textcorpora.installation import require


def check_tensor_kind(return_tensors: str) -> None:
    check_choice("return_tensors", return_tensors, ("pt", "np", "jax"))


@cache
def converter(return_tensors: str) -> Callable[[np.ndarray], Any]:
    if return_tensors == "pt":
        return require("torch").from_numpy
    return require("jax.numpy").asarray if return_tensors == "jax" else np.asarray
