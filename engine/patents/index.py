"""The patents that a process knows: those of the model, and those met since."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from encoder.encoding import WHOLE_SHARE, in_bytes
from encoder.memory import discard
from engine.arrays import NO_ROW, Array, Texts, are_plain, pack, taken_over, unpack, with_room
from engine.interest import INTEREST
from engine.live.activity import FIRST_TICK, TREND, Activity, Views
from engine.live.leaders import Leaders
from engine.live.trails import Trails
from engine.model import Model
from engine.patents.facts import (
    Describe,
    FactColumns,
    Facts,
    columns_of,
    office_codes,
    uncatalogued,
)
from engine.patents.families import Families, join
from engine.patents.links import Links
from engine.patents.lookup import Lookup, fingerprints, first_of_each
from engine.patents.masks import Masks
from engine.patents.rows import ROW
from engine.ranker.desk import MOST_SEEDS, Desk, World
from engine.settings import EngineSettings
from engine.showing import Rule

_NO_FILTER = np.zeros(0, np.uint8)
_LATE_LINKS = 32
# Of a model's rows, or its recent views: about a millisecond's work, and little working memory.
_A_RUN = 2048


class PatentIndex:
    """Gives every id a row. `describe` is asked once about each id that the model lacks.

    Not thread-safe: one thread at a time may use an index. It takes over the largest arrays of a
    model that was loaded from Redis, so such a model makes one index only. `pause` is called after
    each small step of making it. With `uses_up`, nothing else may read the model afterwards.
    """

    def __init__(
        self,
        model: Model,
        settings: EngineSettings,
        describe: Describe = uncatalogued,
        pause: Callable[[], None] = lambda: None,
        *,
        uses_up: bool = False,
    ) -> None:
        self.settings = settings
        self.describe = describe
        self.content = model.encoding.content
        embeddings = model.encoding.embeddings
        self.embeddings = taken_over(in_bytes(embeddings) if model.ranker else embeddings)
        self.links = Links(model.encoding, _LATE_LINKS)
        self.leaders = Leaders()
        self.ranker = model.ranker
        self.trails = Trails()
        self.activity = Activity(settings.half_life_milliseconds)
        self.desk = Desk.made_for(
            MOST_SEEDS if self.ranker else settings.scored_views, self.embeddings.shape[1]
        )
        self.interests = np.zeros(0, INTEREST)  # the working space of a model without a ranker
        self.masks = Masks()
        self._successors = model.successors
        self._table, self._size = np.zeros(0, ROW), 0
        self._text, self._text_size = np.zeros(0, np.uint8), 0
        self._lookup, self._families = Lookup(), Families()
        self._lists_begun = 0
        self._preferences = np.full(2**16, len(settings.offices), np.uint8)
        for place, office in reversed(list(enumerate(office_codes(settings.offices)))):
            self._preferences[office] = place
        self._take_patents(model, pause)
        if uses_up:  # The trails then take the room that these had.
            discard([*model.facts.arrays(), model.readers, model.trends, model.first_ticks])
            discard([model.encoding.link_ends])
        self._take_views(model.recent, pause, uses_up)

    def __len__(self) -> int:
        return self._size

    @property
    def table(self) -> Array:
        return self._table[: self._size]

    def rule(self, allowed: Array = _NO_FILTER) -> Rule:
        return Rule(self.table, self._text, allowed, self.settings.min_readers)

    def world(self, rule: Rule) -> World:
        activity = self.activity
        return World(
            rule,
            self.embeddings,
            self.links.spans,
            self.links.pool,
            self._successors,
            self.trails.arrays,
            activity.levels,
            self.leaders.picks,
            self.leaders.counts,
            activity.tick,
            activity.time / activity.half_life,
            activity.time,
        )

    def begin_lists(self, count: int) -> int:
        """The first of `count` list numbers that were never used."""
        self._lists_begun += count
        return self._lists_begun - count + 1

    def names(self, rows: Array) -> list[str]:
        text, table = self._text.data, self._table
        starts, ends = table["name_start"][rows].tolist(), table["name_end"][rows].tolist()
        return [str(text[start:end], "utf-8") for start, end in zip(starts, ends, strict=True)]

    def family_of(self, patent: str) -> list[str]:
        (row,) = self.rows(pack([patent]))
        return self.names(np.flatnonzero(self.table["family"] == self.table["family"][row]))

    def knows(self, patent: str) -> bool:
        """Whether anyone may be told that the patent exists."""
        (row,) = self.rows(pack([patent]))
        is_read = self.table["readers"][row] >= self.settings.min_readers
        return bool(is_read or self.describe([patent])[0].catalogued)

    def find(self, ids: Sequence[str]) -> Array:
        """Each id's row, or NO_ROW."""
        return self._lookup.find(fingerprints(pack(ids)))

    def rows(self, ids: Texts, keys: Array | None = None) -> Array:
        """Each id's row, made where there is none. `keys` are the ids' fingerprints."""
        keys = fingerprints(ids) if keys is None else keys
        rows = self._lookup.find(keys)
        unknown = np.flatnonzero(rows == NO_ROW)
        if len(unknown):
            names = unpack(ids, first_of_each(keys, unknown))
            self._meet(names, self.describe(names))
            rows[unknown] = self._lookup.find(keys[unknown])
        return rows

    def learn(self, ids: Sequence[str], facts: Sequence[Facts]) -> None:
        """Take in what the catalogue now says of some ids."""
        self._take(ids, facts, facts)

    def _meet(self, ids: Sequence[str], facts: Sequence[Facts]) -> None:
        """One reader's ids, private perhaps, must change nothing that others are shown."""
        rows = self.find([fact.patent for fact in facts]).tolist()
        strangers = [fact for fact, row in zip(facts, rows, strict=True) if row == NO_ROW]
        self._take(ids, facts, [replace(f, listed=False) if f.listed else f for f in strangers])

    def _take(self, ids: Sequence[str], facts: Sequence[Facts], changed: Sequence[Facts]) -> None:
        patents = list({fact.patent: fact for fact in changed}.values())
        rows = self._register(columns_of(patents))
        self._place(rows, patents)
        for alias, fact in zip(ids, facts, strict=True):
            if alias != fact.patent:
                self._redirect(alias, fact.patent)
        self.leaders.promote(self.rule(), self.activity.levels, rows)

    def count(self, views: Views) -> None:
        """Count public views, each by a reader who is new to the patent."""
        is_new = self.trails.add(views)
        views = views if is_new.all() else views.only(is_new)
        np.add.at(self._table["readers"], views.rows, np.int32(1))
        self.activity.count_in_trend(views)
        self.activity.count_in_pulses(views)
        self.leaders.promote(self.rule(), self.activity.levels, views.rows)

    def hide_only(self, takedowns: Mapping[str, bool]) -> None:
        """Hide these patents and no others; where the value is true, their families too."""
        rows = self.rows(pack(takedowns))
        table = self.table
        table["hidden"] = table["family_hidden"] = False
        table["hidden"][rows] = True
        with_family = np.array(list(takedowns.values()), np.bool_)
        table["family_hidden"][table["family"][rows[with_family]]] = True
        self.leaders.rebuild(self.rule(), self.activity.levels)

    def _take_patents(self, model: Model, pause: Callable[[], None]) -> None:
        facts, count = model.facts, len(model.readers)
        self._make_room(count)
        self._text = with_room(self._text, len(facts.patents.data) + len(facts.tags.data))
        self._lookup.make_room(count + len(model.alias_rows))
        self._families.expect(facts.families, facts.stems)
        moment = model.time / self.activity.half_life
        for run in _runs(count, pause):
            self._register(facts.run(run))
            table, levels = self._table[run], self.activity.levels[run]
            table["readers"] = model.readers[run]
            # Only a model holds all such relatives. A later one is here because somebody opened it.
            is_preferred = table["preference"] < len(self.settings.offices)
            table["stands_in"] = facts.catalogued[run] & is_preferred
            with np.errstate(divide="ignore"):
                levels[:, TREND] = np.log2(model.trends[run], dtype=float) + moment
            levels[:, FIRST_TICK] = model.first_ticks[run]
        self._lookup.put(fingerprints(model.aliases), model.alias_rows)

    def _take_views(self, recent: Views, pause: Callable[[], None], uses_up: bool) -> None:
        for run in _runs(len(recent.rows), pause):
            self.trails.add(views := recent.only(run))
            self.activity.count_in_pulses(views)
            discard(recent if uses_up else (), run.stop)
        for run in _runs(len(self), pause):
            self.leaders.promote(self.rule(), self.activity.levels, np.arange(run.start, run.stop))

    def _register(self, facts: FactColumns) -> Array:
        keys = fingerprints(facts.patents)
        rows = self._lookup.find(keys)
        new = rows == NO_ROW
        new[~new] = self._table["key"][rows[~new]] != keys[~new]  # It was an alias until now.
        rows[new] = self._add_rows(keys[new])
        table = self.table
        table["name_start"][rows], table["name_end"][rows] = self._keep(facts.patents)
        table["is_plain"][rows] = are_plain(facts.patents)
        table["tags_start"][rows], table["tags_end"][rows] = self._keep(facts.tags)
        table["published"][rows], table["listed"][rows] = facts.published, facts.listed
        table["office"][rows] = facts.offices
        table["preference"][rows] = self._preferences[facts.offices]
        table["stands_in"][rows] &= facts.catalogued
        self._families.enrol(table, rows, facts.families)
        self._families.enrol(table, rows, facts.stems)
        self.masks.doubt_from(rows.min(initial=self._size))
        return rows

    def _add_rows(self, keys: Array) -> Array:
        rows = np.arange(self._size, self._size + len(keys))
        self._size += len(keys)
        self._make_room(self._size)
        self.activity.add_rows(self._size - len(keys), self._size)
        added = self._table[self._size - len(keys) : self._size]
        added["key"] = keys
        added["family"] = added["next_of_kin"] = rows
        self._lookup.put(keys, rows)
        return rows

    def _make_room(self, rows: int) -> None:
        self._table = with_room(self._table, rows)
        self.embeddings = with_room(self.embeddings, rows)
        self.desk = self.desk._replace(places=with_room(self.desk.places, rows))
        self.interests = with_room(self.interests, 0 if self.ranker else rows)
        self.activity.levels = with_room(self.activity.levels, rows)
        self.trails.make_room(rows)
        self.links.make_room(rows)

    def _keep(self, texts: Texts) -> tuple[Array, Array]:
        start, self._text_size = self._text_size, self._text_size + len(texts.data)
        self._text = with_room(self._text, self._text_size)
        self._text[start : self._text_size] = texts.data
        return texts.bounds[:-1] + start, texts.bounds[1:] + start

    def _place(self, rows: Array, facts: Sequence[Facts]) -> None:
        """Link patents to their neighbours by content, and back where content may show them."""
        documents = [fact.document for fact in facts if fact.document]
        content = self.content  # Another thread may take it away.
        if content is None or not documents:
            return
        rows = rows[[fact.document is not None for fact in facts]].astype(np.int32)
        listed = self.table["listed"][rows]
        blank = ~self.embeddings[rows].any(axis=1)
        embeddings = content.embed(documents)[blank]
        self.embeddings[rows[blank]] = in_bytes(embeddings) if self.ranker else embeddings
        content.add(rows[listed], [documents[place] for place in np.flatnonzero(listed)])
        neighbours, similarities = content.nearest(documents, _LATE_LINKS, rows)
        own = np.broadcast_to(rows[:, None], neighbours.shape)
        shares = np.full(neighbours.shape, WHOLE_SHARE)
        self.links.add(own, neighbours, similarities, shares)
        self.links.add(neighbours[listed], own[listed], similarities[listed], shares[listed])

    def _redirect(self, alias: str, patent: str) -> None:
        """Make an id stand for a catalogued patent, which inherits all that the id had earned."""
        keys = fingerprints(pack([alias, patent]))
        rows = self._lookup.find(keys)
        self._lookup.put(keys[:1], rows[1:])
        if rows[0] == NO_ROW or self._table[rows[0]]["key"] != keys[0]:
            return
        former, heir = self._table[rows[0]], self._table[rows[1]]
        former["superseded"] = True
        heir["hidden"] |= former["hidden"]
        # Not the sum: one reader may have used both ids.
        heir["readers"] = max(heir["readers"], former["readers"])
        self.activity.inherit(rows[1], rows[0])
        self.trails.inherit(rows[1], rows[0])
        join(self.table, rows[:1], rows[1:])
        links = self.links.of(rows[0]).copy()
        self.links.add(
            np.full(len(links), rows[1]), links["target"], links["similarity"], links["share"]
        )


def _runs(count: int, pause: Callable[[], None]) -> Iterator[slice]:
    for start in range(0, count, _A_RUN):
        yield slice(start, min(start + _A_RUN, count))
        pause()
