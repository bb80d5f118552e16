"""Steps from batch to batch, for `apply` and for `dataset.map(step, batched=True)`."""
