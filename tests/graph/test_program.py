import pickle

import numpy as np
import pytest
from differences import finite_differences
from scipy.interpolate import NdBSpline
from scipy.signal import dlsim

from knotwork.errors import DataError, SettingError
from knotwork.graph.axis import Axis
from knotwork.graph.operations import BINARY, UNARY, Arithmetic, Builder, Centroid, Gaussians, Graph, Spline, Trapezoids
from knotwork.graph.program import Columns, Program


def single(operation):
    count = len(operation.inputs)
    return Program(Graph(count, (operation,), tuple(range(count, count + operation.width))))


def check_derivatives(program, X):
    count = len(program.parameters)
    jacobian = program.run(X, columns=Columns(np.arange(count), np.arange(X.shape[1]))).jacobian
    point = np.concatenate([program.parameters, np.zeros(X.shape[1])])
    expected = finite_differences(lambda moved: program(X + moved[count:], moved[:count]), point)
    np.testing.assert_allclose(jacobian, expected, atol=2e-6, rtol=1e-6)


@pytest.mark.parametrize("degrees", [(0,), (5,), (1, 3), (3, 0), (2, 4, 1), (1, 2, 1, 3)])
def test_tensor_products_agree_with_scipy(degrees, rng):
    axes = tuple(Axis(np.r_[0, np.sort(rng.random(2)), 1], degree) for degree in degrees)
    weights, X = rng.normal(size=[axis.size for axis in axes]), rng.random((40, len(axes)))
    program = single(Spline(tuple(range(len(axes))), axes, weights))
    reference = NdBSpline(tuple(axis.padded for axis in axes), weights, degrees)
    np.testing.assert_allclose(program(X)[:, 0], reference(X), atol=1e-12)
    check_derivatives(program, X * 1.2 - 0.1)


@pytest.mark.parametrize("function", BINARY + UNARY)
def test_arithmetic_agrees_with_numpy(function, rng):
    X = rng.uniform(0.1 if function in ("sqrt", "log", "power") else -1.2, 1.2, (20, 1 + (function in BINARY)))
    program = single(Arithmetic(tuple(range(X.shape[1])), function))
    np.testing.assert_allclose(program(X)[:, 0], getattr(np, function)(*X.T))
    check_derivatives(program, X)


@pytest.mark.parametrize("normalised", [False, True])
def test_gaussians(normalised, rng):
    centres, widths, X = rng.normal(size=(4, 2)), rng.uniform(0.5, 2, (4, 2)), rng.normal(size=(20, 2))
    program = single(Gaussians((0, 1), centres, widths, normalised))
    expected = np.exp(-(((X[:, None] - centres) / widths) ** 2).sum(axis=2) / 2)
    np.testing.assert_allclose(program(X), expected / (expected.sum(axis=1, keepdims=True) if normalised else 1))
    np.testing.assert_allclose(program(X + 1e4).sum(axis=1), normalised)
    check_derivatives(program, X)


def test_trapezoids(rng):
    points, X = np.sort(rng.random((3, 4))), rng.random((50, 3))
    program = single(Trapezoids((0, 1, 2), points))
    expected = [np.interp(x, corners, [0, 1, 1, 0]) for x, corners in zip(X.T, points, strict=True)]
    np.testing.assert_allclose(program(X).T, expected)
    check_derivatives(program, X)


@pytest.mark.parametrize("implication", ["minimum", "product"])
@pytest.mark.parametrize("aggregation", ["maximum", "sum"])
def test_centroid_agrees_with_a_fine_grid(implication, aggregation, rng):
    points, strengths = np.sort(rng.random((5, 4))), rng.uniform(0.05, 0.95, (8, 5))
    check_derivatives(single(Centroid(tuple(range(5)), points, implication, aggregation, 7.0)), strengths)
    points[1], strengths[::2, 2] = points[0], 0
    program = single(Centroid(tuple(range(5)), points, implication, aggregation, 7.0))
    grid = np.linspace(0, 1, 40_001)
    sets = np.array([np.interp(grid, corners, [0, 1, 1, 0]) for corners in points])
    shapes = (np.minimum if implication == "minimum" else np.multiply)(strengths[:, :, None], sets)
    shape = shapes.max(axis=1) if aggregation == "maximum" else shapes.sum(axis=1)
    np.testing.assert_allclose(program(strengths)[:, 0], shape @ grid / shape.sum(axis=1), atol=1e-7)
    assert program(np.zeros((1, 5))) == 7.0


def linear_system(matrix):
    builder = Builder(3)
    return Program(builder.graph(builder.affine(builder.inputs, matrix, np.zeros(3))))


def test_simulation_agrees_with_scipy(rng):
    matrix, u = rng.normal(size=(3, 3)) * 0.4, rng.normal(size=(60, 1))
    _, y, z = dlsim((matrix[:2, :2], matrix[:2, 2:], matrix[2:, :2], matrix[2:, 2:], 1), u, x0=[1, 2])
    run = linear_system(matrix).run(u, np.array([1, 2]), keep_states=True)
    np.testing.assert_allclose(run.outputs, y)
    np.testing.assert_allclose(run.states, z)


def test_an_overflow_is_located():
    run = linear_system(np.eye(3) * 1e100).run(np.ones((9, 1)), np.ones(2))
    assert run.completed == 3


def test_sensitivities_with_shared_weights_chunks_and_restarts(rng):
    builder, axis, weights = Builder(3), Axis(np.linspace(-1, 1, 4), 3), rng.normal(size=6) * 0.3
    mixed = builder.affine(builder.inputs, rng.normal(size=(2, 3)) * 0.4, rng.normal(size=2) * 0.1)
    curves = [builder.add(Spline((slot,), (axis,), weights))[0] for slot in mixed]
    program = pickle.loads(pickle.dumps(Program(builder.graph([curves[0], 0, builder.total(curves)]))))
    u, start, count = rng.normal(size=(30, 1)), rng.normal(size=2), len(program.parameters)
    columns = Columns(np.arange(count), state=True)
    whole = program.run(u, start, columns=columns)
    point = np.r_[program.parameters, start]
    expected = finite_differences(lambda moved: program.run(u, moved[count:], parameters=moved[:count]).outputs, point)
    np.testing.assert_allclose(whole.jacobian, expected, atol=1e-7)
    head = program.run(u[:11], start, columns=columns)
    tail = program.run(u[11:], head.state, columns=columns, sensitivity=head.sensitivity)
    np.testing.assert_array_equal(tail.jacobian, whole.jacobian[11:])
    twice = program.run(np.r_[u, u], start, columns=columns, restarts=(np.array([30]), start[None]))
    np.testing.assert_array_equal(twice.jacobian[30:], whole.jacobian)
    rebuilt = Program(program.rebuild(program.graph, program.parameters + 0.1))
    np.testing.assert_array_equal(rebuilt.parameters, program.parameters + 0.1)


@pytest.mark.parametrize(("n_states", "n_outputs"), [(0, 9), (7, 1), (8, 1), (6, 5), (17, 3)])
def test_sensitivities_of_more_results_than_one_sweep_holds(n_states, n_outputs, rng):
    builder, axis = Builder(n_states + 2), Axis(np.linspace(-2, 2, 4), 3)
    mixes = builder.affine(builder.inputs, rng.normal(size=(2, n_states + 2)) * 0.3, np.zeros(2))
    curves = tuple(builder.add(Spline((slot,), (axis,), rng.normal(size=6)))[0] for slot in mixes)
    matrix = rng.normal(size=(n_states + n_outputs, n_states + 4)) * 0.15
    program = Program(builder.graph(builder.affine(builder.inputs + curves, matrix, np.zeros(len(matrix)))))
    u, start, count = rng.normal(size=(20, 2)), rng.normal(size=n_states), len(program.parameters)
    wanted = np.sort(rng.permutation(count)[: count // 2])
    point = np.r_[program.parameters, start]
    expected = finite_differences(lambda moved: program.run(u, moved[count:], parameters=moved[:count]).outputs, point)
    jacobian = program.run(u, start, columns=Columns(wanted, state=True)).jacobian
    np.testing.assert_allclose(jacobian, expected[..., np.r_[wanted, count : len(point)]], atol=1e-6)


def test_wrong_sizes_never_reach_a_kernel():
    with pytest.raises(SettingError, match="slot"):
        Graph(1, (Arithmetic((0, 1), "add"),), (1,))
    with pytest.raises(SettingError, match="weights"):
        Spline((0,), (Axis(np.array([0.0, 1.0]), 2),), np.zeros(2))
    with pytest.raises(DataError, match="inputs"):
        linear_system(np.eye(3))(np.zeros((4, 2)))
