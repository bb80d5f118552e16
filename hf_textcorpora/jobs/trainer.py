"""A `Trainer` whose loss is a mean over targets, whose batches have little padding, and which resumes exactly.

`_get_train_sampler` is the one private name of `transformers` that we use.
"""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset, IterableDataset
from transformers import Seq2SeqTrainer, Trainer, TrainerCallback, set_seed

from hf_textcorpora.batching.collator import fastest_for
from hf_textcorpora.batching.epochs import at_epoch
from hf_textcorpora.batching.sampler import LengthGroupedOrder, row_lengths
from hf_textcorpora.core.dataset_files import spooled
from hf_textcorpora.core.hashing import salt_of
from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.jobs.checkpoints import last_whole_checkpoint
from hf_textcorpora.jobs.leaks import refuse_leaks
from hf_textcorpora.jobs.stream_loader import FILLER, StepBatches, StreamPosition, saved_stream_state
from hf_textcorpora.tasks.running import is_target, logits_in, longest_output, some_rows, with_own_edges
from hf_textcorpora.tasks.task import Task


class JobTrainer(Trainer):
    def __init__(self, model: Any, args: Any, *, task: Task, **kwargs: Any) -> None:
        super().__init__(model=model, args=args, **kwargs)
        self.task = task
        self.order: LengthGroupedOrder | None = None
        self._scores: list[Any] = []
        self._logits: Any = None
        self._spooled: dict[int, tuple[Any, Any, Dataset]] = {}
        self._stream_state: dict[str, Any] | None = None
        self._refuse_settings()
        self.add_callback(Seeding(self))
        if isinstance(self.train_dataset, IterableDataset):
            self.add_callback(StreamPosition())
        if self.compute_loss_func is None:
            # `compute_loss` weighs each batch by its share of the step, so `Trainer` must not divide it again.
            self.model_accepts_loss_kwargs = True
        self._may_leak = task.packs_by_best_fit
        if self.place_model_on_device and not any(weights.is_meta for weights in self.model.parameters()):
            self._check_packing(self.model)

    def _refuse_settings(self) -> None:
        if self.get_sp_size() > 1:
            raise ValueError(
                "Job.trainer cannot weigh the loss under sp_size above 1. Use cp_size, or a stock Trainer."
            )
        if self.get_cp_size() > 1 and self.task.packs_by_best_fit:
            raise ValueError("With cp_size above 1, attention takes no mask, so packed rows would mix. Use pack=False.")
        if self.get_cp_size() > 1 and self.compute_metrics is not None:
            raise ValueError("With cp_size above 1, no rank has a whole row's logits to give to compute_metrics.")
        if getattr(self.args, "predict_with_generate", False) and not self.task.is_encoder_decoder:
            raise ValueError(
                f"predict_with_generate needs an encoder-decoder. "
                f"The inputs for {self.task.name} already contain the answer."
            )

    def _check_packing(self, model: Any) -> None:
        """Once, as soon as the weights are in place, which for a sharded model is at its first batch."""
        if self._may_leak:
            with self.accelerator.autocast():
                refuse_leaks(
                    model if self.is_deepspeed_enabled or self.is_fsdp_enabled else self.model, self.data_collator
                )
            self._may_leak = False

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        if resume_from_checkpoint is True:
            resume_from_checkpoint = last_whole_checkpoint(Path(self.args.output_dir))
            if resume_from_checkpoint is None:
                raise ValueError(f"No valid checkpoint found in {self.args.output_dir}: none is complete.")
        checkpoint = resume_from_checkpoint and str(resume_from_checkpoint)
        if not checkpoint or not isinstance(self.train_dataset, IterableDataset) or self.args.ignore_data_skip:
            return super().train(checkpoint, *args, **kwargs)
        # A stream continues from its own saved state, so `Trainer` must not skip batches as well.
        self._stream_state, self.args.ignore_data_skip = saved_stream_state(Path(checkpoint)), True
        try:
            return super().train(checkpoint, *args, **kwargs)
        finally:
            self._stream_state, self.args.ignore_data_skip = None, False

    # The training batches.

    @property
    def data_seed(self) -> int:
        return int(self.args.seed if self.args.data_seed is None else self.args.data_seed)

    @property
    def data_ranks(self) -> tuple[int, int]:
        """This one and their number. Processes that share a model by tensor or context parallelism are one."""
        group = self.get_tp_size() * self.get_cp_size()
        return self.args.process_index // group, self.args.world_size // group

    @property
    def _rows_a_step(self) -> int:
        """Over all ranks. It follows `auto_find_batch_size`."""
        return self.get_total_train_batch_size(self.args) // (
            self.data_ranks[1] if self.accelerator.split_batches else 1
        )

    @property
    def _rows_a_batch(self) -> int:
        return int(self._rows_a_step // self.args.gradient_accumulation_steps // self.data_ranks[1])

    def _get_train_sampler(self, train_dataset: Any = None) -> Any:
        rows, args = self.train_dataset if train_dataset is None else train_dataset, self.args
        if not isinstance(rows, Dataset) or args.train_sampling_strategy not in ("random", "group_by_length"):
            return super()._get_train_sampler(train_dataset)
        # `rows` has lost the columns that the model does not take.
        whole = self.train_dataset if len(rows) == len(self.train_dataset) else rows
        named = args.train_sampling_strategy == "group_by_length" and args.length_column_name in whole.column_names
        lengths = np.array(whole[args.length_column_name][:]) if named else row_lengths(rows)
        self.order = LengthGroupedOrder(lengths, self._rows_a_step, self.data_seed)
        return self.order

    def get_train_dataloader(self) -> Any:
        if isinstance(rows := self.train_dataset, IterableDataset):
            rank, ranks = self.data_ranks
            if self._rows_a_step != self._rows_a_batch * self.args.gradient_accumulation_steps * ranks:
                raise ValueError(f"With split_batches=True, the batch size must be a multiple of the {ranks} ranks.")
            settings = {"seed": self.data_seed, "rank": rank, "world_size": ranks}
            batches = StepBatches(rows, self.data_collator, self._rows_a_batch, self.args, **settings)
            if self._stream_state is not None:
                batches.load_state_dict(self._stream_state)
            return batches
        # Only this loader gets batches as columns, since others may be given another collator.
        self.train_dataset: Any = fastest_for(self.data_collator, rows)
        try:
            return super().get_train_dataloader()
        finally:
            self.train_dataset = rows

    # The loss.

    def get_batch_samples(self, epoch_iterator: Iterator[Any], num_batches: int, device: Any) -> tuple[list[Any], Any]:
        batches, count = super().get_batch_samples(epoch_iterator, num_batches, device)
        if self.compute_loss_func is not None:
            for batch in (batch for batch in batches if batch.pop(FILLER, False)):
                batch["labels"] = torch.full_like(batch["labels"], IGNORED)
            return batches, count and super().get_batch_samples(iter(batches), num_batches, device)[1]
        if batches:
            batches[-1] = self._without_repeats(batches[-1])
        targets = sum(is_target(batch["labels"]).sum() for batch in batches if FILLER not in batch)
        count = torch.as_tensor(targets).to(device, torch.float32)
        if self.args.average_tokens_across_devices:
            count = self.accelerator.reduce(count, "mean")
        return batches, count / self.get_cp_size()

    def _without_repeats(self, batch: dict[str, Any]) -> dict[str, Any]:
        """accelerate fills an epoch's last batches with its first rows, which must not be trained on twice."""
        state, (rank, ranks) = self.accelerator.gradient_state, self.data_ranks
        evened_out = (
            ranks > 1 and self.accelerator.even_batches and self.args.train_sampling_strategy != "batch_rebalance"
        )
        if not (evened_out and state.end_of_dataloader and not self.args.dataloader_drop_last):
            return batch
        own = (len(self.train_dataset) - 1) % (self._rows_a_batch * ranks) + 1 - rank * self._rows_a_batch
        return some_rows(batch, 0, own) if own > 0 else batch | {FILLER: True}

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """Many models ignore `num_items_in_batch`, so each mean is weighted here by its share of the step."""
        self._check_packing(model)
        with ExitStack() as hooks:
            if self.args.n_gpu > 1 and "cu_seq_lens_q" in inputs:
                # DataParallel cuts the batch, and each replica inherits this hook.
                hooks.enter_context(self.model.register_forward_pre_hook(_with_own_edges, with_kwargs=True))
            if self.compute_loss_func is not None:
                return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
            # Context parallelism shifts the labels before it gives each rank its part of them.
            counted = is_target(inputs.get("shift_labels", inputs["labels"])) & (not inputs.pop(FILLER, False))
            means, outputs = super().compute_loss(model, inputs, return_outputs=True)
        # DataParallel gives a mean for each device. The mean over no targets is NaN.
        targets = torch.stack([part.sum() for part in counted.chunk(self.args.n_gpu if means.ndim else 1)]).to(
            means.device
        )
        total = num_items_in_batch if model.training and num_items_in_batch is not None else targets.sum()
        loss = (torch.where(targets > 0, means.float(), 0) * (targets / total.clamp(min=1e-9).to(means.device))).sum()
        if return_outputs:
            self._logits = logits_in(outputs) if isinstance(outputs, dict) else outputs[1]
        return (loss, outputs) if return_outputs else loss

    # Evaluation.

    def _stored(self, rows: Any) -> Any:
        """A stream is written to a temporary file once, so that stock can share it among the ranks."""
        if isinstance(rows, IterableDataset) and id(rows) not in self._spooled:
            folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            self._spooled[id(rows)] = rows, folder, spooled(rows, Path(folder.name))
        return self._spooled[id(rows)][-1] if isinstance(rows, IterableDataset) else rows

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
            return self.get_test_dataloader(rows)
        with self._fixed_masks():
            return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        with self._fixed_masks():
            return super().get_test_dataloader(self._stored(test_dataset))

    def prediction_step(self, model: Any, inputs: Any, prediction_loss_only: bool, ignore_keys: Any = None) -> Any:
        if self.compute_loss_func is not None or "labels" not in inputs:
            return super().prediction_step(model, inputs, prediction_loss_only, ignore_keys)
        self._check_packing(model)
        result = None if prediction_loss_only else super().prediction_step(model, inputs, False, ignore_keys)
        logits, self._logits = self._logits, None
        if logits is None:
            # Sharded models need the same number of forward passes on every rank.
            width = self.accelerator.gather(torch.tensor([inputs["labels"][0].numel()], device=self.args.device)).max()
            with torch.no_grad():
                scores = self.task.score(self.model if self.args.n_gpu > 1 else model, inputs, int(width))
        else:
            scores = self.task.row_scores(logits, inputs["labels"])
        # By row, so that rows repeated to even out the ranks are dropped again.
        self._scores.append(
            self.accelerator.gather_for_metrics(scores.to(self.args.device)).cpu().double().sum(0).numpy()
        )
        return result or (None, None, None)

    def evaluation_loop(self, *args: Any, metric_key_prefix: str = "eval", **kwargs: Any) -> Any:
        self._scores, self._logits = [], None
        output = super().evaluation_loop(*args, metric_key_prefix=metric_key_prefix, **kwargs)
        if self._scores and (totals := np.sum(self._scores, axis=0))[1]:
            output.metrics[f"{metric_key_prefix}_loss"] = float(totals[0] / totals[1])
            for name, value in self.task.metrics_of(totals).items():
                output.metrics.setdefault(f"{metric_key_prefix}_{name}", value)
        return output


class Seq2SeqJobTrainer(JobTrainer, Seq2SeqTrainer):
    """For `Seq2SeqTrainingArguments`, whose `predict_with_generate` a plain `Trainer` would ignore."""

    def __init__(self, model: Any, args: Any, **kwargs: Any) -> None:
        super().__init__(model, args, **kwargs)
        config = getattr(self.model, "generation_config", None)
        if config is not None and not (args.generation_max_length or config.max_length or config.max_new_tokens):
            # Otherwise every output would stop at 20 tokens.
            args.generation_max_length = longest_output(self.model, self.task.max_length)


def _with_own_edges(module: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return args, with_own_edges(kwargs)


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
        set_seed(salt_of(args.seed, state.global_step, self.trainer.data_ranks[0]) % 2**32)
