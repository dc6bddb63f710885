"""Lists as the API gives them: each item with its catalogue fields, which are encoded already."""

from typing import NamedTuple

import numpy as np

from encoder.compiled import compiled, compiled_lean
from encoder.prefetch import prefetch
from engine.arrays import NO_ROW, Array, literal, pieces
from engine.copying import write, write_byte, write_span
from engine.scoring import Lists
from store.list_codec import LONGEST_ID, begin_items, opening, write_id, write_score

_NO_REASON = literal(b',"because":null,"because_title":null}')
_END = literal(b"]}")
_COMMA, _OPEN, _CLOSE = b",[]"
# For what surrounds the items, and for each one's score.
_SPARE = 100


class CardTexts(NamedTuple):
    """`spans[row]` holds three places in `text`, or zeros for a patent that has no card yet.

    From the first runs an item up to its score. From the second to the third runs the rest of an
    item that the patent is the reason for.
    """

    spans: Array
    text: Array


def rows_without_cards(lists: Lists, cards: CardTexts) -> list[int]:
    rows: list[int] = _lacking(lists.picks, lists.counts, cards.spans).tolist()
    return rows


def encode_pages(lists: Lists, cards: CardTexts, model: str | None, updated: int) -> list[bytes]:
    head = literal(opening(model) + b'"updated":%d,"source":' % updated)
    return pieces(*_encode_pages(head, lists.picks, lists.counts, lists.personal, *cards))


def encode_ids(lists: Lists) -> list[bytes]:
    """Each list as a JSON array of its patents."""
    return pieces(*_encode_ids(lists.picks, lists.counts, lists.table, lists.text))


@compiled
def _lacking(picks: Array, counts: Array, spans: Array) -> Array:
    rows, found = np.empty(2 * counts.sum(), np.int64), 0
    for reader, count in enumerate(counts):
        for pick in picks[reader, :count]:
            for row in pick["row"], pick["because"]:
                if row != NO_ROW and spans[row, 2] == 0:
                    rows[found] = row
                    found += 1
    return rows[:found]


@compiled
def _encode_pages(
    head: Array, picks: Array, counts: Array, personal: Array, spans: Array, text: Array
) -> tuple[Array, Array]:
    room = 0
    for reader, count in enumerate(counts):
        room += len(head) + _SPARE + _fetch_cards(picks[reader, :count], spans, text)
    out, bounds = np.empty(room, np.uint8), np.zeros(len(counts) + 1, np.int64)
    for reader, count in enumerate(counts):
        at = begin_items(out, bounds[reader], head, personal[reader])
        at = _write_cards(out, at, picks[reader, :count], spans, text)
        bounds[reader + 1] = write(out, at, _END)
    return out, bounds


@compiled_lean
def _fetch_cards(picks: Array, spans: Array, text: Array) -> int:
    """Ask for the memory that writing will read. Returns the most that it will write."""
    room = 0
    for pick in picks:
        start, end, _ = spans[pick["row"]]
        prefetch(text, start, end - start)
        room += end - start + _SPARE
        if pick["because"] != NO_ROW:
            _, start, end = spans[pick["because"]]
            prefetch(text, start, end - start)
            room += end - start
    return room


@compiled_lean
def _write_cards(out: Array, at: int, picks: Array, spans: Array, text: Array) -> int:
    for place, pick in enumerate(picks):
        row, because = pick["row"], pick["because"]
        if place:
            at = write_byte(out, at, _COMMA)
        at = write_span(out, at, text, spans[row, 0], spans[row, 1])
        at = write_score(out, at, pick["score"])
        if because == NO_ROW:
            at = write(out, at, _NO_REASON)
        else:
            at = write_span(out, at, text, spans[because, 1], spans[because, 2])
    return at


@compiled
def _encode_ids(picks: Array, counts: Array, table: Array, text: Array) -> tuple[Array, Array]:
    longest = 2 + (LONGEST_ID + 1) * picks.shape[1]
    out, bounds = np.empty(longest, np.uint8), np.zeros(len(counts) + 1, np.int64)
    for reader, count in enumerate(counts):
        if len(out) - bounds[reader] < longest:
            out = np.concatenate((out, out))
        at = write_byte(out, bounds[reader], _OPEN)
        for place in range(count):
            if place:
                at = write_byte(out, at, _COMMA)
            at = write_id(out, at, table[picks[reader, place]["row"]], text)
        bounds[reader + 1] = write_byte(out, at, _CLOSE)
    return out, bounds
