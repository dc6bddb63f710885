"""Lists as the JSON that frontends read. Compiled, since every event ends in one."""

import msgspec
import numpy as np

from encoder.compiled import compiled, compiled_lean
from engine.arrays import NO_ROW, Array, literal, pieces
from engine.copying import write, write_byte, write_span
from engine.scoring import Lists

FORMAT = 1

_TRENDING = literal(b'"trending","items":[')
_PERSONAL = literal(b'"personal","items":[')
_PATENT = literal(b'{"patent":')
_SCORE = literal(b',"score":')
_BECAUSE = literal(b',"because":')
_NULL = literal(b"null")
_END = literal(b"]}")
_CONTROL = literal(b"\\u00")
_HEX = literal(b"0123456789abcdef")
_TWO_DIGITS = literal(b"".join(b"%02d" % number for number in range(100)))
_QUOTE, _BACKSLASH, _SPACE, _ZERO, _POINT, _COMMA, _BRACE = b'"\\ 0.,}'
# Of 256 control characters, escaped and quoted.
LONGEST_ID = 6 * 256 + 2
_LONGEST_ITEM = 2 * LONGEST_ID + 100


def opening(model: str | None) -> bytes:
    """How each list from one model begins."""
    return b'{"model":%b,' % msgspec.json.encode(model)


def encode_lists(lists: Lists, model: str | None, updated: int) -> list[bytes]:
    head = opening(model) + b'"format":%d,"updated":%d,"source":' % (FORMAT, updated)
    return pieces(*_encode(literal(head), *lists))


@compiled
def _encode(
    head: Array, picks: Array, counts: Array, personal: Array, table: Array, text: Array
) -> tuple[Array, Array]:
    longest = len(head) + len(_PERSONAL) + _LONGEST_ITEM * picks.shape[1] + len(_END)
    bounds = np.zeros(len(counts) + 1, np.int64)
    out = np.empty(100 * counts.sum() + longest, np.uint8)
    for reader in range(len(counts)):
        if len(out) - bounds[reader] < longest:
            out = np.concatenate((out, out))
        at = begin_items(out, bounds[reader], head, personal[reader])
        at = _write_items(out, at, picks[reader, : counts[reader]], table, text)
        bounds[reader + 1] = write(out, at, _END)
    return out, bounds


@compiled_lean
def begin_items(out: Array, at: int, head: Array, is_personal: bool) -> int:
    return write(out, write(out, at, head), _PERSONAL if is_personal else _TRENDING)


@compiled_lean
def _write_items(out: Array, at: int, picks: Array, table: Array, text: Array) -> int:
    for place, pick in enumerate(picks):
        if place:
            at = write_byte(out, at, _COMMA)
        at = write_id(out, write(out, at, _PATENT), table[pick["row"]], text)
        at = write_score(out, write(out, at, _SCORE), pick["score"])
        at = write(out, at, _BECAUSE)
        if pick["because"] == NO_ROW:
            at = write(out, at, _NULL)
        else:
            at = write_id(out, at, table[pick["because"]], text)
        at = write_byte(out, at, _BRACE)
    return at


@compiled_lean
def write_id(out: Array, at: int, patent: np.void, text: Array) -> int:
    start, end = patent["name_start"], patent["name_end"]
    at = write_byte(out, at, _QUOTE)
    if patent["is_plain"]:
        at = write_span(out, at, text, start, end)
    else:
        at = _write_escaped(out, at, text[start:end])
    return write_byte(out, at, _QUOTE)


@compiled_lean
def _write_escaped(out: Array, at: int, name: Array) -> int:
    for byte in name:
        if byte < _SPACE or byte in (_QUOTE, _BACKSLASH):
            at = write_byte(out, write(out, at, _CONTROL), _HEX[byte // 16])
            byte = _HEX[byte % 16]
        at = write_byte(out, at, byte)
    return at


@compiled_lean
def write_score(out: Array, at: int, score: float) -> int:
    """To four decimal places, but never rounded to 0, which marks a patent that only fills up."""
    whole, fraction = divmod(max(int(score * 10_000 + 0.5), int(score > 0)), 10_000)
    at = write_byte(out, _write_whole(out, at, whole), _POINT)
    for pair in divmod(fraction, 100):
        at = write_span(out, at, _TWO_DIGITS, 2 * pair, 2 * pair + 2)
    return at


@compiled_lean
def _write_whole(out: Array, at: int, number: int) -> int:
    last, rest = at, number
    while rest >= 10:
        last, rest = last + 1, rest // 10
    for position in range(last, at - 1, -1):
        write_byte(out, position, _ZERO + number % 10)
        number //= 10
    return last + 1
