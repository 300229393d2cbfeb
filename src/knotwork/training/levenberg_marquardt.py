"""The one Levenberg-Marquardt loop.

A problem gives its cost, and on request the gradient g and the Gauss-Newton matrix H. A step solves
(H + damping * D) s = -g, where D is the largest diagonal of H seen so far, which frees the step from the parameters'
units. The damping follows the ratio of the fall in cost to the fall that the quadratic model promised. A trial whose
cost is not finite counts as a failure and shrinks the step.
"""

import enum
import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import lapack

from knotwork import effort
from knotwork.errors import SettingError, require_choice
from knotwork.values import Array, Frozen, clipped


class Training(Frozen, frozen=True):
    """Settings for the training of knots, centres, widths and other nonlinear parameters, for `training=`.

    Parameters
    ----------
    max_iterations : int, default 100
        The most steps of the final training. With 0 these parameters stay at their starting values.
    tolerance : float, default 1e-6
        The threshold of the stopping test.
    stop : {"relative", "absolute"}, default "relative"
        "relative" ends when a step lowers the cost by less than the share `tolerance`. "absolute" ends when the step,
        the change of the cost and the gradient are all small, and depends on the units of the data.
    method : {"levenberg_marquardt", "steepest_descent"}, default "levenberg_marquardt"
        The optimiser. Steepest descent is much slower, and serves for comparison.
    jacobian : {"kaufman", "golub_pereyra", "ruano", "joint"}, default "kaufman"
        The first three are forms of variable projection, which solves for the linear weights at every step. "joint"
        trains the linear weights together with the other parameters.
    damping : float, default 0.01
        The damping of the first Levenberg-Marquardt step.
    early_stopping : float, default 0.0
        A share of the rows to hold out. Training ends when their error stops falling.
    patience : int, default 6
        The number of steps for which the held-out error may fail to fall.

    Examples
    --------
    >>> import knotwork as kw
    >>> X, y = kw.datasets.ph()
    >>> model = kw.RBFRegressor(n_centres=4, training=kw.Training(max_iterations=20)).fit(X, y)
    >>> print(model.score(X, y) > 0.9)
    True
    """

    max_iterations: int = 100
    tolerance: float = 1e-6
    stop: Literal["relative", "absolute"] = "relative"
    method: Literal["levenberg_marquardt", "steepest_descent"] = "levenberg_marquardt"
    jacobian: Literal["kaufman", "golub_pereyra", "ruano", "joint"] = "kaufman"
    damping: float = 1e-2
    early_stopping: float = 0.0
    patience: int = 6

    def __post_init__(self) -> None:
        require_choice("stop", self.stop, ("relative", "absolute"))
        require_choice("method", self.method, ("levenberg_marquardt", "steepest_descent"))
        require_choice("jacobian", self.jacobian, ("kaufman", "golub_pereyra", "ruano", "joint"))
        if not (self.max_iterations >= 0 and self.tolerance >= 0 and self.damping > 0 and self.patience > 0):
            raise SettingError("max_iterations and tolerance cannot be negative; damping and patience must be positive")
        if not 0 <= self.early_stopping < 1:
            raise SettingError(f"early_stopping is a share of the rows below 1, not {self.early_stopping!r}")


class Stop(enum.StrEnum):
    CONVERGED = "converged"
    ITERATIONS = "reached max_iterations; raise it to go on"
    STALLED = "no step lowers the cost any further"
    HELD_OUT = "the error on held-out rows stopped falling"
    INTERRUPTED = "stopped by max_time or Ctrl-C"
    NOT_FINITE = "the cost or its gradient is not finite; try another start"


class Quadratic(NamedTuple):
    """Half the sum of squares r'r, its gradient J'r, and J'J."""

    cost: float
    gradient: Array
    matrix: Array

    @staticmethod
    def of(residuals: Array, jacobian: Array) -> "Quadratic":
        return Quadratic(float(residuals @ residuals) / 2, residuals @ jacobian, jacobian.T @ jacobian)


class Problem:
    """A least-squares problem. `linearise` is called only at the start and at the last point whose cost was asked."""

    def cost(self, parameters: Array) -> float:
        raise NotImplementedError

    def linearise(self, parameters: Array) -> Quadratic:
        raise NotImplementedError

    def repair(self, trial: Array, current: Array) -> Array:
        """The valid point nearest a trial, such as one with its knots in order."""
        return trial


class Outcome(NamedTuple):
    parameters: Array
    cost: float
    iterations: int
    reason: Stop
    damping: float
    """Pass it on as `Training(damping=...)` to resume."""


def minimise(
    problem: Problem,
    start: Array,
    settings: Training | None = None,
    *,
    bounds: tuple[Array, Array] | None = None,
    held_out: Callable[[Array], float] | None = None,
    patient: bool = True,
) -> Outcome:
    """Lower the problem's cost from `start`. With `held_out`, return the point where that error was lowest.

    It ends after two slow steps. Unless it is `patient`, one is enough if the damping did not hold that step back.
    """
    settings = settings or Training()
    point = np.array(start if bounds is None else clipped(start, *bounds), dtype=float)
    cost, damping, diagonal = problem.cost(point), settings.damping, np.zeros(len(point))
    best, best_error, best_iteration = (point, cost), held_out(point) if held_out else math.inf, 0
    reason, iteration, slow = Stop.ITERATIONS if len(point) else Stop.CONVERGED, 0, 0
    while reason is Stop.ITERATIONS and iteration < settings.max_iterations:
        if effort.exhausted():
            reason = Stop.INTERRUPTED
            break
        local = problem.linearise(point) if math.isfinite(cost) else None
        if local is None or not np.isfinite(local.gradient + local.matrix.diagonal()).all():
            reason = Stop.NOT_FINITE
            break
        diagonal = np.maximum(diagonal, local.matrix.diagonal())
        free = diagonal > 0
        if bounds is not None:
            free &= ~np.where(local.gradient > 0, point <= bounds[0], point >= bounds[1])
        trial, trial_cost, damping = _step(
            problem, point, Quadratic(cost, *local[1:]), diagonal, free, damping, settings, bounds
        )
        if trial is point:
            reason = Stop.STALLED if free.any() and damping > MOST_DAMPING else Stop.CONVERGED
            break
        iteration += 1
        if settings.stop == "absolute":
            converged = _absolute_tests(settings.tolerance, cost - trial_cost, trial_cost, point, trial, local.gradient)
        else:
            least = settings.tolerance * abs(trial_cost)
            slow = slow + 1 if cost - trial_cost <= least else 0
            converged = slow >= 2
            if slow == 1 and not patient:
                held_back = damping * float(diagonal @ (trial - point) ** 2) / _QUICKEST_FALL**2
                converged = not held_back > least
        point, cost = trial, trial_cost
        if converged:
            reason = Stop.CONVERGED
        if held_out and (error := held_out(point)) < best_error:
            best, best_error, best_iteration = (point, cost), error, iteration
        elif held_out and iteration - best_iteration >= settings.patience:
            reason = Stop.HELD_OUT
    return Outcome(*(best if held_out else (point, cost)), iteration, reason, min(damping, 1.0))


LEAST_DAMPING, MOST_DAMPING = 1e-15, 1e10
_QUICKEST_FALL = 0.2
"""Of the damping, from one step to the next."""


def _step(
    problem: Problem,
    point: Array,
    local: Quadratic,
    diagonal: Array,
    free: Array,
    damping: float,
    settings: Training,
    bounds: tuple[Array, Array] | None,
) -> tuple[Array, float, float]:
    """Raise the damping until a step lowers the cost. Returns `point` itself if none does."""
    moving = slice(None) if free.all() else free
    scale = 1 / np.sqrt(diagonal[moving])
    gradient, matrix = local.gradient[moving] * scale, local.matrix[moving][:, moving] * scale * scale[:, None]
    growth, is_steep = 3.0, gradient.any()
    while is_steep and damping <= MOST_DAMPING:
        if settings.method == "steepest_descent":
            direction = gradient * scale**-2
            step, failed = -direction * (direction @ gradient) / (direction @ matrix @ direction) / (1 + damping), 0
        else:
            damped = matrix.copy(order="F")
            damped.flat[:: len(scale) + 1] += damping
            _, step, failed = lapack.dposv(damped, -gradient, overwrite_a=True)
        promised = -(gradient @ step + step @ matrix @ step / 2)
        if not failed and math.isfinite(promised):
            if 0 <= promised <= 1e-15 * abs(local.cost):
                break
            trial = point.copy()
            trial[moving] += step * scale
            trial = problem.repair(trial if bounds is None else clipped(trial, *bounds), point)
            cost = problem.cost(trial)
            if -math.inf < cost < local.cost:
                ratio = min((local.cost - cost) / promised, 1.0) if promised > 0 else 1.0
                return trial, cost, max(damping * max(_QUICKEST_FALL, 1 - (2 * ratio - 1) ** 3), LEAST_DAMPING)
        damping, growth = damping * growth, growth * 2
    return point, local.cost, damping


def _absolute_tests(tolerance: float, fall: float, cost: float, old: Array, new: Array, gradient: Array) -> bool:
    return bool(
        np.linalg.norm(new - old) < math.sqrt(tolerance) * (1 + np.linalg.norm(new))
        and fall < tolerance * (1 + abs(cost))
        and np.linalg.norm(gradient) < math.cbrt(tolerance) * (1 + abs(cost))
    )
