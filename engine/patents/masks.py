"""What the latest filters said of each row, kept because asking again takes milliseconds."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from engine.arrays import Array
from engine.showing import MATCHES, RELATIVE_MATCHES

_MOST_FILTERS, _MOST_BYTES = 256, 2**25


@dataclass(slots=True)
class _Kept:
    verdicts: Array
    sound: int = 0  # the rows before this one still match, or fail, as they did


class Masks:
    def __init__(self) -> None:
        self._kept: dict[Hashable, _Kept] = {}  # the least recently used first

    def doubt_from(self, row: int) -> None:
        """Facts have changed, or rows were added, from this row on."""
        for kept in self._kept.values():
            kept.sound = min(kept.sound, row)

    def of(self, key: Hashable, table: Array, matching: Callable[[Array], Array]) -> Array:
        """`matching` is given the part of the table that is new, or in doubt."""
        kept = self._kept.pop(key, None) or _Kept(np.zeros(0, np.uint8))
        if kept.sound < len(table):
            known = kept.verdicts[: kept.sound] == MATCHES
            matches = np.concatenate([known, matching(table[kept.sound :])])
            kept = _Kept(_with_relatives(matches, table["family"].copy()), len(table))
        while self._kept and len(self._kept) >= min(_MOST_FILTERS, _MOST_BYTES / (len(table) + 1)):
            del self._kept[next(iter(self._kept))]
        self._kept[key] = kept
        return kept.verdicts


def _with_relatives(matches: Array, families: Array) -> Array:
    by_family = np.zeros(len(families), np.uint8)
    by_family[families[matches]] = RELATIVE_MATCHES
    verdicts: Array = by_family.take(families)
    verdicts[matches] = MATCHES
    return verdicts
