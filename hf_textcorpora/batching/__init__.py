"""Stored ids to tensors: random access, collators, windows, samplers and streams of batches."""
