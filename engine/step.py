"""The heart: histories and events in; histories, lists and newly seen views out."""

from collections.abc import Collection
from typing import NamedTuple

from engine.arrays import Array
from engine.events import Event
from engine.filters import NO_FILTERS, Filters, rule_under
from engine.history.forgetting import weigh
from engine.history.histories import Histories, from_events
from engine.history.merge import first_views, merge, pooled
from engine.history.pace import at_human_pace
from engine.live.activity import Views
from engine.patents.index import PatentIndex
from engine.patents.lookup import fingerprints
from engine.ranker.seeds import Readers
from engine.scoring import Lists, score


class Step(NamedTuple):
    histories: Histories
    lists: Lists
    views: Views  # public ones, of a patent that is new to its reader, oldest first
    viewers: Array  # each view's reader, counted from 0 in the batch


def step(
    index: PatentIndex,
    histories: Histories,
    events_by_reader: Collection[list[Event]],
    filters: Filters = NO_FILTERS,
    size: int | None = None,
) -> Step:
    """Merge each reader's events, which may be none, and score the result.

    The views are not counted yet: the caller does that once their histories are stored.
    """
    pool = pooled(histories, from_events(events_by_reader))
    keys = fingerprints(pool.patents)
    rows = index.rows(pool.patents, keys)
    merged, kept = merge(pool, keys)
    lists = _weigh_and_score(index, merged, rows[kept], filters, size)
    is_human = at_human_pace(merged.bounds, merged.entries)
    readers, places = first_views(pool, merged.bounds, kept, rows, is_human)
    views = Views(rows[places], pool.entries["time"][places], merged.tokens[readers])
    order = views.times.argsort(kind="stable")
    return Step(merged, lists, views.only(order), readers[order])


def lists_of(
    index: PatentIndex, histories: Histories, filters: Filters = NO_FILTERS, size: int | None = None
) -> Lists:
    """What a step with no events would give these histories, which came out of an earlier one."""
    return _weigh_and_score(index, histories, index.rows(histories.patents), filters, size)


def newcomer(index: PatentIndex, filters: Filters = NO_FILTERS, size: int | None = None) -> Lists:
    """The one list of a reader with no history: the trend."""
    return lists_of(index, from_events([[]]), filters, size)


def _weigh_and_score(
    index: PatentIndex, histories: Histories, rows: Array, filters: Filters, size: int | None
) -> Lists:
    weigh(*histories[:3], index.settings)
    readers = Readers(histories.bounds, histories.entries, rows, histories.tokens)
    return score(index, readers, rule_under(filters, index), size or index.settings.list_size)
