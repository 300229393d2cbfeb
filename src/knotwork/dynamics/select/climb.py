"""The climb from the simplest model: no effect, a process model, a named structure, state space and NARX."""

import math
from dataclasses import dataclass, field

import numpy as np

from knotwork import effort
from knotwork.dynamics.estimate.data import Dataset
from knotwork.dynamics.estimate.pem import CHANCE, STAGE, Candidate, advantage, estimate, joined
from knotwork.dynamics.estimate.subspace import arx_start, subspace_model
from knotwork.dynamics.select import named, narx_terms, one_step, process, state_space
from knotwork.dynamics.select.chains import CURVED, ChainSearch
from knotwork.dynamics.select.judge import Judge
from knotwork.dynamics.select.narx_map import MapDesigner
from knotwork.dynamics.select.nonlinear import MIDDLE_ROWS, lag_sets, search_nonlinear
from knotwork.dynamics.select.process import Diagram
from knotwork.dynamics.select.scheduled import scheduled_model
from knotwork.dynamics.select.stability import BoundednessTest, continuations
from knotwork.dynamics.select.state_space import Model
from knotwork.dynamics.select.validation import PRICE, moved, on_rows, rank, simplest_near_best
from knotwork.dynamics.structures.blocks import BlockDiagram
from knotwork.dynamics.structures.form import Lag
from knotwork.dynamics.structures.narx import Narx
from knotwork.dynamics.structures.predictor import Predictor, without_gains
from knotwork.dynamics.structures.state_space import StateSpace
from knotwork.errors import SimulationError

_ORDERS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16)


@dataclass
class Climb(Judge):
    designer: MapDesigner | None = None
    """Gives the NARX map, where the user has chosen its family."""
    candidates: list[Candidate] = field(default_factory=list)
    """Those that the user's settings allow, simplest first and all on the same rows."""
    others: list[Candidate] = field(default_factory=list)
    """Further fits, for the record."""
    diverged: list[Candidate] = field(default_factory=list)
    boundedness: BoundednessTest | None = None
    """The test that the general nonlinear candidates have passed."""

    def run(self) -> None:
        plan, data = self.setup.plan, self.setup.search
        if not self.setup.records.inputs:
            return self._predictors(one_step.linear_predictor(data.holding_out(), (), plan.lags))
        linear, curved = self._chains()
        if plan.form == "scheduled":
            self.candidates, self.others = [scheduled_model(self.setup, linear)], [*self.others, linear]
            return None
        best = self.choice([linear, *curved])
        is_open = plan.form in ("auto", "linear") and not plan.fixes_size
        self.candidates = [linear, *curved] if is_open else curved or [linear]
        if not is_open and plan.form not in ("auto", "linear", "narx", "state_space"):
            if plan.form != "no_effect" and not (self.is_adequate(self.candidates[0]) or self.is_bump_test):
                self.candidates = self.both_ways(moved(self.candidates[0], data.holding_out()))
            return None
        reads = self._reads(best)
        if plan.form != "state_space" and not (plan.n_states or plan.n_curves):
            first = [
                (source, delay if plan.delays else max(self.setup.first_lags[source], delay - 1))
                for source, delay in reads
            ]
            unstable = one_step.unstable_model(data, first, plan.lags)
            if unstable and (plan.lags or advantage(unstable, best) > CHANCE):
                return self._predictors(estimate(moved(unstable, data.holding_out())))
        if is_open and (self.is_bump_test or effort.exhausted()):
            return None
        if is_open and self.is_settled(best):
            return self._with_weak_inputs(best)
        return self._general(linear, best, reads, is_open)

    def _with_weak_inputs(self, chains: Diagram) -> None:
        """Inputs that are each too weak to keep can matter together. The subspace model shrinks them and drops none."""
        left_out = len(self.setup.first_lags) * len(chains.form.chains) - len(chains.form.paths)
        if left_out < 2 or not chains.form.paths or self.setup.plan.closed_loop or chains.form.integrating.any():
            return
        data = self.setup.search.holding_out()
        if shrunk := subspace_model(data, list(enumerate(self.setup.first_lags)), 6 + 2 * data.y.shape[1]):
            self.others.append(shrunk)
            plain = estimate(moved(chains, data), STAGE)
            if shrunk.block_error < (1 - PRICE) * plain.block_error and simplest_near_best([plain, shrunk]) is shrunk:
                self.others, self.candidates = [*self.others, *self.candidates], [shrunk]

    def _chains(self) -> tuple[Diagram, list[Diagram]]:
        """The process model, and the best named structure if the plan or the residual tests call for one."""
        setup, plan = self.setup, self.setup.plan
        kinds = (
            CURVED if plan.form == "auto" and not plan.fixes_size else [each for each in CURVED if each == plan.form]
        )
        budget = plan.budget(len(setup.full), 2) / 4 / len(setup.guesses)

        def search_of(output: int) -> ChainSearch:
            search = ChainSearch(setup.first_lags, budget, plan.closed_loop and len(setup.guesses) == 1)
            data = setup.search.of_output(output)
            sets = [{}] if plan.form == "no_effect" else setup.guesses[output]
            effort.report("fitting a process model")
            linear = search.linear([process.first_order_start(data, guesses, setup.first_lags) for guesses in sets])
            # The richer noise model can pass for a curve, and then hides it from the tests.
            if kinds and (plan.form in CURVED or linear.noise_order > 1 or search.findings(linear).nonlinear > 1):
                search.curved(linear, kinds)
            return search

        searches = effort.parallel_map(search_of, range(len(setup.guesses)), plan.n_jobs)
        plain = [each for search in searches if (each := search.leader(("no_effect", "linear")))]
        curved = [search.leader(kinds) if plan.form in CURVED else search.leader() for search in searches]
        if len(searches) == 1:
            self.others += [each for each in searches[0].best_of.values() if each not in (plain[0], curved[0])]
        linear = joined(setup.search, plain)
        if all(one is other or one is None for one, other in zip(curved, plain, strict=True)):
            return linear, []
        return linear, [joined(setup.search, [one or other for one, other in zip(curved, plain, strict=True)])]

    def widened(self, candidate: Candidate) -> list[Candidate]:
        """The candidate with a flat curve of each input, where the settings allow it. Knowledge may need one."""
        plan, form = self.setup.plan, candidate.form
        if plan.form in ("no_effect", "process", "linear") or plan.n_curves:
            return []
        if isinstance(form, StateSpace):
            return [state_space.with_input_curves(candidate)]
        if isinstance(form, Narx) and form.slopes is not None:
            return [narx_terms.with_input_curves(candidate)]
        if isinstance(form, BlockDiagram) and plan.form == "auto" and any(not path.curve for path in form.paths):
            return [named.with_input_curves(candidate, range(len(self.setup.first_lags)))]
        return []

    def _reads(self, chains: Diagram) -> list[Lag]:
        """The inputs and delays for the general forms. A dead time that a wrong structure gave is taken short."""
        found, is_adequate, reads = self.findings(chains), self.is_adequate(chains), []
        for source, first in enumerate(self.setup.first_lags):
            times = [float(path.linear.dead_time[0]) for path in chains.form.paths if path.input == source]
            time = min(times, default=0.0)
            delay = math.ceil(time - 0.1) if is_adequate else int(time) - 1 if time >= 3 else 0
            acts = times or max(found.dynamics[:, source].max(), found.input_curves[:, source].max()) > 1
            if acts or source not in self.setup.plan.doubtful:
                reads.append((source, first if self.setup.plan.delays else max(delay, first)))
        return reads or list(enumerate(self.setup.first_lags))

    def _predictors(self, linear: Candidate[Predictor]) -> None:
        self.candidates = [linear]
        if self.setup.plan.form != "linear":
            plant = without_gains(linear.form)
            assert isinstance(plant, Narx)
            sets = lag_sets(self.setup, len(linear.reads), plant.memory)
            starts = (narx_terms.predicting(arx_start(linear.data, linear.reads, lags)) for lags in sets)
            if self.designer:
                maps = (self.designer.fit(self.setup, linear.data, list(linear.reads), lags, True) for lags in sets[:2])
                self.others, self.candidates = [*self.others, linear], [min(maps, key=rank)]
                return
            best = min((narx_terms.grown(estimate(each), 3) for each in starts), key=rank)
            bounded = best if self.setup.records.inputs else self._bounded_series(best)
            self.candidates += [bounded] if bounded and not bounded.form.is_linear else []

    def _bounded_series(self, candidate: Candidate) -> Candidate | None:
        test = BoundednessTest(candidate.having(without_gains(self.candidates[0].form)))
        state = candidate.trajectory[len(candidate.data) // 2]
        for form in (each.form for each in continuations(candidate.having(without_gains(candidate.form)))):
            if test.stays_near(form, state):
                return candidate.having(candidate.form.replace(plant=form))
        return None

    def _general(self, chains: Diagram, blocks: Diagram, reads: list[Lag], is_open: bool) -> None:
        plan, data = self.setup.plan, self.setup.search.holding_out(not self.is_bump_test)
        self.others += [] if is_open else self.candidates
        simple = [moved(each, data) for each in self.candidates * is_open]
        self.candidates = [way for each in simple for way in self.both_ways(each)]
        effort.report("fitting linear state-space models")
        if is_open:
            reads = self._with_subspace(data, reads)
        starts = self._linear_starts(data, moved(chains, data), reads)
        order = self._add_linear(data, reads, starts, is_open)
        best = self.choice(self.candidates)
        if plan.form == "linear" or (plan.form == "auto" and (self.is_settled(best) or self.is_bump_test)):
            return
        linear = self.choice([each for each in self.candidates if each.form.is_linear])
        if self.designer:
            rows = self.setup.full.excerpt(MIDDLE_ROWS).holding_out(data.holds_out)
            sets = lag_sets(self.setup, len(reads), order)[:2]
            leaders = sorted((self.designer.fit(self.setup, rows, reads, lags, False) for lags in sets), key=rank)
        else:
            leaders = search_nonlinear(self.setup, data, reads, starts, order, moved(blocks, data), linear)
            if not plan.fixes_size:
                # A start with too few lags or states can gain from a curve, and still be far behind the linear model.
                leaders = [each for each in leaders if each.noise_order or each.error < 1.5 * linear.error]
            if leaders and leaders[0].data is not data:
                self.candidates = [on_rows(each, leaders[0].data, 4) for each in self.candidates]
        self._add_nonlinear(leaders, linear)

    def _with_subspace(self, data: Dataset, reads: list[Lag]) -> list[Lag]:
        """Add the subspace model. The chains may have misjudged the inputs, so it also tries all, undelayed."""
        options, most = dict.fromkeys([tuple(reads), tuple(enumerate(self.setup.first_lags))]), 6 + 2 * data.y.shape[1]
        found = [model for each in options if (model := subspace_model(data, each, most))]
        if not found:
            return reads
        self.candidates.append(min(found, key=lambda each: each.error * each.held_error))
        return list(self.candidates[-1].reads)

    def _linear_starts(self, data: Dataset, chains: Diagram, reads: list[Lag]) -> list[Model]:
        """Linear state-space models of rising order."""
        plan, n_outputs = self.setup.plan, data.y.shape[1]
        if plan.lags:
            return []
        summing = state_space.from_blocks(chains) if chains.form.integrating.any() else None
        if summing and summing.form.order <= (plan.n_states or summing.form.order):
            while summing.form.order < (plan.n_states or 0):
                summing = state_space.with_state(summing, np.random.default_rng(0))
            return [estimate(summing)]
        most = min(6 + 2 * n_outputs, max(len(data) // 12, 1))
        orders = [plan.n_states] if plan.n_states else [each for each in _ORDERS if each <= most]
        return list(state_space.linear_models(data, reads, orders, patient=bool(plan.n_states)))

    def _add_linear(self, data: Dataset, reads: list[Lag], starts: list[Model], is_open: bool) -> int:
        """Add the linear model of the general form, and return the order from which nonlinear ones should start."""
        plan = self.setup.plan
        best = next((each for each in starts if rank(each) < min(map(rank, starts)) + 0.02), None)
        # A linear fit to a nonlinear plant can pile up states for little gain, and large starts are slow and wild.
        enough = next((each.form.order for each in starts if best and rank(each) < rank(best) + 0.25), 1)
        order = min(best.form.order, max(enough, 4)) if best else 1
        linear: Candidate | None = best
        if plan.lags or plan.form == "narx":
            linear = narx_terms.lengthened(arx_start(data, reads, lag_sets(self.setup, len(reads), order)[0]))
        if linear is None or not linear.is_finite:
            raise SimulationError("even the linear model with these lags overflows on the record; leave the lags open")
        self.candidates += self.both_ways(linear)
        return order

    def _add_nonlinear(self, leaders: list[Candidate], linear: Candidate) -> None:
        """Add the best of the leaders that stays bounded. If the user asked for the form, it stands alone."""
        plan, test = self.setup.plan, BoundednessTest(linear)
        self.boundedness, best = test, None
        for leader in leaders:
            if best := test.bounded(leader, plan.extrapolation == "hold"):
                break
            self.diverged.append(leader)
        if not best and leaders and plan.form == "narx":
            best = test.saturated(self.diverged.pop(0))
        if best:
            is_white = best.noise is None and best.is_white
            ways = (
                [best] if self.designer or is_white else sorted(self.both_ways(best), key=lambda each: each.held_error)
            )
            ways = [each for each in ways if each is best or test.passes(each)] or [best]
            if plan.form != "auto":
                self.others, self.candidates = [*self.others, self.choice(self.candidates)], []
            self.candidates += ways
