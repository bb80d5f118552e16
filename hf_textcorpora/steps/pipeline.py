"""Steps in a row over a sequence of Arrow tables, for `apply` and for Spark."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa

from hf_textcorpora.steps.function_step import FunctionStep
from hf_textcorpora.steps.step import Step
from hf_textcorpora.tables import holds_text
from hf_textcorpora.tally import Tally


@dataclass(frozen=True)
class Pipeline:
    steps: Sequence[Step]
    keep: Sequence[str] = ()

    @classmethod
    def of(cls, steps: Sequence[Step | Callable[..., Any]], keep: Sequence[str] | str = ()) -> "Pipeline":
        if not steps:
            raise ValueError("apply needs at least one step, such as Tokenize(tokenizer).")
        pipeline = cls(
            [step if isinstance(step, Step) else FunctionStep(step) for step in steps],
            [keep] if isinstance(keep, str) else list(keep),
        )
        if keep and any(step.merges_rows for step in pipeline.steps):
            raise ValueError(f"keep={keep!r} cannot be had with Pack, since a packed row comes from several rows.")
        return pipeline

    def run(self, tables: Iterable[pa.Table], tally: Tally, threads: int | None = None) -> Iterator[pa.Table]:
        for number in range(len(self.steps)):
            tables = self._run_step(number, iter(tables), tally, threads)
        for table in tables:
            if missing := [name for name in self.keep if name not in table.column_names]:
                raise ValueError(f"keep names {missing[0]!r}, which is not a column.")
            yield table.drop_columns(self._unwanted(table.schema, ())).replace_schema_metadata()

    def _run_step(
        self, number: int, tables: Iterator[pa.Table], tally: Tally, threads: int | None
    ) -> Iterator[pa.Table]:
        if (first := next(tables, None)) is not None:
            unwanted = self._unwanted(first.schema, self.steps[number + 1 :])
            yield from self.steps[number].run(chain([first], tables), tally, threads, unwanted)

    def _unwanted(self, schema: pa.Schema, later: Sequence[Step]) -> list[str]:
        """Text goes as soon as no later step reads it."""
        if any(step.reads is None for step in later):
            return []
        paths = [path for step in later for path in step.reads or ()]
        needed = {*self.keep, *paths, *(path.partition(".")[0] for path in paths)}
        return [field.name for field in schema if holds_text(field.type) and field.name not in needed]

    def schema_after(self, schema: pa.Schema) -> pa.Schema:
        """Found by running the steps on no rows."""
        table = schema.empty_table()
        for step in self.steps:
            table = step.on_table(table)
        return table.drop_columns(self._unwanted(table.schema, ())).schema.remove_metadata()

    @property
    def has_functions(self) -> bool:
        return any(isinstance(step, FunctionStep) for step in self.steps)
