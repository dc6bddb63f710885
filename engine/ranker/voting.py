"""The votes of a reader's seeds: through the model's links and successors, then on trails."""

import numpy as np

from encoder.compiled import compiled_lean
from engine.arrays import Array
from engine.live.trails import VISITORS
from engine.patents.links import by_content
from engine.ranker.desk import (
    FRESH_SEEDS,
    LINKS_OF_FRESH,
    LINKS_OF_OLDER,
    SUCCESSORS_OF_FRESH,
    Desk,
    World,
)
from engine.ranker.signals import (
    CONTENT,
    CONTENT_LATELY,
    COVIEW,
    COVIEW_LATELY,
    FOLLOW_LAST,
    FOLLOW_LATELY,
    TRAIL_MATCH,
    Ranker,
)
from engine.ranker.tallies import ZERO, keep_vote, tally_of
from engine.ranker.trail_voting import gather_trail_votes

# Past this many seeds, more of them do not make a taste stronger.
_SETTLED = 8


@compiled_lean
def gather_votes(world: World, ranker: Ranker, desk: Desk, seeds: Array, own_trail: int) -> None:
    """Fill `desk.tallies`, from 1 on."""
    _set_says(world.trails.visitors, ranker.fade, seeds, desk.says)
    cast, free = _follow_links(world, desk, seeds)
    if ranker.used[TRAIL_MATCH]:
        free = gather_trail_votes(world, desk, seeds, own_trail, cast, free)
    desk.sheets[0]["free"] = free


@compiled_lean
def _set_says(visitors: Array, fade: float, seeds: Array, says: Array) -> None:
    lately = on_trails = 1.0
    in_taste = 1 / np.sqrt(min(max(len(seeds), 1), _SETTLED))
    for back, seed in enumerate(seeds):
        say, visits = says[back], min(max(visitors[seed["row"], VISITORS], 1), VISITORS)
        say["always"], say["lately"] = max(seed["weight"], ZERO), seed["strength"] * lately
        say["last"] = seed["strength"] * (back == 0 or fade == 1)
        # A patent that many trails hold says less about which of them is like this reader.
        say["trail"] = seed["strength"] * on_trails / np.sqrt(visits)
        say["taste"], say["trails"] = say["always"] * in_taste, 0
        lately *= fade
        in_taste *= 1 - (1 - fade) / 4
        on_trails *= 1 - (1 - fade) / 6


@compiled_lean
def _follow_links(world: World, desk: Desk, seeds: Array) -> tuple[int, int]:
    places, tallies, votes = desk.places, desk.tallies, desk.votes
    ends, followers, closeness = world.successors
    free = cast = 1
    for back, seed in enumerate(seeds):
        row, say, span = seed["row"], desk.says[back], world.spans[seed["row"]]
        links = world.links[span["start"] : span["end"]]
        links = links[: LINKS_OF_FRESH if back < FRESH_SEEDS else LINKS_OF_OLDER]
        free = _vote_by_links(places, tallies, votes[cast:], cast, links, say, back, free)
        cast += len(links)
        if back < FRESH_SEEDS and row + 1 < len(ends):
            own = slice(ends[row], min(ends[row + 1], ends[row] + SUCCESSORS_OF_FRESH))
            free = _vote_by_sequence(
                places, tallies, votes[cast:], cast, followers[own], closeness[own], say, back, free
            )
            cast += own.stop - own.start
    return cast, free


@compiled_lean
def _vote_by_links(
    places: Array,
    tallies: Array,
    votes: Array,
    cast: int,
    links: Array,
    say: np.void,
    seed: int,
    free: int,
) -> int:
    always, lately = say["always"], say["lately"]
    for step in range(len(links)):
        link = links[step]
        content = by_content(link)
        views = link["similarity"] - content
        number, free = tally_of(places, tallies, link["target"], free)
        tally = tallies[np.uint64(number)]
        keep_vote(votes[step], cast + step, tally, seed, (views, content, ZERO, ZERO))
        tally["sums"][COVIEW] += always * views
        tally["sums"][COVIEW_LATELY] += lately * views
        tally["sums"][CONTENT] += always * content
        tally["sums"][CONTENT_LATELY] += lately * content
    return free


@compiled_lean
def _vote_by_sequence(
    places: Array,
    tallies: Array,
    votes: Array,
    cast: int,
    rows: Array,
    closeness: Array,
    say: np.void,
    seed: int,
    free: int,
) -> int:
    lately, last = say["lately"], say["last"]
    for step in range(len(rows)):
        follows = closeness[step]
        number, free = tally_of(places, tallies, rows[step], free)
        tally = tallies[np.uint64(number)]
        keep_vote(votes[step], cast + step, tally, seed, (ZERO, ZERO, follows, ZERO))
        tally["sums"][FOLLOW_LATELY] += lately * follows
        tally["sums"][FOLLOW_LAST] += last * follows
    return free
