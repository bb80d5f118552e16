"""Putting the vowel marks back on Arabic letters."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from hf_textcorpora.batching.padding import PaddingCollator
from hf_textcorpora.core.arguments import check_count
from hf_textcorpora.core.ragged import Ragged
from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.core.tables import schema_of, tables_of
from hf_textcorpora.corpora.presets import arabic_cleaning as cleaning
from hf_textcorpora.corpora.presets.arabic_marks import CLASSES, MARKS, error_counts, error_rates
from hf_textcorpora.corpora.shapes.lines import Lines
from hf_textcorpora.corpora.shapes.shape import SingleTexts
from hf_textcorpora.steps.label_marks import LabelMarks
from hf_textcorpora.steps.step import Context, Step
from hf_textcorpora.steps.tokenize import Tokenize
from hf_textcorpora.tasks.labelling import LabellingTask, names_in
from hf_textcorpora.tokenization.framing import Frame
from hf_textcorpora.tokenization.specials import FastTokenizer, Specials

SPELLINGS = [*CLASSES.values()]


class Diacritization(LabellingTask):
    name = "diacritization"
    shapes = (SingleTexts,)
    auto_class, model_table = "AutoModelForTokenClassification", "MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES"
    hub_name, peft_task = "token-classification", "TOKEN_CLS"
    reads_only_text = False
    batch_size = 32

    def __post_init__(self) -> None:
        super().__post_init__()
        trial = f"{cleaning.LETTERS} \u0627\u0644\u0644\u0647 \u0641\u064a"
        if len(self.tokenizer(trial, add_special_tokens=False)["input_ids"]) != len(trial):
            raise ValueError('Diacritization needs a tokenizer with a token for each character, such as "arabic".')

    @classmethod
    def settled_options(cls, splits: Mapping[str, Any], options: dict[str, Any], model_config: Any) -> dict[str, Any]:
        if "original" not in schema_of(next(iter(splits.values()))).names:
            raise ValueError('Diacritization needs the column "original". Load the text with the config "arabic".')
        return options

    @property
    def names(self) -> Sequence[str]:
        return [*CLASSES]

    @property
    def columns(self) -> Sequence[str]:
        return ["text", "original"]

    @cached_property
    def _steps(self) -> list[Step]:
        tokenize = Tokenize(self.tokenizer, max_length=self.max_length, on_unknown=self.on_unknown)
        return [LabelMarks(Frame.of(Specials.of(self.tokenizer))), tokenize]

    def steps(self, *, training: bool) -> list[Step]:
        return self._steps

    def check_model(self, model: Any) -> None:
        super().check_model(model)
        if names_in(model.config) not in (None, self.names):
            raise ValueError(f"The model's labels are not those of diacritization, which are {self.names} in order.")

    def row_scores(self, logits: Any, labels: Any) -> Any:
        import torch

        losses, wanted = super().row_scores(logits, labels), labels.cpu().numpy()
        errors = error_counts(logits.argmax(-1).cpu().numpy() != wanted, wanted != IGNORED)
        return torch.cat([losses, torch.from_numpy(errors).to(losses)], dim=1)

    def metrics_of(self, totals: np.ndarray) -> dict[str, Any]:
        return error_rates(totals[2:]) | {"letters": int(totals[1])}

    def baseline(self, train: Any, scored: Any, collator: Any) -> dict[str, float]:
        """Each word gets its commonest form in train, and a new word gets no marks."""
        forms = dict(reversed([pair for pair, _ in Counter(_words_of(train)).most_common()]))
        letters = wrong = 0
        for word, marks in _words_of(scored):
            letters += len(marks)
            wrong += sum(map(int.__ne__, forms.get(word, bytes(len(marks))), marks))
        return {"commonest_form_der": wrong / max(letters, 1)}

    def sample(self, model: Any, batch: dict[str, Any]) -> dict[str, str]:
        text = self.tokenizer.decode(batch["input_ids"][0], skip_special_tokens=True)
        return {"input": text, "output": diacritize(model, self.tokenizer, [text])[0]}


def _words_of(rows: Any) -> Iterator[tuple[bytes, bytes]]:
    """The ids and the labels of each word."""
    for table in tables_of(rows):
        ids, labels = (Ragged.from_arrow(table[name]) for name in ("input_ids", "labels"))
        is_letter = labels.values != IGNORED
        opens = np.append(~np.roll(is_letter, 1), True)
        opens[labels.offsets] = True
        offsets = np.append(opens[:-1][is_letter], True).nonzero()[0]
        sides = (ids.values[is_letter].astype(np.int32), labels.values[is_letter].astype(np.int8))
        yield from zip(*(Ragged(values, offsets).to_cells().to_pylist() for values in sides), strict=True)


def diacritize(
    model: Any, tokenizer: FastTokenizer, texts: Sequence[str], *, max_length: int = 256, batch_size: int = 32
) -> list[str]:
    """Add the vowel marks that a model predicts to the Arabic letters of any text. Other characters are unchanged.

    Marks that a letter already has are replaced. Ligatures, which stand for several letters, are not changed.

    Args:
        model: A model that was trained for the task "diacritization".
        tokenizer: The model's tokenizer.
        texts: A list of lines or whole documents. Each line is processed separately.
        max_length: The maximum number of tokens that the model sees at once.
        batch_size: The number of rows per forward pass. It does not change the result.

    Example:
        >>> from transformers import BertConfig, BertForTokenClassification
        >>> sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8}
        >>> model = BertForTokenClassification(BertConfig(vocab_size=42, num_labels=15, **sizes))
        >>> model.classifier.bias.data[1] = 100  # Always fatha.
        >>> diacritize(model, load_tokenizer("arabic"), ["(1) كتب!"])
        ['(1) كَتَبَ!']
    """
    from hf_textcorpora.tasks.running import evaluating, logits_of, positions_of

    if isinstance(texts, str):
        raise TypeError("diacritize takes a list of texts. For one text, pass [text].")
    check_count("batch_size", batch_size)
    documents = [text.splitlines(keepends=True) for text in texts]
    clusters = [CLUSTER.findall(line) for lines in documents for line in lines]
    plain = pa.array(["".join(map(_plain, line)) for line in clusters], pa.string())
    task = Diacritization(
        shape=Lines(), tokenizer=tokenizer, max_length=min(max_length, positions_of(model) or max_length)
    )
    table = pa.table({"text": cleaning.clean(plain)[0], "original": plain})
    for step in task.steps(training=False):
        table = step.change(table, Context()).onto(table, ["original"])
    rows, collator = table.select(["input_ids", "labels"]).to_pylist(), PaddingCollator(tokenizer)
    found: list[list[int]] = [[] for _ in rows]
    order = sorted((at for at, row in enumerate(rows) if row["input_ids"]), key=lambda at: len(rows[at]["labels"]))
    with evaluating(model):
        for start in range(0, len(order), batch_size):
            batch = collator([rows[at] for at in order[start : start + batch_size]])
            for at, labels, wanted in zip(
                order[start:], logits_of(model, batch).argmax(-1).cpu(), batch["labels"], strict=False
            ):
                found[at] = labels[wanted != IGNORED].tolist()
    predicted = (SPELLINGS[label] for labels in found for label in labels)
    marked = ("".join(_marked(cluster, predicted) for cluster in line) for line in clusters)
    return ["".join(next(marked) for _ in lines) for lines in documents]


# A character with the marks after it, and whatever else cleaning drops there.
CLUSTER = re.compile(f"(?s).{cleaning.DROPPED}*")


@lru_cache(4096)
def _plain(cluster: str) -> str:
    """The letters that the model sees for it, and spaces for anything else."""
    codes = map(cleaning.replacement, unicodedata.normalize("NFKC", cluster))
    return "".join(chr(max(code, cleaning.SPACE)) for code in codes if code != cleaning.DROP)


def _marked(cluster: str, predicted: Iterator[str]) -> str:
    marks = [next(predicted) for letter in _plain(cluster) if letter != " "]
    if len(marks) != 1:
        return cluster
    rest = "".join(character for character in cluster[1:] if character not in MARKS)
    # A combining hamza is part of its letter, so the marks follow it.
    others = rest.lstrip(cleaning.COMBINING_HAMZAS)
    return cluster[0] + rest[: len(rest) - len(others)] + marks[0] + others
