"""What regressors and plants share in being shown and shipped. Exporters and matplotlib load on first use."""

import html
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from knotwork.errors import SettingError, suggestion
from knotwork.models.columns import Column, position_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from knotwork.export.blueprint import Blueprint
    from knotwork.export.lookup.table import LookupTable

Name = str | int | None
PathLike = str | os.PathLike[str]


def chosen(reference: Name, columns: Sequence[Column], what: str = "output") -> int:
    """The position of an input or output, which need not be named if it is the only one."""
    names = [column.name for column in columns]
    if not names:
        raise SettingError(f"the model has no {what}")
    if reference is None and len(names) > 1:
        raise SettingError(f"the model has {len(names)} {what}s, so this needs {what}=; {suggestion('', names)}")
    return position_of(0 if reference is None else reference, names, what)


def axes_or_new(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


class Exports:
    def _blueprint(self) -> "Blueprint":
        raise NotImplementedError

    def _as_html(self, summary: str) -> str:
        return f'<pre style="overflow-x: auto" class="tex2jax_ignore mathjax_ignore">{html.escape(summary)}</pre>'

    def to_table(
        self,
        shape: int | Sequence[int] | None = None,
        *,
        axes: Mapping[Any, Any] | None = None,
        output: Name = None,
        dtype: str = "float",
    ) -> "LookupTable":
        """A lookup table of one static output, in "float" or "int16", with its worst error and its size.

        `axes` gives breakpoints by input. The other inputs get as many as `shape` says, placed where they err least.
        """
        from knotwork.export.lookup.table import tabulate

        blueprint = self._blueprint()
        target = 0 if blueprint.dynamic else chosen(output, blueprint.outputs)
        return tabulate(blueprint, shape, axes, target, dtype)

    def to_control(self) -> Any:
        """The model as a `control.NonlinearIOSystem`."""
        from knotwork.export.control import control_system

        return control_system(self._blueprint())

    def to_casadi(self, symbols: str = "SX") -> Any:
        """A `casadi.Function` built from "SX" or "MX": `y = f(x)`, or for a plant `next_state, y = f(state, u)`."""
        from knotwork.export.symbolic.casadi import casadi_function

        return casadi_function(self._blueprint(), symbols)
