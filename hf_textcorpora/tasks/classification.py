"""Giving a text or a pair of texts its label: one of several classes, or a number."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import ClassLabel
from tokenizers import processors

from hf_textcorpora.core.strings import printable
from hf_textcorpora.core.tables import schema_of, tables_of
from hf_textcorpora.corpora.readers.request import folded
from hf_textcorpora.corpora.shapes.labels import NUMBER, WHOLE
from hf_textcorpora.corpora.shapes.shape import SingleTexts, TextPairs
from hf_textcorpora.steps.labelled_texts import NumberLabels, TokenizeTogether, spelled_labels
from hf_textcorpora.steps.step import Step
from hf_textcorpora.tasks.labelling import LabellingTask, names_in
from hf_textcorpora.tokenization.specials import FastTokenizer, Specials

# More than this is far more likely a column of ids or of text than of classes.
MOST_CLASSES = 10_000


@dataclass(frozen=True, kw_only=True)
class Classification(LabellingTask):
    name = "classification"
    shapes = (SingleTexts, TextPairs)
    auto_class, model_table = "AutoModelForSequenceClassification", "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES"
    hub_name, peft_task = "text-classification", "SEQ_CLS"
    reads_only_text = False
    batch_size = 32

    label_column: str = "label"
    # The classes in the order of their numbers. None means regression.
    label_names: Sequence[str] | None = None
    # Set where the column is a `ClassLabel`.
    stored_names: Sequence[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pack:
            raise ValueError("pack=True needs the task causal_lm: a classifier gives one label for each row.")
        if (names := self.label_names) is not None and not 2 <= len(names) == len(set(names)):
            raise ValueError(f"Classification needs two or more different labels, and has {list(names)}.")

    @classmethod
    def add_tokens(cls, tokenizer: FastTokenizer) -> None:
        """Without a template, nothing would show the model where the first text ends."""
        specials = Specials.of(tokenizer)
        if not specials.prefix and not specials.suffix and specials.end is not None:
            end = tokenizer.convert_ids_to_tokens(specials.end)
            template = processors.TemplateProcessing(["$A", end], ["$A", end, "$B", end], [(end, specials.end)])
            tokenizer.backend_tokenizer.post_processor = template

    @classmethod
    def settled_options(cls, splits: Mapping[str, Any], options: dict[str, Any], model_config: Any) -> dict[str, Any]:
        first = next(iter(splits.values()))
        schema, wanted = schema_of(first), options.get("label_column")
        usual = [wanted] if wanted else ["label", "labels"]
        alike = [name for name in schema.names if folded(name) in map(folded, usual)]
        if (column := alike[0] if len(alike) == 1 else usual[0]) not in schema.names:
            raise ValueError(
                f"Classification needs a column {column!r}, and the rows have {schema.names}. "
                f"Pass its name as label_column=."
            )
        feature = (first.features or {}).get(column)
        stored = feature.names if isinstance(feature, ClassLabel) else None
        if options.get("label_names") is not None:
            names = [str(name) for name in options["label_names"]]
        elif pa.types.is_floating(schema.field(column).type):
            names = None
        else:
            names = _in_order_of(model_config, stored or _classes_of(splits, column))
        return {"label_column": column, "label_names": names, "stored_names": stored}

    @property
    def names(self) -> Sequence[str]:
        return self.label_names or ["value"]

    @property
    def columns(self) -> Sequence[str]:
        return [*self.shape.text_columns, self.label_column]

    @cached_property
    def _steps(self) -> list[Step]:
        return [
            NumberLabels(self.label_column, self.label_names, self.stored_names),
            TokenizeTogether(self.tokenizer, self.shape.text_columns, self.max_length, self.on_unknown),
        ]

    def steps(self, *, training: bool) -> list[Step]:
        return self._steps

    @property
    def model_settings(self) -> dict[str, Any]:
        kind = "single_label_classification" if self.label_names else "regression"
        return super().model_settings | {"problem_type": kind}

    def check_model(self, model: Any) -> None:
        super().check_model(model)
        ours, theirs = [*map(str.lower, self.names)], [*map(str.lower, names_in(model.config) or self.names)]
        if ours != theirs and sorted(ours) == sorted(theirs):
            order = [self.names[ours.index(name)] for name in theirs]
            raise ValueError(f"The model has these labels in another order. Pass label_names={order} to prepare.")

    def set_up_model(self, model: Any) -> None:
        super().set_up_model(model)
        # A decoder reads its answer off the last token that is not this one.
        if model.config.get_text_config().pad_token_id is None:
            model.config.get_text_config().pad_token_id = Specials.of(self.tokenizer).padding

    def row_scores(self, logits: Any, labels: Any) -> Any:
        import torch

        labels = labels.to(logits.device)
        if self.label_names is None:
            found = logits.float().view(-1)
            moments = [found, labels, found * labels, found**2, labels**2]
            return torch.stack([(found - labels) ** 2, torch.ones_like(found), *moments], dim=1)
        found, wanted = (torch.nn.functional.one_hot(side, len(self.names)) for side in (logits.argmax(-1), labels))
        return torch.cat([super().row_scores(logits, labels), found * wanted, found + wanted], dim=1)

    def metrics_of(self, totals: np.ndarray) -> dict[str, Any]:
        rows = totals[1]
        if self.label_names is None:
            x, y, xy, xx, yy = totals[2:] / rows
            spread = np.sqrt(max(xx - x * x, 0) * max(yy - y * y, 0))
            return {
                "mse": float(totals[0] / rows),
                "pearson": float((xy - x * y) / spread) if spread else 0.0,
                "rows": int(rows),
            }
        right, named = totals[2:].reshape(2, -1)
        # As in scikit-learn, a class that is neither present nor predicted does not count.
        f1 = 2 * right[named > 0] / named[named > 0]
        return {"accuracy": float(right.sum() / rows), "macro_f1": float(f1.mean()), "rows": int(rows)}

    def baseline(self, train: Any, scored: Any, collator: Any) -> dict[str, float]:
        """Always answering with train's commonest class, or with its mean."""
        seen, wanted = (
            np.concatenate([table["labels"].to_numpy() for table in tables_of(rows)]) for rows in (train, scored)
        )
        if self.label_names is None:
            return {"mean_mse": float(np.mean((wanted - seen.mean()) ** 2))}
        return {"majority_accuracy": float(np.mean(wanted == np.bincount(seen).argmax()))}

    def sample(self, model: Any, batch: dict[str, Any]) -> dict[str, str]:
        from hf_textcorpora.tasks.running import logits_of

        [logits] = logits_of(model, batch)
        answer = self.label_names[int(logits.argmax())] if self.label_names else f"{float(logits[0]):.3f}"
        return {"input": self.tokenizer.decode(batch["input_ids"][0]), "output": answer}


def _classes_of(splits: Mapping[str, Any], column: str) -> list[str] | None:
    """In sorted order, which for whole numbers is by value. None if they spell floats, as a CSV file gives them."""
    found: set[str] = set()
    are_floats = True
    for table in (table for rows in splits.values() for table in tables_of(rows) if column in table.column_names):
        words = set(pc.unique(spelled_labels(table[column])).drop_null().to_pylist()) - found
        are_floats &= all(re.match(NUMBER, word.lower()) for word in words)
        found |= words
        if are_floats and not all(re.match(WHOLE, word) for word in words):
            return None
        if len(found) > MOST_CLASSES:
            raise ValueError(
                f"The column {column!r} has over {MOST_CLASSES:,} different labels. For regression, make them floats. "
                "For that many classes, pass label_names=."
            )
    spellings: dict[str, str] = {}
    for word in sorted(found):
        if (other := spellings.setdefault(word.casefold(), word)) != word:
            raise ValueError(
                printable(f"The labels {other[:40]!r} and {word[:40]!r} differ only in letter case. ")
                + "Spell them the same, or pass label_names= to keep them as separate classes."
            )
    return sorted(found, key=int if are_floats else None)


def _in_order_of(config: Any, names: list[str] | None) -> list[str] | None:
    """A model that was trained on these very classes keeps their numbers."""
    theirs, ours = (config and names_in(config)) or [], {name.lower(): name for name in names or ()}
    if not names or len(ours) < len(names) or not ours.keys() <= {*map(str.lower, theirs)}:
        return names
    return [ours.get(name.lower(), name) for name in theirs]
