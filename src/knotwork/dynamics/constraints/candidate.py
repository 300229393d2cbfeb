"""Train a candidate under constraints on its steady states, with its own loss and priors."""

import numpy as np

from knotwork.dynamics.analysis.equilibrium import EquilibriumSolver
from knotwork.dynamics.analysis.initial_state import typical_of
from knotwork.dynamics.constraints.steady_state import SteadyConstraints, enforced, target_penalty
from knotwork.dynamics.estimate.pem import EXACT, Candidate, trained_at
from knotwork.dynamics.scaling import Scaling
from knotwork.dynamics.structures.delayed import with_delays
from knotwork.dynamics.structures.predictor import without_gains


def standardised(constraints: SteadyConstraints, scaling: Scaling) -> SteadyConstraints:
    targets = [
        each._replace(
            u=(each.u - scaling.input_centres) / scaling.input_scales,
            value=(each.value - scaling.output_centres[each.output]) / scaling.output_scales[each.output],
        )
        for each in constraints.targets
    ]
    ranges = (constraints.ranges - scaling.input_centres) / scaling.input_scales
    scales = constraints.input_scales / scaling.input_scales, constraints.output_scales / scaling.output_scales
    return SteadyConstraints(targets, constraints.signs, ranges, *scales)


def solver_of(candidate: Candidate) -> EquilibriumSolver:
    """Under a constant input, no dead time matters."""
    reads = [(source, 0) for source, _ in candidate.taps]
    form = with_delays(without_gains(candidate.form), candidate.data.u.shape[1], reads)
    return EquilibriumSolver(form, typical_of(candidate.trajectory), candidate.form.n_trainable)


def constrained(candidate: Candidate, constraints: SteadyConstraints) -> Candidate | None:
    """The likeliest parameters that meet the constraints, if any are found. Both are in the same units."""
    if not candidate.is_finite:
        return None
    data, solver = candidate.data, solver_of(candidate)
    if constraints.are_met(solver):
        return candidate
    weight = (
        len(data) / float(np.mean(np.maximum(candidate.errors / candidate.scales, EXACT) ** 2)) / candidate.redundancy
    )
    # The known steady states are evidence too: they can call for a bend that the record does not show.
    known = target_penalty(constraints, solver, weight)
    loss = candidate.loss(known)
    loss.penalties = [each for each in loss.penalties if each not in known]
    solver.take(candidate.form.entries)
    parameters = enforced(loss, constraints, solver, weight)
    return None if parameters is None else trained_at(candidate, loss, parameters)
