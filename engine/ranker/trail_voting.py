"""Votes through trails: for what similar readers opened, and for what came next to a seed."""

import numpy as np

from encoder.compiled import compiled_lean
from encoder.prefetch import prefetch
from engine.arrays import Array
from engine.live.trails import VISITORS
from engine.ranker.desk import (
    MOST_TRAILS,
    NEAR_AFTER,
    NEAR_BEFORE,
    NEAR_SEEDS,
    Desk,
    World,
)
from engine.ranker.signals import (
    TRAIL_COVER,
    TRAIL_MATCH,
    TRAIL_NEAR,
)
from engine.ranker.tallies import ZERO, keep_vote, tally_of

_BITS_SET = np.array([number.bit_count() for number in range(2**MOST_TRAILS)], np.uint8)
_NEARNESS = np.array([0.25, 0.5, 0, 1, 0.6, 0.4], np.float32)  # from two before to three after


@compiled_lean
def gather_trail_votes(
    world: World, desk: Desk, seeds: Array, own_trail: int, cast: int, free: int
) -> int:
    """`cast` and `free` are the first unused vote and tally. Returns the new `free`."""
    count = _nearest_trails(world, desk, seeds, own_trail)
    free = _follow_trails(world, desk, seeds, count, free)
    for seed in range(min(len(seeds), NEAR_SEEDS)):
        cast, free = _vote_around(world, desk, seed, own_trail, cast, free)
    if world.rule.min_readers > 1:
        _drop_lone_trails(desk.tallies[1:free], desk.says[: len(seeds)], world.rule.min_readers)
    return free


@compiled_lean
def is_witnessed(trails: int, say: np.void, min_readers: int) -> bool:
    """Whether enough of a candidate's trails hold a seed too, to make the pair a co-view."""
    return bool(_BITS_SET[trails & say["trails"]] >= min_readers)


@compiled_lean
def _nearest_trails(world: World, desk: Desk, seeds: Array, own_trail: int) -> int:
    """Put the trails most like the seeds into `desk.neighbours`, and say how many there are."""
    trails, met, neighbours = world.trails.trails, desk.sheets[0]["met"], desk.neighbours
    meetings = count = 0
    for seed in seeds:
        for number in world.trails.visitors[seed["row"], :VISITORS]:
            prefetch(trails, number, 1)
    for seed in seeds[:NEAR_SEEDS]:
        for number in world.trails.visitors[seed["row"], :VISITORS]:
            prefetch(world.trails.pool, trails[number]["start"] + trails[number]["length"] - 17, 32)
    for back, seed in enumerate(seeds):
        ring, say = world.trails.visitors[seed["row"]], desk.says[back]["trail"]
        visits = min(ring[VISITORS], VISITORS)
        for place in range(visits):
            met[meetings + place] = number = ring[place]
            trails[number]["seeds"] |= 1 << back
            trails[number]["match"] += say
        meetings += visits
    least = ZERO
    for number in met[:meetings]:  # A trail that is met again has been cleared.
        trail = trails[number]
        match, shared, length = trail["match"], trail["seeds"], np.float32(trail["length"])
        trail["seeds"] = trail["match"] = 0
        if match * match > least * length and number != own_trail and length > 1:
            likeness = match * match / length
            prefetch(world.trails.pool, trail["start"], 16)
            place = count = min(count + 1, len(neighbours))
            while place > 1 and likeness > neighbours[place - 2]["likeness"]:
                neighbours[place - 1] = neighbours[place - 2]
                place -= 1
            near = neighbours[place - 1]
            near["number"], near["seeds"] = number, shared
            near["match"], near["likeness"] = match, likeness
            least = neighbours[count - 1]["likeness"] if count == len(neighbours) else ZERO
    return count


@compiled_lean
def _follow_trails(world: World, desk: Desk, seeds: Array, count: int, free: int) -> int:
    for rank, near in enumerate(desk.neighbours[:count]):
        trail = world.trails.trails[near["number"]]
        rows = world.trails.pool[trail["start"] : trail["start"] + trail["length"]]
        shared = 0
        for back in range(len(seeds)):
            holds = (near["seeds"] >> back) & 1
            desk.says[back]["trails"] |= holds << rank
            shared += holds
        # If the reader is retracing this trail, each patent left on it is equally likely.
        near["cover"] = 10 * (shared / len(seeds)) ** 4 / (max(len(rows) - shared, 0) + 5)
        free = _vote_by_trail(desk.places, desk.tallies, rows, near, rank, free)
    return free


@compiled_lean
def _vote_by_trail(
    places: Array, tallies: Array, rows: Array, near: np.void, rank: int, free: int
) -> int:
    likeness, cover = near["likeness"], near["cover"]
    for step in range(len(rows)):
        number, free = tally_of(places, tallies, rows[step], free)
        tally = tallies[np.uint64(number)]
        tally["sums"][TRAIL_MATCH] += likeness
        tally["sums"][TRAIL_COVER] += cover
        tally["trails"] |= 1 << rank
    return free


@compiled_lean
def _vote_around(
    world: World, desk: Desk, seed: int, own_trail: int, cast: int, free: int
) -> tuple[int, int]:
    """For what others opened just after a seed, and less for what they opened just before."""
    places, tallies, votes, beside = (
        desk.places,
        desk.tallies,
        desk.votes[cast:],
        desk.sheets[0]["beside"],
    )
    row, count = desk.seeds[seed]["row"], 0
    ring = world.trails.visitors[row]
    visits = min(ring[VISITORS], VISITORS)
    for number in ring[:visits]:
        trail = world.trails.trails[number]
        rows = world.trails.pool[trail["start"] : trail["start"] + trail["length"]]
        anchor = _place_in(rows, row)
        if anchor >= 0 and number != own_trail:
            for place in range(
                max(anchor - NEAR_BEFORE, 0), min(anchor + NEAR_AFTER + 1, len(rows))
            ):
                beside[count], free = tally_of(places, tallies, rows[place], free)
                tallies[beside[count]]["witnesses"] += 1
                votes[count]["near"] = _NEARNESS[place - anchor + NEAR_BEFORE] / (visits + 2)
                count += 1
    lately = desk.says[seed]["lately"]
    for step in range(count):
        tally, near = tallies[beside[step]], votes[step]["near"]
        if tally["witnesses"] >= world.rule.min_readers:
            keep_vote(votes[step], cast + step, tally, seed, (ZERO, ZERO, ZERO, near))
            tally["sums"][TRAIL_NEAR] += lately * near
    for number in beside[:count]:
        tallies[number]["witnesses"] = 0
    return cast + count, free


@compiled_lean
def _place_in(rows: Array, row: int) -> int:
    """From the end, since a patent remembers its latest visitors. -1 if it is not there."""
    place = len(rows) - 1
    while place >= 0 and rows[np.uint64(place)] != row:
        place -= 1
    return place


@compiled_lean
def _drop_lone_trails(tallies: Array, says: Array, min_readers: int) -> None:
    """Trails count for a candidate only where `min_readers` of them share it with one seed."""
    for tally in tallies:
        trails = tally["trails"]
        seed = 0 if _BITS_SET[trails] >= min_readers else len(says)
        while seed < len(says) and not is_witnessed(trails, says[seed], min_readers):
            seed += 1
        witnessed = seed < len(says)
        tally["trails"] *= witnessed
        for channel in (TRAIL_MATCH, TRAIL_COVER):
            tally["sums"][channel] *= np.float32(witnessed)
