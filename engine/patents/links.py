"""Which patents a view votes for: the model's neighbours, and those of patents that came later."""

import numpy as np

from encoder.compiled import compiled_lean
from encoder.encoding import LINK, WHOLE_SHARE, Encoding
from engine.arrays import NO_ROW, Array, taken_over, to_take_over, with_room

# A row's links are `pool[start:end]`, and it may use the pool up to `limit`.
SPAN = np.dtype([("start", "i4"), ("end", "i4"), ("limit", "i4")])
_A_SHARE = np.float32(1 / WHOLE_SHARE)


class Links:
    def __init__(self, encoding: Encoding, width: int) -> None:
        self._width = width
        self._used = len(encoding.links)
        self.pool = taken_over(encoding.links)
        self.spans = to_take_over([len(encoding.link_ends) - 1], SPAN)
        self.spans["start"] = encoding.link_ends[:-1]
        self.spans["end"] = self.spans["limit"] = encoding.link_ends[1:]
        self.spans = taken_over(self.spans)

    def make_room(self, rows: int) -> None:
        self.spans = with_room(self.spans, rows)

    def of(self, row: int) -> Array:
        return self.pool[self.spans[row]["start"] : self.spans[row]["end"]]

    def add(self, sources: Array, targets: Array, similarities: Array, shares: Array) -> None:
        """Link each pair. A source with no room left keeps its strongest links."""
        wanted = (sources != NO_ROW) & (targets != NO_ROW) & (sources != targets)
        wanted &= similarities > 0
        sources = sources[wanted].astype(np.int64)
        links = np.empty(len(sources), LINK)
        links["target"], links["similarity"] = targets[wanted], similarities[wanted]
        links["share"] = shares[wanted]
        self.pool = with_room(self.pool, self._used + self._width * len(np.unique(sources)))
        self._used = _add(self.pool, self._used, self.spans, self._width, sources, links)


@compiled_lean
def by_content(link: np.void) -> np.float32:
    """The part of a link's similarity that comes from content."""
    return np.float32(link["similarity"] * (np.float32(link["share"]) * _A_SHARE))


@compiled_lean
def _add(pool: Array, used: int, spans: Array, width: int, sources: Array, links: Array) -> int:
    for position, source in enumerate(sources):
        span = spans[source]
        if span["limit"] - span["start"] < width:
            size = span["end"] - span["start"]
            for step in range(size):
                pool[used + step] = pool[span["start"] + step]
            span["start"], span["end"], span["limit"] = used, used + size, used + width
            used += width
        _insert(pool, span, links[position])
    return used


@compiled_lean
def _insert(pool: Array, span: np.void, link: np.void) -> None:
    """Keeps the links strongest first, since a list may read only the first few."""
    target, content = link["target"], by_content(link)
    by_views, vacant = link["similarity"] - content, span["start"]
    while vacant < span["end"] and pool[vacant]["target"] != target:
        vacant += 1
    if vacant < span["end"]:
        by_views = max(by_views, pool[vacant]["similarity"] - by_content(pool[vacant]))
        content = max(content, by_content(pool[vacant]))
    elif vacant < span["limit"]:
        span["end"] += 1
    elif link["similarity"] > pool[vacant - 1]["similarity"]:
        vacant -= 1
    else:
        return
    while vacant > span["start"] and pool[vacant - 1]["similarity"] < by_views + content:
        pool[vacant] = pool[vacant - 1]
        vacant -= 1
    own = pool[vacant]
    own["target"], own["similarity"] = target, by_views + content
    own["share"] = round(WHOLE_SHARE * content / (by_views + content))
