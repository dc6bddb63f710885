"""`because`: which of the reader's patents added most to a candidate's score."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from encoder.compiled import compiled_lean
from encoder.network import UNITS, Network
from engine.arrays import NO_ROW, Array
from engine.ranker.desk import CANDIDATES, CODE_BLOCK, SEED_LANES, Desk, World
from engine.ranker.features import unvoted
from engine.ranker.signals import (
    CHANNELS,
    CONTENT,
    CONTENT_LATELY,
    COVIEW,
    COVIEW_LATELY,
    FOLLOW_LAST,
    FOLLOW_LATELY,
    OF_SEEDS,
    TASTE,
    TASTE_LATELY,
    TRAIL_COVER,
    TRAIL_MATCH,
    TRAIL_NEAR,
)
from engine.ranker.trail_voting import is_witnessed

# Any two codes agree a little by chance, so a seed with no vote must raise the odds by a tenth.
_LEAST_BY_TASTE = np.float32(0.1)
_LEAST_SUM = np.float32(1e-9)


@compiled_lean
def name_reasons(world: World, network: Network, desk: Desk, seeds: Array, picks: Array) -> None:
    """For each pick, the seed whose votes and code, at what the score gains by them, add most."""
    sheet, says, min_readers = desk.sheets[0], desk.says[: len(seeds)], world.rule.min_readers
    _find_slopes(network, sheet)
    for pick in picks:
        place = pick["candidate"]
        tally = desk.tallies[sheet["candidates"][place]]
        _credit_votes(desk.votes, says, tally, sheet, place)
        if tally["trails"]:
            _credit_trails(desk.neighbours, says, tally, sheet, min_readers)
        _agree(world.embeddings[tally["row"]], desk.codes, sheet["agreements"])
        seed = _most_helpful_seed(says, sheet, place)
        pick["because"] = NO_ROW if seed < 0 else seeds[seed]["row"]


@compiled_lean
def _find_slopes(network: Network, sheet: np.void) -> None:
    """What a little more in each feature from the seeds would add to each candidate's score."""
    units, slopes = sheet["units"], sheet["slopes"]
    for feature in range(OF_SEEDS):
        for place in range(CANDIDATES):
            slope = network.linear[feature]
            for unit in range(UNITS):
                weight = network.signs[unit] * network.hidden[unit, feature]
                slope += weight * np.float32(units[unit, place] > 0)
            slopes[feature, place] = slope


@compiled_lean
def _credit_votes(votes: Array, says: Array, tally: np.void, sheet: np.void, place: int) -> None:
    worth, credits = sheet["worth"], sheet["credits"]
    for channel in range(CHANNELS):  # Its votes share all that it adds to the score.
        added = sheet["slopes"][channel, place] * (sheet["features"][channel, place] - unvoted())
        worth[channel] = added / max(tally["sums"][channel], _LEAST_SUM)
    credits[:] = 0
    number = tally["last_vote"]
    while number:
        vote = votes[number]
        number = vote["earlier"]
        credits[vote["seed"]] += _worth_of(vote, says[vote["seed"]], worth)


@compiled_lean
def _most_helpful_seed(says: Array, sheet: np.void, place: int) -> int:
    """-1 if none adds anything."""
    by_taste, by_lately = sheet["slopes"][TASTE, place], sheet["slopes"][TASTE_LATELY, place]
    best, most = -1, np.float32(0)
    for seed, say in enumerate(says):
        credit = sheet["credits"][seed]
        gain = (by_taste * say["taste"] + by_lately * say["lately"]) * sheet["agreements"][seed]
        total = (credit + gain) * np.float32((credit > 0) | (gain >= _LEAST_BY_TASTE))
        best, most = (seed, total) if total > most else (best, most)
    return best


@compiled_lean
def _agree(embedding: Array, codes: Array, agreements: Array) -> None:
    """One code's product with every seed's."""
    agreements[:] = 0
    last = len(embedding) - 1
    for block in range(len(codes)):
        own, first = codes[block], block * CODE_BLOCK
        for seed in range(SEED_LANES):
            total = np.float32(0)
            for step in range(CODE_BLOCK):
                total += np.float32(embedding[min(first + step, last)]) * own[step, seed]
            agreements[seed] += total


@compiled_lean
def _worth_of(vote: np.void, say: np.void, worth: Array) -> float:
    always = vote["views"] * worth[COVIEW] + vote["content"] * worth[CONTENT]
    lately = vote["views"] * worth[COVIEW_LATELY] + vote["content"] * worth[CONTENT_LATELY]
    lately += vote["follows"] * worth[FOLLOW_LATELY] + vote["near"] * worth[TRAIL_NEAR]
    last = vote["follows"] * worth[FOLLOW_LAST]
    return float(always * say["always"] + lately * say["lately"] + last * say["last"])


@compiled_lean
def _credit_trails(
    neighbours: Array, says: Array, tally: np.void, sheet: np.void, min_readers: int
) -> None:
    """Share the trails' votes among the seeds that drew them, naming no lone co-view."""
    worth, credits, trails = sheet["worth"], sheet["credits"], tally["trails"]
    for seed, say in enumerate(says):
        shared = np.int64(trails & say["trails"]) * is_witnessed(trails, say, min_readers)
        while shared:
            near = neighbours[trailing_zeros(shared)]
            gain = worth[TRAIL_MATCH] * near["likeness"] + worth[TRAIL_COVER] * near["cover"]
            credits[seed] += gain * say["trail"] / near["match"]
            shared &= shared - 1
