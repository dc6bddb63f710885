"""The company that each view keeps: what its reader opened around it, where others did too."""

from typing import Any, NamedTuple, Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from encoder.arrays import Floats, Mask, Offsets, Rows, Sparse
from encoder.behaviour import ViewLog
from encoder.compiled import compiled, compiled_lean

# A view's company lies this many views to either side, so that it fits one set of 64 bits.
REACH = 24
# Other readers are witnesses to a pair if they opened it within this many views.
_WITNESS_REACH = 96


class Company(NamedTuple):
    """Views, reader by reader and oldest first. Bit b of a view stands for `view + b - REACH`."""

    rows: Rows
    strengths: Floats
    starts: Rows  # the first view of each view's reader
    ends: Rows
    bits: NDArray[np.uint64]
    in_time: Offsets  # the views that have company, oldest first

    @classmethod
    def of(cls, log: ViewLog, min_readers: int) -> Self:
        """Only pairs that `min_readers` opened are company, so a lone trail teaches nothing."""
        kept = np.flatnonzero(np.bincount(log.rows)[log.rows] >= min_readers)
        order = np.argsort(log.readers[kept], kind="stable")
        kept = kept[order]
        readers, rows, strengths = log.readers[kept], log.rows[kept], log.strengths[kept]
        ends = np.cumsum(np.bincount(readers), dtype=np.int32)
        starts = np.append(np.int32(0), ends)
        bits, places = np.zeros(len(rows), np.uint64), np.empty_like(order)
        company = cls(rows, strengths, starts[readers], ends[readers], bits, places)
        by_patent = np.argsort(rows, kind="stable")
        _find_company(company, by_patent, np.bincount(rows), min_readers)
        places[order] = np.arange(len(order))
        return company._replace(in_time=places[bits[places] > 0])


class Lesson(NamedTuple):
    """Groups of views, each with a part of its company. Patents count by their place in `used`."""

    used: Offsets
    viewed: Offsets  # by group and view
    company: Sparse  # a row for each view
    is_own: Mask  # by group, view and other view: its patent is the reader's, and so no rival


@compiled
def _find_company(company: Company, by_patent: Offsets, counts: Offsets, min_readers: int) -> None:
    witnesses, first = np.zeros(len(counts), np.int32), 0
    for count in counts:
        views, first = by_patent[first : first + count], first + count
        for view in views:
            for row in _around(company, view, _WITNESS_REACH):
                witnesses[np.uint32(row)] += 1
        for view in views:
            start = max(view - REACH, company.starts[view])
            for near, row in enumerate(_around(company, view, REACH), start):
                is_company = (witnesses[row] >= min_readers) & (near != view)
                company.bits[view] |= np.uint64(is_company) << np.uint64(near - view + REACH)
        for view in views:
            for row in _around(company, view, _WITNESS_REACH):
                witnesses[np.uint32(row)] = 0


@compiled
def _around(company: Company, view: int, reach: int) -> Rows:
    start, end = max(view - reach, company.starts[view]), min(view + reach + 1, company.ends[view])
    return company.rows[start:end]


@compiled
def lesson_from(company: Company, views: Offsets, lots: NDArray[Any], places: Rows) -> Lesson:
    """Each view keeps the company that is set in its lot, or all where that would leave none.

    `places` is working space, with a zero for each patent.
    """
    groups, size = views.shape
    used, viewed = np.zeros(1 + views.size * (2 * REACH + 1), np.int64), np.empty_like(views)
    columns, values = np.empty(len(used), np.int32), np.empty(len(used), np.float32)
    ends, count = np.zeros(views.size + 1, np.int64), 1
    for number, view in enumerate(views.flat):
        viewed.flat[number], count = _place_of(company.rows[view], places, used, count)
        bits, end = np.int64(company.bits[view] & lots[number] or company.bits[view]), ends[number]
        while bits:
            near, bits = view - REACH + trailing_zeros(bits), bits & (bits - 1)
            columns[end], count = _place_of(company.rows[near], places, used, count)
            values[end], end = company.strengths[near], end + 1
        values[ends[number] : end] *= np.float32(2 / (end - ends[number])) ** np.float32(0.5)
        ends[number + 1] = end
    is_own, owners = np.empty((groups, size, size), np.bool_), np.full(count, -1, np.int32)
    for number, view in enumerate(views.flat):
        group, own = divmod(number, size)
        for row in _around(company, int(view), REACH):
            owners[places[row]] = number
        for other in range(size):
            is_own[group, own, other] = (owners[viewed[group, other]] == number) & (other != own)
    places[used[1:count]] = 0
    kept = Sparse(ends, columns[: ends[-1]] - np.int32(1), values[: ends[-1]])
    return Lesson(used[1:count], viewed - 1, kept, is_own)


@compiled_lean
def _place_of(row: int, places: Rows, used: Offsets, count: int) -> tuple[int, int]:
    is_new = places[row] == 0
    places[row] += count * is_new
    used[count] = row
    return places[row], count + is_new
