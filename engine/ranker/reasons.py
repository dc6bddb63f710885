"""`because`: which of the reader's patents added most to a candidate's score."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from encoder.compiled import compiled_lean
from encoder.network import UNITS, Network
from engine.arrays import Array
from engine.ranker.desk import Desk, World
from engine.ranker.features import FEW_VOTES, PER_BYTE_PRODUCT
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
    TRAIL_COVER,
    TRAIL_MATCH,
    TRAIL_NEAR,
)
from engine.ranker.trail_voting import is_witnessed

# Any two codes agree a little by chance, so a seed with no vote must raise the odds by a tenth.
_LEAST_BY_TASTE = np.float32(0.1)


@compiled_lean
def most_helpful_seed(world: World, network: Network, desk: Desk, seeds: Array, place: int) -> int:
    """The seed whose votes and code, each at what the score gains by it, add most; or -1."""
    sheet = desk.sheets[0]
    tally, credits = desk.tallies[sheet["candidates"][place]], sheet["credits"]
    _find_worth(network, sheet, tally, place)
    credits[:] = 0
    number = tally["last_vote"]
    while number:
        vote = desk.votes[number]
        number = vote["earlier"]
        credits[vote["seed"]] += _worth_of(vote, desk.says[vote["seed"]], sheet["worth"])
    if tally["trails"]:
        _credit_trails(desk, tally, len(seeds), world.rule.min_readers)
    code, worth = world.embeddings[tally["row"]], sheet["worth"][TASTE] * PER_BYTE_PRODUCT
    best, most = -1, np.float32(-np.inf)
    for back, seed in enumerate(seeds):
        agreement = _product(world.embeddings[seed["row"]], code, len(desk.taste))
        gain = worth * desk.says[back]["taste"] * agreement
        total = credits[back] + gain
        is_best = ((credits[back] > 0) | (gain >= _LEAST_BY_TASTE)) & (total > most)
        best, most = (back, total) if is_best else (best, most)
    return best


@compiled_lean
def _product(one: Array, other: Array, size: int) -> np.float32:
    total = np.int32(0)
    for step in range(np.uint64(size)):
        total = np.int32(total + np.int32(one[step]) * np.int32(other[step]))
    return np.float32(total)


@compiled_lean
def _find_worth(network: Network, sheet: np.void, tally: np.void, place: int) -> None:
    """What a little more in each rising feature would add to one candidate's score."""
    worth = sheet["worth"]
    for channel in range(OF_SEEDS):
        worth[channel] = network.linear[channel]
    for unit in range(UNITS):
        sign, weights = (
            network.signs[unit] * (sheet["units"][unit, place] > 0),
            network.hidden[unit],
        )
        for channel in range(OF_SEEDS):
            worth[channel] += sign * weights[channel]
    for channel in range(CHANNELS):
        worth[channel] /= tally["sums"][channel] + FEW_VOTES


@compiled_lean
def _worth_of(vote: np.void, say: np.void, worth: Array) -> float:
    always = vote["views"] * worth[COVIEW] + vote["content"] * worth[CONTENT]
    lately = vote["views"] * worth[COVIEW_LATELY] + vote["content"] * worth[CONTENT_LATELY]
    lately += vote["follows"] * worth[FOLLOW_LATELY] + vote["near"] * worth[TRAIL_NEAR]
    last = vote["follows"] * worth[FOLLOW_LAST]
    return float(always * say["always"] + lately * say["lately"] + last * say["last"])


@compiled_lean
def _credit_trails(desk: Desk, tally: np.void, seeds: int, min_readers: int) -> None:
    """Share the trails' votes among the seeds that drew them, naming no lone co-view."""
    worth, credits, trails = desk.sheets[0]["worth"], desk.sheets[0]["credits"], tally["trails"]
    for seed, say in enumerate(desk.says[:seeds]):
        shared = np.int64(trails & say["trails"]) * is_witnessed(trails, say, min_readers)
        while shared:
            near = desk.neighbours[trailing_zeros(shared)]
            gain = worth[TRAIL_MATCH] * near["likeness"] + worth[TRAIL_COVER] * near["cover"]
            credits[seed] += gain * say["trail"] / near["match"]
            shared &= shared - 1
