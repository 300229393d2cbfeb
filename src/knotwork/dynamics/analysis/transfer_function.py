"""Transfer functions in s of any dynamic model, at an operating point and with their standard errors."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike
from scipy import linalg

from knotwork.dynamics.analysis.operating import local_model, own_state, reads_of, rest_near
from knotwork.dynamics.analysis.uncertainty import NUDGE, variant
from knotwork.dynamics.model import DynamicModel
from knotwork.dynamics.structures.blocks import BlockDiagram, Chain
from knotwork.dynamics.structures.curve import arguments_of
from knotwork.dynamics.structures.delayed import without_delays
from knotwork.dynamics.structures.scheduled import Scheduled
from knotwork.errors import SimulationError, require_count
from knotwork.values import Array

_INSTANT = 1e-3
"""A sampled pole or zero below this size has no counterpart in s but a delay."""


@dataclass(frozen=True, eq=False, repr=False)
class TransferFunction:
    """A ratio of polynomials in s, times `exp(-dead_time * s)`. Times are in the unit of the plant's `dt`.

    `Plant.transfer_function` and `Plant.blocks` give these. Call one with values of s. It prints as a formula.

    Parameters
    ----------
    numerator, denominator : array_like
        The coefficients, highest power first.
    dead_time : float, default 0
    input, output : str, optional
        The names of the signals that it joins.

    Attributes
    ----------
    gain : float
        The steady-state gain. It is infinite for an integrator, whose rate for each unit of input is `rate_gain`.
    time_constants : ndarray
        One for each pole but the integrators, slowest first. A resonance gives the inverse of its natural frequency
        twice, and an unstable pole a negative number.
    poles, zeros : ndarray
        Slowest first.
    natural_frequencies, damping : ndarray
        One for each pole. The frequencies are in radians for each unit of time.
    standard_errors : dict
        Of "gain", "rate_gain", "dead_time", "time_constants", "natural_frequencies" and "damping". NaN if unknown.

    Examples
    --------
    >>> from knotwork import TransferFunction
    >>> lag = TransferFunction([2.0], [40.0, 1.0], dead_time=10.0)
    >>> lag
    2 exp(-10 s) / (40 s + 1)
    >>> lag.gain, round(float(abs(lag(1j / 40))), 3)
    (2.0, 1.414)
    """

    numerator: Array
    denominator: Array
    dead_time: float = 0.0
    input: str = field(default="", kw_only=True)
    output: str = field(default="", kw_only=True)
    varied: Callable[[Array], "TransferFunction"] | None = field(default=None, kw_only=True)
    """The function for parameters that are so many standard deviations off, along each of `n_directions`."""
    n_directions: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("numerator", "denominator"):
            trimmed = np.trim_zeros(np.array(getattr(self, name), float, ndmin=1), "f")
            object.__setattr__(self, name, trimmed if len(trimmed) else np.zeros(1))

    def __call__(self, s: ArrayLike) -> Array:
        s = np.asarray(s)
        return np.polyval(self.numerator, s) / np.polyval(self.denominator, s) * np.exp(-self.dead_time * s)

    @functools.cached_property
    def poles(self) -> Array:
        return _slowest_first(self.denominator)

    @functools.cached_property
    def zeros(self) -> Array:
        return _slowest_first(self.numerator)

    @property
    def integrators(self) -> int:
        """The number of poles at zero."""
        return int(np.count_nonzero(self.poles == 0))

    @property
    def rate_gain(self) -> float:
        """The gain of what remains without the integrators."""
        return float(self.numerator[-1] / self.denominator[-1 - self.integrators])

    @property
    def gain(self) -> float:
        return math.copysign(math.inf, self.rate_gain) if self.integrators and self.rate_gain else self.rate_gain

    @property
    def natural_frequencies(self) -> Array:
        return np.abs(self.poles)

    @property
    def damping(self) -> Array:
        return -np.cos(np.angle(np.where(self.poles == 0, -1, self.poles)))

    @property
    def time_constants(self) -> Array:
        poles = self.poles[self.integrators :]
        return np.where(poles.real > 0, -1, 1) / np.abs(poles)

    @functools.cached_property
    def standard_errors(self) -> dict[str, float | Array]:
        names = ("rate_gain", "dead_time", "time_constants", "natural_frequencies", "damping")
        errors = {name: self.deviation_of(lambda each, name=name: getattr(each, name)) for name in names}  # type: ignore[misc]
        found = {name: error if error.ndim else float(error) for name, error in errors.items()}
        return {"gain": math.nan if self.integrators else found["rate_gain"], **found}

    def deviation_of(self, figure: Callable[["TransferFunction"], ArrayLike]) -> Array:
        """The standard error of any figure of the function, to first order.

        Parameters
        ----------
        figure : callable
            Takes a `TransferFunction`, and returns a number or an array.

        Returns
        -------
        ndarray
            Shaped like the figure. NaN if the function does not know its uncertainty.
        """
        own = np.asarray(figure(self))
        if self.varied is None or self._nudged is None:
            return np.full(own.shape, np.nan)
        squares = np.zeros(own.shape)
        for pair in self._nudged:
            # At a bound, as with no dead time, a parameter can move one way only.
            changes = [np.abs(moved - own) for each in pair if (moved := np.asarray(figure(each))).shape == own.shape]
            squares += np.max(changes, axis=0) ** 2 if changes else np.nan
        return np.sqrt(squares) / NUDGE

    @functools.cached_property
    def _nudged(self) -> list[tuple["TransferFunction", ...]] | None:
        assert self.varied is not None
        try:
            return [(self.varied(each), self.varied(-each)) for each in NUDGE * np.eye(self.n_directions)]
        except SimulationError:
            return None

    def samples(self, count: int, seed: int = 0) -> list["TransferFunction"]:
        """Functions drawn from the uncertainty of the parameters.

        Parameters
        ----------
        count : int
            The number of draws. Those with no operating point are left out.
        seed : int, default 0

        Returns
        -------
        list of TransferFunction
        """
        found = []
        for draw in np.random.default_rng(seed).normal(size=(count, self.n_directions)):
            try:
                found.append(self.varied(draw) if self.varied else self)
            except SimulationError:
                continue
        return found

    def to_control(self, pade_order: int = 5) -> Any:
        """The function as python-control's, in continuous time. This needs the extra `[control]`.

        Parameters
        ----------
        pade_order : int, default 5
            The order of the Padé approximation that stands for the dead time.

        Returns
        -------
        control.TransferFunction

        Examples
        --------
        >>> from knotwork import TransferFunction
        >>> round(float(TransferFunction([2.0], [40.0, 1.0], dead_time=10.0).to_control().dcgain()), 6)
        2.0
        """
        import control

        require_count("pade_order", pade_order)
        above, below = control.pade(self.dead_time, pade_order)
        return control.tf(np.convolve(self.numerator, above), np.convolve(self.denominator, below))

    def formula_parts(self) -> tuple[list[str], list[str]]:
        """The factors above and below the line, as text."""
        lowest = np.trim_zeros(self.numerator, "b")
        if not len(lowest):
            return ["0"], []
        gain = _short(lowest[-1] / self.denominator[-1 - self.integrators])
        above = [*_factors(self.zeros), *[f"exp(-{_short(self.dead_time)} s)"] * bool(self.dead_time)]
        return above if gain == "1" and above else [gain, *above], _factors(self.poles)

    def __repr__(self) -> str:
        above, below = self.formula_parts()
        if not below:
            return " ".join(above)
        return f"{' '.join(above)} / " + (below[0] if len(below) == 1 else f"({' '.join(below)})")


def _short(value: float) -> str:
    """Three digits, without an exponent for thousands."""
    return f"{float(f'{value:.3g}'):g}"


def _slowest_first(coefficients: Array) -> Array:
    if not np.isfinite(coefficients[1:] / coefficients[0]).all():
        raise SimulationError("the coefficients of the model's transfer function overflow")
    roots = np.roots(coefficients).astype(complex)
    roots = np.where(np.abs(roots.imag) < 1e-4 * np.abs(roots), roots.real, roots)  # Equal lags split by rounding.
    return np.real_if_close(roots[np.lexsort((-roots.imag, np.abs(roots)))])


def _factors(roots: Array) -> list[str]:
    at_zero = np.count_nonzero(roots == 0)
    texts = ["s" if at_zero == 1 else f"s^{at_zero}"] if at_zero else []
    for root in roots.astype(complex)[(roots.imag >= 0) & (roots != 0)]:
        if root.imag:
            middle = -2 * root.real / abs(root) ** 2
            damped = f" {'+-'[int(middle < 0)]} {_short(abs(middle))} s" if middle else ""
            texts.append(f"({_short(abs(root) ** -2)} s^2{damped} + 1)")
        else:
            texts.append(f"({_short(-1 / root.real)} s + 1)")
    return texts


def in_time_units(numerator: Array, denominator: Array, dead_time: float, dt: float) -> TransferFunction:
    """From polynomials in samples, lowest power first."""
    above, below = (each * dt ** np.arange(len(each)) for each in (numerator, denominator))
    return TransferFunction(above[::-1], below[::-1], float(round(dead_time, 12) * dt))


def transfer_function(model: DynamicModel, u: Array, source: int, output: int) -> TransferFunction:
    """From one input to one output, for small changes about the steady state under `u`."""
    state, known = own_state(model, u), model.uncertainty

    def varied(draw: Array) -> TransferFunction:
        other = variant(model, draw)
        near, is_steady = (state, True) if model.form.is_linear else rest_near(other, u, state)
        return _at(other, u, near if is_steady else own_state(other, u), source, output)

    found = _at(model, u, state, source, output)
    found = replace(found, input=model.inputs[source].name, output=model.outputs[output].name)
    return found if known is None else replace(found, varied=varied, n_directions=len(known.factor))


def _at(model: DynamicModel, u: Array, state: Array, source: int, output: int) -> TransferFunction:
    form, reads = without_delays(model.form), reads_of(model)
    if isinstance(form, Scheduled) and (rule := form.rule_at(u[form.signal[0]])):
        form = BlockDiagram(rule)
    if isinstance(form, BlockDiagram):
        held = u[[at for at, _ in reads]]
        arguments = arguments_of(form, state[None], held[None]) if form.static_curves() else ()
        slopes = {id(curve): curve(x, 1)[0] for curve, x in zip(form.static_curves(), arguments, strict=True)}
        chain = form.chains[output]
        paths = [at for at, path in enumerate(chain.paths) if path.input == source]
        parts = _through_chain(chain, paths[0], slopes) if paths else (np.zeros(1), np.ones(1), 0.0)
    else:
        columns = [at for at, (signal, _) in enumerate(reads) if signal == source]
        local = local_model(model, u, state).matrices
        # A dead time between two samples reads both, each by its share.
        shares = np.abs(np.vstack([local.B, local.D])[:, columns]).sum(axis=0)
        delay = np.average([reads[at][1] for at in columns], weights=shares) if shares.any() else 0
        parts = _continuous(
            local.A, local.B[:, columns].sum(axis=1), local.C[output], local.D[output, columns].sum(), delay
        )
    numerator, denominator, dead_time = parts
    return in_time_units(numerator, denominator, dead_time, model.dt or 1.0)


def closed_loop(chain: Chain, slope: float) -> Array:
    """The denominator of the block that the feedback enters, with a line of this slope for its curve."""
    loop = chain.paths[0].linear
    sampled, order = loop.matrix, loop.order
    read = sampled[order + chain.feeds_rate, :order]
    poles = np.linalg.eigvals(sampled[:order, :order] - slope * np.outer(sampled[:order, -1], read))
    closed = polynomial.polyfromroots(_logarithms(poles)).real
    lowest = polynomial.polyadd(loop.denominator, [0.0] * chain.feeds_rate + [slope])
    power = int(np.flatnonzero(np.abs(lowest) > 0)[0])
    return np.append(np.zeros(power), closed[power:]) * lowest[power] / closed[power]


def _through_chain(chain: Chain, place: int, slopes: dict[int, float]) -> tuple[Array, Array, float]:
    """The linear blocks in series, times the slopes of the curves. A backlash counts as taken up."""
    path = chain.paths[place]
    gain = chain.scale * slopes.get(id(path.curve), 1.0) * slopes.get(id(chain.curve), 1.0)
    numerator, denominator = gain * path.linear.numerator, path.linear.denominator
    if chain.feedback:
        closed = closed_loop(chain, slopes[id(chain.feedback)])
        if place:
            numerator = np.convolve(numerator, chain.paths[0].linear.denominator)
            closed = np.convolve(closed, denominator)
        denominator = closed
    if chain.second:
        numerator, denominator = (
            np.convolve(numerator, chain.second.numerator),
            np.convolve(denominator, chain.second.denominator),
        )
    return numerator, denominator, float(path.linear.dead_time[0])


def _logarithms(poles: Array) -> Array:
    """A negative pole has no real logarithm, and counts as a very quick lag."""
    return np.log(np.where((poles.imag == 0) & (poles.real < _INSTANT), _INSTANT, poles).astype(complex))


def _continuous(A: Array, B: Array, C: Array, D: float, delay: float) -> tuple[Array, Array, float]:
    """The function in s that gives these samples under a held input.

    Poles at zero or on the negative axis have no counterpart, so each becomes the delay and the gain that it has for
    slow signals. So do the zeros that are then too many.
    """
    markov, state = [D], B
    for _ in range(len(A)):
        markov, state = [*markov, C @ state], A @ state
    poles = np.linalg.eigvals(A).astype(complex)
    numerator = np.convolve(np.poly(poles).real if len(A) else [1.0], markov)[: len(A) + 1]
    present = np.flatnonzero(np.abs(numerator) > 1e-12 * np.abs(numerator).max())
    if not len(present):
        return np.zeros(1), np.ones(1), 0.0
    zeros = np.roots(numerator[present[0] : present[-1] + 1]).astype(complex)
    gain, delay = numerator[present[0]], delay - (len(A) - present[-1])
    quick = (np.abs(poles) < _INSTANT) | ((poles.imag == 0) & (poles.real < 0))
    gain, delay = gain / np.prod(1 - poles[quick]).real, delay + np.sum(1 / (1 - poles[quick])).real
    poles, zeros = poles[~quick], zeros[np.argsort(np.abs(zeros - 1), kind="stable")]
    kept = len(poles) - (len(zeros) > len(poles) > 0 and zeros[len(poles) - 1].imag > 0)
    gain, delay = gain * np.prod(1 - zeros[kept:]).real, delay - np.sum(1 / (1 - zeros[kept:])).real
    zeros = zeros[:kept]
    # A negative delay is a power of z that belongs to the numerator.
    advance = int(np.clip(math.ceil(-delay - 1e-9), 0, len(poles) - len(zeros)))
    above = np.append(gain * np.poly(zeros).real if len(zeros) else gain, np.zeros(advance))
    return *_unheld(above, poles), max(delay + advance, 0.0)


def _unheld(numerator: Array, poles: Array) -> tuple[Array, Array]:
    """The inverse of sampling with a held input, by the matrix logarithm. The results have the lowest power first."""
    order, denominator = len(poles), np.atleast_1d(np.poly(poles).real)
    numerator = np.append(np.zeros(order + 1 - len(numerator)), numerator)
    if not order:
        return numerator, denominator
    held = linalg.block_diag(linalg.companion(denominator), 1.0)
    held[0, -1] = 1.0
    rates = np.real(linalg.logm(held))
    A, B, C = rates[:order, :order], rates[:order, -1], numerator[1:] - numerator[0] * denominator[1:]
    below = np.poly(np.where(np.abs(poles - 1) < 1e-7, 0, np.log(poles))).real
    above = np.poly(A - np.outer(B, C)).real - np.poly(A).real + numerator[0] * below
    return above[::-1], below[::-1]
