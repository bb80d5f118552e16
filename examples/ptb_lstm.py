"""The small LSTM of Zaremba, Sutskever and Vinyals (2014) on BPTT batches. `--quick` uses the sample."""

import math
import sys

import torch
from datasets import load_dataset
from torch import nn

import hf_textcorpora as htc

QUICK = "--quick" in sys.argv
BATCH, STEPS, WIDTH, EPOCHS = 20, 20, 200, 13
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class LanguageModel(nn.Module):
    def __init__(self, vocab_size):
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, WIDTH)
        self.lstm = nn.LSTM(WIDTH, WIDTH, num_layers=2)
        self.output = nn.Linear(WIDTH, vocab_size)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -0.1, 0.1)

    def losses(self, batches):
        """The summed loss and the targets of each batch. The state runs on, and the gradient does not."""
        state = None
        for x, y in batches:
            hidden, state = self.lstm(self.embedding(x.to(DEVICE)), state)
            state = tuple(part.detach() for part in state)
            logits = self.output(hidden).flatten(0, 1)
            yield nn.functional.cross_entropy(logits, y.to(DEVICE).flatten(), reduction="sum"), y.numel()


@torch.no_grad()
def perplexity(model, split):
    # One column, so that every token but the first is scored with all the text before it.
    losses, counts = zip(*model.losses(htc.BPTTBatches(split, 1, 500)), strict=True)
    return math.exp(sum(map(float, losses)) / sum(counts))


torch.manual_seed(0)
tokenizer = htc.load_tokenizer("ptb")
data = htc.apply(load_dataset("hf_textcorpora", "ptb", sample=QUICK), htc.Tokenize(tokenizer))
model = LanguageModel(len(tokenizer)).to(DEVICE)
optimizer = torch.optim.SGD(model.parameters(), lr=1)
for epoch in range(1, EPOCHS + 1):
    for loss, _ in model.losses(htc.BPTTBatches(data["train"], BATCH, STEPS)):
        optimizer.zero_grad()
        (loss / BATCH).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()
    # As in the authors' code, the rate is halved at the end of each epoch after the 4th.
    if epoch > 4:
        optimizer.param_groups[0]["lr"] /= 2
    print(f"epoch {epoch}: validation perplexity {perplexity(model, data['validation']):.2f}", flush=True)
print(f"test perplexity {perplexity(model, data['test']):.2f}")
