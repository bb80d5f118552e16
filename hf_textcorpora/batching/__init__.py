"""Ids to tensors: collators, windows, samplers and streams of batches."""
