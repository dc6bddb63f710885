"""Families: the publications of one invention, as rings of rows."""

import numpy as np

from encoder.compiled import compiled
from engine.arrays import NO_ROW, Array, Texts
from engine.patents.lookup import Lookup, fingerprints, first_of_each


class Families:
    """Joins the rows that share a label. A family only grows; the next model starts afresh."""

    def __init__(self) -> None:
        self._founders = Lookup()

    def expect(self, *labels: Texts) -> None:
        """Make room at once, since growing step by step would copy it all several times."""
        counts = (np.count_nonzero(bounds[1:] > bounds[:-1]) for _, bounds in labels)
        self._founders.make_room(int(max(counts)))

    def enrol(self, table: Array, rows: Array, labels: Texts) -> None:
        labelled = np.diff(labels.bounds) > 0
        keys, rows = fingerprints(labels)[labelled], rows[labelled]
        founders = first_of_each(keys, np.flatnonzero(self._founders.find(keys) == NO_ROW))
        self._founders.put(keys[founders], rows[founders])
        join(table, rows, self._founders.find(keys))


@compiled
def join(table: Array, rows: Array, relatives: Array) -> None:
    """Make each row's family one with its relative's."""
    for position, row in enumerate(rows):
        one, other = table[row], table[relatives[position]]
        if one["family"] == other["family"]:
            continue
        table[other["family"]]["family_hidden"] |= table[one["family"]]["family_hidden"]
        member = row
        while table[member]["family"] != other["family"]:
            table[member]["family"] = other["family"]
            member = table[member]["next_of_kin"]
        one["next_of_kin"], other["next_of_kin"] = other["next_of_kin"], one["next_of_kin"]
