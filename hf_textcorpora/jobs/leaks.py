"""Whether a model keeps the sequences of a packed row apart. Recurrence, convolutions and ALiBi usually do not."""

from contextlib import ExitStack, suppress
from typing import Any

import torch
from transformers.modeling_layers import GradientCheckpointingLayer

from hf_textcorpora.tasks.running import evaluating, logits_of

# The lengths of the two sequences in the trial row.
FIRST, SECOND = 9, 4


def refuse_leaks(model: Any, collator: Any) -> None:
    """Runs the model on a few tokens, so its weights must be in place. A sharded model needs this on every rank."""
    if _leaks(model, collator):
        raise ValueError(
            f"{type(model).__name__} lets packed rows see each other, whatever their position_ids. Use pack=False."
        )


def _leaks(model: Any, collator: Any) -> bool:
    """Rounding can hide a change in the logits, or fake one. A gradient is exactly zero where nothing flows."""
    verdicts: list[bool] = []

    def second_logits(first_id: int) -> Any:
        row = {"input_ids": [first_id, 4, 5] * 3 + [6, 7, 8, 9], "position_ids": [*range(FIRST), *range(SECOND)]}
        # Two rows, since some attention kernels notice packing only in a batch of one.
        return logits_of(model, collator([row] * 2))[:, -SECOND:]

    def probe(layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        # Flex attention has no backward pass on a CPU.
        with suppress(NotImplementedError), torch.enable_grad():
            verdicts.extend(_flows_into_second(layer, args, kwargs))

    with torch.inference_mode(False), evaluating(model):
        with ExitStack() as hooks:
            # One layer at a time, so that a sharded or offloaded model never holds more than that layer's weights.
            for layer in model.modules():
                if isinstance(layer, GradientCheckpointingLayer):
                    hooks.enter_context(layer.register_forward_pre_hook(probe, with_kwargs=True))
            one = second_logits(3)
        if verdicts:
            return any(verdicts)
        other = second_logits(7)
    return bool((one - other).abs().max() > max(1e-5, 2 * torch.finfo(one.dtype).eps) * one.abs().max())


def _flows_into_second(layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[bool]:
    """Whether the layer's output for the second sequence depends on its input for the first. Empty if unknown."""
    axes = [axis for axis, size in enumerate(args[0].shape[:-1]) if size >= FIRST + SECOND] if args else []
    if not axes:
        return []
    hidden = args[0].detach().requires_grad_()
    output = layer.forward(hidden.clone(), *args[1:], **kwargs)
    second = (output if torch.is_tensor(output) else output[0]).movedim(axes[0], 0)[-SECOND:]
    # A plain sum would vanish under a layer norm.
    [gradient] = torch.autograd.grad(second.float().mul(100).sin().sum(), hidden)
    return [bool(gradient.movedim(axes[0], 0)[-SECOND - FIRST : -SECOND].nan_to_num().any())]
