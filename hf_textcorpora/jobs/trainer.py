"""A `Trainer` whose loss is a mean over tokens, whose batches have little padding, and which resumes exactly.

`_get_train_sampler` is the one private name of `transformers` that we use.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from datasets import Dataset, IterableDataset
from transformers import Trainer, TrainerCallback, set_seed
from transformers.trainer_callback import ExportableState

from hf_textcorpora.batching.collator import fastest_for
from hf_textcorpora.batching.epochs import at_epoch
from hf_textcorpora.batching.sampler import LengthGroupedOrder, row_lengths
from hf_textcorpora.batching.streams import StreamBatches
from hf_textcorpora.core.hashing import salt_of
from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.jobs.scoring import evaluation_batches
from hf_textcorpora.tasks.task import Task


class JobTrainer(Trainer):
    def __init__(self, model: Any, args: Any, *, task: Task, **kwargs: Any) -> None:
        super().__init__(model, args, **kwargs)
        self.task = task
        self.order: LengthGroupedOrder | None = None
        self._scores: list[Any] = []
        self.add_callback(Seeding(self))
        if isinstance(self.train_dataset, IterableDataset):
            self.add_callback(StreamPosition())
        if self.compute_loss_func is None:
            self.loss_is_scaled_for_ga = True

    @property
    def _data_seed(self) -> int:
        return int(self.args.seed if self.args.data_seed is None else self.args.data_seed)

    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        rows = self.train_dataset if train_dataset is None else train_dataset
        if not isinstance(rows, Dataset) or self.args.train_sampling_strategy not in ("random", "group_by_length"):
            return super()._get_train_sampler(train_dataset)
        self.order = LengthGroupedOrder(row_lengths(rows), self.get_total_train_batch_size(self.args), self._data_seed)
        return self.order

    def get_train_dataloader(self) -> Any:
        if not isinstance(rows := self.train_dataset, IterableDataset):
            # Only this loader gets batches as columns, since others may be given another collator.
            self.train_dataset: Any = fastest_for(self.data_collator, rows)
            try:
                return super().get_train_dataloader()
            finally:
                self.train_dataset = rows
        # Ready batches, which accelerate would otherwise cut or shard a second time.
        return StreamBatches(
            self.train_dataset,
            self.data_collator,
            self.args.train_batch_size,
            shuffle=self.args.train_sampling_strategy != "sequential",
            seed=self._data_seed,
            epochs=None,
            rank=self.args.process_index,
            world_size=self.args.world_size,
        )

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if not isinstance(dataloader, StreamBatches):
            return super().get_resumed_dataloader(dataloader, num_batches)
        if (saved := self.state.stateful_callbacks.get("StreamPosition")) is None:
            raise ValueError("This checkpoint is not from a run on a stream. Pass ignore_data_skip=True to go on.")
        dataloader.load_state_dict(saved["stream"])
        return dataloader

    def get_batch_samples(self, epoch_iterator: Iterator[Any], num_batches: int, device: Any) -> tuple[list[Any], Any]:
        batches, count = super().get_batch_samples(epoch_iterator, num_batches, device)
        if self.compute_loss_func is not None or not batches:
            return batches, count
        targets = torch.stack([(batch["labels"] != IGNORED).sum() for batch in batches]).sum()
        return batches, self.accelerator.reduce(targets.to(device, torch.float32), "mean")

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Many models ignore `num_items_in_batch`, so each batch's mean is weighted here by its share of the step."""
        if self.compute_loss_func is not None:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        targets = (inputs["labels"] != IGNORED).sum()
        loss, outputs = super().compute_loss(model, inputs, return_outputs=True)
        if model.training and num_items_in_batch is not None:
            # The mean over no targets is NaN.
            loss = torch.where(targets > 0, loss, 0) * targets / num_items_in_batch.clamp(min=1e-9)
        return (loss, outputs) if return_outputs else loss

    @contextmanager
    def _fixed_masks(self) -> Iterator[None]:
        fresh = self.data_collator
        self.data_collator: Any = at_epoch(fresh, 0)
        try:
            yield
        finally:
            self.data_collator = fresh

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        rows = self.eval_dataset[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        rows = self.eval_dataset if rows is None else rows
        if isinstance(rows, IterableDataset):
            return evaluation_batches(rows, self.data_collator, self.args.eval_batch_size)
        with self._fixed_masks():
            return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, IterableDataset):
            return self.get_eval_dataloader(test_dataset)
        with self._fixed_masks():
            return super().get_test_dataloader(test_dataset)

    def prediction_step(self, model: Any, inputs: Any, prediction_loss_only: bool, ignore_keys: Any = None) -> Any:
        loss, outputs, labels = super().prediction_step(model, inputs, False, ignore_keys)
        logits = outputs if torch.is_tensor(outputs) else outputs[0]
        # By row, so that rows repeated to even out the ranks are dropped again.
        scores = self.task.row_scores(logits, inputs["labels"])
        self._scores.append(self.accelerator.gather_for_metrics(scores).cpu().double().sum(0).numpy())
        return (loss, None, None) if prediction_loss_only else (loss, outputs, labels)

    def evaluation_loop(self, *args: Any, metric_key_prefix: str = "eval", **kwargs: Any) -> Any:
        self._scores = [np.zeros(2)]
        output = super().evaluation_loop(*args, metric_key_prefix=metric_key_prefix, **kwargs)
        nats, tokens = np.sum(self._scores, axis=0)
        if tokens and self.compute_loss_func is None:
            output.metrics[f"{metric_key_prefix}_loss"] = float(nats / tokens)
        return output


class Seeding(TrainerCallback):
    """Makes the order, the masks and the dropout functions of the epoch and the step, and not of what came before."""

    def __init__(self, trainer: JobTrainer) -> None:
        self.trainer = trainer

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        epoch = int(state.epoch or 0)
        if self.trainer.order is not None:
            self.trainer.order.epoch = epoch
        if hasattr(self.trainer.data_collator, "set_epoch"):
            self.trainer.data_collator.set_epoch(epoch)

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        set_seed(salt_of(args.seed, state.global_step, args.process_index) % 2**32)


class StreamPosition(TrainerCallback, ExportableState):
    """Puts the stream's state into each checkpoint's `trainer_state.json`."""

    batches: StreamBatches | None = None

    def on_step_end(self, args: Any, state: Any, control: Any, train_dataloader: Any = None, **kwargs: Any) -> None:
        self.batches = train_dataloader

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.batches = None

    def state(self) -> dict[str, Any]:
        return {"args": {}, "attributes": {}, "stream": self.batches and self.batches.state_dict()}
