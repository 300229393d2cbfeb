"""The linear part of one output's chain: which inputs act, and through which lags, zeros and integrators.

Every change is one parameter or one path more or less, and is judged by the penalised likelihood.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from knotwork import effort
from knotwork.dynamics.estimate.data import Dataset
from knotwork.dynamics.estimate.dead_time import Guess, ResponseBank
from knotwork.dynamics.estimate.noise_order import with_best_trend
from knotwork.dynamics.estimate.pem import Candidate, at_equilibrium, estimate, loss_of, price
from knotwork.dynamics.estimate.priors import inverse
from knotwork.dynamics.estimate.second_order import second_order_guess
from knotwork.dynamics.estimate.subspace import subspace_starts
from knotwork.dynamics.structures.blocks import LEAST_DAMPING, SHORTEST_LAG, BlockDiagram, Chain, Path
from knotwork.dynamics.structures.curve import Curve
from knotwork.dynamics.structures.linear_block import LinearBlock
from knotwork.dynamics.structures.noise import white_noise

Diagram = Candidate[BlockDiagram]

MOST_POLES = 6
_NEAR = np.log(1.5)
"""A zero and a pole whose times are within this logarithm of each other may cancel."""
_SETTLED, _SLOW = 4, 40
"""Time constants in a record: enough for a response to settle, and too many for a lag to be an integrator."""


def diagram_of(data: Dataset, chains: Sequence[Chain]) -> BlockDiagram:
    return BlockDiagram(tuple(chains), 20.0 * max(map(len, data.experiments)))


def chain_of(candidate: Diagram) -> Chain:
    return candidate.form.chains[0]


def with_chain(candidate: Diagram, chain: Chain) -> Diagram:
    """States that both chains have keep their distance from the equilibrium, and new ones start there."""
    form = candidate.form.replace(chains=(chain,))
    old, places = candidate.form.state_keys, {key: at for at, key in enumerate(form.state_keys)}
    if old == form.state_keys:
        return candidate.having(form)
    kept = [at for at, key in enumerate(old) if key in places]
    shared, states = [places[old[at]] for at in kept], np.zeros((len(candidate.states), len(places)))
    states[:, shared] = candidate.states[:, kept]
    states = at_equilibrium(candidate.having(form, states)).states
    states[:, shared] += (candidate.states - at_equilibrium(candidate).states)[:, kept]
    return candidate.having(form, states)


def first_order_start(data: Dataset, guesses: dict[int, Guess], first_lags: Sequence[int]) -> Diagram:
    paths = tuple(_path(source, each, first_lags[source]) for source, each in guesses.items())
    form = diagram_of(data, [Chain(paths, np.zeros(1))])
    start = at_equilibrium(Candidate(data, form, (), np.zeros((len(data.spans), form.sizes[0]))))
    return levelled(start).with_noise(1 + any(each.of_rate for each in guesses.values()))


def rescanned(candidate: Diagram, source: int, first_lag: int, is_even: bool = False) -> Diagram:
    """With a fresh guess for one input's path, made behind the fitted noise model.

    An input whose effect is even shows in no linear path, so `is_even` starts it with a parabola. The match must
    then be clear as it stands, since training could turn the path into a warm-up.
    """
    chain, data = chain_of(candidate), candidate.data
    others = with_chain(candidate, chain.replace(paths=tuple(path for path in chain.paths if path.input != source)))
    noise = white_noise(1) if candidate.noise is None else candidate.noise
    bank = ResponseBank(data, source, first_lag - 1, noise, np.square if is_even else np.array)
    guess, _ = bank.best(data.filled[:, 0] - np.nan_to_num(others.outputs[:, 0], posinf=0))
    if is_even and not guess.is_clear:
        return candidate
    path, line = _path(source, guess, first_lag), Curve.line(data.u[:, source])
    path = path.replace(curve=line.replace(weights=line.weights**2)) if is_even else path
    paths = sorted([*chain_of(others).paths, path], key=lambda each: each.input)
    return levelled(with_chain(others, chain.replace(paths=tuple(paths))))


def with_second_order(candidate: Diagram, place: int) -> Diagram | None:
    """With a fresh guess of two poles for one path and no noise model, if that clearly improves the free run."""
    chain, data = chain_of(candidate), candidate.data
    path = chain.paths[place]
    others = with_chain(candidate, chain.replace(paths=chain.paths[:place] + chain.paths[place + 1 :]))
    if not others.is_finite:
        return None
    target = data.filled[:, 0] - others.outputs[:, 0]
    block, error = second_order_guess(data, path.input, max(path.first_lag - 1, 0), target)
    if not error < 0.9 * candidate.error:
        return None
    paths = (*chain.paths[:place], path.replace(linear=block, bias=np.zeros(1)), *chain.paths[place + 1 :])
    return levelled(with_chain(others, chain.replace(paths=paths))).with_noise(0)


def _path(source: int, guess: Guess, first_lag: int) -> Path:
    block = LinearBlock.of(guess.gain, guess.lag, dead_time=max(guess.delay, 0))
    if guess.delay < 0:
        block = block.replace(numerator=guess.gain * np.array([1, -guess.lag * np.expm1(-1 / guess.lag)]))
    return Path(source, block.replace(integrators=int(guess.of_rate)), np.zeros(1), first_lag)


def levelled(candidate: Diagram) -> Diagram:
    trained = candidate.data.trained
    if not candidate.is_finite or not trained.any():
        return candidate
    return candidate.having(candidate.form.raised(np.array([(candidate.data.y - candidate.outputs)[trained].mean()])))


def with_block(candidate: Diagram, place: int, block: LinearBlock) -> Diagram:
    """With another linear block in one place among `Chain.linear_blocks`."""
    chain = chain_of(candidate)
    if place == len(chain.paths):
        return with_chain(candidate, chain.replace(second=block))
    path = chain.paths[place]
    least = max(path.first_lag - (block.relative_degree > 0), 0)
    path = path.replace(linear=block.replace(dead_time=np.maximum(block.dead_time, least)))
    if not block.integrators:
        path = path.replace(bias=np.zeros(1))
    return with_chain(candidate, chain.replace(paths=(*chain.paths[:place], path, *chain.paths[place + 1 :])))


def with_lag(block: LinearBlock) -> LinearBlock:
    """A further lag takes its time from the dead time, or else from the quickest lag."""
    times, delay = np.exp(block.lags), block.dead_time.sum()
    quickest = times.min(initial=block.time_scale)
    time = float(np.clip(0.6 * delay, 0.1 * quickest + SHORTEST_LAG, 0.6 * quickest + SHORTEST_LAG))
    return block.replace(lags=np.append(block.lags, np.log(time)), dead_time=np.maximum(block.dead_time - time, 0))


def larger_blocks(block: LinearBlock, rows: int) -> Iterator[LinearBlock]:
    """With a zero, a resonance, a lag and a zero together, or another lag."""
    order = np.argsort(block.lags)
    if block.relative_degree:
        yield block.replace(numerator=np.append(block.numerator, 0.0))
    if len(block.lags) > 1:
        nearest = int(np.diff(block.lags[order]).argmin())
        pair = order[nearest : nearest + 2]
        resonance = [block.lags[pair].mean(), np.log(0.9)]
        yield block.replace(lags=np.delete(block.lags, pair), resonances=np.vstack([block.resonances, resonance]))
    elif len(block.lags) and block.order < MOST_POLES:
        time = np.log((np.exp(block.lags[0]) + block.dead_time.sum() / 2 + 1) / 1.2)
        changes = {"lags": np.zeros(0), "dead_time": block.dead_time / 2}
        yield block.replace(resonances=np.vstack([block.resonances, [time, np.log(0.6)]]), **changes)
    if block.order < MOST_POLES:
        yield with_lag(block)
        for time in (block.time_scale / 5 + 0.3, min(block.time_scale * 5, rows / 4)):
            yield block.replace(
                numerator=np.convolve(block.numerator, [1, time]), lags=np.append(block.lags, np.log(time))
            )


def integrating_block(block: LinearBlock) -> LinearBlock:
    slowest = int(block.lags.argmax())
    changes = {"numerator": block.numerator / np.exp(block.lags[slowest]), "lags": np.delete(block.lags, slowest)}
    return block.replace(integrators=block.integrators + 1, **changes)


def with_integrator(candidate: Diagram, place: int) -> Diagram:
    """With the slowest lag of a block as an integrator, which starts at that lag's value and takes over its leak."""
    block, chain = chain_of(candidate).linear_blocks[place], chain_of(candidate)
    changed = with_block(candidate, place, integrating_block(block))
    if place == len(chain.paths):
        return changed
    old, new = (each.form.state_keys for each in (candidate, changed))
    owner, states = chain.paths[place].input, changed.states.copy()
    output = old.index((owner, "previous", 0)) - block.order + block.output_state
    states[:, new.index((owner, "integrator", block.integrators))] = candidate.states[:, output]
    path = chain_of(changed).paths[place]
    leak = candidate.trajectory[:, output].mean() / (block.numerator[0] or np.inf) * (not block.integrators)
    paths = list(chain_of(changed).paths)
    paths[place] = path.replace(bias=path.bias - leak)
    return at_equilibrium(
        changed.having(changed.form.replace(chains=(chain_of(changed).replace(paths=tuple(paths)),)), states)
    )


def smaller_chains(candidate: Diagram) -> Iterator[Diagram]:
    """The changes towards less that the Gauss-Newton matrix does not rule out, the likeliest first."""
    form, chain, loss = candidate.form, chain_of(candidate), loss_of(candidate)
    covariance = inverse(loss.linearise(loss.start).matrix)
    found: list[tuple[float, Diagram]] = []

    def loss_if_zero(values: np.ndarray, places: np.ndarray) -> float:
        """Wald's estimate of the log-likelihood that would be lost. Entries that are not free cannot go."""
        rows = loss.by_parameters(np.eye(form.n_trainable)[places])
        return float(values @ inverse(rows @ covariance @ rows.T) @ values) / 2 if rows.any(axis=1).all() else np.inf

    limit = 3 * price(candidate.data)
    for place, block in enumerate(chain.linear_blocks):
        lags, zeros = form.places(block.lags), form.places(block.numerator)
        is_path, is_fed = place < len(chain.paths), bool(block.feedback_lead.size)
        may_go = is_path and not is_fed and (len(chain.paths) > 1 or not chain.curves)
        if may_go and (lost := loss_if_zero(block.numerator, zeros)) < 4 * limit:
            fewer = with_chain(candidate, chain.replace(paths=chain.paths[:place] + chain.paths[place + 1 :]))
            found.append((lost / 4, fewer))
        if len(zeros) > 1 and (lost := loss_if_zero(block.numerator[-1:], zeros[-1:])) < limit:
            found.append((lost, with_block(candidate, place, block.replace(numerator=block.numerator[:-1].copy()))))
        least_order = bool(chain.second) + is_fed * (1 + chain.feeds_rate)
        found += [(0.0, with_block(candidate, place, each)) for each in _without_a_zero(block, least_order)]
        if len(lags) and block.order > least_order:
            quickest = int(block.lags.argmin())
            time = np.exp(block.lags[quickest])
            if (lost := loss_if_zero(np.ones(1), lags[[quickest]])) < limit or time < 0.3:
                # Behind a held input, even the shortest lag puts a direct response off to the next sample.
                delay = block.dead_time + time * (block.relative_degree > 1)
                delay = np.floor(delay) + 1 if block.relative_degree == 1 else delay
                changes = {"lags": np.delete(block.lags, quickest), "dead_time": delay}
                smaller = block.replace(numerator=block.numerator[: block.order].copy(), **changes)
                found.append((min(lost, limit), with_block(candidate, place, smaller)))
        may_sum = len(lags) and block.integrators < 2 and np.exp(block.lags.max()) > candidate.data.longest / _SLOW
        if (
            may_sum
            and not creeps(integrating_block(block), candidate.data)
            and (lost := loss_if_zero(np.ones(1), lags[[block.lags.argmax()]])) < limit
        ):
            found.append((lost, with_integrator(candidate, place)))
        if len(zeros) > 1 and block.order > max(least_order, 1) and _is_unsettled(block, candidate.data):
            # A lag that never settles, beside a zero, may only follow a drift. Its quick response stays.
            slowest = int(block.lags.argmax())
            changes = {"numerator": block.numerator[1:] / block.time_scale, "lags": np.delete(block.lags, slowest)}
            found.append((limit, with_block(candidate, place, block.replace(**changes)).with_trend()))
        for at, (time, damping) in enumerate(block.resonances):
            if damping > np.log(0.8):
                changes = {"lags": np.append(block.lags, time + np.array([-0.3, 0.3]))}
                split = block.replace(resonances=np.delete(block.resonances, at, axis=0), **changes)
                found.append((limit, with_block(candidate, place, split)))
    return (levelled(each) for _, each in sorted(found, key=lambda pair: pair[0]))


def _without_a_zero(block: LinearBlock, least_order: int) -> Iterator[LinearBlock]:
    """Without zeros that nearly cancel a lag or a resonance, or one that only takes back a little of the dead time."""
    roots = np.roots(block.numerator[::-1]).astype(complex) if block.numerator[-1] else np.zeros(0, complex)
    for root in roots[(roots.imag > 0) & (roots.real < 0)]:
        apart = np.abs(block.resonances[:, 0] + np.log(abs(root)))
        if apart.min(initial=np.inf) < _NEAR and block.order > max(least_order, 1) + 1:
            numerator = np.polydiv(block.numerator[::-1], np.poly([root, root.conj()]).real / abs(root) ** 2)[0][::-1]
            yield block.replace(numerator=numerator.copy(), resonances=np.delete(block.resonances, apart.argmin(), 0))
    for time in -1 / roots.real[(roots.imag == 0) & (roots.real < 0)]:
        others = np.delete(roots, np.abs(roots + 1 / time).argmin())
        numerator = np.atleast_1d(np.poly(others)).real[::-1] * block.numerator[-1] / time
        apart = np.abs(block.lags - np.log(time))
        if apart.min(initial=np.inf) < _NEAR and block.order > max(least_order, 1):
            yield block.replace(numerator=numerator, lags=np.delete(block.lags, apart.argmin()))
        elif time < min(block.dead_time.sum(), block.time_scale / 3):
            yield block.replace(numerator=numerator, dead_time=block.dead_time - time)


def _is_unsettled(block: LinearBlock, data: Dataset) -> bool:
    return bool(np.exp(block.lags.max(initial=-np.inf)) > data.longest / _SETTLED)


def creeps(block: LinearBlock, data: Dataset) -> bool:
    """Whether a zero all but cancels a slow pole. Such a pair is no integrator, and follows any drift."""
    is_slow = bool(block.integrators) or block.time_scale > data.longest / _SETTLED
    return is_slow and bool((np.abs(np.roots(block.numerator[::-1])) < _SETTLED / data.longest).any())


def without_idle_paths(candidate: Diagram) -> Diagram:
    """Without the paths whose gain is no more than chance.

    The likelihood can still favour one, since an integrator's bias or a slow lag's initial state carries a drift.
    """
    chain, form = chain_of(candidate), candidate.form
    if not chain.paths or not candidate.is_finite or candidate.is_exact.all():
        return candidate
    loss = loss_of(candidate)
    rows, matrix = loss.by_parameters(np.eye(form.n_trainable)), loss.linearise(loss.start).matrix

    def acts(block: LinearBlock) -> bool:
        # With its times free, a slow lag's gain is uncertain however clear its response is.
        others = ~rows[form.places(block.lags, block.resonances, block.dead_time)].any(axis=0)
        own = rows[form.places(block.numerator)][:, others]
        precision = inverse(own @ inverse(matrix[np.ix_(others, others)]) @ own.T)
        evidence = block.numerator @ precision @ block.numerator / 2
        return evidence > 2 * price(candidate.data) + np.log1p(block.dead_time[0])

    paths = tuple(path for path in chain.paths if acts(path.linear))
    if len(paths) == len(chain.paths):
        return candidate
    fewer = levelled(with_chain(candidate, chain.replace(paths=paths)))
    return with_best_trend(estimate(fewer.with_noise(2)))


def from_subspace(candidate: Diagram, place: int) -> Iterator[Diagram]:
    """Blocks with the poles of subspace models and every zero, for plants that small changes do not reach."""
    path = chain_of(candidate).paths[place]
    delay = max(path.first_lag - 1, 0)
    for start in subspace_starts(candidate.data, [(path.input, delay)]):
        order = start.form.order
        if order > MOST_POLES or effort.exhausted():
            return
        poles = np.linalg.eigvals(start.form.matrix[:order, :order]).astype(complex)
        rates = -np.log(np.where(poles.imag == 0, np.maximum(poles.real, 1e-3), poles)[poles.imag >= 0])
        swinging = rates[rates.imag != 0]
        resonances = np.log([1 / np.abs(swinging), np.maximum(swinging.real / np.abs(swinging), LEAST_DAMPING)]).T
        changes = {"lags": -np.log(rates[rates.imag == 0].real), "resonances": resonances.copy(), "integrators": 0}
        numerator = np.zeros(order + (path.first_lag == 0))
        block = path.linear.replace(numerator=numerator, dead_time=np.array([float(delay)]), **changes)
        if order > 1:
            yield estimate(levelled(replace(with_block(candidate, place, block), noise=None, noise_order=0)), 4)
