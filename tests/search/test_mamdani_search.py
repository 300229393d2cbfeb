"""The searches' own inference and derivatives against the graph's, and the steps that they take."""

import numpy as np
import pytest

import knotwork as kw
from knotwork.models.mamdani import FuzzyRule, RuleNetwork
from knotwork.search.mamdani.boxes import AveragedBreakpoints, Tuner, averaged, network_of, uncovered
from knotwork.search.mamdani.growth import Steps
from knotwork.search.mamdani.species import RuleLists, points_of
from knotwork.search.task import Task
from knotwork.training.breakpoints import GraphBreakpoints, TuningRows, covered
from knotwork.training.samples import Samples

LIKE = RuleNetwork(3, (), np.zeros((1, 4)), (FuzzyRule((), 0),), 0.0, "centre_of_sums", "product", "product")


def random_rules(rng):
    """Six rules with open and closed sets, of which the first always fires."""
    X = rng.random((80, 3))
    task = Task.of(Samples(X, np.sin(4 * X[:, 0]) + X[:, 1], rng.uniform(0.5, 1.5, 80)))
    tuner = Tuner(LIKE, TuningRows(task.samples))
    return points_of(RuleLists(tuner, task, 6, True).random(rng)), tuner, task


def test_the_average_and_its_derivatives_equal_the_graphs(rng):
    for _ in range(10):
        points, tuner, task = random_rules(rng)
        network, X = network_of(points, LIKE), task.samples.X
        np.testing.assert_allclose(averaged(points, X)[0], network.predict(X), atol=1e-12)
        assert (uncovered(points[1:], X) == ~covered(network_of(points[1:], LIKE), X)).all()
        direct, lowered = AveragedBreakpoints(points, LIKE, tuner.rows), GraphBreakpoints(network, tuner.rows)
        moved = rng.uniform(0, 0.01, len(direct.start))
        for ours, theirs in zip(direct.linearise(moved), lowered.linearise(moved), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-9)


def test_a_stalled_growth_tries_the_splits_of_other_rules(rng):
    splits = list(Steps(*random_rules(rng)).more_rules(3))
    assert [len(split) for split in splits] == [7] * 3
    assert len({split.tobytes() for split in splits}) == 3


@pytest.mark.parametrize(("other", "n_files"), [({}, 1), ({"training": kw.Training(damping=1.0)}, 2)])
def test_a_checkpoint_is_resumed_only_under_its_own_settings(other, n_files, rng, tmp_path):
    X = rng.random((40, 2))
    search = kw.Memetic(population=2, generations=1, clones=2, infections=1, checkpoint=str(tmp_path))
    for settings in ({}, other):
        kw.MamdaniRegressor(n_rules=2, search=search, n_jobs=1, **settings).fit(X, X[:, 0] ** 2)
    assert len(list(tmp_path.iterdir())) == n_files
