"""What a model is trained to do, one module each. No code outside this package compares a task's name."""

from typing import Literal

from hf_textcorpora.core.arguments import check_choice
from hf_textcorpora.corpora.shapes.shape import Shape
from hf_textcorpora.corpora.shapes.translations import Translations
from hf_textcorpora.tasks.causal_lm import CausalLM
from hf_textcorpora.tasks.masked_lm import MaskedLM
from hf_textcorpora.tasks.span_corruption import SpanCorruption
from hf_textcorpora.tasks.task import Task
from hf_textcorpora.tasks.translation import Translation

__all__ = ["TASKS", "Task", "TaskName", "option_names_of", "task_for"]

TaskName = Literal["causal_lm", "masked_lm", "span_corruption", "translation"]
TASKS: dict[str, type[Task]] = {task.name: task for task in (CausalLM, MaskedLM, SpanCorruption, Translation)}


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


def option_names_of(choice: str | type[Task] | None) -> set[str]:
    """The options of our tasks and of the chosen one, by which `prepare` tells them from those of loading."""
    tasks = [*TASKS.values(), *([choice] if isinstance(choice, type) and issubclass(choice, Task) else [])]
    return {name for task in tasks for name in task.option_names()}
