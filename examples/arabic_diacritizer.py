"""A diacritizer: a BiLSTM over the letters, helped by how train marks each letter in the same surroundings.

`--quick` uses the sample.
"""

import sys
import tempfile

import torch
from torch import nn
from torch.nn.functional import cross_entropy, one_hot, pad
from transformers import TrainingArguments, set_seed

import hf_textcorpora as htc

QUICK = "--quick" in sys.argv
CLASSES, WIDTH, LAYERS, EPOCHS = 15, 128, 2, 4
FIRST_LETTER, PRIME = 4, 1_000_003


def surroundings(ids):
    """For each place, several hashes: of its word, of that word with a neighbour, and of the letters around it."""
    is_letter, places = ids >= FIRST_LETTER, torch.arange(ids.shape[1])
    in_word = places - (places * ~is_letter).cummax(1).values
    number = (~is_letter).cumsum(1)
    words = ids.new_zeros(len(ids), ids.shape[1] + 2).scatter_add(1, number, is_letter * ids * PRIME**in_word)
    word, before, after = (words.gather(1, number + shift) for shift in (0, -1, 1))
    here = word * 31 + in_word
    # Spaces and the ends of the line look alike, so that padding changes nothing.
    near = pad(ids * is_letter, (3, 3)).unfold(1, 7, 1) * PRIME ** torch.arange(7)
    windows = [near[..., start:stop].sum(-1) for start, stop in [(2, 5), (1, 6), (0, 5), (2, 7)]]
    keys = torch.stack([here, here * 8191 + before, here * 8191 + after, *windows], -1)
    return keys * 8 + torch.arange(keys.shape[-1])


class Diacritizer(nn.Module):
    def __init__(self, vocab_size, batches):
        super().__init__()
        keys, labels = [], []
        for batch in batches:
            is_letter = batch["labels"] >= 0
            keys.append(surroundings(batch["input_ids"])[is_letter])
            labels.append(batch["labels"][is_letter])
        self.keys, rows = torch.cat(keys).unique(return_inverse=True)
        cells = rows * CLASSES + torch.cat(labels)[:, None]
        self.counts = torch.zeros(len(self.keys) * CLASSES).index_add_(0, cells.ravel(), torch.ones(cells.numel()))
        self.letters, self.hints = nn.Embedding(vocab_size, WIDTH), nn.Linear(rows.shape[1] * (CLASSES + 1), WIDTH)
        sizes = [WIDTH] + [2 * WIDTH] * (LAYERS - 1)
        self.forwards, self.backwards = (
            nn.ModuleList(nn.LSTM(size, WIDTH, batch_first=True) for size in sizes) for _ in range(2)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(2 * WIDTH) for _ in sizes)
        self.head = nn.Sequential(nn.Linear(3 * WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, CLASSES))

    def seen_marks(self, ids, labels):
        keys = surroundings(ids)
        rows = torch.searchsorted(self.keys, keys).clamp(max=len(self.keys) - 1)
        counts = self.counts.view(-1, CLASSES)[rows] * (self.keys[rows] == keys)[..., None]
        if self.training:
            # Without its own mark, a letter of train looks like one of new text.
            counts = (counts - one_hot(labels.clamp(min=0), CLASSES)[:, :, None]).clamp(min=0)
            # Some words get no help at all, so that the model also learns how words are built.
            counts[(torch.rand(ids.shape) < 0.15).gather(1, (ids < FIRST_LETTER).cumsum(1) - 1)] = 0
        counts = counts * (ids >= FIRST_LETTER)[..., None, None]
        totals = counts.sum(-1, keepdim=True)
        return torch.cat([(counts / (totals + 0.5)).sqrt() * 3, totals.log1p() / 3], -1).flatten(2)

    def forward(self, input_ids, attention_mask, labels=None):
        first = self.letters(input_ids) + self.hints(self.seen_marks(input_ids, labels))
        # Each row is turned around within its own length, so that the backward pass never starts in padding.
        rows, width = input_ids.shape
        turned = torch.arange(rows)[:, None], (attention_mask.sum(1, keepdim=True) - 1 - torch.arange(width)) % width
        hidden = first
        for forwards, backwards, norm in zip(self.forwards, self.backwards, self.norms, strict=True):
            both = torch.cat([forwards(hidden)[0], backwards(hidden[turned])[0][turned]], -1)
            hidden = norm(both if hidden is first else both + hidden)
        logits = self.head(torch.cat([hidden, first], -1))
        return {"logits": logits} | ({} if labels is None else {"loss": cross_entropy(logits.mT, labels)})


torch.set_flush_denormal(True)
set_seed(0)
job = htc.prepare("arabic", task="diacritization", sample=QUICK)
model = Diacritizer(len(job.tokenizer), htc.StreamBatches(job.dataset["train"], job.collator, 256))

print(f"loss before: {job.evaluate(model)['loss']:.3f}")
with tempfile.TemporaryDirectory() as folder:
    settings = {"learning_rate": 4e-3, "weight_decay": 0.05, "warmup_steps": 0.02, "adam_beta2": 0.99, "use_cpu": True}
    args = TrainingArguments(
        folder, num_train_epochs=EPOCHS, per_device_train_batch_size=32, save_strategy="no", **settings
    )
    job.trainer(model, args).train()
print(f"loss after: {job.evaluate(model)['loss']:.3f}")
for split in ("validation", "test"):
    print(split, {name: round(value, 4) for name, value in job.evaluate(model, split).items()})
print(*htc.diacritize(model, job.tokenizer, ["ذهب الولد إلى المدرسة (صباحا)."]))
