"""The conversations of one table, on their way to ids and labels."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hf_textcorpora.core.json_cells import values_of
from hf_textcorpora.core.ragged import Ragged, offsets_of, span_indices
from hf_textcorpora.corpora.readers.request import BrokenRecord
from hf_textcorpora.corpora.readers.turns import cleaned, tools_of
from hf_textcorpora.corpora.shapes.messages import Messages
from hf_textcorpora.tokenization.chat.layouts import Layout, Layouts
from hf_textcorpora.tokenization.chat.targets import ids_and_labels
from hf_textcorpora.tokenization.chat.template import CannotShow, Chat, with_reasoning_names
from hf_textcorpora.tokenization.encoder import Encoder

NO_LAYOUT = Layout([], np.empty((0, 3), np.int32), [])


class Selections(NamedTuple):
    """Some of the messages of a conversation, for each of several."""

    chats: np.ndarray
    # The flat index of each message, and whether it is rendered as a turn to train on.
    members: Ragged
    trained: np.ndarray
    # Turns before this place are history all the same, which lets more selections share a layout.
    first: np.ndarray


class Rows(NamedTuple):
    ids: Ragged
    labels: Ragged
    # The selection that each row came from, and what to count for each selection that is kept.
    sources: np.ndarray
    notes: list[tuple[int, str]]

    def longest(self, sources: int) -> np.ndarray:
        """For each of this many sources, the length of its longest row."""
        longest = np.zeros(sources, np.int64)
        np.maximum.at(longest, self.sources, self.ids.lengths)
        return longest


class ChatBatch:
    def __init__(
        self, messages: Messages, tools: pa.Array | None, layouts: Layouts, fail: Callable[[int, str], None]
    ) -> None:
        """`fail` is told of a conversation that cannot be shown, with the cause."""
        self.messages, self.chats, self._layouts, self._fail = messages, messages.chats, layouts, fail
        # For each message and then for each conversation, whether it needs no Jinja of its own.
        self._copied = messages.is_plain & layouts.guards.are_copied(messages.contents)
        offers = np.zeros(len(self.chats), bool) if tools is None else np.asarray(tools.is_valid())
        self._copied &= ~offers.repeat(self.chats.lengths)
        self.is_copied = self.chats.count_by_row((~self._copied).nonzero()[0]) == 0
        self.failed = np.zeros(len(self.chats), bool)
        roles = messages.roles.dictionary_encode()
        self._names, self._codes = roles.dictionary.to_pylist(), roles.indices.to_numpy().copy()
        self.is_weighted = messages.weights != 0
        # Conversations that need Jinja of their own, as objects.
        self.objects: dict[int, Chat] = {}
        self._read((~self.is_copied).nonzero()[0], tools)

    def _read(self, chats: np.ndarray, tools: pa.Array | None) -> None:
        members = self.chats.take(chats)
        given, places = self.messages.objects(members.values), members.offsets.tolist()
        listed = [None] * len(chats) if tools is None else values_of(tools.take(chats))
        codes = {name: code for code, name in enumerate(self._names)}
        roles, weights = [0] * len(given), [False] * len(given)
        for chat, start, stop, offered in zip(chats.tolist(), places, places[1:], listed, strict=False):
            try:
                messages = [with_reasoning_names(cleaned(message)) for message in given[start:stop]]
                self.objects[chat] = Chat(messages, tools_of(offered))
            except BrokenRecord as error:
                self.fail(chat, str(error))
                continue
            roles[start:stop] = [codes.setdefault(message["role"], len(codes)) for message in messages]
            weights[start:stop] = [message.get("weight") != 0 for message in messages]
        self._names, self._codes[members.values], self.is_weighted[members.values] = list(codes), roles, weights

    def fail(self, chat: int, cause: str) -> None:
        if not self.failed[chat]:
            self.failed[chat] = True
            self._fail(chat, cause)

    def has_role(self, role: str) -> np.ndarray:
        return np.array([name == role for name in self._names], bool)[self._codes]

    def roles(self, chat: int) -> list[str]:
        return [self._names[code] for code in self._codes[slice(*self.chats.offsets[chat : chat + 2])].tolist()]

    def rows(self, selections: Selections, encoder: Encoder) -> Rows:
        layouts, chosen = self._choose_layouts(selections)
        sizes = np.array([len(layout.parts) for layout in layouts])
        picked = span_indices(offsets_of(sizes)[chosen], sizes[chosen], offsets_of(sizes[chosen]))
        places, turns, opens = np.concatenate([layout.parts for layout in layouts]).take(picked, axis=0).T
        owners = np.arange(len(chosen)).repeat(sizes[chosen])
        # Parts are taken from the contents, followed by the fixed texts of each layout.
        pool = pa.concat_arrays([self.messages.contents, pa.array([*_texts_of(layouts)], pa.string())])
        firsts = offsets_of(np.array([len(layout.texts) for layout in layouts])) + len(self.messages.contents)
        contents = selections.members.values.take(selections.members.starts[owners] + ~places, mode="clip")
        parts = Ragged(
            np.where(places < 0, contents, firsts[chosen][owners] + places), np.append(opens.nonzero()[0], len(opens))
        )
        is_target = parts.with_values(turns >= selections.first[owners])
        wanted = is_target.rows_with(is_target.values)
        ids, labels = ids_and_labels(encoder, pool.take(parts.take(wanted).values), is_target.take(wanted))
        noted = np.array([bool(layout.notes) for layout in layouts])[chosen].nonzero()[0].tolist()
        first = selections.first.tolist()
        notes = [(at, what) for at in noted for turn, what in layouts[chosen[at]].notes if turn >= first[at]]
        return Rows(ids, labels, owners[parts.starts[wanted]], notes)

    def _choose_layouts(self, selections: Selections) -> tuple[list[Layout], np.ndarray]:
        """The layouts, and which of them each selection has."""
        chats, members, trained, _ = selections
        copied = (members.count_by_row((~self._copied[members.values]).nonzero()[0]) == 0).nonzero()[0]
        kinds = members.with_values((self._codes[members.values] * 2 + trained).astype(np.int32))
        keys = kinds.take(copied).to_cells().dictionary_encode()
        layouts = [NO_LAYOUT, *map(self._shared_layout, Ragged.from_cells(keys.dictionary, np.int32).tolist())]
        chosen = np.zeros(len(chats), np.int64)
        chosen[copied] = keys.indices.to_numpy() + 1
        chosen[np.array([layout is NO_LAYOUT for layout in layouts])[chosen]] = 0
        if unmet := {character for layout in layouts for character in layout.unmet}:
            starts = pc.is_in(pc.utf8_slice_codeunits(self.messages.contents, 0, 1), pa.array(unmet))
            chosen[members.rows_with(np.asarray(starts)[members.values])] = 0
        own = (chosen == 0).nonzero()[0]
        self._read(np.unique(chats[own][[chat not in self.objects for chat in chats[own].tolist()]]), None)
        places = members.with_values(members.values - self.chats.starts[chats].repeat(members.lengths))
        turns = members.with_values(members.positions()).filter(trained)
        wanted = turns.filter(turns.values >= selections.first.repeat(turns.lengths))
        chosen[own] = len(layouts) + np.arange(len(own))
        layouts += map(self._own_layout, chats[own].tolist(), places.take(own).tolist(), wanted.take(own).tolist())
        return layouts, chosen

    def _shared_layout(self, kinds: list[int]) -> Layout:
        trained = tuple(place for place, kind in enumerate(kinds) if kind & 1)
        return self._layouts.of_roles(tuple(self._names[kind >> 1] for kind in kinds), trained) or NO_LAYOUT

    def _own_layout(self, chat: int, places: Sequence[int], trained: Sequence[int]) -> Layout:
        messages, tools = self.objects[chat]
        try:
            return self._layouts.of_chat(Chat([messages[place] for place in places], tools), trained)
        except CannotShow as error:
            self.fail(chat, str(error))
            return NO_LAYOUT


def _texts_of(layouts: Sequence[Layout]) -> Iterator[str]:
    return (text for layout in layouts for text in layout.texts)
