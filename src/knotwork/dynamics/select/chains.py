"""The first steps of the climb, for one output: no effect, a process model, then the named structures.

A step is taken only if it raises the penalised likelihood by more than chance. The residual tests say which steps are
worth trying, and when to stop.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from knotwork import effort
from knotwork.dynamics.estimate.data import FEW_MOVES
from knotwork.dynamics.estimate.noise_order import with_best_noise, with_best_trend
from knotwork.dynamics.estimate.pem import CHANCE, STAGE, advantage, estimate, price
from knotwork.dynamics.select import named, process
from knotwork.dynamics.select.process import Diagram, chain_of
from knotwork.dynamics.select.residual_tests import Findings, findings_of
from knotwork.dynamics.structures.blocks import NAMES
from knotwork.dynamics.structures.curve import Curve

CURVED = tuple(NAMES)[2:]
_FAR_FROM_WHITE = 1.5
_COLOURED = 1.1
"""The free-run error over the prediction error."""


@dataclass
class ChainSearch:
    first_lags: tuple[int, ...]
    budget: float
    """The work after which no further step is tried."""
    closed_loop: bool = False
    """A controller would not be at work on an output that no input moves."""
    spent: float = 0.0
    best_of: dict[str, Diagram] = field(default_factory=dict)
    """The best chain found of each structure."""

    @property
    def is_over(self) -> bool:
        return self.spent > self.budget or effort.exhausted()

    def trained(self, start: Diagram, steps: int = 3 * STAGE) -> Diagram:
        found = estimate(replace(start, work=0.0), steps, 1e-3 * (start.redundancy > _FAR_FROM_WHITE))
        self.spent += found.work
        return found

    def _reward(self, old: Diagram, new: Diagram) -> None:
        """A named structure whose errors still fall fast earns more work: half the budget again for halving them."""
        if not new.form.is_linear and new.is_finite and old.is_finite:
            fall = max(old.deviations[0] / new.deviations[0], old.error / new.error, 1.0)
            self.spent -= self.budget * np.log2(fall) / 2

    def findings(self, candidate: Diagram) -> Findings:
        return findings_of(candidate, self.first_lags)

    def better(self, best: Diagram, starts: Iterable[Diagram], margin: float = CHANCE) -> Diagram:
        """The most promising start after a short training, if it then beats `best`.

        No step may bring in a slow pole and a zero that all but cancel. Such a pair follows a drift better than the
        noise model can, and spoils the gain.
        """

        def lead(trial: Diagram) -> float:
            return -np.inf if _creeps(trial) and not _creeps(best) else _advantage(trial, best)

        trials = [self.trained(start, STAGE) for start in starts if not effort.exhausted()]
        leader = max(trials, key=lead, default=None)
        if leader is None or lead(leader) < margin - 2 * CHANCE:
            return best
        leader = self.trained(leader)
        self._reward(best, leader)
        return leader if lead(leader) > margin else best

    def pruned(self, best: Diagram) -> Diagram:
        """Without whatever is not better by more than chance."""
        while best.is_finite and not effort.exhausted():
            for start in process.smaller_chains(best):
                if self.closed_loop and not start.form.paths:
                    continue
                if (smaller := self.better(best, [start], -CHANCE)) is not best:
                    best = smaller
                    break
            else:
                break
        return best

    def with_dynamics(self, best: Diagram) -> Diagram:
        """Grow the linear blocks in which the residual tests find something, for as long as that pays."""
        settled: set[int] = set()
        while not self.is_over:
            chain, figures = chain_of(best), self.findings(best).dynamics[0]
            needs = [*(figures[path.input] for path in chain.paths), *[figures.max(initial=0)] * bool(chain.second)]
            places = [
                at for at in np.argsort(needs, kind="stable")[::-1].tolist() if needs[at] > 1 and at not in settled
            ]
            if not places:
                break
            blocks = process.larger_blocks(chain.linear_blocks[places[0]], best.data.longest)
            larger = self.better(best, (process.with_block(best, places[0], block) for block in blocks))
            settled |= {places[0]} if larger is best else set()
            best = larger
        return best

    def linear(self, starts: Sequence[Diagram]) -> Diagram:
        """The process model from the first start, unless one that integrates is clearly better or needs fewer poles."""
        first = self.better(self.trained(starts[0]), [starts[0].with_trend()])
        best = self._process_model(with_best_noise(first))
        for start in () if best.is_exact.all() else starts[1:]:
            self.spent = 0.0
            other = with_best_noise(self.trained(start))
            if other.error > 1 and other.error * other.deviations[0] > 3 * best.error * best.deviations[0]:
                continue  # It explains nothing of the output, and is far behind.
            other = self._process_model(other)
            margin = -CHANCE if _poles(other) < _poles(best) else price(best.data) + CHANCE
            best = other if advantage(other, best) > margin and not _creeps(other) else best
        best = best if self.closed_loop or best.redundancy > _FAR_FROM_WHITE else process.without_idle_paths(best)
        self.best_of[best.form.kind] = best
        return best

    def _process_model(self, start: Diagram) -> Diagram:
        best = start
        for source in [path.input for path in best.form.paths if not path.linear.integrators]:
            fresh = process.rescanned(best, source, self.first_lags[source])
            if _is_elsewhere(fresh, best) and fresh.error < 2 * best.error:
                best = self.better(best, [fresh], 0.0)
        if best.error > _COLOURED * best.deviations[0] and not best.form.integrating.any():
            # The output error also follows any drift, so its model must leave white errors, or far smaller ones.
            plain = self._by_output_error(start if start.error < best.error / 2 else best)
            rival = self.better(best, [with_best_noise(plain.with_noise(1))], 3 * CHANCE)
            is_clear = rival.is_white or _COLOURED * rival.deviations[0] < best.deviations[0]
            best = rival if is_clear else best
        best = self.with_dynamics(best)
        # While the errors are far from white, even an input that matters can seem not to.
        if len(best.form.paths) > 1 or best.redundancy < _FAR_FROM_WHITE:
            best = self.pruned(best)
        for place, path in enumerate(chain_of(best).paths):
            if path.linear.order == 1 or (path.linear.order == 2 and not self.is_over):
                larger = process.with_block(best, place, process.with_lag(path.linear))
                best = self.better(best, [larger])
        first, best = best, self.with_dynamics(best)
        if len(best.form.paths) == 1 and not (self.is_over or best.form.integrating.any()):
            found, order = self.findings(best), chain_of(best).paths[0].linear.order
            if found.dynamics.max() > 1 or (found.worst > 1 and order > 2) or best.redundancy > _FAR_FROM_WHITE:
                larger_ones = (each.with_noise(best.noise_order) for each in process.from_subspace(best, 0))
                best = self.better(best, larger_ones)
        best = with_best_trend(best)
        if best is not first or best.redundancy > 1 or any(block.order > 1 for block in best.form.linear_blocks):
            best = self.pruned(with_best_noise(best))
        plain = best.with_noise(0) if best.is_exact.all() else best
        return plain if plain.is_exact.all() else best

    def _by_output_error(self, start: Diagram) -> Diagram:
        """Grow the linear blocks without a noise model, for as long as each round halves the free-run error.

        Where the disturbance is small, a noise model predicts the output better than a wrong lag does, and hides the
        way to the right ones.
        """
        best, is_first = self.trained(process.levelled(start.with_noise(0)), 2 * STAGE), True
        while not (self.is_over or best.redundancy == 1):
            before = best.error
            for place, block in enumerate(chain_of(best).linear_blocks):
                blocks = [process.with_lag(block)] if is_first else process.larger_blocks(block, best.data.longest)
                starts = [process.with_block(best, place, each) for each in blocks]
                if len(block.lags) and block.time_scale > best.data.longest / 20 and is_first:
                    starts.append(process.levelled(process.with_integrator(best, place)))
                guess = process.with_second_order(best, place) if is_first else None
                best = self.better(best, [*starts, guess] if guess else starts)
            if best.error > before / 2:
                break
            is_first = False
        return best

    def with_shapes(self, best: Diagram) -> Diagram:
        """Refine the knots while the fit gains, or else try each curve as one cubic.

        The evidence already keeps a curve from following noise, so its weights pay only what they gain by chance.
        """
        first = best
        while not self.is_over:
            finer = self.trained(best.with_curves(Curve.finer))
            if (best.misfit - finer.misfit) / finer.redundancy < CHANCE + max(finer.freedom - best.freedom, 0):
                break
            self._reward(best, finer)
            best = finer
        cubic = self.trained(best.with_curves(Curve.cubic)) if best is first else best
        return cubic if (cubic.misfit - best.misfit) / best.redundancy < best.freedom - cubic.freedom else best

    def _starts(self, kind: str, base: Diagram, found: Findings) -> Iterator[Diagram]:
        """`base` is linear, but for the paths of inputs whose effect is even."""
        data, sources = base.data, [path.input for path in base.form.paths]
        suspects = [at for at in sources if found.input_curves[0, at] > 1] or sources
        curved = [at for at in suspects if data.level_counts[at] > 2]
        if not sources:
            return
        if kind == "hammerstein" and curved:
            yield named.with_input_curves(base, curved)
        if data.moves[sources].sum() <= FEW_MOVES:
            return
        if kind == "hammerstein":
            yield named.with_backlash(base, max(sources, key=lambda at: found.input_curves[0, at]))
        elif kind == "wiener":
            yield named.with_output_curve(base)
        elif kind == "feedback":
            yield from named.with_feedback(base)
        elif kind == "wiener_hammerstein":
            yield from named.split_around_curve(base)
        elif kind == "hammerstein_wiener" and curved:
            if before := self.best_of.get("hammerstein"):
                yield named.with_output_curve(before)
            after = self.best_of.get("wiener") or named.with_output_curve(base)
            yield named.with_input_curves(after, curved)

    def curved(self, linear: Diagram, kinds: Iterable[str]) -> None:
        """Fit each named structure, and refine those that may win."""
        base, found, kinds = linear, self.findings(linear), list(kinds)
        self.spent = 0.0
        for source, first in enumerate(self.first_lags):
            is_missing = found.input_curves[0, source] > 1 and source not in (path.input for path in base.form.paths)
            if (is_missing or linear.error**2 > 0.5) and base.data.level_counts[source] > 2:
                base = self.better(base, [process.rescanned(base, source, first, is_even=True)])
        if base is not linear:
            self._keep(base)
        for kind in kinds:
            if effort.exhausted():
                break
            effort.report(f"trying a {NAMES[kind]}")
            starts = list(self._starts(kind, base, found))
            if len(starts) > 3:
                starts = sorted((self.trained(each, 5) for each in starts), key=lambda each: each.misfit)[:2]
            trials = [self.trained(each, 2 * STAGE) for each in starts]
            if kind == "feedback" and len(trials) > 1:
                # Friction is a step, which shows its worth only on fine knots.
                trials = [
                    self.trained(each.with_curves(Curve.finer), STAGE) if each.redundancy > _FAR_FROM_WHITE else each
                    for each in trials
                ]
            if trials:
                self._keep(max(trials, key=lambda each: advantage(each, linear)))
        for kind in self._contenders(kinds, linear):
            self._keep(self.refined(self.best_of[kind]), replaces=True)

    def refined(self, best: Diagram) -> Diagram:
        """Curves and linear blocks in turn, since the faults of each hide those of the other."""
        while True:
            shaped = self.with_shapes(with_best_noise(best))
            best = self.with_dynamics(shaped)
            if best is shaped or self.is_over:
                return self.pruned(with_best_trend(best))

    def _contenders(self, kinds: list[str], linear: Diagram) -> list[str]:
        """The structures for which finer knots or another lag could still make up the difference."""
        gains = {kind: linear.misfit - self.best_of[kind].misfit for kind in kinds if kind in self.best_of}
        near = [kind for kind, gain in gains.items() if gain >= 0.6 * max(gains.values()) or len(gains) == 1]
        return sorted(near, key=lambda kind: -gains[kind])

    def _keep(self, candidate: Diagram, replaces: bool = False) -> None:
        old = self.best_of.get(candidate.form.kind)
        if candidate.is_finite and (old is None or replaces or advantage(candidate, old) > 0):
            self.best_of[candidate.form.kind] = candidate

    def leader(self, kinds: Iterable[str] = NAMES) -> Diagram | None:
        """The simplest chain that no later one beats by more than chance."""
        best = None
        for kind in NAMES:
            found = self.best_of.get(kind) if kind in kinds else None
            if found and (best is None or _displaces(found, best)):
                best = found
        return best


def _displaces(later: Diagram, simpler: Diagram) -> bool:
    """Effective counts of parameters scatter, so a further curve must also fit better or save a pole."""
    gains = later.misfit < simpler.misfit - CHANCE or _poles(later) < _poles(simpler)
    return gains and advantage(later, simpler) > CHANCE * (1 + (simpler.form.kind in CURVED))


def _creeps(candidate: Diagram) -> bool:
    return any(process.creeps(block, candidate.data) for block in candidate.form.linear_blocks)


def _is_elsewhere(one: Diagram, other: Diagram) -> bool:
    """Whether two first-order models differ by more than training would soon make up."""
    for new, old in zip(one.form.linear_blocks, other.form.linear_blocks, strict=True):
        is_near = (
            abs(new.lags[0] - old.lags[0]) < 1 and abs(new.dead_time[0] - old.dead_time[0]) < 1 + old.time_scale / 2
        )
        if not is_near:
            return True
    return False


def _advantage(one: Diagram, other: Diagram) -> float:
    """As `advantage`, with what is known of plants beforehand.

    A further path also pays for the dead times that were tried before its own. Most plants have a second lag, and
    leaving it out biases the gain, so that need only beat chance.
    """
    if len(one.form.paths) != len(other.form.paths):
        tried = [np.log1p([lag for _, lag in each.taps]).sum() for each in (one, other)]
        return advantage(one, other) - tried[0] + tried[1]
    orders = [[block.order for block in each.form.linear_blocks] for each in (one, other)]
    if len(orders[0]) == len(orders[1]) and {(1, 2), (2, 1)} & set(zip(*orders, strict=True)):
        gained = np.clip(one.freedom - other.freedom, -1, 1)
        return advantage(replace(one, freedom=one.freedom - gained), other)
    return advantage(one, other)


def _poles(candidate: Diagram) -> int:
    return sum(block.order for block in candidate.form.linear_blocks)
