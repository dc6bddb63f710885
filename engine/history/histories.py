"""The histories of a batch of readers, as arrays."""

import secrets
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Texts, bounds_of, pack, unpack
from engine.events import Event, Inherited, Kind

ENTRY = np.dtype(
    [
        ("time", "<i8"),  # of the latest such event, in epoch milliseconds
        ("weight", "<f4"),  # the forgetting weight
        ("size", "<u2"),  # bytes in the patent's id
        ("kind", "u1"),
        ("private", "?"),
        ("recent", "?"),  # inside the recent window
    ]
)
NEVER = np.iinfo(np.int64).max
_DISMISS = int(Kind.DISMISS)


class Histories(NamedTuple):
    """Reader r owns `entries[bounds[r]:bounds[r + 1]]`, newest first.

    `patents` names each entry's patent. `first_times` holds each reader's earliest sign of
    interest, or NEVER: it outlives the entry, because forgetting is measured against it.
    `tokens` are random, and tie a reader's views into one trail without saying whose it is.
    """

    bounds: Array
    first_times: Array
    entries: Array
    patents: Texts
    tokens: Array


def from_events(events_by_reader: Collection[list[Event]]) -> Histories:
    """Each reader's events in the order of a history, repeats included."""
    events: list[Event] = []
    for own in events_by_reader:
        events += sorted(own, key=_newest_first) if len(own) > 1 else own
    patents = pack([event.patent for event in events])
    entries = np.zeros(len(events), ENTRY)
    entries["time"] = [event.time for event in events]
    entries["kind"] = np.frombuffer(bytes([event.kind for event in events]), np.uint8)
    entries["private"] = [event.private for event in events]
    entries["size"] = patents.bounds[1:] - patents.bounds[:-1]
    bounds = bounds_of(list(map(len, events_by_reader)))
    tokens = np.frombuffer(secrets.token_bytes(8 * len(events_by_reader)), np.uint64) | np.uint64(1)
    return Histories(bounds, _first_times(bounds, entries), entries, patents, tokens)


def _newest_first(event: Event) -> tuple[int, str, int, bool]:
    return -event.time, event.patent, event.kind, event.private


def _first_times(bounds: Array, entries: Array) -> Array:
    first_times = np.full(len(bounds) - 1, NEVER)
    times = np.where(entries["kind"] == _DISMISS, NEVER, entries["time"])
    np.minimum.at(first_times, owners(bounds), times)
    return first_times


def owners(bounds: Array) -> Array:
    """The reader that each entry belongs to."""
    return np.arange(len(bounds) - 1).repeat(bounds[1:] - bounds[:-1])


def are_public(entries: Array) -> Array:
    """Which entries may count for other readers."""
    return np.asarray(~entries["private"] & (entries["kind"] != _DISMISS))


def events_of(history: Histories, user: str, floor: int) -> list[Inherited]:
    """Events that would make one reader's history again. It has undergone all cuts to `floor`."""
    return [
        Inherited(user, patent, time, Kind(kind), private, since=floor + 1)
        for patent, (time, _, _, kind, private, _) in zip(
            unpack(history.patents), history.entries.tolist(), strict=True
        )
    ]


def profile(history: Histories) -> list[dict[str, object]]:
    """One reader's history as people read it: each patent and kind once, at its latest time."""
    shown: dict[tuple[str, int], dict[str, object]] = {}
    for patent, entry in zip(unpack(history.patents), history.entries.tolist(), strict=True):
        time, weight, _, kind, private, recent = entry
        shown.setdefault(
            (patent, kind),
            {
                "patent": patent,
                "time": time / 1000 if time % 1000 else time // 1000,
                "kind": Kind(kind).name.lower(),
                "weight": float(f"{weight:.7g}"),
                "recent": recent,
                "private": private,
            },
        )
    return list(shown.values())
