import contextlib
import json
import subprocess
import sys
import time

import numpy as np
import pytest

import knotwork as kw
from knotwork import datasets, effort
from knotwork.errors import KnowledgeError, LimitError, ModelFileError, SettingError
from knotwork.search import workers
from knotwork.search.evolution.population import run_population, selection_chances
from knotwork.search.evolution.species import Merit, Species, pick, shuffled
from knotwork.search.evolution.strategies import Genetic
from knotwork.search.memo import Memo


class Bowl(Species):
    """The squared distance from the origin. The size is one more than the number of positive coordinates."""

    def random(self, rng):
        return tuple(rng.normal(size=4).tolist())

    def score(self, expressed):
        if expressed[0] > 1:
            raise KnowledgeError("out of bounds")
        error = sum(x * x for x in expressed)
        return Merit(error, error, 1 + sum(x > 0 for x in expressed))

    def parts(self, genome, rng):
        return shuffled(range(4), rng)

    def mutate(self, genome, part, rng):
        return (*genome[:part], genome[part] + 0.3 * rng.normal(), *genome[part + 1 :])

    def transfer(self, source, target, rng):
        at = pick(range(4), rng)
        return (*target[:at], source[at], *target[at + 1 :])

    def improve(self, genome, steps):
        return tuple(x / 2**steps for x in genome)


class Killed(Exception):
    pass


def kill_at(generation):
    def listener(text):
        if text.startswith(f"generation {generation} "):
            raise Killed

    return effort.listening(listener)


def small_fit(n_jobs=1, **settings):
    X, y = datasets.robot_arm()
    search = kw.Memetic(population=4, generations=4, clones=2, local_steps=1, **settings)
    model = kw.SplineRegressor(search=search, n_jobs=n_jobs).fit(X, y)
    return model.predict(X).tolist(), model.history_, model.front().to_dict()


@pytest.mark.parametrize(
    "settings",
    [kw.Bacterial(population=6), *(Genetic(selection=each) for each in ("tournament", "rank", "proportional"))],
)
def test_the_best_never_worsens_and_nears_the_optimum(settings):
    evolved = run_population(Bowl(), settings, n_jobs=1)
    assert len(evolved.history) == 21 and np.diff(evolved.history).max() <= 0
    assert evolved.best.merit.value < 0.05 * evolved.history[0]
    sizes, errors = zip(*((each.merit.size, each.merit.error) for each in evolved.front), strict=True)
    assert list(sizes) == sorted(set(sizes)) and list(errors) == sorted(errors, reverse=True)
    assert errors[-1] == evolved.best.merit.error


def test_local_steps_and_starts_are_used():
    assert run_population(Bowl(), kw.Memetic(generations=5), n_jobs=1).best.merit.value < 1e-15
    assert run_population(Bowl(), kw.Bacterial(generations=0), starts=[(0.0,) * 4]).best.merit.value == 0


def test_tournament_chances_match_played_tournaments(rng):
    winners = rng.integers(10, size=(40_000, 4)).min(axis=1)
    played = np.bincount(winners, minlength=10) / len(winners)
    assert selection_chances(list(range(10)), "tournament") == pytest.approx(played, abs=0.01)
    assert selection_chances([-5.0, -1.0, np.inf], "proportional")[2] == 0


def test_the_cache_stays_bounded_and_keeps_what_is_in_use():
    memo = Memo(100)
    memo.put("used", "kept")
    for key in range(1000):
        memo.put(key, key)
        assert memo.get("used") == "kept" and len(memo) <= 100


@pytest.mark.parametrize("kind", [kw.Bacterial, Genetic])
def test_a_killed_run_resumes_to_the_same_result(kind, tmp_path):
    settings, lines = kind(population=6, generations=6, checkpoint=tmp_path), []
    with pytest.raises(Killed), kill_at(3):
        run_population(Bowl(), settings, n_jobs=1)
    with effort.listening(lines.append):
        resumed = run_population(Bowl(), settings, n_jobs=1)
    assert [line.split()[1] for line in lines] == ["4", "5", "6"]
    assert resumed == run_population(Bowl(), settings.replace(checkpoint=None), n_jobs=1)


def test_runs_share_a_folder_and_a_damaged_file_is_named(tmp_path):
    settings = kw.Bacterial(population=3, generations=1, checkpoint=tmp_path)
    assert run_population(Bowl(), settings, 0, 1) != run_population(Bowl(), settings, 1, 1)
    assert len(files := list(tmp_path.iterdir())) == 2
    for file in files:
        content = json.loads(file.read_text())
        content[1][0][0][0] = 0.0
        file.write_text(json.dumps(content))
    with pytest.raises(ModelFileError, match="damaged"):
        run_population(Bowl(), settings, 0, 1)


def test_a_run_under_another_cap_does_not_resume_from_the_first(tmp_path):
    search = kw.Bacterial(population=2, generations=1, clones=1, checkpoint=tmp_path)
    for cap in (80, 90):
        kw.SplineRegressor(search=search, max_rules=cap).fit(*datasets.ph())
    assert len(list(tmp_path.iterdir())) == 2


def test_a_time_limit_returns_the_best_so_far():
    with effort.limited(0.05) as spent:
        evolved = run_population(Bowl(), kw.Bacterial(generations=10**9), n_jobs=1)
    assert spent.stopped_by == "max_time" and np.isfinite(evolved.best.merit.value)


def test_one_seed_gives_one_model_in_processes_and_after_a_kill(tmp_path):
    expected = small_fit()
    assert small_fit(n_jobs=2) == expected
    with pytest.raises(Killed), kill_at(2):
        small_fit(checkpoint=tmp_path)
    assert small_fit(checkpoint=tmp_path) == expected


@contextlib.contextmanager
def dask_process(*arguments, folder):
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", str(folder / "scheduler.json")]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_cluster_gives_the_same_model_when_a_worker_is_killed(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    from concurrent.futures import ThreadPoolExecutor

    with contextlib.ExitStack() as stack:
        scheduler = stack.enter_context(dask_process("scheduler", "--port", "0", folder=tmp_path))
        options = ("--nthreads", "1", "--no-nanny", "--local-directory", str(tmp_path))
        victim, _ = (
            stack.enter_context(dask_process("worker", "--name", name, *options, folder=tmp_path)) for name in "ab"
        )
        file = str(tmp_path / "scheduler.json")
        with distributed.Client(scheduler_file=file, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address, known = client.scheduler.address, client.scheduler_info()["workers"]
            busy = next(place for place, worker in known.items() if worker["name"] == "a")
            with ThreadPoolExecutor(1) as pool:
                run = pool.submit(small_fit, scheduler=address)
                wait_for(lambda: run.done() or client.processing([busy])[busy])
                victim.kill()
                assert not run.done()
                assert run.result(timeout=120) == small_fit()
        scheduler.kill()
        scheduler.wait()
        monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
        with pytest.raises(SettingError, match="no Dask scheduler answers"):
            small_fit(scheduler=address)


@pytest.mark.parametrize(
    "kind, settings",
    [
        (kw.Bacterial, {"population": 0}),
        (kw.Bacterial, {"clones": 2.5}),
        (kw.Memetic, {"checkpoint": 3}),
        (kw.Memetic, {"terminal_rates": (1, 0)}),
        (kw.GeneticProgramming, {"selection": "roulette"}),
        (kw.GeneticProgramming, {"mutation": 1.5}),
        (kw.GeneExpression, {"head": 10**6}),
        (kw.Merging, {"overlap": "gap"}),
    ],
)
def test_bad_settings_are_refused_by_name(kind, settings):
    with pytest.raises((SettingError, LimitError), match=next(iter(settings))):
        kind(**settings)
