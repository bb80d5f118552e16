"""A hand-written encoder-decoder on explicit masks. `--quick` uses the sample."""

import sys

import torch
from datasets import load_dataset
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

import hf_textcorpora as htc

QUICK = "--quick" in sys.argv
WIDTH, HEADS, LENGTH = 64, 4, 350


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, x, memory, mask):
        parts = (self.query(x), self.key(memory), self.value(memory))
        heads = [part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts]
        mixed = functional.scaled_dot_product_attention(*heads, attn_mask=mask)
        return functional.layer_norm(x + self.output(mixed.transpose(1, 2).flatten(2)), [WIDTH])


class Translator(nn.Module):
    def __init__(self, source_size, target_size):
        super().__init__()
        self.source, self.target = nn.Embedding(source_size, WIDTH), nn.Embedding(target_size, WIDTH)
        self.places = nn.Embedding(LENGTH, WIDTH)
        self.encoder, self.decoder, self.cross = Attention(), Attention(), Attention()
        self.output = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, target_size))

    def forward(self, batch):
        source, target = self.source(batch["input_ids"]), self.target(batch["decoder_input_ids"])
        source, target = (side + self.places.weight[: side.shape[1]] for side in (source, target))
        memory = self.encoder(source, source, batch["encoder_mask"])
        hidden = self.cross(self.decoder(target, target, batch["decoder_mask"]), memory, batch["encoder_mask"])
        return functional.cross_entropy(self.output(hidden).flatten(0, 1), batch["labels"].flatten())


english, french = htc.load_tokenizer("en_word"), htc.load_tokenizer("fr_word")
raw = load_dataset("hf_textcorpora", "en_fr", sample=QUICK)
data = htc.apply(raw, htc.TokenizePairs(english, target_tokenizer=french, max_length=LENGTH))
collator = htc.Seq2SeqCollator(english, target_tokenizer=french, explicit_masks=True)
sampler = htc.TokenBudgetSampler(data["train"], 64 if QUICK else 1024)

torch.manual_seed(0)
model = Translator(len(english), len(french))
optimizer = torch.optim.Adam(model.parameters(), 3e-3)
held_out = collator(data["validation"][:256])
print(f"loss before: {model(held_out).item():.3f}")
for batch in DataLoader(data["train"], batch_sampler=sampler, collate_fn=collator):
    optimizer.zero_grad()
    model(batch).backward()
    optimizer.step()
print(f"loss after: {model(held_out).item():.3f}")
