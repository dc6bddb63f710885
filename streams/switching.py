"""Changing models while events go on: the next one is loaded on another thread."""

import logging
import sys
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from encoder.errors import PatrecError
from store import readers
from store.connection import State, Store
from store.history_codec import decode_histories, fault_in
from streams.live import LiveIndex

log = logging.getLogger(__name__)

_MOST_HEAVY = 64
_RELOAD_PAUSE_SECONDS = 10
# A batch gives up the interpreter's lock dozens of times, and waits out the loader's turn at each.
_TURN_SECONDS, _USUAL_TURN_SECONDS = 0.00005, sys.getswitchinterval()


class Switch:
    """For the one thread that uses the index."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._loader = ThreadPoolExecutor(1, "model")
        self._loading: Future[LiveIndex] | None = None
        self._next_load = 0.0
        self._heavy: set[str] = set()

    @property
    def is_loading(self) -> bool:
        return self._loading is not None

    def expect(self, users: Iterable[str]) -> None:
        """These readers have long histories, whose patents the next index should meet early."""
        if len(self._heavy) < _MOST_HEAVY:
            self._heavy.update(users)

    def wait(self) -> None:
        """Until a load that is under way has ended, well or not."""
        if self._loading:
            self._loading.exception()

    def successor(self, live: LiveIndex, state: State) -> LiveIndex | None:
        """The index to use from now on, once one is ready. Begins to load one that is due."""
        if self._loading is None:
            is_stale = (state.model, state.era) != (live.version, live.era)
            if (is_stale or live.is_overgrown) and time.monotonic() >= self._next_load:
                heavy, self._heavy = list(self._heavy), set()
                self._loading = self._loader.submit(self._load, live, state.model, heavy)
                sys.setswitchinterval(_TURN_SECONDS)
            return None
        if not self._loading.done():
            return None
        loading, self._loading = self._loading, None
        sys.setswitchinterval(_USUAL_TURN_SECONDS)
        try:
            loaded = loading.result()
        except PatrecError as error:
            log.error("%s Staying on model %s.", error, live.version)
            self._next_load = time.monotonic() + _RELOAD_PAUSE_SECONDS
            return None
        live.share()
        loaded.read_feed()
        log.info("Serving model %s.", loaded.version)
        return loaded

    def _load(self, live: LiveIndex, version: str | None, heavy: list[str]) -> LiveIndex:
        """A model lacks what crawlers opened, and meeting it all in a batch would hold that up."""
        loaded = live.successor(version)
        for value in readers.read_histories(self._store, heavy):
            if value is not None and not fault_in(value):
                loaded.index.rows(decode_histories([value]).patents)
        return loaded
