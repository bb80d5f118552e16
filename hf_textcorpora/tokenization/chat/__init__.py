"""From conversations to ids and targets, by the tokenizer's own chat template."""
