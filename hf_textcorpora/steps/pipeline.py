"""Steps in a row over a sequence of Arrow tables, for `apply` and for Spark."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import pyarrow as pa

from hf_textcorpora.core.arguments import as_names
from hf_textcorpora.core.columns import holds_numbers
from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.sequences import is_ids
from hf_textcorpora.core.tables import empty_table
from hf_textcorpora.steps.functions import BatchFunction, Filter, MapFunction
from hf_textcorpora.steps.step import Context, Step, droppable_text

StepLike = Step | BatchFunction


@dataclass(frozen=True)
class Pipeline:
    steps: Sequence[Step]
    keep: Sequence[str] = ()
    split: str = "dataset"

    @classmethod
    def of(cls, steps: Sequence[StepLike], keep: Iterable[str] | str = ()) -> "Pipeline":
        if not steps:
            raise ValueError("apply needs at least one step, such as Tokenize(tokenizer).")
        pipeline = cls([step if isinstance(step, Step) else MapFunction(step) for step in steps], as_names(keep))
        if pipeline.keep and any(step.merges_rows for step in pipeline.steps):
            raise ValueError(f"keep={keep!r} cannot be used with Pack, since a packed row comes from several rows.")
        written = Counter(name for step in pipeline.steps for name in step.id_columns)
        if twice := [name for name, times in written.items() if times > 1]:
            raise ValueError(
                f"Two steps write {twice[0]!r}, so the second would overwrite the first. "
                'Give each step its own column, as in output="chosen_ids" and output="rejected_ids".'
            )
        return pipeline

    def for_split(self, split: str, *, among_others: bool) -> "Pipeline":
        spared = among_others and split.startswith(("valid", "test", "dev", "eval"))
        return Pipeline(
            [step for step in self.steps if not (spared and step.spares_evaluation_splits)], self.keep, split
        )

    @property
    def is_cacheable(self) -> bool:
        return all(step.is_cacheable for step in self.steps)

    @property
    def has_known_columns(self) -> bool:
        """Whether `schema_after` can tell them without a row."""
        return all(step.is_cacheable or type(step) is Filter for step in self.steps)

    def run(
        self, read: Callable[[], Iterable[pa.Table]], counts: Counts, threads: int | None = None
    ) -> Iterator[pa.Table]:
        """`read` gives the input, and is called once more for each step that needs a first pass."""
        steps = list(self.steps)
        for number, step in enumerate(steps):
            if step.needs_first_pass:
                # What it learns belongs to this split alone, and other splits may be streaming beside it.
                steps[number] = copy.copy(step)
                steps[number].first_pass(self._through(steps[:number], iter(read()), Counts(), threads))
        tables = iter(read())
        for first in islice(tables, 1):
            for table in self._through(steps, chain([first], tables), counts, threads):
                if missing := [name for name in self.keep if name not in table.column_names]:
                    raise ValueError(f"keep names {missing[0]!r}, which is not a column.")
                yield self._finished(table, first.schema)

    def _through(
        self, steps: Sequence[Step], tables: Iterator[pa.Table], counts: Counts, threads: int | None
    ) -> Iterator[pa.Table]:
        if not steps:
            yield from tables
            return
        earlier = self._through(steps[:-1], tables, counts, threads)
        for first in islice(earlier, 1):
            unwanted = self._spent_text(first.schema, len(steps)) if self._makes_ids(len(steps)) else []
            yield from steps[-1].run(chain([first], earlier), Context(counts, None, unwanted, threads, self.split))

    def _makes_ids(self, done: int) -> bool:
        """Whether any of the first steps is one of ours that tokenizes, packs, masks or pads."""
        return any(step.makes_ids for step in self.steps[:done])

    def _spent_text(self, schema: pa.Schema, done: int) -> list[str]:
        """The text columns that are not to be kept, and that no step after the first `done` reads."""
        later = self.steps[done:]
        if any(step.text_paths is None for step in later):
            return []
        paths = [path for step in later for path in step.text_paths or ()]
        needed = {*self.keep, *paths, *(path.partition(".")[0] for path in paths)}
        return [name for name in droppable_text(schema) if name not in needed]

    def _finished(self, table: pa.Table, before: pa.Schema) -> pa.Table:
        """Text goes only once a step has made ids of it."""
        added = (field for field in table.schema if field.name not in before.names)
        if self._makes_ids(len(self.steps)) or any(is_ids(field.name) and holds_numbers(field.type) for field in added):
            table = table.drop_columns(self._spent_text(table.schema, len(self.steps)))
        return table.replace_schema_metadata()

    def schema_after(self, schema: pa.Schema) -> pa.Schema:
        """Found by running the steps on no rows."""
        table = empty_table(schema)
        for step in self.steps:
            table = table if step.needs_first_pass else step.transform(table)
        return self._finished(table, schema).schema
