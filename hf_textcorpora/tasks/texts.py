"""How rows of one text become rows of ids, for the tasks that take them."""

from functools import cached_property
from typing import ClassVar

from hf_textcorpora.corpora.shapes.shape import Shape, SingleTexts
from hf_textcorpora.steps.pack import Pack
from hf_textcorpora.steps.running_text import FrameBlocks, SeparateTexts
from hf_textcorpora.steps.step import Step
from hf_textcorpora.steps.tokenize import Tokenize
from hf_textcorpora.tasks.task import Task
from hf_textcorpora.tokenization.framing import Frame
from hf_textcorpora.tokenization.specials import Specials


class TextTask(Task):
    """By default every row that a model sees, be it a text or a block, has the tokenizer's template around it."""

    shapes: ClassVar[tuple[type[Shape], ...]] = (SingleTexts,)

    @cached_property
    def specials(self) -> Specials:
        return Specials.of(self.tokenizer)

    def tokenize(self, *, template: bool, max_length: int | None = None) -> Tokenize:
        """A whole text gets the end token, and a span of a longer one does not."""
        ends = self.shape.title_column is None and (self.specials.end is not None or self.shape.needs_end_token)
        return Tokenize(
            self.tokenizer,
            append_eos=ends,
            max_length=max_length,
            on_unknown=self.on_unknown,
            add_special_tokens=template,
        )

    def between_titles(self, frame: Frame, *, scored: bool = True) -> list[Step]:
        if self.shape.title_column is None:
            return []
        between = (self.specials.required_end("Separating one book from the next"), *frame.prefix)
        return [SeparateTexts(self.shape.title_column, frame.prefix, between, scored=scored)]

    def steps(self, *, training: bool) -> list[Step]:
        return self._framed_rows

    @cached_property
    def _framed_rows(self) -> list[Step]:
        if self.max_length is None or not self.shape.continuous:
            return [self.tokenize(template=True, max_length=self.max_length)]
        frame = Frame.of(self.specials)
        blocks = [Pack(frame.room(self.max_length)), *[FrameBlocks(frame, self.specials.end)] * bool(frame.size)]
        return [self.tokenize(template=False), *self.between_titles(Frame()), *blocks]
