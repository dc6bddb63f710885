"""The one history update: a merge, so that neither order nor repeats of events matter.

A history maps each (patent, kind, privacy) to its latest time, and keeps the newest of these
under a total order. Public views, private views and dismissals fill separate shelves, so that a
private event never pushes out something that other readers' lists are learned from.
"""

from typing import NamedTuple

import numpy as np

from encoder.compiled import compiled, compiled_lean
from engine.arrays import Array, Texts
from engine.copying import write_span
from engine.events import Kind
from engine.history.histories import Histories
from engine.patents.lookup import compare, is_first, table_size

PUBLIC, PRIVATE, DISMISSED = range(3)
SHELF_SIZES = (1000, 1000, 5000)
DISMISS = int(Kind.DISMISS)


class Pool(NamedTuple):
    """The entries of some histories, followed by those of the events to merge into them."""

    entries: Array
    patents: Texts
    old_bounds: Array
    new_bounds: Array
    first_times: Array
    tokens: Array


def pooled(old: Histories, new: Histories) -> Pool:
    patents = Texts(
        np.concatenate([old.patents.data, new.patents.data]),
        np.concatenate([old.patents.bounds[:-1], new.patents.bounds + len(old.patents.data)]),
    )
    # As bytes: NumPy joins structured arrays field by field, many times slower.
    entries = np.concatenate([old.entries.view(np.uint8), new.entries.view(np.uint8)])
    return Pool(
        entries.view(old.entries.dtype),
        patents,
        old.bounds,
        new.bounds + len(old.entries),
        np.minimum(old.first_times, new.first_times),
        np.where(old.tokens, old.tokens, new.tokens),
    )


def merge(pool: Pool, keys: Array) -> tuple[Histories, Array]:
    """The merged histories, and each entry's place in the pool. `keys` are fingerprints."""
    bounds, kept = _choose(pool, keys)
    entries, data, text_bounds = _gather(pool.entries, pool.patents, kept)
    return Histories(bounds, pool.first_times, entries, Texts(data, text_bounds), pool.tokens), kept


@compiled_lean
def shelf_of(entry: np.void) -> int:
    if entry["kind"] == DISMISS:
        return DISMISSED
    return PRIVATE if entry["private"] else PUBLIC


@compiled
def _choose(pool: Pool, keys: Array) -> tuple[Array, Array]:
    entries, patents, old_bounds, new_bounds = pool[:4]
    bounds = np.zeros(len(old_bounds), np.int64)
    kept = np.empty(len(entries), np.int64)
    seen = np.empty(table_size(len(entries)), np.uint64)
    filled = np.empty(len(SHELF_SIZES), np.int64)
    count = 0
    for reader in range(len(bounds) - 1):
        old, old_end = old_bounds[reader], old_bounds[reader + 1]
        new, new_end = new_bounds[reader], new_bounds[reader + 1]
        size = table_size(old_end - old + new_end - new)
        seen[:size] = 0
        filled[:] = 0
        while old < old_end or new < new_end:
            if old == old_end or (new < new_end and _precedes(entries, patents, new, old)):
                place, new = new, new + 1
            else:
                place, old = old, old + 1
            shelf = shelf_of(entries[place])
            identity = keys[place] + np.uint64(_variety(entries[place]))
            if filled[shelf] < SHELF_SIZES[shelf] and is_first(seen, size, identity):
                filled[shelf] += 1
                kept[count] = place
                count += 1
        bounds[reader + 1] = count
    return bounds, kept[:count]


@compiled_lean
def _variety(entry: np.void) -> int:
    return int(2 * entry["kind"] + entry["private"])


@compiled_lean
def _precedes(entries: Array, patents: Texts, one: int, other: int) -> bool:
    if entries[one]["time"] != entries[other]["time"]:
        return bool(entries[one]["time"] > entries[other]["time"])
    data, bounds = patents
    order = compare(data, bounds[one], bounds[one + 1], bounds[other], bounds[other + 1])
    return order < 0 or (order == 0 and _variety(entries[one]) < _variety(entries[other]))


@compiled
def _gather(entries: Array, patents: Texts, places: Array) -> tuple[Array, Array, Array]:
    source, source_bounds = patents
    gathered = np.empty(len(places), entries.dtype)
    data = np.empty(len(source), np.uint8)
    bounds = np.zeros(len(places) + 1, np.int64)
    size = 0
    for position, place in enumerate(places):
        gathered[position] = entries[place]
        size = write_span(data, size, source, source_bounds[place], source_bounds[place + 1])
        bounds[position + 1] = size
    return gathered, data[:size], bounds


@compiled
def first_views(
    pool: Pool, bounds: Array, kept: Array, rows: Array, counts: Array
) -> tuple[Array, Array]:
    """The readers, and places in the pool, of public views of a patent new to their reader.

    `counts` says which of the kept entries may count for others.
    """
    entries, _, old_bounds, new_bounds = pool[:4]
    readers = np.empty(new_bounds[-1] - new_bounds[0], np.int64)
    places = np.empty_like(readers)
    seen = np.empty(table_size(len(entries)), np.uint64)
    count = 0
    for reader in range(len(bounds) - 1):
        old, old_end = old_bounds[reader], old_bounds[reader + 1]
        size = table_size(old_end - old + new_bounds[reader + 1] - new_bounds[reader])
        seen[:size] = 0
        held = 0
        for place in range(old, old_end):
            if shelf_of(entries[place]) == PUBLIC:
                is_first(seen, size, np.uint64(rows[place] + 1))
                held += 1
        if held == SHELF_SIZES[PUBLIC]:
            continue  # A full shelf has forgotten views, so this reader might count twice.
        for position in range(bounds[reader], bounds[reader + 1]):
            place = kept[position]
            is_public = place >= new_bounds[0] and shelf_of(entries[place]) == PUBLIC
            if is_public and counts[position] and is_first(seen, size, np.uint64(rows[place] + 1)):
                readers[count], places[count] = reader, place
                count += 1
    return readers[:count], places[:count]
