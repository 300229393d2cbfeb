"""The best linear weights, from the normal equations, under constraints.

Equalities are removed by one null-space step. In the coordinates where the cost is a plain distance, inequalities ask
for the nearest point of a polyhedron, and only those found to fail are handed over, round by round. The ones that
bind then join the equalities, so they hold to rounding.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from knotwork import effort
from knotwork.errors import KnowledgeError
from knotwork.knowledge.linear import Constraints, Label
from knotwork.models.network import Matrix
from knotwork.training.nearest import Nearest
from knotwork.training.samples import dense
from knotwork.values import Array

TIE_BREAK = 1e-10
"""The weight of the roughness beside the data. It settles only what the data leave open."""
ROUNDS, ROUND_ROWS, SURVEY = 2_000, 100, 4
QUICK, GRACE = 200, 6
"""A solve goes on past the time limit if it has no more free directions than this, and else for this many rounds."""
NEGLIGIBLE = 1e-11
"""A constraint is met if it fails by no more than this share of the largest weight."""


def settle(matrix: Array, roughness: Array | None) -> Array:
    """The matrix made definite: a trace of the roughness, at the data's own scale, and then of its own diagonal.

    This is free of units if the rows of the family's roughness are all in the target's unit.
    """
    settled = matrix.copy()
    if roughness is not None and (rough := roughness.diagonal() > 0).any():
        level = (matrix.diagonal()[rough] / roughness.diagonal()[rough]).mean()
        settled += TIE_BREAK * level * roughness
    diagonal = settled.diagonal()
    settled.flat[:: len(settled) + 1] = np.where(diagonal > 0, diagonal * (1 + 1e-13 + 1e-15 * len(settled)), 1.0)
    return settled


class WeightSolver:
    """Minimises x' matrix x / 2 - x' moment under the constraints, and keeps the factorisation for further solves.

    The constraints speak of `origin + basis @ x`, or with no basis, of x itself. `weights` is the best x, and `rows`
    are the constraints that hold as equalities there. With `spare` directions of x that can mend any inequality, a
    large solve ends soon after the time is up, on weights that meet the constraints but are not the best.
    """

    def __init__(
        self,
        matrix: Array,
        moment: Array,
        roughness: Array | None,
        constraints: Constraints,
        basis: Matrix | None = None,
        origin: Array | float = 0.0,
        spare: Matrix | None = None,
    ) -> None:
        self._matrix, self._moment = settle(matrix, roughness), moment
        self._basis, self._origin, self._constraints = basis, origin, constraints
        self._scale = 1 / np.sqrt(self._matrix.diagonal())
        self._binding: list[Label] = []
        self._factor: Array
        self._hold(constraints.equal, constraints.equal_to)
        self._unbound = self._null, self._factor
        if len(constraints.above) or constraints.envelopes:
            self._keep_inequalities(spare)

    @property
    def n_free(self) -> int:
        return len(self._factor)

    def solve(self, right_side: Array) -> Array:
        """The matrix's inverse, within the directions that the constraints leave free, times a vector or matrix."""
        if not (self.n_free and right_side.size):
            return np.zeros(right_side.shape)
        if self._null is None:
            return lapack.dpotrs(self._factor, right_side)[0]
        return self._null @ lapack.dpotrs(self._factor, self._null.T @ right_side)[0]

    def corrected(self, x: Array, remainder: Array) -> Array:
        """x after a step for what remains of the moment, unless that would break an inequality."""
        moved = x + self.solve(remainder)
        weights = self._whole(moved)
        return x if self._constraints.unmet(weights, 0.1 * NEGLIGIBLE * np.abs(weights).max()) else moved

    def root(self) -> Array:
        """F for which F F' is the matrix's inverse within the directions that the equalities leave free."""
        null, factor = self._unbound
        inverse = lapack.dtrtri(factor)[0] if len(factor) else factor
        return inverse if null is None else null @ inverse

    def restore(self, drift: Array) -> Array:
        """The smallest change of the weights that undoes a drift of `rows @ w`."""
        return -self._inverse @ drift

    def violation(self, constraints: Constraints) -> Array:
        """How far the solution is from meeting `rows`, as they stand in the constraints of a slightly moved network.

        Where knots of two terms coincide, moving one changes the number of rows, and those rows count as met.
        """
        own, weights = self._constraints, self._whole(self.weights)
        missed = np.zeros(len(self.rows))
        if len(constraints.equal) == len(own.equal):
            missed[: len(own.equal)] = constraints.equal @ weights - constraints.equal_to
        if self._binding and constraints.layout == own.layout:
            rows, limits = constraints.labelled(self._binding)
            missed[len(own.equal) :] = rows @ weights - limits
        return missed

    def _whole(self, x: Array) -> Array:
        return x if self._basis is None else self._origin + self._basis @ x

    def _reduced(self, rows: Array) -> tuple[Array, Array]:
        """Rows that speak of x, and the lengths they would have if nothing in them cancelled."""
        if self._basis is None:
            reduced, lengths = rows, np.linalg.norm(rows * self._scale, axis=1)
        else:
            # If only a row's rounding errors lay within the basis, they would be scaled up into a constraint.
            sizes = np.abs(rows)
            rows = np.where(sizes > 1e-14 * sizes.max(axis=1, keepdims=True), rows, 0.0)
            reduced = dense(sparse.csr_array(rows) @ self._basis) if rows.size > 20_000 else rows @ self._basis
            lengths = np.abs(rows) @ self._sizes
        return reduced, np.where(lengths > 0, lengths, 1.0)

    @functools.cached_property
    def _sizes(self) -> Array:
        assert self._basis is not None
        return np.sqrt(self._basis**2 @ self._scale**2)

    def _hold(self, rows: Array, sides: Array) -> None:
        """Solve with these rows as equalities."""
        self.rows, self._null, self._inverse = rows, None, np.zeros((len(self._scale), 0))
        matrix = self._matrix
        if len(rows):
            reduced, lengths = self._reduced(rows)
            left, singular, right = linalg.svd(
                reduced * self._scale / lengths[:, None], len(rows) < len(matrix), lapack_driver="gesvd"
            )
            rank, right = int((singular > 1e-12 * max(singular[0], 1.0)).sum()), right * self._scale
            self._inverse = (right[:rank].T / singular[:rank]) @ (left[:, :rank].T / lengths)
            self._null = right[rank:].T
            matrix = right[rank:] @ matrix @ right[rank:].T
        self._factor, failed = lapack.dpotrf(matrix) if len(matrix) else (matrix, 0)
        if failed:
            raise np.linalg.LinAlgError("the normal equations are not positive definite")
        if not len(rows):
            self.weights = self.solve(self._moment)
            return
        x = self.restore(rows @ self._whole(np.zeros(len(self._scale))) - sides)
        x = x + self.solve(self._moment - self._matrix @ x)
        self.weights = x + self.restore(rows @ self._whole(x) - sides)
        weights = self._whole(self.weights)
        allowed = NEGLIGIBLE * np.abs(rows).sum(axis=1) * max(np.abs(weights).max(), np.abs(self._origin).max())
        if (np.abs(rows @ weights - sides) > np.minimum(allowed, 1e-7 * np.abs(sides).max() or np.inf)).any():
            raise KnowledgeError("this structure cannot meet the exact values and slopes")

    def _keep_inequalities(self, spare: Matrix | None) -> None:
        constraints, start = self._constraints, self._whole(self.weights)
        tolerance = 0.01 * NEGLIGIBLE * max(np.abs(start).max(), np.abs(constraints.at_least).max(initial=0))
        if not (fresh := constraints.unmet(start, tolerance)):
            return
        root, nearest = self.root(), Nearest(self.n_free)
        spare = spare if self.n_free > QUICK else None
        for number, x in enumerate(self._rounds(nearest, root, fresh, tolerance)):
            if spare is not None and number >= GRACE and effort.exhausted():
                # Few directions take few rounds: the way so far, the way back to the origin, and the spare ones.
                few, spare = self._root_within(np.c_[x - self.weights, self.weights, dense(spare)]), None
                *_, x = self._rounds(Nearest(few.shape[1]), few, fresh, tolerance)
                if not constraints.unmet(self._whole(x), 1000 * tolerance):
                    self.weights = x
                    return
        self._binding = nearest.binding
        rows, limits = constraints.labelled(self._binding)
        self._hold(np.vstack([constraints.equal, rows]), np.r_[constraints.equal_to, limits])
        if constraints.unmet(self._whole(self.weights), 1000 * tolerance):
            raise KnowledgeError("this structure cannot keep the shapes and bounds")

    def _root_within(self, directions: Array) -> Array:
        """Like `root`, for the span of some directions once they are made to keep the equalities."""
        if len(self.rows):
            directions = directions + self.restore(self._reduced(self.rows)[0] @ directions)
        scaled = directions / self._scale[:, None]
        lengths = np.linalg.norm(scaled, axis=0)
        frame = linalg.orth(scaled / np.where(lengths > 0, lengths, 1.0), 1e-9) * self._scale[:, None]
        return frame @ linalg.inv(linalg.cholesky(frame.T @ self._matrix @ frame))

    def _rounds(self, nearest: Nearest, root: Array, fresh: list[Label], tolerance: float) -> Iterator[Array]:
        """x after each round, moving from `weights` along the columns of `root`. `fresh` are what fail at first."""
        constraints, start = self._constraints, self._whole(self.weights)
        checked: set[Label] = set()
        for number in range(ROUNDS):
            # Neighbours fail together and are mended together, so a round takes an even sample of them.
            stride = math.ceil(len(fresh) / ROUND_ROWS)
            labels = fresh[number % stride :: stride]
            rows, limits = constraints.labelled(labels)
            reduced, uncancelled = self._reduced(rows)
            normals = reduced @ root
            lengths = np.linalg.norm(normals, axis=1)
            # What the equalities have fixed cannot be moved. If it fails by more than rounding, the last check says so.
            lengths[lengths <= 1e-12 * uncancelled] = np.inf
            if not nearest.meet(
                labels, normals / lengths[:, None], (limits - rows @ start) / lengths, tolerance / 2 / lengths
            ):
                nearest.blocked.update(labels)
            x = self.weights + root @ nearest.point
            yield x
            weights, known = self._whole(x), nearest.blocked.union(nearest.binding)
            # A place that holds seldom fails next, so all are looked at only now and then, and before the end.
            for near in (fresh, None) if number % SURVEY else (None,):
                if fresh := [label for label in constraints.unmet(weights, tolerance, near) if label not in known]:
                    break
            if not fresh and checked != set(nearest.binding):  # Rows that blocked others may have been let go since.
                checked, nearest.blocked = set(nearest.binding), set()
                fresh = [label for label in constraints.unmet(weights, 200 * tolerance) if label not in checked]
            if not fresh:
                return
