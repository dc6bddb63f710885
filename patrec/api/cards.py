"""Pages of a list as JSON, with the catalogue's fields on each item."""

import time
from collections.abc import Sequence
from weakref import ref

import msgspec
import numpy as np

from engine.arrays import bounds_of, byte_array, with_room
from engine.patents.index import PatentIndex
from engine.scoring import Lists
from patrec.lists import card
from store.connection import State, Store
from store.page_codec import CardTexts, encode_pages, rows_without_cards
from store.patents.redis_catalogue import RedisCatalogue
from streams.live import LiveIndex

_MOST_BYTES = 128 * 2**20
_encode = msgspec.json.Encoder().encode


class Cards:
    """Keeps records ready encoded, since decoding them would cost more than scoring the list."""

    def __init__(self, store: Store) -> None:
        self._catalogue = RedisCatalogue(store)
        self._held = CardTexts(np.zeros((0, 3), np.int64), np.zeros(0, np.uint8))
        self._rows: list[int] = []  # that have a card
        self._size = 0  # of the text in use
        self._valid_for: object = None

    def encode(self, live: LiveIndex, groups: Sequence[Lists], state: State) -> list[bytes]:
        """Each list of each group."""
        # Rows are those of one index, which must not be kept alive for this.
        valid_for = ref(live.index), state.catalogue, state.takedowns
        if valid_for != self._valid_for or self._size > _MOST_BYTES:
            self._held.spans[self._rows] = 0
            self._rows, self._size, self._valid_for = [], 0, valid_for
        self._held = self._held._replace(spans=with_room(self._held.spans, len(live.index)))
        if rows := {row for lists in groups for row in rows_without_cards(lists, self._held)}:
            self._fetch(live.index, list(rows))
        model, now = live.version, int(time.time())
        return [page for lists in groups for page in encode_pages(lists, self._held, model, now)]

    def _fetch(self, index: PatentIndex, rows: list[int]) -> None:
        patents, parts = index.names(np.array(rows)), list[bytes]()
        for patent, record in zip(patents, self._catalogue.read(patents), strict=True):
            shown = card(record) if record else {"patent": patent, "title": None}
            reason = _encode({"because": patent, "because_title": shown["title"]})
            parts += _encode(shown)[:-1] + b',"score":', b"," + reason[1:]
        bounds = self._size + bounds_of(list(map(len, parts)))
        spans, text = self._held.spans, with_room(self._held.text, bounds[-1])
        text[self._size : bounds[-1]] = byte_array(parts)
        spans[rows] = np.column_stack((bounds[:-1:2], bounds[1::2], bounds[2::2]))
        self._held, self._size = CardTexts(spans, text), int(bounds[-1])
        self._rows += rows
