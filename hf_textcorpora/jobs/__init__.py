"""The whole job: from a config's name or a dataset to a trainer, metrics and a saved model."""
