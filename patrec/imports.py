"""Loading views and catalogue records straight into Redis."""

from collections.abc import Iterable

from encoder.errors import PatrecError
from engine.events import Event
from engine.settings import EngineSettings
from patrec.sources import batches
from patrec.terminal import progress_bar
from store.connection import Store
from store.patents import catalogue_updates, takedowns
from store.patents.records import Update

# Large, since a reader's events within one batch cost one read and one write together.
_VIEWS_A_BATCH = 100_000
_UNSWEPT = "unswept"


def import_views(store: Store, settings: EngineSettings, events: Iterable[Event]) -> None:
    from streams.processor import Processor

    processor = Processor(store, settings)
    processor.is_measured = False
    faults: dict[str, str] = {}
    try:
        for batch in batches(events, _VIEWS_A_BATCH):
            faults |= processor.apply(batch)
            processor.tend()
    finally:
        processor.settle()
    if faults:
        cause = next(iter(faults.values()))
        raise PatrecError(f"All was imported, but for the views of {len(faults)} readers: {cause}.")


def import_patents(store: Store, settings: EngineSettings, updates: Iterable[Update]) -> None:
    """Then refreshes stored lists, since families and aliases change what they may hold."""

    def clear(hidden: set[str]) -> None:
        from streams.processor import Processor
        from streams.sweep import sweep_out

        sweep_out(Processor(store, settings), hidden)

    before = _note_beginning(store)
    try:
        for batch in batches(updates, 1000):
            catalogue_updates.update(store, batch)
    finally:
        # Even after a failure, since the records so far may have joined a hidden family.
        takedowns.flag_records(store, clear)
    if store.state().catalogue != before and store.redis.exists(store.keys.trending):
        from streams.processor import Processor
        from streams.sweep import sweep_changes

        with progress_bar("Refreshing lists", None, " readers") as advance:
            sweep_changes(Processor(store, settings), before, advance)
    store.redis.hdel(store.keys.sweep, _UNSWEPT)


def _note_beginning(store: Store) -> int:
    """The catalogue's position, or that of an import which failed before it refreshed the lists."""
    position = store.state().catalogue
    store.redis.hsetnx(store.keys.sweep, _UNSWEPT, position)
    return int(store.redis.hget(store.keys.sweep, _UNSWEPT) or position)
