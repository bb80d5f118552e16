"""The whole job: from a corpus's name to a trainer, metrics and a saved model."""
