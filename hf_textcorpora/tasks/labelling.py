"""What the tasks share whose model ends in a head with one output for each label."""

from collections.abc import Sequence
from typing import Any

from hf_textcorpora.batching.padding import PaddingCollator
from hf_textcorpora.tasks.task import Task
from hf_textcorpora.tokenization.specials import Specials


def names_in(config: Any) -> list[str] | None:
    """A model's names for its labels, unless they are the placeholders of `transformers`."""
    names = [str(name) for _, name in sorted((config.id2label or {}).items())]
    return None if names == [f"LABEL_{number}" for number in range(len(names))] else names


class LabellingTask(Task):
    is_encoder_decoder = None

    @property
    def names(self) -> Sequence[str]:
        """Those of the head's outputs."""
        raise NotImplementedError

    def collator(self) -> PaddingCollator:
        return PaddingCollator(self.tokenizer)

    @property
    def model_settings(self) -> dict[str, Any]:
        return {"id2label": dict(enumerate(self.names)), "label2id": {name: at for at, name in enumerate(self.names)}}

    def check_model(self, model: Any) -> None:
        super().check_model(model)
        if model.config.num_labels != len(self.names):
            raise ValueError(
                f"The task has {len(self.names)} labels and the model has {model.config.num_labels}. "
                f"Load it with num_labels={len(self.names)}."
            )

    def set_up_model(self, model: Any) -> None:
        if names_in(model.config) is None or not all(map(str.isdecimal, self.names)):
            model.config.update(self.model_settings)

    def small_config(self, width: int) -> Any:
        from hf_textcorpora.tasks.models import small_encoder

        config = small_encoder(Specials.of(self.tokenizer), self.vocab_size, self.max_length, width)
        config.classifier_pooling = "mean"
        return config
