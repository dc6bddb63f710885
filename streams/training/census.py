"""Whose views a training may learn from: every reader once, and none who is erased."""

import logging
from datetime import timedelta

import numpy as np

from engine.training.corpus import Corpus
from store import feed, readers
from store.connection import Store, read_ahead
from store.history_codec import decode_histories, fault_in
from store.publishing import registry

log = logging.getLogger(__name__)


class Census:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._tokens = np.zeros(0, np.uint64)
        self.counted_until = 0

    def take(self) -> Corpus:
        began, corpus = feed.now(self._store), self._read()
        self.counted_until = feed.now(self._store)
        # A scan may meet a reader under their old id, and again under the one that they joined.
        withdrawn = feed.withdrawn_since(self._store, began - feed.LOOK_BACK_MICROSECONDS)
        corpus.drop({entry.withdrawn for entry in withdrawn})
        self._tokens = corpus.tokens
        return corpus

    @property
    def holds_erased(self) -> bool:
        """Whether one of its readers has been erased since it was taken."""
        entries = list(feed.withdrawn_since(self._store, self.counted_until))
        tokens = np.array([each.withdrawn for each in entries], np.uint64)
        # The few are looked for among the many, which spares a sort of the many.
        held = set(self._tokens[np.isin(self._tokens, tokens)].tolist())
        # One who was merged first is erased under another token, but with all the same patents.
        merged: list[set[str]] = []
        for entry in entries:
            is_held = entry.withdrawn in held
            if not entry.is_erased:
                merged += [set(entry.patents)] if is_held and entry.patents else []
            elif is_held or any(map(set(entry.patents).issuperset, merged)):
                return True
        return False

    def _read(self) -> Corpus:
        settings, corpus, unreadable = self._store.settings, Corpus(), 0
        # One who expired under this model, and then returned, would count as two readers.
        lasting = min(timedelta(days=1), settings.retention / 10, settings.anonymous_retention / 10)
        for page in read_ahead(readers.scan_histories(self._store, lasting)):
            readable = [value for value in page if not fault_in(value)]
            unreadable += len(page) - len(readable)
            corpus.add(decode_histories(readable))
        if unreadable:
            log.warning("Left out %d histories that are damaged or of a newer format.", unreadable)
        return corpus


def drop_counted_views(store: Store) -> None:
    """Take out of the feed what every kept model has counted, so that no trail lingers there."""
    summaries = [manifest.summary for manifest in registry.published(store)]
    if counted := [summary.counted_until for summary in summaries if summary]:
        feed.drop_before(store, min(counted))
