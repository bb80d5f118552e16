"""`preview`: what a model is fed, as text. The marks tell everything apart without colour, and colour repeats them."""

import copy
import html
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import numpy as np
from datasets import Dataset
from rich.text import Text

from hf_textcorpora.batching.causal import CausalLMCollator
from hf_textcorpora.batching.epochs import at_epoch
from hf_textcorpora.batching.padding import PaddingCollator
from hf_textcorpora.core.arguments import check_count
from hf_textcorpora.core.sequences import IGNORED, is_ids, is_labels
from hf_textcorpora.core.strings import printable
from hf_textcorpora.core.tables import DatasetLike
from hf_textcorpora.jobs.statistics import Statistics, split_statistics, statistics_lines
from hf_textcorpora.tokenization.specials import FastTokenizer, Specials, is_python_only, vocabulary_of

# A piece of text, and its kinds.
Piece = tuple[str, str]
TERMINAL = {"target": "green", "special": "bold", "note": "dim", "title": "bold blue"}
NOTEBOOK = {
    "target": "background:rgba(46,160,67,.25)",
    "special": "font-weight:bold",
    "note": "opacity:.6",
    "title": "font-weight:bold",
}
TARGET, SPECIAL, PADDING, EDGE, NEW_LINE, BECOMES = "⟦⟧", "⟨⟩", "░", "━", "↵", "⟼"
MARKS = re.compile(f"[{TARGET}{SPECIAL}{PADDING}{EDGE}{NEW_LINE}{BECOMES}]")
# Where labels are shown by name, this holds their number.
TARGETS = "number of targets"
LEGEND = f"⟦target⟧  ⟨special token⟩  {PADDING} padding  {EDGE * 3} edge of a packed row"


@dataclass(frozen=True, repr=False)
class Preview:
    """`print` shows it plainly, `rich.print` in colour, and a notebook as HTML."""

    pieces: list[Piece]

    def __repr__(self) -> str:
        return "".join(text for text, _ in self.pieces)

    def __rich__(self) -> Text:
        return Text.assemble(
            *((text, " ".join(map(TERMINAL.__getitem__, kinds.split()))) for text, kinds in self.pieces)
        )

    def _repr_html_(self) -> str:
        spans = (
            f'<span style="{";".join(map(NOTEBOOK.__getitem__, kinds.split()))}">{html.escape(text)}</span>'
            for text, kinds in self.pieces
        )
        return f'<pre class="tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap">{"".join(spans)}</pre>'


def preview(dataset: DatasetLike, tokenizer: FastTokenizer, rows: int = 3, *, collator: Any = None) -> Preview:
    """Show the first rows exactly as a model would receive them, followed by the statistics of each split.

    Targets, special tokens, padding and the boundaries between packed examples are marked. Print the result, or leave
    it as the last line of a notebook cell.

    Args:
        dataset: A tokenized dataset or stream. For several splits, the train split is shown.
        tokenizer: The tokenizer that produced the rows.
        rows: The number of rows to show.
        collator: By default it is `CausalLMCollator`, or `PaddingCollator` if the rows are not for a causal model.

    Example:
        >>> rows = Dataset.from_dict({"input_ids": [[32, 0, 24], [32, 24]], "labels": [[-100, 0, 24], [-100, 24]]})
        >>> print(*str(preview(rows, load_tokenizer("ptb"))).splitlines()[2:7], sep="\\n")
        Row 0: 3 tokens, 2 targets
        the⟦ aer⟨<eos>⟩⟧
        <BLANKLINE>
        Row 1: 2 tokens, 1 targets
        the⟦⟨<eos>⟩⟧░ 1
    """
    splits: Any = dataset if isinstance(dataset, Mapping) else {"all": dataset}
    first = first_rows(splits.get("train", next(iter(splits.values()))), rows)
    if collator is None:
        ids, labels = first[0].get("input_ids"), "labels" in first[0]
        causal = ids is not None and (all(map(_has_own_ids, first)) if labels else "label" not in first[0])
        collator = (CausalLMCollator if causal else PaddingCollator)(tokenizer, return_tensors="np")
    statistics = {
        split: {"rows_in": len(data)} | split_statistics(data, None, collator, {})
        for split, data in splits.items()
        if isinstance(data, Dataset)
    }
    return preview_of(first, collator, tokenizer, statistics)


def _has_own_ids(row: dict[str, Any]) -> bool:
    ids, labels = np.asarray(row["input_ids"]), np.asarray(row["labels"])
    return ids.shape == labels.shape and bool(((labels == ids) | (labels == IGNORED)).all())


def first_rows(dataset: Any, rows: int) -> list[dict[str, Any]]:
    check_count("rows", rows)
    if not (first := list(islice(dataset, rows))):
        raise ValueError("There is no row to show.")
    return first


def preview_of(
    rows: list[dict[str, Any]],
    collator: Any,
    tokenizer: FastTokenizer,
    statistics: Statistics,
    labels_tokenizer: "FastTokenizer | None" = None,
    label_names: Sequence[str] | None = None,
) -> Preview:
    """`labels_tokenizer` is given where the labels are a sequence of their own, and `label_names` for classes."""
    collator = copy.copy(at_epoch(collator, 0))
    if hasattr(collator, "return_tensors"):
        collator.return_tensors = "np"
    batch = {
        name: np.asarray(value)
        for name, value in collator(rows).items()
        if np.ndim(value) and not name.startswith("cu_seq_lens_")
    }
    if label_names and batch["labels"].dtype.kind == "i":
        spelled = [
            " ".join(label_names[label] for label in np.ravel(row) if label != IGNORED) for row in batch["labels"]
        ]
        counts = [np.count_nonzero(row != IGNORED) for row in batch.pop("labels")]
        batch |= {"labels": np.array(spelled), TARGETS: np.array(counts)}
    pieces = [(LEGEND, "note")]
    for number in range(len(next(iter(batch.values())))):
        pieces += _row(number, batch, _Speller(tokenizer), labels_tokenizer and _Speller(labels_tokenizer))
    lines = list(statistics_lines(statistics)) or ["A stream has no statistics until it has been read."]
    return Preview([*pieces, ("\n\n" + "\n".join(lines), "")])


def _row(number: int, batch: dict[str, np.ndarray], speller: "_Speller", of_labels: "_Speller | None") -> list[Piece]:
    row = {name: values[number] for name, values in batch.items()}
    named_targets = row.pop(TARGETS, None)
    names = [name for name in row if is_ids(name) and row[name].ndim == 1 and not name.startswith("decoder_")]
    apart = [name for name in row if is_labels(name) and row[name].ndim == 1]
    pieces: list[Piece] = []
    tokens = 0
    for name in names:
        ids, stem = row[name], name.removesuffix("ids").removesuffix("input_")
        real = row.get(f"{stem or 'attention_'}mask", row.get(f"{stem}attention_mask"))
        positions = row.get("position_ids") if real is None else None
        labels = row.get(f"{stem}labels")
        if of_labels is None and labels is not None and labels.shape == ids.shape and speller.belong(batch, name, stem):
            apart.remove(f"{stem}labels")
        else:
            labels = np.full(len(ids), IGNORED)
        opens = np.zeros(len(ids), bool) if positions is None else positions == positions[0]
        real = _real(ids, labels, opens, speller.padding) if real is None else real.astype(bool)
        tokens += int(real.sum())
        pieces += [("\n" + f"{printable(name)}: " * (len(names) + len(apart) > 1), "note")]
        pieces += speller.sequence(ids, labels, real, opens)
    for name in apart:
        pieces += [(f"\n{printable(name)}: ", "note")]
        pieces += (of_labels or speller).sequence(
            row[name], row[name], row[name] != IGNORED, np.zeros(len(row[name]), bool)
        )
    pieces += [(f"\n{printable(name)}: {_safe(str(value))}", "") for name, value in row.items() if value.ndim == 0]
    targets = (
        named_targets
        if named_targets is not None
        else sum(int((values != IGNORED).sum()) for name, values in row.items() if is_labels(name))
    )
    return [(f"\n\nRow {number}: {tokens:,} tokens, {targets:,} targets", "title"), *pieces]


def _real(ids: np.ndarray, labels: np.ndarray, opens: np.ndarray, padding: int) -> np.ndarray:
    """Packed rows have no mask. Each place of their padding has the padding id and the first position."""
    return ~np.logical_and.accumulate((opens & (ids == padding) & (labels == IGNORED))[::-1])[::-1]


def _safe(text: str) -> str:
    """Users' text can neither steer a terminal nor pass for one of our marks."""
    lines = (MARKS.sub(lambda mark: ascii(mark[0])[1:-1], printable(line)) for line in text.split("\n"))
    return f"{NEW_LINE}\n".join(lines)


class _Speller:
    def __init__(self, tokenizer: FastTokenizer) -> None:
        self._backend, specials = vocabulary_of(tokenizer), Specials.of(tokenizer)
        self._decode = (tokenizer if is_python_only(tokenizer) else self._backend).decode
        self.padding, self._mask = specials.padding, specials.mask
        self._specials = {number for number, token in self._backend.get_added_tokens_decoder().items() if token.special}

    def belong(self, batch: dict[str, np.ndarray], name: str, stem: str) -> bool:
        """Whether labels of the same width are those of these very tokens: their ids, or what was masked."""
        ids, labels = batch[name], batch[f"{stem}labels"]
        chosen = labels != IGNORED
        return bool((ids == labels)[chosen].all() or (ids[chosen] == self._mask).any() or not chosen[:, 0].all())

    def sequence(self, ids: np.ndarray, labels: np.ndarray, real: np.ndarray, opens: np.ndarray) -> Iterator[Piece]:
        numbers, wanted = ids.tolist(), labels.tolist()
        # A packed row starts a new run, and so does a token that stands for another.
        runs = ((opens & real) | ((labels != ids) & (labels != IGNORED))).cumsum()
        kinds = list(zip(real.tolist(), runs.tolist(), (labels != IGNORED).tolist(), strict=True))
        for (is_real, _, is_target), run in groupby(range(len(ids)), kinds.__getitem__):
            places, kind = list(run), "target" * is_target
            if not is_real:
                yield f"{PADDING} {len(places):,}", "note"
                continue
            if opens[places[0]] and real[: places[0]].any():
                yield f"\n{EDGE * 24}\n", "note"
            yield TARGET[0] * is_target, kind
            alone = {at for at in places if numbers[at] in self._specials or wanted[at] not in (numbers[at], IGNORED)}
            for _, part in groupby(places, lambda at, alone=alone: at if at in alone else -1):  # type: ignore[misc]
                start, *rest = part
                yield self._spelled(numbers[start : start + len(rest) + 1], numbers[start - 1 : start], kind)
                if wanted[start] not in (numbers[start], IGNORED):
                    yield from ((BECOMES, kind), self._spelled(wanted[start : start + 1], [], kind))
            yield TARGET[1] * is_target, kind

    def _spelled(self, ids: list[int], before: list[int], kind: str) -> Piece:
        if ids[0] in self._specials:
            return f"{SPECIAL[0]}{_safe(str(self._backend.id_to_token(ids[0])))}{SPECIAL[1]}", f"{kind} special"
        # Whether a word has a space before it shows only after another token.
        before = [number for number in before if number >= 0]
        lead, text = (self._decode(part, skip_special_tokens=False) for part in (before, before + ids))
        return _safe(text[len(lead) :] if text.startswith(lead) else self._decode(ids)), kind
