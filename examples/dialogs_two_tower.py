"""A two-tower model that matches posts with responses, streamed from JSON Lines chunks. `--quick` uses the sample."""

import sys
import tempfile

import torch
from datasets import load_dataset
from torch import nn

import hf_textcorpora as htc

QUICK = "--quick" in sys.argv
tokenizer = htc.load_tokenizer("dialogs")
torch.manual_seed(0)
towers = nn.ModuleDict({side: nn.Embedding(len(tokenizer), 64) for side in ("post", "resp")})
optimizer = torch.optim.Adam(towers.parameters(), 0.02)


def loss_of(batch):
    """Each post must pick its own response among those of the batch."""
    posts, responses = (
        nn.functional.normalize((tower(batch[f"{side}_ids"]) * batch[f"{side}_mask"][..., None]).sum(1))
        for side, tower in towers.items()
    )
    return nn.functional.cross_entropy(10 * posts @ responses.T, torch.arange(len(posts)))


with tempfile.TemporaryDirectory() as folder:
    pairs = load_dataset("hf_textcorpora", "dialogs", sample=QUICK, split="train")
    for number in range(4):
        pairs.shard(4, number).to_json(f"{folder}/chunk{number}.jsonl")

    stream = htc.apply(
        load_dataset("hf_textcorpora", "dialogs", data_dir=folder, streaming=True, split="train"),
        htc.Tokenize(tokenizer, "post", output="post_ids", max_length=60, overflow="truncate"),
        htc.Tokenize(tokenizer, "response", output="resp_ids", max_length=60, overflow="truncate"),
    )
    batches = htc.StreamBatches(stream, htc.PaddingCollator(tokenizer, length=60), 64, epochs=3)
    first = next(iter(batches))
    print(f"loss before: {loss_of(first).item():.3f}")
    for batch in batches:
        optimizer.zero_grad()
        loss_of(batch).backward()
        optimizer.step()
    print(f"loss after: {loss_of(first).item():.3f}")
