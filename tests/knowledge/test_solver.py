import numpy as np
import piqp
import pytest

from knotwork.errors import KnowledgeError
from knotwork.graph.axis import Axis
from knotwork.knowledge.linear import Constraints
from knotwork.knowledge.shapes import Sign, continued, envelopes
from knotwork.models.spline import SplineNetwork, Submodel
from knotwork.training.weights import WeightSolver


def interior_point(matrix, moment, constraints):
    solver = piqp.DenseSolver()
    solver.settings.eps_abs, solver.settings.eps_rel = 1e-11, 0
    arrays = (matrix, -moment, *constraints[:4])
    solver.setup(*map(np.asfortranarray, arrays), np.full(len(constraints.above), np.inf))
    return solver.solve() == piqp.PIQP_SOLVED, solver.result.x


@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_an_interior_point_solver(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(3, 15)
    design, equal, above = (rng.normal(size=(count, size)) for count in (40, seed % 3, 2 * size))
    above = np.vstack([above, above[:2], above[0] + above[1]])
    constraints = Constraints(equal, rng.normal(size=len(equal)), above, rng.normal(-0.7, 1, len(above)))
    matrix, moment = design.T @ design, 5 * rng.normal(size=40) @ design
    solved, expected = interior_point(matrix, moment, constraints)
    if solved:
        np.testing.assert_allclose(WeightSolver(matrix, moment, None, constraints).weights, expected, atol=1e-5)
    else:
        with pytest.raises(KnowledgeError):
            WeightSolver(matrix, moment, None, constraints)


def test_an_envelope_is_the_same_as_all_its_rows(rng):
    axis = Axis(np.linspace(0, 1, 4), 2)
    terms = (Submodel.blank((0, 1), (axis, axis)), Submodel.blank((2, 0), (axis, Axis(np.array([0, 0.4, 1]), 3))))
    sign = Sign(0, 1, 1)
    (envelope,) = envelopes(continued(SplineNetwork(3, terms), [sign]), sign)
    free, moment, rows = Constraints.none(50), rng.normal(size=50), envelope.listed()
    lazy = WeightSolver(np.eye(50), moment, None, free._replace(envelopes=(envelope,))).weights
    solved, expected = interior_point(np.eye(50), moment, free._replace(above=rows, at_least=np.zeros(len(rows))))
    assert solved
    np.testing.assert_allclose(lazy, expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_terms_on_the_same_inputs_are_bounded_together(seed):
    """On different knots, degrees and ranges, the least coefficient is a bound on the slope, and a close one."""
    rng, line = np.random.default_rng(seed), Axis(np.array([0.0, 1.0]), 1, "hold")
    knots = [np.r_[-rng.random() * (seed % 2), np.sort(rng.random(count)), 1] for count in (2, 9)]
    knots.append(np.linspace(-1, 1, 400))
    axes = [Axis(each, int(degree), "hold") for each, degree in zip(knots, (*rng.integers(4, size=2), 3), strict=True)]
    network = SplineNetwork(2, tuple(Submodel.blank((0, 1), (line, axis)) for axis in axes))
    curves = [rng.normal(size=axis.size) for axis in axes[:2]] + [np.zeros(axes[2].size)]
    weights = np.concatenate([np.r_[0 * curve, curve] for curve in curves])
    (envelope,) = envelopes(network, Sign(0, 1, 1))
    x = np.r_[np.linspace(-2, 2, 20_001), *(axis.knots + step for axis in axes for step in (-1e-9, 1e-9))]
    least = (network.design(np.c_[np.full(len(x), 0.5), x], {0: 1}) @ weights).min()
    assert least - 0.1 < (envelope.listed() @ weights).min() <= least + 1e-12


@pytest.mark.parametrize("sets", [[(0,), (0,)], [(0,), (0, 1), (1, 0), (2, 0)], [(0, 1, 2), (0, 2), (3, 0), (0,)]])
def test_the_worst_pick_is_the_least_of_the_listed_rows(sets, rng):
    axes = (Axis(np.linspace(0, 1, 2 + count % 3), 1 + count % 2, "hold") for count in range(20))
    network = SplineNetwork(4, tuple(Submodel.blank(inputs, [next(axes) for _ in inputs]) for inputs in sets))
    (envelope,), weights = envelopes(network, Sign(0, 1, 1)), rng.normal(size=len(network.linear))
    places = np.arange(envelope.counts[0])[::-2]
    picks, margins = envelope.worst(weights, places)
    np.testing.assert_allclose(margins, (envelope.listed() @ weights).reshape(envelope.counts[0], -1).min(1)[places])
    np.testing.assert_allclose(margins, envelope.rows(picks) @ weights)


def test_ties_are_broken_by_the_roughness_in_any_unit():
    design, steps = np.eye(4)[[0, 3]], np.diff(np.eye(4), axis=0)
    for unit in (1e-9, 1.0, 1e9):
        solver = WeightSolver(
            design.T @ design * unit, [1.0, 4.0] @ design * unit, steps.T @ steps, Constraints.none(4)
        )
        np.testing.assert_allclose(solver.weights, [1, 2, 3, 4], rtol=1e-8)


def test_equalities_on_weights_that_cannot_move_do_no_harm(rng):
    origin, basis, rows = rng.normal(size=8), np.eye(8)[:, :4], rng.normal(size=(4, 8))
    rows[[0, 2], :4] = 0
    constraints = Constraints.none(8)._replace(equal=rows, equal_to=rows @ origin + 1e-16)
    step = WeightSolver(np.eye(4), np.ones(4), None, constraints, basis, origin).weights
    np.testing.assert_allclose(step, 1 - np.linalg.pinv(rows[:, :4]) @ rows[:, :4].sum(axis=1), atol=1e-10)
