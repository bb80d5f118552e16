"""What a model is trained to do, one module each. No code outside this package compares a task's name."""

from typing import Any, Literal

from hf_textcorpora.batching.spans import SENTINEL
from hf_textcorpora.core.arguments import check_choice
from hf_textcorpora.corpora.shapes.shape import Shape
from hf_textcorpora.corpora.shapes.translations import Translations
from hf_textcorpora.tasks.causal_lm import CausalLM
from hf_textcorpora.tasks.classification import Classification
from hf_textcorpora.tasks.diacritization import Diacritization
from hf_textcorpora.tasks.masked_lm import MaskedLM
from hf_textcorpora.tasks.span_corruption import SpanCorruption
from hf_textcorpora.tasks.task import Task
from hf_textcorpora.tasks.translation import Translation

__all__ = [
    "TASKS",
    "Task",
    "TaskName",
    "option_names_of",
    "reads_only_text",
    "task_for",
    "task_of_model",
    "task_of_rows",
]

TaskName = Literal["causal_lm", "masked_lm", "span_corruption", "translation", "classification", "diacritization"]
TASKS: dict[str, type[Task]] = {
    task.name: task for task in (CausalLM, MaskedLM, SpanCorruption, Translation, Classification, Diacritization)
}


def task_for(shape: Shape, choice: str | type[Task] | None, subject: str) -> type[Task]:
    """The chosen task, or the shape's usual one. `subject` is what an error calls the rows."""
    if choice is None:
        return Translation if isinstance(shape, Translations) else CausalLM
    fitting = [name for name, task in TASKS.items() if isinstance(shape, task.shapes)]
    if not (isinstance(choice, type) and issubclass(choice, Task)):
        check_choice(f"The task for {subject}", choice, fitting)
        return TASKS[choice]
    if not isinstance(shape, choice.shapes):
        raise ValueError(f"The task {choice.name} does not take {shape.name}, which is what {subject} holds.")
    return choice


def task_of_model(shape: Shape, config: Any, usual: type[Task]) -> type[Task]:
    """The task that a model was saved for, or else one that it can do. `usual` wins among equals."""
    able = {
        task: name
        for task in (usual, *TASKS.values())
        if isinstance(shape, task.shapes) and (name := task.model_class_for(config))
    }
    saved_for = [task for task, name in able.items() if name in (config.architectures or ())]
    # A tagger of names has the class of a diacritizer, and only the labels tell them apart.
    saved_for = [task for task in saved_for if task is not Diacritization or "FATHA" in config.id2label.values()]
    return [*saved_for, *(task for task in able if task is usual or task.reads_only_text), usual][0]


def task_of_rows(rows: list[dict[str, Any]], tokenizer: Any) -> type[Task]:
    """For a folder from 0.1.0, which does not name its task. Its tasks left these marks."""
    if any(
        "labels" in row and (len(row["labels"]) != len(row["input_ids"]) or min(row["labels"]) >= 0) for row in rows
    ):
        return Translation
    if rows and len(rows[0]) > 1:
        return CausalLM
    if SENTINEL.format(0) in tokenizer.get_added_vocab():
        return SpanCorruption
    return CausalLM if tokenizer.mask_token is None else MaskedLM


def option_names_of(choice: str | type[Task] | None) -> set[str]:
    """The options of our tasks and of the chosen one, by which `prepare` tells them from those of loading."""
    tasks = [*TASKS.values(), *([choice] if isinstance(choice, type) and issubclass(choice, Task) else [])]
    return {name for task in tasks for name in task.option_names()}


def reads_only_text(choice: str | type[Task] | None, model_config: Any) -> bool:
    """Asked before the text is loaded. A user's own task may read any column."""
    if choice is None:
        saved_as = {*(getattr(model_config, "architectures", None) or ())}
        return all(
            task.reads_only_text
            for task in TASKS.values()
            if saved_as and task.model_class_for(model_config) in saved_as
        )
    return isinstance(choice, str) and TASKS.get(choice, Task).reads_only_text
