"""How a conversation that is too long goes on in further rows."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from hf_textcorpora.core.sequences import IGNORED


@dataclass(frozen=True)
class Excerpt:
    """The messages of one row, or of several where the template rewrites history."""

    places: list[int]
    # The turns that it is there for. Any before them are history.
    turns: Sequence[int]
    has_history: bool
    # Whether there is no message left to do without.
    is_least: bool
    # Estimates: of its tokens, and of those before its first turn.
    size: float
    context: float


class Plan:
    """Cuts between turns by estimated sizes. An excerpt that proves too long is planned again, with less room."""

    def __init__(self, roles: Sequence[str], sizes: Sequence[float], beside: float) -> None:
        """`beside` is the tokens that a row has whatever its messages."""
        self._count, self._ends = len(roles), [0, *accumulate(sizes)]
        self._system = next((place for place, role in enumerate(roles) if role != "system"), len(roles))
        self._beside = beside + self._ends[self._system]
        # Where an excerpt may start. Within a run of tool calls, it also keeps the question that they are for.
        self._starts: list[int] = [self._system]
        self._questions: list[list[int]] = [[]]
        question: list[int] = []
        for place, role in enumerate(roles):
            question = [place] if role == "user" else question
            asks = role == "user" and roles[place - 1] != "user"
            if place > self._system and (asks or (role == "assistant" and roles[place - 1] in ("tool", role))):
                self._starts.append(place)
                self._questions.append([] if asks else question)
        self._skipped = [
            self._ends[start] - self._beside - sum(sizes[place] for place in question)
            for start, question in zip(self._starts, self._questions, strict=True)
        ]

    @property
    def size(self) -> float:
        return self._ends[-1] - self._skipped[0]

    def excerpts(self, turns: Sequence[int], room: int, history: int) -> Iterator[Excerpt]:
        ends, skipped, done = self._ends, self._skipped, 0
        while done < len(turns):
            turn, first = turns[done], done
            start = latest = max(bisect_left(self._starts, turn) - 1, 0)
            if ends[turn + 1] - skipped[0] <= room:
                start = 0
            while start and ends[turn] - skipped[start - 1] <= history and ends[turn + 1] - skipped[start - 1] <= room:
                start -= 1
            done += 1
            while done < len(turns) and ends[turns[done] + 1] - skipped[start] <= room:
                done += 1
            end = turns[done - 1] + 1
            yield Excerpt(
                [*range(self._system), *self._questions[start], *range(self._starts[start], end)],
                turns[first:done],
                has_history=0 < start < latest,
                is_least=start == latest and done == first + 1,
                size=ends[end] - skipped[start],
                context=ends[turn] - skipped[start],
            )


def cut_within_turn(ids: np.ndarray, labels: np.ndarray, length: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows in which each target stands once. Their context is the start of the first row and the latest tokens."""
    targets = (labels != IGNORED).nonzero()[0]
    first, end = int(targets[0]), int(targets[-1]) + 1
    place = first
    while place < end:
        context = min(place, max(length // 2, length - (end - place)))
        opening = min(first, context // 2) if context < place else 0
        stop = min(place + length - context, end)
        row = np.concatenate([ids[:opening], ids[place - context + opening : stop]])
        yield row, np.concatenate([np.full(context, IGNORED, labels.dtype), labels[place:stop]])
        place = stop
