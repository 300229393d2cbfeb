"""What a plant offers to a working loop."""

from typing import TYPE_CHECKING, Any, Self

from knotwork.estimators.plants import signals
from knotwork.estimators.plants.stepper import Stepper
from knotwork.estimators.plants.views import PlantViews

if TYPE_CHECKING:
    from knotwork.estimators.plants.watching import Verdict


class PlantLoops(PlantViews):
    def tune_pid(
        self,
        u: Any = None,
        *,
        input: Any = None,
        output: Any = None,
        speed: float = 1.0,
        derivative: bool | None = None,
    ) -> Any:
        """PI or PID settings by the SIMC rule, slowed until the model and its uncertainty leave a safe margin.

        Parameters
        ----------
        u : float, sequence or mapping, optional
            The inputs at the operating point to tune for. Without it the settings are safe over the range of the
            data, that of any other inputs included.
        input, output : str, int or list, optional
            What the controller moves and what it holds. By default every output is paired with an input.
        speed : float, default 1
            The closed-loop time constant is the safe one over this. Below 1 is smoother; above 1 spends the margins.
        derivative : bool, optional
            True for PID and False for PI. By default PID only where it allows twice the integral gain.

        Returns
        -------
        TunedLoop or TunedLoops
            For one output: `kp`, `ti`, `td`, `ki`, `kd`, `action`, `margins`, `worst_margins`, `schedule`, `table()`
            and `plot()`. For several: a mapping of those by output, with the `pairing`. Both print as tables.

        Raises
        ------
        TuningError
            With the reason, if no setting holds the plant.

        Examples
        --------
        >>> import knotwork as kw
        >>> import numpy as np
        >>> time = np.arange(200.0)
        >>> y = 2 - 2 * np.exp(-np.maximum(time - 25, 0) / 20) + np.random.default_rng(0).normal(0, 0.01, 200)
        >>> pid = kw.identify(1.0 * (time >= 20), y, dt=1.0).tune_pid()
        >>> round(pid.kp, 1), round(pid.ti), pid.action
        (0.9, 20, 'reverse')
        """
        from knotwork.estimators.plants.tuned import tune_plant

        point = signals.point_for(self.model_, u)
        return tune_plant(self.model_, point, u is not None, input, output, speed, derivative)

    def stepper(self, u: Any = None, y_init: Any = None, *, state: Any = None) -> Stepper:
        """Run the plant one sample at a time, as a simulator or as a soft sensor.

        Parameters
        ----------
        u, y_init : array-like, optional
            Measured rows to start after, or a constant `u` alone to start at rest. By default the stepper starts at
            rest under the first input that it is given.
        state : array-like, optional
            A state to start from, as `start_state` gives it.

        Returns
        -------
        Stepper
            `step(u)` gives each sample's output. `step(u, y=measured)` also corrects the later ones, and NaN is a
            missing measurement. `export(path)` writes that soft sensor as C, an FMU or ONNX.

        Examples
        --------
        >>> import knotwork as kw
        >>> import numpy as np
        >>> time = np.arange(200.0)
        >>> y = 2 - 2 * np.exp(-np.maximum(time - 25, 0) / 20) + np.random.default_rng(0).normal(0, 0.01, 200)
        >>> sensor = kw.identify(1.0 * (time >= 20), y, dt=1.0).stepper()
        >>> [round(sensor.step(1.0, y=measured)) for measured in (np.nan, 5.0, np.nan)]
        [2, 2, 5]
        """
        if state is None and (u is not None or y_init is not None):
            state = self.start_state(u, y_init)
        return Stepper(self.model_, state)

    def monitor(self, u: Any, y: Any) -> "Verdict":
        """Whether the model still fits new data, since when it has not, and why.

        Parameters
        ----------
        u, y : array-like
            New inputs and measured outputs, as `identify` takes them. Outputs may be missing.

        Returns
        -------
        Verdict
            `fits`, and if not, `since`, `size` and the `cause`: "offset", "gain", "dynamics", "noise" or "stuck".
            `findings` has the same for each output, with `until` for a fault that has ended. It prints as sentences.

        Examples
        --------
        >>> import knotwork as kw
        >>> import numpy as np
        >>> from scipy.signal import lfilter
        >>> rng = np.random.default_rng(0)
        >>> u = rng.uniform(-1, 1, 40).repeat(10)
        >>> y = lfilter([0, 0.2], [1, -0.8], u) + rng.normal(0, 0.01, 400)
        >>> verdict = kw.identify(u, y).monitor(u, y + 0.1 * (np.arange(400) >= 250))
        >>> verdict.fits, verdict.cause, verdict.since, round(verdict.size, 1)
        (False, 'offset', 250, 0.1)
        """
        from knotwork.estimators.plants.watching import verdict_on

        return verdict_on(self.model_, u, y, self._time_in(u))

    def refit(self, u: Any, y: Any, *, leak: float | None = None) -> Self:
        """A plant of the same structure, updated from new data. What they say nothing of stays as it was.

        Parameters
        ----------
        u, y : array-like
            New inputs and measured outputs, as `identify` takes them. After a change, give only the rows since then.
        leak : float, optional
            How much the old data count: 1 in full, and 0.01 as a hundredth of their rows. By default as much as
            they agree with the new.

        Returns
        -------
        Plant
            A new plant with its own scores, noise model and covariance. It keeps the knowledge of the first fit.

        Raises
        ------
        SimulationError
            If the model overflows on the new data, or its refit diverges on hard inputs.

        Examples
        --------
        >>> import knotwork as kw
        >>> import numpy as np
        >>> from scipy.signal import lfilter
        >>> rng = np.random.default_rng(0)
        >>> u = rng.uniform(-1, 1, 40).repeat(10)
        >>> y = lfilter([0, 0.2], [1, -0.8], u) + rng.normal(0, 0.01, 400)
        >>> round(kw.identify(u, y).refit(u, 1.3 * y).transfer_function().gain, 1)
        1.3
        """
        from knotwork.estimators.plants.refitting import refitted
        from knotwork.estimators.plants.screening import screened

        pieces = screened(self.model_, u, y, self._time_in(u)).pieces
        return self.restore(self.settings, refitted(self.model_, pieces, self.settings, leak))  # type: ignore[attr-defined]
