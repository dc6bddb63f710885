"""Whose stored lists a few catalogue changes bear on, so that the others can be left alone."""

from collections.abc import Collection

import msgspec
import numpy as np

from engine.arrays import NO_ROW, pack
from engine.patents.lookup import Lookup, fingerprints
from store import readers
from store.connection import Store
from store.history_codec import decode_histories, fault_in
from store.patents.redis_catalogue import RedisCatalogue
from streams.live import LiveIndex


class _Item(msgspec.Struct, gc=False):
    patent: str
    score: float


class _List(msgspec.Struct, gc=False):
    source: str
    items: list[_Item]


_decode = msgspec.json.Decoder(_List).decode


def read_list(value: bytes) -> _List | None:
    """None for one that is damaged, which a refresh mends."""
    try:
        return _decode(value)
    except msgspec.DecodeError:
        return None


class Affected:
    """`live` must have learned the changes."""

    def __init__(self, store: Store, live: LiveIndex, changed: Collection[str]) -> None:
        self._store, self._size = store, live.index.settings.list_size
        index, catalogue = live.index, RedisCatalogue(store)
        kin = catalogue.relatives({*changed, *catalogue.numbers(changed).values()})
        rows = index.rows(pack(kin))
        families = index.table["family"]
        rows = np.flatnonzero(np.isin(families, families[rows]))
        # A patent that is placed by its content is linked to from its own neighbours.
        linked = [index.links.of(row)["target"] for row in rows.tolist()]
        near = index.names(np.unique(np.concatenate([rows, *linked])))
        kin.update(index.names(rows))
        self._shown = kin | catalogue.other_names(list(kin))
        self._read = Lookup()
        keys = fingerprints(pack({*self._shown, *near, *catalogue.other_names(near)}))
        self._read.put(keys, np.zeros(len(keys)))

    def among(self, page: list[tuple[str, bytes]]) -> list[str]:
        """Those who were shown a changed family, have room for one, or have read it or its like."""
        users = [user for user, _ in page]
        values = readers.read_histories(self._store, users)
        histories = decode_histories([v if v and not fault_in(v) else None for v in values])
        met = np.flatnonzero(self._read.find(fingerprints(histories.patents)) != NO_ROW)
        have_read = (np.diff(np.searchsorted(met, histories.bounds)) > 0).tolist()
        return [
            user
            for (user, value), has_read in zip(page, have_read, strict=True)
            if has_read or self._may_change(value)
        ]

    def _may_change(self, value: bytes) -> bool:
        if (stored := read_list(value)) is None:
            return True
        items = stored.items
        # Patents that nobody reads fill a list at no score, the newest first.
        has_room = len(items) < self._size or items[-1].score == 0 or stored.source != "personal"
        return has_room or not self._shown.isdisjoint([item.patent for item in items])
