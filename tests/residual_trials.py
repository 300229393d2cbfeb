"""A plant with known terms, for counting the verdicts of the residual tests."""

import numpy as np
from scipy.signal import lfilter

from knotwork.explain.plants.residuals import residual_tests


def least_squares_errors(seed, missing=None, rows=500, noise="normal"):
    """One-step errors of a plant with a square in it, fitted with all its terms or all but one."""
    rng = np.random.default_rng(seed)
    u = lfilter([0.8], [1, -0.6], rng.normal(size=rows))
    shocks = 0.3 * (rng.normal(size=rows) if noise == "normal" else rng.standard_t(4, rows))
    y = lfilter([1], [1, -0.6, 0.2], lfilter([0, 1, 0.5], 1, u) + lfilter([0, 0.2], 1, u**2) + shocks)
    terms = {"y1": y[1:-1], "y2": y[:-2], "u1": u[1:-1], "u2": u[:-2], "square": u[1:-1] ** 2, "one": np.ones(rows - 2)}
    design = np.column_stack([term for name, term in terms.items() if name != missing])
    return u[2:, None], y[2:, None], (y[2:] - design @ np.linalg.lstsq(design, y[2:])[0])[:, None]


def verdicts(count, **options):
    return [residual_tests([least_squares_errors(seed, **options)], ["u"], ["y"]) for seed in range(count)]
