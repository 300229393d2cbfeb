"""Starts for the named structures: one output's chain with a curve or a backlash in each place that could hold one.

A new curve is a line, so each start behaves as the chain did, and training then bends it.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from knotwork.dynamics.estimate.pem import at_equilibrium
from knotwork.dynamics.select.process import Diagram, chain_of, with_chain, with_lag
from knotwork.dynamics.structures.blocks import Chain
from knotwork.dynamics.structures.curve import Curve
from knotwork.dynamics.structures.linear_block import LinearBlock

_MOST_SPLITS = 14


def _placed(candidate: Diagram, chain: Chain, slopes: dict[int, float]) -> Diagram:
    """The curves with these ids become lines of these slopes, over the arguments that they meet."""

    def line(curve: Curve, arguments: np.ndarray) -> Curve:
        return Curve.line(arguments, slopes[id(curve)]) if id(curve) in slopes else curve

    return with_chain(candidate, chain).with_curves(line)


def _blank(slope: float) -> Curve:
    return Curve.line(np.array([-1.0, 1.0]), slope)


def with_input_curves(candidate: Diagram, inputs: Sequence[int]) -> Diagram:
    """In every chain of the candidate."""
    old, chains = set(map(id, candidate.form.static_curves())), []
    for chain in candidate.form.chains:
        paths = (
            path.replace(curve=_blank(1.0)) if path.input in inputs and not path.curve else path for path in chain.paths
        )
        chains.append(chain.replace(paths=tuple(paths)))
    changed = candidate.having(candidate.form.replace(chains=tuple(chains)))
    return changed.with_curves(lambda curve, arguments: curve if id(curve) in old else Curve.line(arguments))


def with_output_curve(candidate: Diagram) -> Diagram:
    return _placed(candidate, chain_of(candidate).replace(curve=(curve := _blank(1.0))), {id(curve): 1.0})


def with_backlash(candidate: Diagram, source: int) -> Diagram:
    chain = chain_of(candidate)
    paths = (path.replace(backlash=np.array([0.1])) if path.input == source else path for path in chain.paths)
    return with_chain(candidate, chain.replace(paths=tuple(paths)))


def with_feedback(candidate: Diagram) -> Iterator[Diagram]:
    """A curve of the output, and if the rate is a state, of the rate. It enters the path that moves the output most."""
    chain = chain_of(candidate)
    keys, spread = candidate.form.state_keys, candidate.trajectory.std(axis=0)
    paths = [path for path in chain.paths if path.linear.order]
    if not paths:
        return
    main = max(paths, key=lambda path: spread[keys.index((path.input, "previous", 0)) - 1])
    others = [path for path in chain.paths if path is not main]
    for on_rate in (False, True):
        block = with_lag(main.linear) if on_rate and main.linear.order < 2 else main.linear
        fed = main.replace(linear=block.replace(feedback_lead=np.array([0.5 * (block.order > 1)])))
        changed = chain.replace(paths=(fed, *others), feedback=(curve := _blank(0.0)), feeds_rate=on_rate)
        yield _placed(candidate, changed, {id(curve): 0.0})


def split_around_curve(candidate: Diagram) -> Iterator[Diagram]:
    """Each way to share a linear chain's poles between a block before a curve and one after it."""
    chain = chain_of(candidate)
    if len(chain.paths) != 1:
        return
    path = chain.paths[0]
    block = path.linear
    while len(block.lags) + len(block.resonances) + block.integrators < 2:
        block = with_lag(block)
    count = len(block.lags) + len(block.resonances)
    for chosen in itertools.islice(itertools.product((False, True), repeat=count), 1, _MOST_SPLITS + 1):
        lags, resonances = np.split(np.array(chosen), [len(block.lags)])
        if all(chosen) and not block.integrators:
            continue
        one = np.ones(1)
        first = block.replace(
            numerator=one, lags=block.lags[lags], resonances=block.resonances[resonances], integrators=0
        )
        second = LinearBlock(
            one.copy(), block.lags[~lags], block.resonances[~resonances], block.integrators, np.zeros(0), np.zeros(0)
        )
        early, late = _shared_zeros(block.numerator, first.order, second.order)
        first, second = first.replace(numerator=early), second.replace(numerator=late)
        changed = chain.replace(paths=(path.replace(linear=first),), curve=(curve := _blank(1.0)), second=second)
        yield at_equilibrium(_placed(candidate, changed, {id(curve): 1.0}))


def _shared_zeros(numerator: np.ndarray, first: int, second: int) -> tuple[np.ndarray, np.ndarray]:
    """The second block takes the gain and the slowest zeros that it has room for."""
    parts = [np.ones(1), np.ones(1)]
    roots = np.roots(numerator[::-1]).astype(complex)
    for root in sorted(roots[roots.imag >= 0], key=abs):
        factor = np.poly([root, root.conjugate()] if root.imag else [root]).real[::-1]
        factor = factor / (factor[0] or 1.0)
        place = int(len(parts[1]) + len(factor) - 2 <= second)
        if len(parts[place]) + len(factor) - 2 <= (first, second)[place]:
            parts[place] = np.convolve(parts[place], factor)
    return parts[0], parts[1] * (numerator[0] or 1.0)
