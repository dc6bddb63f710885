"""The default model's list: candidates from every signal, in the order of the learned ranker."""

import numpy as np

from encoder.compiled import compiled_lean
from encoder.network import UNITS, Network
from engine.arrays import NO_ROW, Array
from engine.ranker.candidates import add_popular, bracket, choose_voted, has_only_content
from engine.ranker.desk import CANDIDATES, Desk, World
from engine.ranker.features import describe_candidates, describe_reader, find_taste
from engine.ranker.reasons import most_helpful_seed
from engine.ranker.signals import (
    OF_ALL,
    OF_CANDIDATE,
    Ranker,
)
from engine.ranker.tallies import clear
from engine.ranker.voting import gather_votes
from engine.showing import Rule, offer

# Scores are logarithms of odds, and in practice lie well within this of each other.
_SPAN = np.float32(64)


@compiled_lean
def prepare(
    world: World,
    ranker: Ranker,
    desk: Desk,
    seeds: Array,
    entries: int,
    trail: int,
    list_number: int,
) -> int:
    """Put the candidates and their features on the desk. Returns how many seeds had a part."""
    gather_votes(world, ranker, desk, seeds, trail)
    choose_voted(world, ranker, desk, list_number)
    if desk.sheets[0]["count"] == 0:  # Nothing in the history helps, so treat it as a newcomer's.
        seeds, entries = seeds[:0], 0
        desk.recent_mean[:] = 0
    # A ranker taught by views would bury patents that nobody has read under the popular ones.
    if not has_only_content(desk):
        add_popular(world, desk, list_number)
    find_taste(world.embeddings, seeds, desk.says, desk.taste)
    describe_candidates(world, desk)
    describe_reader(world, desk.sheets[0], seeds, entries)
    return len(seeds)


@compiled_lean
def rank(
    world: World, network: Network, desk: Desk, seeds: Array, list_number: int, picks: Array
) -> int:
    """Pick from prepared candidates. A score is how likely the patent is, beside the first."""
    run_network(network, desk.sheets[0])
    count = _pick_best(world.rule, desk.sheets[0], list_number, picks)
    best = picks[0]["score"]
    for pick in picks[:count]:
        pick["score"] = np.exp(pick["score"] - best)
        pick["candidate"] = place = pick["because"]
        seed = most_helpful_seed(world, network, desk, seeds, place)
        pick["because"] = NO_ROW if seed < 0 else seeds[seed]["row"]
    clear(desk)
    return count


@compiled_lean
def run_network(network: Network, sheet: np.void) -> None:
    """Every loop has a constant length, so that the compiler can unroll and vectorise it."""
    features, scores, units = sheet["features"], sheet["scores"], sheet["units"]
    _weighted_sums(network.linear, np.float32(0), features, scores)
    for unit in range(UNITS):
        weights, bias, sign = network.hidden[unit], network.biases[unit], network.signs[unit]
        for feature in range(OF_CANDIDATE, OF_ALL):
            bias += weights[feature] * sheet["of_reader"][feature - OF_CANDIDATE]
        _weighted_sums(weights, bias, features, units[unit])
        for place in range(CANDIDATES):
            scores[place] += sign * max(units[unit, place], np.float32(0))


@compiled_lean
def _weighted_sums(weights: Array, bias: np.float32, features: Array, sums: Array) -> None:
    for place in range(CANDIDATES):
        total = bias
        for feature in range(OF_CANDIDATE):
            total += weights[feature] * features[feature, place]
        sums[place] = total


@compiled_lean
def _pick_best(rule: Rule, sheet: np.void, list_number: int, picks: Array) -> int:
    """Offer the likely winners first, and the others only if the list is still short."""
    scores, shifted = sheet["scores"][: sheet["count"]], sheet["totals"][: sheet["count"]]
    best = np.float32(-np.inf)
    for score in scores:
        best = max(best, score)
    for place in range(len(scores)):
        shifted[place] = scores[place] - best + 2 * _SPAN
    low = bracket(shifted, len(picks), _SPAN, 2 * _SPAN)[0]
    count = 0
    for is_likely in (True, False):
        for place in range(len(scores) if count < len(picks) else 0):
            if (shifted[place] >= low) == is_likely:
                # For now, `because` holds the candidate's place.
                row, score = sheet["rows"][place], np.float64(scores[place])
                count = offer(rule, list_number, picks, count, row, score, place)
    return count
