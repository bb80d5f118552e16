"""Rows for the conversations of a batch: whole, or in excerpts that fit a length."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hf_textcorpora.core.json_cells import as_json
from hf_textcorpora.core.ragged import Ragged, flattened
from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.core.strings import utf8_bytes
from hf_textcorpora.tokenization.chat.batch import ChatBatch, Rows, Selections
from hf_textcorpora.tokenization.chat.splitting import Excerpt, Plan, cut_within_turn
from hf_textcorpora.tokenization.chat.template import CannotShow, ChatTemplate
from hf_textcorpora.tokenization.encoder import Encoder

# A conversation is tried whole unless its estimate is this far over the length. Where the template may shorten its
# messages, it is tried whole unless it has this many as well.
SURELY_OVER, MANY_MESSAGES = 1.2, 128
BYTES_A_TOKEN = 4


class Work(NamedTuple):
    chat: int
    excerpt: Excerpt
    # The room that it was planned for, and that for history.
    room: int
    history: int


class Fitting:
    """The results name the conversation of each row and note, and not its selection."""

    def __init__(self, batch: ChatBatch, encoder: Encoder, trained: np.ndarray, *, whole: bool) -> None:
        self._batch, self._encoder, self._trained, self._whole = batch, encoder, trained, whole
        chats = batch.chats
        # The flat index of each turn that a row can end with.
        ends = batch.has_role("assistant") | (chats.positions() + 1 == chats.lengths.repeat(chats.lengths))
        self._turns = chats.filter(trained & ends if whole else trained)
        self.wanted = ((self._turns.lengths > 0) & ~batch.failed).nonzero()[0]
        self._plans: dict[int, Plan] = {}

    def unsplit(self, chats: np.ndarray) -> Rows:
        """The message after the last turn comes along, as some templates end a turn by opening the next."""
        every = self._batch.chats
        ends = np.minimum(self._turns.last(0)[chats] + 1 + (not self._whole), every.offsets[chats + 1])
        members = every.spans(every.starts[chats], ends - every.starts[chats])
        selections = Selections(chats, members, self._trained[members.values], np.zeros_like(chats))
        return _of_chats(self._batch.rows(selections, self._encoder), chats)

    def split(self, length: int, template: ChatTemplate) -> Rows:
        batch, chats = self._batch, self.wanted
        bytes_before = utf8_bytes(batch.messages.contents).offsets[batch.chats.offsets]
        many = batch.chats.lengths > MANY_MESSAGES
        large = np.where(batch.is_copied, (np.diff(bytes_before) > BYTES_A_TOKEN * length) | many, many)
        self._plan(chats[large[chats]], template)
        over = np.array([chat for chat, plan in self._plans.items() if plan.size > SURELY_OVER * length], np.int64)
        rows = self.unsplit(np.setdiff1d(chats, over))
        over = np.union1d(over, rows.sources[rows.ids.lengths > length])
        if not len(over):
            return rows
        self._plan(np.setdiff1d(over, list(self._plans)), template)
        done, order = [without(rows, over)], [np.zeros(np.count_nonzero(~np.isin(rows.sources, over)), np.int64)]
        turns = self._turns.with_values(self._turns.values - batch.chats.starts.repeat(self._turns.lengths)).take(over)
        work = [
            Work(chat, excerpt, length, length // 2)
            for chat, places in zip(over.tolist(), turns.tolist(), strict=True)
            for excerpt in self._plans[chat].excerpts(places, length, length // 2)
        ]
        while work:
            rows, again = self._attempt(work, length)
            done.append(_of_chats(rows, np.array([item.chat for item in work])))
            order.append(np.array([item.excerpt.turns[0] for item in work])[rows.sources])
            work = again
        rows = _concatenated(done)
        rows = _taken(rows, np.lexsort([np.concatenate(order), rows.sources]))
        note = f"conversations split to fit max_length={length}"
        return _within_turns(rows._replace(notes=rows.notes + [(chat, note) for chat in over.tolist()]), length)

    def _plan(self, chats: np.ndarray, template: ChatTemplate) -> None:
        if not len(chats):
            return
        batch = self._batch
        members = batch.chats.take(chats)
        sizes = members.with_values(self._tokens(batch.messages.roles_and_texts[1].take(members.values)))
        tools = [batch.objects[chat].tools if chat in batch.objects else None for chat in chats.tolist()]
        listed = self._tokens(pa.array([as_json(offered) if offered else "" for offered in tools])).tolist()
        around, beside = self._overheads(template, [])
        # A template may have a system prompt of its own for conversations with none.
        instructed = max(self._overheads(template, ["system"])[1] - around - 1, 0)
        for chat, of_messages, of_tools in zip(chats.tolist(), sizes.tolist(), listed, strict=True):
            roles = batch.roles(chat)
            fixed = of_tools + (instructed if roles[0] == "system" else beside)
            self._plans[chat] = Plan(roles, [size + around for size in of_messages], fixed)

    def _tokens(self, texts: pa.Array) -> np.ndarray:
        return self._encoder.encode(texts).lengths

    def _overheads(self, template: ChatTemplate, opening: list[str]) -> tuple[float, float]:
        """The tokens that the template adds to each message, and those that it adds to a row."""
        with suppress(CannotShow):
            chats = ([{"role": role, "content": "a"} for role in opening + ["user", "assistant"] * n] for n in (1, 2))
            two, four = self._tokens(pa.array([template.render(chat, None) for chat in chats])).tolist()
            return max((four - two) / 2 - 1, 0), max(2 * two - four, 0)
        return 0, 0

    def _attempt(self, work: list[Work], length: int) -> tuple[Rows, list[Work]]:
        """The rows of the excerpts that fit or can be no less, and smaller excerpts for the others."""
        rows = self._batch.rows(self._selections(work), self._encoder)
        longest, contexts = rows.longest(len(work)), np.zeros(len(work), np.int64)
        targets = np.append((rows.labels.values != IGNORED).nonzero()[0], len(rows.labels.values))
        sources, firsts = np.unique(rows.sources, return_index=True)
        contexts[sources] = (targets[targets.searchsorted(rows.ids.starts)] - rows.ids.starts)[firsts]
        again, refused = [], []
        for at in ((longest > length) | (contexts > length // 2)).nonzero()[0].tolist():
            chat, excerpt, room, history = work[at]
            if longest[at] > length and not excerpt.is_least:
                room = int(min(excerpt.size - 1, excerpt.size * length / longest[at]))
            elif contexts[at] > length // 2 and excerpt.has_history:
                history = int(min(excerpt.context - 1, excerpt.context * (length // 2) / contexts[at]))
            else:
                continue
            refused.append(at)
            again += [Work(chat, it, room, history) for it in self._plans[chat].excerpts(excerpt.turns, room, history)]
        return without(rows, np.array(refused, np.int64)), again

    def _selections(self, work: list[Work]) -> Selections:
        every, chats = self._batch.chats, np.array([item.chat for item in work])
        ends = np.array([item.excerpt.turns[-1] + 1 for item in work])
        follows = (ends < every.lengths[chats]) & (not self._whole)
        places = Ragged.from_rows(
            [
                item.excerpt.places + [item.excerpt.turns[-1] + 1] * int(more)
                for item, more in zip(work, follows, strict=True)
            ]
        )
        members = places.with_values(places.values + every.starts[chats].repeat(places.lengths))
        trained = self._trained[members.values] & (places.values < ends.repeat(places.lengths))
        firsts = every.starts[chats] + [item.excerpt.turns[0] for item in work]
        if self._whole:
            # All that follows the turn before is new.
            before = np.append(-1, self._turns.values)[self._turns.values.searchsorted(firsts)]
            return Selections(chats, members, trained & (members.values > before.repeat(places.lengths)), 0 * chats)
        earlier = (members.values < firsts.repeat(places.lengths)).nonzero()[0]
        return Selections(chats, members, trained, members.count_by_row(earlier))


def _of_chats(rows: Rows, chats: np.ndarray) -> Rows:
    return rows._replace(sources=chats[rows.sources], notes=[(int(chats[at]), what) for at, what in rows.notes])


def _taken(rows: Rows, order: np.ndarray) -> Rows:
    return Rows(rows.ids.take(order), rows.labels.take(order), rows.sources[order], rows.notes)


def without(rows: Rows, sources: np.ndarray) -> Rows:
    if not len(sources):
        return rows
    gone = set(sources.tolist())
    kept = _taken(rows, (~np.isin(rows.sources, sources)).nonzero()[0])
    return kept._replace(notes=[note for note in rows.notes if note[0] not in gone])


def _concatenated(lots: list[Rows]) -> Rows:
    ids, labels, sources, notes = zip(*lots, strict=True)
    return Rows(Ragged.concatenate(ids), Ragged.concatenate(labels), np.concatenate(sources), flattened(notes))


def _within_turns(rows: Rows, length: int) -> Rows:
    over = rows.ids.lengths > length
    if not over.any():
        return rows

    def parts() -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        for row in over.nonzero()[0].tolist():
            span = slice(*rows.ids.offsets[row : row + 2])
            yield from (
                (*part, row) for part in cut_within_turn(rows.ids.values[span], rows.labels.values[span], length)
            )

    ids, labels, origins = zip(*parts(), strict=True)
    notes = [
        (chat, f"turns split, or their context cut, to fit max_length={length}") for chat in rows.sources[over].tolist()
    ]
    cut = Rows(Ragged.from_rows(ids, np.int32), Ragged.from_rows(labels, np.int32), rows.sources[[*origins]], notes)
    fitting = (~over).nonzero()[0]
    return _taken(_concatenated([_taken(rows, fitting), cut]), np.append(fitting, origins).argsort(kind="stable"))
