"""The public views of many readers, gathered for training."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from encoder.parallel import in_parallel
from engine.arrays import NO_ROW, Array, unpack
from engine.history.histories import Histories, are_public
from engine.history.pace import at_human_pace
from engine.patents.lookup import Lookup, fingerprints, first_of_each


class Log(NamedTuple):
    """One row a view. `patents` are positions in a list of ids."""

    readers: Array
    patents: Array
    times: Array
    kinds: Array
    tokens: Array | None = None  # one for each reader, where they have stored histories


class Corpus:
    """Keeps nothing of private events, dismissals or crawling. Each reader must be added once."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.readers = 0
        self._lookup = Lookup()
        self._parts = [Log(*(np.zeros(0, dtype) for dtype in ("i4", "i4", "i8", "u1", "u8")))]

    def add(self, histories: Histories) -> None:
        entries = histories.entries
        public = np.flatnonzero(are_public(entries) & at_human_pace(histories.bounds, entries))
        keys = fingerprints(histories.patents)[public]
        patents = self._lookup.find(keys)
        unknown = np.flatnonzero(patents == NO_ROW)
        new = first_of_each(keys, unknown)
        self._lookup.put(keys[new], len(self.ids) + np.arange(len(new)))
        patents[unknown] = self._lookup.find(keys[unknown])
        self.ids += unpack(histories.patents, public[new])
        lengths = np.diff(np.searchsorted(public, histories.bounds))
        tokens, lengths = histories.tokens[lengths > 0], lengths[lengths > 0]
        self._parts.append(
            Log(
                np.arange(self.readers, self.readers + len(tokens), dtype=np.int32).repeat(lengths),
                patents.astype(np.int32),
                entries["time"][public],
                entries["kind"][public],
                tokens,
            )
        )
        self.readers += len(tokens)

    @property
    def tokens(self) -> Array:
        """One for each reader."""
        return np.concatenate([np.asarray(part.tokens) for part in self._parts])

    def drop(self, tokens: Collection[int]) -> None:
        """Take readers out, with the ids that they alone had viewed. None may be added after."""
        is_kept = ~np.isin(self.tokens, np.array(list(tokens), np.uint64))
        if is_kept.all():
            return
        *columns, _ = self.log()
        kept = is_kept[self.log().readers]
        log = Log(*(np.asarray(column)[kept] for column in columns))
        viewed, patents = np.unique(log.patents, return_inverse=True)
        present, readers = np.unique(log.readers, return_inverse=True)
        self.ids, self.readers = [self.ids[at] for at in viewed.tolist()], len(present)
        log = log._replace(tokens=self.tokens[is_kept])
        self._parts = [log._replace(readers=readers.astype("i4"), patents=patents.astype("i4"))]

    def log(self) -> Log:
        """Reader by reader, each newest first."""
        if len(self._parts) > 1:
            self._parts = [Log(*in_parallel(np.concatenate, zip(*self._parts, strict=True)))]
        return self._parts[0]
