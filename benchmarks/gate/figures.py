"""A line for each case, and each suite's figures beside their targets."""

import numpy as np
from scipy.stats import gmean

from benchmarks.gate.scores import Score
from benchmarks.harness import check, figure, heading

GENERAL_FORMS = ("narx", "state_space")
RECORD_TARGETS = {
    "battery": 0.57,
    "debutanizer": 0.68,
    "emps": 4.0,
    "evaporator": 0.35,
    "glass_furnace": 0.45,
    "heater_lab": 0.19,
    "pick_and_place": 0.075,
}
RECORD_STRUCTURES = {"silverbox": "feedback", "wiener_hammerstein": "wiener_hammerstein", "emps": "feedback"}
# The largest error and CPU time, each over that of release 0.2.0.
RATIO_TARGETS = {"everyday": (None, 0.1), "blocks": (0.7, 0.25), "records": (None, 0.4)}
PEER_TARGETS = {"general": (0.8, None), "records": (0.75, 0.3)}


def line(score: Score, other: Score | None) -> str:
    errors = " ".join(f"{error:.4g}" for error in score.get("errors", {"": score["error"]}).values())
    parts = [f"{score['name']:<22}{score['seed']:>4}  {score.get('structure', '-'):<19}error {errors:<10}"]
    parts.append(f"{score.get('seconds', np.nan):7.2f} s")
    shares = {"gain_error": "gain off", "time_constant_error": "lag off", "in_band": "in band"}
    parts += [f"{label} {score[key]:6.1%}" for key, label in shares.items() if key in score]
    if other:
        parts.append(f"(was {other['error']:.4g} in {other.get('seconds', np.nan):.2f} s)")
    return "  ".join([*parts, score.get("failure", "")]).rstrip()


def print_figures(suite: str, scores: list[Score], others: list[Score | None]) -> None:
    heading(f"{suite}: {len(scores)} cases")
    figure("cases that raised an error", sum("failure" in each for each in scores), at_most=0)
    if suite == "records":
        for name in dict.fromkeys(each["name"] for each in scores):
            _record_figures(name, [each for each in scores if each["name"] == name])
    else:
        _plant_figures(suite, scores)
    _summarise("CPU seconds, geometric mean", gmean, _values(scores, "seconds"))
    pairs = [(new, old) for new, old in zip(scores, others, strict=True) if old]
    targets = PEER_TARGETS if any(old.get("peer") for _, old in pairs) else RATIO_TARGETS
    for key, target in zip(("error", "seconds"), targets.get(suite, (None, None)), strict=True):
        ratios = [new[key] / old[key] for new, old in pairs if np.isfinite(new.get(key, np.nan) + old.get(key, np.nan))]
        _summarise(f"{key} over the other run's, geometric mean", gmean, ratios, at_most=target)
        _summarise("  largest", np.max, ratios)


def _values(scores: list[Score], key: str) -> np.ndarray:
    return np.nan_to_num([each[key] for each in scores if key in each], nan=np.inf, posinf=np.inf)


def _summarise(name: str, statistic, values, **target: float | None) -> None:
    if len(values):
        figure(f"{name} ({len(values)})", statistic(values), **target)


def _between(name: str, values: np.ndarray, low: float, high: float) -> None:
    _summarise(name, np.mean, values, at_least=low)
    _summarise(name, np.mean, values, at_most=high)


def _plant_figures(suite: str, scores: list[Score]) -> None:
    _summarise("error, median", np.median, _values(scores, "error"))
    _summarise("error, worst", np.max, _values(scores, "error"))
    if any("structure" in each for each in scores):
        for truth in dict.fromkeys(each["truth"] for each in scores if each["truth"] != "general"):
            right = [each.get("structure") == truth for each in scores if each["truth"] == truth]
            _summarise(f"{truth} called so", np.mean, right, at_least=0.95 if suite == "everyday" else None)
        if suite == "blocks":
            right = [each.get("structure") == each["truth"] for each in scores]
            _summarise("right structure", np.mean, right, at_least=0.9)
    gains, lags = _values(scores, "gain_error"), _values(scores, "time_constant_error")
    if suite in ("everyday", "hard", "drifting"):
        _summarise("gain within 15%", np.mean, gains <= 0.15, at_least=0.95)
        _summarise("gain's error, median", np.median, gains, at_most=0.04)
        _between("95% intervals that hold the gain", _values(scores, "gain_held"), 0.88, 0.99)
    _summarise("slowest time constant within 10%", np.mean, lags <= 0.1, at_least=0.9 if suite == "blocks" else None)
    _summarise("stable or unstable, as the plant is", np.mean, _values(scores, "stability_right"))
    named = [each for each in scores if "best_error" in each and each["structure"] not in GENERAL_FORMS]
    costs = [each["error"] / each["best_error"] for each in named]
    _summarise("a named structure's error over the best candidate's, worst", np.max, costs, at_most=1.1)
    _between("new rows inside the 90% band", _values(scores, "in_band"), 0.85, 0.95)


def _record_figures(name: str, scores: list[Score]) -> None:
    for test in dict.fromkeys(test for each in scores for test in each.get("errors", ())):
        errors = [each.get("errors", {}).get(test, np.inf) for each in scores]
        _summarise(f"{name} {test}, median", np.median, errors, at_most=RECORD_TARGETS.get(name))
        if len(errors) > 1:
            figure("  worst seed over the median", np.max(errors) / np.median(errors), at_most=1.3)
    _summarise("  rows inside the 90% band", np.mean, _values(scores, "in_band"))
    if name in RECORD_STRUCTURES and "structure" in scores[0]:
        wanted = RECORD_STRUCTURES[name]
        check(f"  called {wanted}", all(each.get("structure") == wanted for each in scores))
    for fact in ("y3/u1 is negative", "no pole oscillates"):
        if len(holds := _values(scores, fact)):
            check(f"  {fact}", holds.all())
