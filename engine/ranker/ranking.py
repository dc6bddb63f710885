"""The default model's list: candidates from every signal, in the order of the learned ranker."""

import numpy as np

from encoder.compiled import compiled_lean
from encoder.network import UNITS, Network
from engine.arrays import Array
from engine.ranker.candidates import add_popular, choose_voted, has_only_content
from engine.ranker.desk import CANDIDATES, Desk, World
from engine.ranker.features import describe_candidates, describe_reader, find_tastes
from engine.ranker.reasons import name_reasons
from engine.ranker.signals import (
    OF_ALL,
    OF_CANDIDATE,
    Ranker,
)
from engine.ranker.tallies import ZERO, clear
from engine.ranker.voting import gather_votes
from engine.showing import Rule, is_contender, offer

# Scores are logarithms of odds. They are ordered as whole numbers of small steps.
_STEPS, _MOST_STEPS = np.float32(2**12), 2**22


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
    find_tastes(world.embeddings, seeds, desk)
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
        pick["candidate"] = pick["because"]
    name_reasons(world, network, desk, seeds, picks[:count])
    clear(desk)
    return count


@compiled_lean
def run_network(network: Network, sheet: np.void) -> None:
    """Every loop has a constant length, so that the compiler can unroll and vectorise it."""
    features, scores, units = sheet["features"], sheet["scores"], sheet["units"]
    for unit in range(UNITS):
        weights, bias = network.hidden[unit], network.biases[unit]
        for feature in range(OF_CANDIDATE, OF_ALL):
            bias += weights[feature] * sheet["of_reader"][feature - OF_CANDIDATE]
        for place in range(CANDIDATES):
            total = bias
            for feature in range(OF_CANDIDATE):
                total += weights[feature] * features[feature, place]
            units[unit, place] = total
    for place in range(CANDIDATES):
        total = ZERO
        for feature in range(OF_CANDIDATE):
            total += network.linear[feature] * features[feature, place]
        for unit in range(UNITS):
            total += network.signs[unit] * max(units[unit, place], ZERO)
        scores[place] = total


@compiled_lean
def _pick_best(rule: Rule, sheet: np.void, list_number: int, picks: Array) -> int:
    """Offered in order, a pick moves no other, and the rest fail the quick test."""
    _order_by_score(sheet)
    count = 0
    for place in sheet["order"][: sheet["count"]]:
        score = np.float64(sheet["scores"][place])
        if is_contender(picks, count, score):
            # For now, `because` holds the candidate's place.
            count = offer(rule, list_number, picks, count, sheet["rows"][place], score, place)
    return count


@compiled_lean
def _order_by_score(sheet: np.void) -> None:
    """Best first, but for near ties. Counting needs no branch, so it is quicker than a sort."""
    keys, ranks = sheet["keys"], sheet["ranks"]
    for place in range(CANDIDATES):
        steps = np.int32(min(max(sheet["scores"][place] * _STEPS, -_MOST_STEPS), _MOST_STEPS))
        keys[place] = (steps if place < sheet["count"] else -2 * _MOST_STEPS) * CANDIDATES + place
    for place in range(CANDIDATES):
        rank = np.int32(0)
        for other in range(CANDIDATES):
            rank = np.int32(rank + (keys[other] > keys[place]))
        ranks[place] = rank
    for place in range(CANDIDATES):
        sheet["order"][ranks[place]] = place
