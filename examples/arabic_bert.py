"""A character BERT on Arabic lines. `--quick` uses the sample."""

import sys
import tempfile

from transformers import BertConfig, BertForMaskedLM, TrainingArguments, set_seed

import hf_textcorpora as htc

QUICK = "--quick" in sys.argv
job = htc.prepare("arabic", sample=QUICK)
set_seed(0)
sizes = {"hidden_size": 128, "intermediate_size": 512, "num_hidden_layers": 2, "num_attention_heads": 4}
model = BertForMaskedLM(BertConfig(vocab_size=len(job.tokenizer), **sizes))

print(f"loss before: {job.evaluate(model)['loss']:.3f}")
with tempfile.TemporaryDirectory() as folder:
    args = TrainingArguments(folder, num_train_epochs=3, per_device_train_batch_size=32, learning_rate=1e-3)
    job.trainer(model, args).train()
print(f"loss after: {job.evaluate(model)['loss']:.3f}")
