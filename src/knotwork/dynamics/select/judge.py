"""The rule that chooses among candidates.

While the residual tests pass, the model is adequate and the penalised likelihood judges. Where no candidate passes
them, every structure is wrong in some way, and free runs on held-out blocks judge.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from knotwork.dynamics.estimate.data import FEW_MOVES
from knotwork.dynamics.estimate.pem import CHANCE, STAGE, Candidate, advantage, estimate
from knotwork.dynamics.select.residual_tests import Findings, findings_of
from knotwork.dynamics.select.setup import Setup
from knotwork.dynamics.select.validation import simplest_near_best
from knotwork.dynamics.structures.blocks import BlockDiagram

_FAR_BEHIND = 2.0
"""No drift explains free-run errors that are so many times the least, on the training and held-out rows together."""
_SMALL_DISTURBANCE, _LARGE_DISTURBANCE = 1.2, 3.0
"""The free-run error over the prediction error."""


def _mean_error(candidate: Candidate) -> float:
    return math.sqrt(candidate.error * candidate.held_error)


@dataclass
class Judge:
    setup: Setup

    def findings(self, candidate: Candidate) -> Findings:
        return findings_of(candidate, self.setup.first_lags)

    def is_adequate(self, candidate: Candidate) -> bool:
        """Whether its prediction errors are white, and hold nothing that the inputs could explain."""
        return candidate.is_white and self.findings(candidate).worst < 1

    def is_settled(self, candidate: Candidate) -> bool:
        """Whether no later step is worth trying."""
        return self.is_adequate(candidate) and (candidate.form.is_linear or self._is_quiet(candidate))

    def _is_quiet(self, candidate: Candidate) -> bool:
        """Behind a strong noise model the likelihood sees little of slow errors, which may be the model's own.

        The tests cover few of the ways in which several signals can interact, so there any colour is suspect.
        """
        most = _LARGE_DISTURBANCE if candidate.data.ranges.shape[1] == 2 else _SMALL_DISTURBANCE
        return (
            bool(((candidate.detrended_errors < most * candidate.deviations) | candidate.is_exact).all())
            or self.setup.plan.closed_loop
        )

    def choice(self, candidates: Sequence[Candidate]) -> Candidate:
        if len(candidates) == 1:
            return candidates[0]
        likeliest = functools.reduce(lambda best, each: each if advantage(each, best) > CHANCE else best, candidates)
        if self.setup.plan.closed_loop or not likeliest.data.held.any():
            return likeliest
        if self._is_quiet(likeliest) and self.is_adequate(likeliest):
            return likeliest
        # Curves that do not help the free run have only fitted the noise model's view of it.
        most = _FAR_BEHIND * min(map(_mean_error, candidates))
        worst = max(candidates[0].error, 1.0)
        useful = [each for each in candidates if each.error <= candidates[0].error and _mean_error(each) <= most]
        candidates = [each for each in candidates if each in useful or (each.form.is_linear and each.error <= worst)]
        # The subspace model is regularised, so it is safer than a process model whose dynamics the tests reject.
        if self.findings(candidates[0]).dynamics.max(initial=0) > 1:
            candidates = sorted(candidates, key=lambda each: not each.is_subspace)
        return simplest_near_best(candidates)

    @property
    def is_bump_test(self) -> bool:
        """A few moves have no repeats, so neither held-out blocks nor a flexible model can be trusted on them."""
        return bool(self.setup.search.moves.max() <= FEW_MOVES)

    def both_ways(self, candidate: Candidate) -> list[Candidate]:
        """With a noise model, and without: whitening harms the run of a wrong structure.

        The output error is biased in a closed loop, and behind an integrator it is mostly summed disturbance.
        """
        whitened = estimate(candidate if candidate.noise_order else candidate.with_noise(2), 2 * STAGE, 0.003)
        if self.setup.plan.closed_loop or candidate.form.integrating.any():
            return [whitened]
        if isinstance(candidate.form, BlockDiagram) and self.is_adequate(whitened):
            return [whitened]
        return [whitened, estimate(whitened.with_noise(0), 2 * STAGE, 0.003) if candidate.noise_order else candidate]
