"""The one scorer, for a whole batch: by the learned ranker, or by the paper's equation 9."""

from typing import NamedTuple

import numpy as np

from encoder.compiled import compiled, compiled_lean
from encoder.prefetch import prefetch
from engine.arrays import NO_ROW, Array
from engine.interest import fetch_ahead, pick_by_interest
from engine.live.leaders import UNREAD, fill
from engine.patents.index import PatentIndex
from engine.ranker.desk import FRESH_SEEDS, LINKS_OF_FRESH, LINKS_OF_OLDER, Desk, World
from engine.ranker.ranking import prepare, rank
from engine.ranker.seeds import Readers, begin_list, fuse_weights
from engine.ranker.signals import Ranker
from engine.showing import PICK, Rule


class Lists(NamedTuple):
    """Reader r gets `picks[r, :counts[r]]`. Rows are named by `table` and `text`."""

    picks: Array
    counts: Array
    personal: Array
    table: Array
    text: Array


def score(index: PatentIndex, readers: Readers, rule: Rule, size: int) -> Lists:
    """Each reader's best `size` patents."""
    count = len(readers.tokens)
    picks, counts = np.zeros((count, size), PICK), np.zeros(count, np.int64)
    lists = Lists(picks, counts, np.zeros(count, np.bool_), rule.table, rule.text)
    world, first, blend = index.world(rule), index.begin_lists(count), float(index.settings.blend)
    if index.ranker:
        trails = index.trails.numbers(readers.tokens)
        _by_ranker(world, index.ranker, index.desk, readers, trails, first, blend, lists)
    else:
        _by_interest(world, index.desk, index.interests, readers, first, blend, lists)
    return lists


@compiled_lean
def lay_out(
    world: World,
    ranker: Ranker,
    desk: Desk,
    readers: Readers,
    reader: int,
    trail: int,
    list_number: int,
    blend: float,
) -> int:
    """Put one reader's seeds and candidates on the desk. Returns how many seeds count."""
    count = begin_list(readers, reader, world.rule.table, list_number, desk.seen, desk.seeds)
    seeds = desk.seeds[:count]
    _fetch_ahead(world, seeds)
    fuse_weights(seeds, world.embeddings, blend, desk.recent_mean)
    entries = readers.bounds[reader + 1] - readers.bounds[reader]
    return prepare(world, ranker, desk, seeds, entries, trail, list_number)


@compiled_lean
def _by_ranker(
    world: World,
    ranker: Ranker,
    desk: Desk,
    readers: Readers,
    trails: Array,
    first: int,
    blend: float,
    lists: Lists,
) -> None:
    for reader, trail in enumerate(trails):
        number, picks = first + reader, lists.picks[reader]
        seeds = lay_out(world, ranker, desk, readers, reader, trail, number, blend)
        count = rank(world, ranker.network, desk, desk.seeds[:seeds], number, picks)
        _finish(world, number, lists, reader, count)


@compiled
def _by_interest(
    world: World,
    desk: Desk,
    interests: Array,
    readers: Readers,
    first: int,
    blend: float,
    lists: Lists,
) -> None:
    table = world.rule.table
    rows, totals = np.empty(0, np.uint32), np.empty(0, np.float32)
    for reader in range(len(lists.counts)):
        number, picks = first + reader, lists.picks[reader]
        seeds = desk.seeds[: begin_list(readers, reader, table, number, desk.seen, desk.seeds)]
        votes = fetch_ahead(world, seeds)
        if votes > len(rows):
            rows, totals = np.empty(2 * votes, np.uint32), np.empty(2 * votes, np.float32)
        fuse_weights(seeds, world.embeddings, blend, desk.recent_mean)
        count = pick_by_interest(
            world, seeds, interests, rows[:votes], totals[:votes], number, picks
        )
        _finish(world, number, lists, reader, count)


@compiled_lean
def _fetch_ahead(world: World, seeds: Array) -> None:
    ends, followers, closeness = world.successors
    for back, seed in enumerate(seeds):
        row = seed["row"]
        prefetch(world.embeddings, row, 1)
        prefetch(world.trails.visitors, row, 1)
        prefetch(world.levels, row, 1)
        links = LINKS_OF_FRESH if back < FRESH_SEEDS else LINKS_OF_OLDER
        prefetch(world.links, world.spans[row]["start"], links + 4)
        if back < FRESH_SEEDS and row < len(ends):
            prefetch(followers, ends[row], 24)
            prefetch(closeness, ends[row], 24)


@compiled_lean
def _finish(world: World, list_number: int, lists: Lists, reader: int, count: int) -> None:
    picks = lists.picks[reader]
    for pick in picks[:count]:
        lists.personal[reader] |= pick["because"] != NO_ROW
    if count < len(picks):
        # Patents that nobody reads are no trend: they only complete a list that has a subject.
        floor = -np.inf if lists.personal[reader] or len(world.rule.allowed) else UNREAD
        board = world.boards[0, : world.board_counts[0]]
        count = fill(world.rule, world.levels, board, list_number, picks, count, floor)
    lists.counts[reader] = count
