"""NumPy and JAX give one result, by every route, and the command line compiles only at need."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from oracle import crowd, gap

import jaxds
from experiments.crowds import annotations
from jaxds._numerics.backend import on_numpy
from jaxds.estimators import kl
from jaxds.estimators.kernels import tiles
from jaxds.estimators.kernels.rotation import rotate
from jaxds.moments import cooccurrence as moments

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
ROWS = "task,worker,label\n" + "".join(
    f"{n},{m},{(n + (n * m % 7 == 1)) % 2}\n" for n in range(30) for m in range(4)
)


def simulated(workers, classes, tasks):
    params = jaxds.random_params(jax.random.key(0), workers, classes)
    data, _ = jaxds.simulate(jax.random.key(1), params, tasks, 5)
    return annotations(data.task, data.worker, data.answer, data.shape)


@pytest.mark.parametrize("method", ["spa", "spa-kl", "em", "one-coin", "auto"])
def test_compiling_the_loops_changes_nothing(method, monkeypatch):
    data = simulated(40, 6, 300)
    plain = jaxds.fit(data, method)
    monkeypatch.setattr(tiles, "_LARGE", 0)
    monkeypatch.setattr(moments, "_LARGE", 0)
    compiled = jaxds.fit(data, method)
    np.testing.assert_allclose(compiled.probabilities, plain.probabilities, atol=1e-5)


def test_tables_and_rotation_reach_the_same_fit_in_fewer_steps(monkeypatch):
    with on_numpy():
        counted = jaxds.cooccurrence(simulated(70, 4, 40_000))
        assert counted.is_dense
        assert kl._TILE < 70 * 4
        fast = jaxds.fit_kl(counted, start := jaxds.spa(counted))
        monkeypatch.setattr(moments, "_DENSE", 2)
        assert gap(jaxds.spa(counted), start) < 1e-12
        plain = jaxds.fit_kl(counted, start)
    assert gap(fast.params, plain.params) < 1e-8
    assert fast.steps < 0.6 * plain.steps


def test_a_rotation_keeps_the_pairs_and_raises_the_regulariser():
    params = crowd()[2]
    pseudo = jax.tree.map(lambda x: 8 * (0.8 * x + 0.2 / 3), params)
    turned = rotate(pseudo, params)
    np.testing.assert_allclose(jaxds.implied_pairs(turned), jaxds.implied_pairs(params), atol=1e-12)
    before, after = (
        sum(np.sum(p * np.log(x)) for p, x in zip(pseudo, y, strict=True)) for y in (params, turned)
    )
    assert after > before + 1e-3


@pytest.mark.parametrize(("workers", "depth"), [(30, 4), (30, 30), (2000, 30)])
def test_every_way_of_counting_pairs_gives_the_product(workers, depth):
    rng = np.random.default_rng(0)
    worker = rng.random((40, workers)).argsort(axis=1)[:, :depth].ravel()
    task, answer = np.repeat(np.arange(40), depth), rng.integers(2, size=len(worker))
    weights, seen = rng.random(len(task)), rng.integers(3, size=40).astype(float)
    found = jaxds.cooccurrence(annotations(task, worker, answer, (40, workers, 2)), weights, seen)
    x = np.zeros((40, 2 * workers))
    x[task, 2 * worker + answer] = weights
    product = (x.T * seen) @ x
    np.testing.assert_allclose(found.counts, product[found.cells.first, found.cells.second])
    owner = np.arange(2 * workers) // 2
    np.testing.assert_allclose(found.counts.sum(), product[owner[:, None] < owner].sum())


def start(*arguments, cache):
    environment = {name: x for name, x in os.environ.items() if not name.startswith("JAX_")}
    line = [sys.executable, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(line, env=environment | {"XDG_CACHE_HOME": str(cache)}, **pipes)


def test_a_small_fit_imports_no_jax(tmp_path):
    (path := tmp_path / "labels.csv").write_text(ROWS)
    command = "-X", "importtime", "-m", "jaxds", "fit", path, "--out", tmp_path / "out"
    _, told = (process := start(*command, cache=tmp_path)).communicate()
    assert process.returncode == 0
    imported = {line.rpartition("|")[2].strip() for line in told.splitlines()}
    assert "polars" in imported
    assert "jax" not in imported


def test_the_compilation_cache_may_be_shared_damaged_or_unusable(tmp_path):
    (path := tmp_path / "labels.csv").write_text(ROWS)
    command = "-m", "jaxds", "fit", path, "--method", "ghosh-svd"

    def run(*caches):
        processes = [start(*command, cache=cache) for cache in caches]
        outcomes = [process.communicate() for process in processes]
        assert [process.returncode for process in processes] == [0] * len(caches)
        return outcomes

    first, second = run(tmp_path, tmp_path)
    entries = list((tmp_path / "jaxds" / "xla").iterdir())
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:20])
    assert [second, *run(tmp_path, path)] == [first] * 3  # no folder can be made below a file
