"""A small import refreshes the lists that it bears on, and leaves the rest alone."""

import pytest

from store import readers
from streams import sweep
from tests.deployment import views
from tests.subjects import BATTERIES, LASERS, ROTORS, record


def stored(site):
    users = sorted(readers.scan_ids(site.store))
    return {user: site.shown(user) for user in users}


@pytest.mark.parametrize(
    "change",
    [
        [record("laser", "US9900001B2")],
        [{"patent": LASERS[0], "family": "one"}, {"patent": LASERS[1], "family": "one"}],
        [{"patent": ROTORS[0], "id": "own-name"}],
        [record("battery", "US9900002B2")],
    ],
)
def test_small_import_leaves_the_lists_that_a_whole_sweep_would(trained, change):
    trained.apply(views("by-id", "own-name") + views("early", "US9900002B2", private=True))
    sweep.sweep(trained.processor(), lambda _: True)
    before = stored(trained)
    trained.import_patents(*change)
    after = stored(trained)
    sweep.sweep(trained.processor(), lambda _: True)
    assert before != after == stored(trained)


def test_change_that_bears_on_few_lists_refreshes_few(trained):
    trained.apply(views("reader", "lone", BATTERIES[0]))
    position = trained.store.state().catalogue
    trained.import_patents({"patent": "lone", "family": "alone"})
    swept = sweep.sweep_changes(trained.processor(), position)
    assert 1 <= swept.refreshed < swept.checked / 2
