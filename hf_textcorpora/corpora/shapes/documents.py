"""A row is a whole document."""

from collections.abc import Mapping
from typing import Any, Self

from datasets import Features

from hf_textcorpora.corpora.shapes.shape import SingleTexts


class Documents(SingleTexts):
    name = "documents"
    continuous = needs_end_token = True
    pretrained_max_length = 1024

    @classmethod
    def of_rows(cls, features: Features, options: Mapping[str, Any]) -> Self | None:
        return cls() if "text" in features else None
