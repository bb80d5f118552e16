"""Loss summed over tokens, so that it does not depend on how rows fall into batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from datasets.utils import tqdm

from hf_textcorpora.batching.epochs import at_epoch
from hf_textcorpora.batching.sampler import longest_first, row_lengths
from hf_textcorpora.steps.padding import IGNORED
from hf_textcorpora.steps.row_batch import RowBatch
from hf_textcorpora.tables import tables_of


def evaluation_batches(rows: Any, collator: Any, batch_size: int) -> Iterator[dict[str, Any]]:
    """Every row once, with fixed masks. A dataset's rows come by length, which spares padding."""
    collator = at_epoch(collator, 0)
    if isinstance(rows, Dataset):
        order = longest_first(np.arange(len(rows)), row_lengths(rows)).tolist()
        return (collator(rows.__getitems__(order[at : at + batch_size])) for at in range(0, len(order), batch_size))
    parts = (table.slice(at, batch_size) for table in tables_of(rows) for at in range(0, len(table), batch_size))
    return (collator(RowBatch.of(part)) for part in parts)


def row_scores(logits: Any, labels: Any, *, shift: bool) -> Any:
    """For each row, its summed loss and its number of targets."""
    labels = labels.to(logits.device)
    if shift:
        labels = torch.nn.functional.pad(labels[:, 1:], (0, 1), value=IGNORED)
    losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), reduction="none")
    return torch.stack([losses.view(labels.shape).sum(1), (labels != IGNORED).sum(1)], dim=1)


def total_score(model: Any, batches: Iterator[dict[str, Any]], *, shift: bool) -> tuple[float, int]:
    totals = np.zeros(2)
    with evaluating(model):
        for batch in tqdm(batches, desc="Evaluating", unit=" batches", delay=2, leave=False):
            totals += row_scores(logits_of(model, batch), batch["labels"], shift=shift).cpu().double().sum(0).numpy()
    return float(totals[0]), int(totals[1])


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    training = model.training
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        model.train(training)


def logits_of(model: Any, batch: dict[str, Any]) -> Any:
    device = next((parameter.device for parameter in model.parameters()), "cpu")
    inputs = {name: value.to(device) if torch.is_tensor(value) else value for name, value in batch.items()}
    # Only an encoder-decoder needs the labels, to shift them into its decoder's input.
    if "decoder_input_ids" in inputs or not getattr(getattr(model, "config", None), "is_encoder_decoder", False):
        del inputs["labels"]
    output = model(**inputs)
    return output["logits"] if isinstance(output, dict) else getattr(output, "logits", output)
