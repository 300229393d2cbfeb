"""The work of `knotwork excite`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from knotwork.cli.console import say, working
from knotwork.dynamics.experiments.excitation import excite
from knotwork.tables.writer import write_table


def write_standard(
    kind: str, names: Sequence[str], samples: int, settings: dict[str, Any], dt: float | None, out: Path
) -> None:
    signal = excite(kind, samples, inputs=len(names) or None, **settings).reshape(samples, -1)
    count = signal.shape[1]
    _write(signal, names or [f"u{number + 1 if count > 1 else ''}" for number in range(count)], dt, out)


def write_next(model: Path, past: Sequence[Path], samples: int, settings: dict[str, Any], out: Path) -> None:
    from knotwork.cli.dynamic import load_plant, played_inputs

    with working("Designing"):
        plant = load_plant(model)
        signal = plant.next_experiment(samples, u=[played_inputs(plant, path) for path in past] or None, **settings)
    _write(np.reshape(signal, (samples, -1)), plant.inputs, plant.dt, out)


def _write(signal: np.ndarray, names: Sequence[str], dt: float | None, out: Path) -> None:
    table = pd.DataFrame(signal, columns=list(names))
    if dt is not None:
        table.insert(0, "time", [float(f"{row * dt:.15g}") for row in range(len(signal))], allow_duplicates=True)
    write_table(table, out)
    say(f"Wrote {out}")
