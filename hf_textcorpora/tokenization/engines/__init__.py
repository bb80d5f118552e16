"""Encoders of Arrow strings. Each gives exactly the ids of `tokenizers` for the rows that it is sure of."""
