"""A stream under `Trainer`: ready batches that accelerate must not cut again, and their state in each checkpoint."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback
from transformers.trainer_callback import ExportableState

from hf_textcorpora.batching.collator import collate_columns
from hf_textcorpora.batching.orders import FirstFormatOrder
from hf_textcorpora.batching.rows import BatchColumns
from hf_textcorpora.batching.streams import StreamBatches
from hf_textcorpora.core.threads import ordered_map

# Marks a batch that only keeps a rank in step with the others. It has no weight in the loss.
FILLER = "is_filler"


class StepBatches(StreamBatches):
    """Its steps are the optimizer's, so that neither the ranks nor the accumulation change which rows share one."""

    def __init__(self, stream: Any, collator: Any, batch_size: int, args: Any, **settings: Any) -> None:
        if args.train_sampling_strategy not in ("random", "sequential"):
            raise ValueError(
                f"train_sampling_strategy={args.train_sampling_strategy!r} needs a dataset, and this is a stream."
            )
        if args.accelerator_config.dispatch_batches:
            raise ValueError(
                "dispatch_batches=True cannot be used with a stream, because each rank reads its own batches."
            )
        if args.dataloader_prefetch_factor:
            settings["prefetch"] = args.dataloader_prefetch_factor * max(args.dataloader_num_workers, 1)
        shuffle, rows = args.train_sampling_strategy == "random", batch_size * args.gradient_accumulation_steps
        super().__init__(stream, collator, rows, shuffle=shuffle, epochs=None, **settings)
        self._args, self._rows_a_batch = args, batch_size
        self._pins = args.dataloader_pin_memory and torch.accelerator.is_available() and args.device.type != "mps"

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["format"] == FirstFormatOrder.format:
            # There a step was one batch on each rank.
            self.batch_size = self._rows_a_batch
        super().load_state_dict(state)

    @property
    def _parts(self) -> list[range]:
        size = self._rows_a_batch
        starts = range(self.rank * size, self.batch_size * self.world_size, size * self.world_size)
        return [range(start, start + size) for start in starts]

    @property
    def _gives_short_steps(self) -> bool:
        if self._order.format == FirstFormatOrder.format:
            return super()._gives_short_steps
        return not self._args.dataloader_drop_last

    def _batches(self, collator: Any, rows_in_step: int, parts: list[BatchColumns]) -> list[Any]:
        def batch_of(columns: BatchColumns) -> dict[str, Any]:
            batch = collate_columns(collator, columns)
            return {
                key: cell.pin_memory() if self._pins and torch.is_tensor(cell) else cell for key, cell in batch.items()
            }

        batches = ordered_map(batch_of, parts, max(self._args.dataloader_num_workers, 1))
        return [
            batch if part.start < rows_in_step else batch | {FILLER: True}
            for batch, part in zip(batches, self._parts, strict=True)
        ]


class StreamPosition(TrainerCallback, ExportableState):
    """Puts the stream's state into each checkpoint's `trainer_state.json`."""

    batches: StreamBatches | None = None

    def on_step_end(self, args: Any, state: Any, control: Any, train_dataloader: Any = None, **kwargs: Any) -> None:
        # After a resume, `Trainer` would count the share of the run from 0 again.
        self.batches, state.epoch = train_dataloader, state.global_step / state.max_steps

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.batches = None

    def state(self) -> dict[str, Any]:
        return {"args": {}, "attributes": {}, "stream": self.batches and self.batches.state_dict()}


def saved_stream_state(checkpoint: Path) -> dict[str, Any]:
    callbacks = json.loads((checkpoint / "trainer_state.json").read_bytes()).get("stateful_callbacks") or {}
    if "StreamPosition" not in callbacks:
        raise ValueError("This checkpoint is not from a run on a stream. Pass ignore_data_skip=True to resume anyway.")
    return dict(callbacks["StreamPosition"]["stream"])
