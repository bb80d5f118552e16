"""The unigram model that any trained model must beat."""

import math

import numpy as np

from hf_textcorpora.batching.tensors import with_tensor_kind
from hf_textcorpora.jobs.job import Job
from hf_textcorpora.jobs.scoring import evaluation_batches
from hf_textcorpora.steps.padding import IGNORED


def unigram_perplexity(job: Job, collator: object, split: str = "validation") -> float:
    """On the targets that `collator` makes, with add-one counts of those in train."""

    def counts(name: str) -> np.ndarray:
        totals = np.zeros(len(job.tokenizer), np.int64)
        for batch in evaluation_batches(job.dataset[name], with_tensor_kind(collator, "np"), 1024):
            totals += np.bincount(batch["labels"][batch["labels"] != IGNORED], minlength=len(totals))
        return totals

    seen, scored = counts("train") + 1, counts(split)
    return math.exp(-(scored * np.log(seen / seen.sum())).sum() / scored.sum())
