"""NumPy and JAX give one result, by every route, and the command line compiles only at need."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from oracle import crowd, gap

import jaxds
from experiments.crowds import annotations
from jaxds._numerics import arrays, backend
from jaxds._numerics.backend import on_numpy
from jaxds.cli import main
from jaxds.kernels import expectation
from jaxds.kernels.pairwise import rotate

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
ROWS = "task,worker,label\n" + "".join(
    f"{n},{m},{(n + (n * m % 7 == 1)) % 2}\n" for n in range(30) for m in range(4)
)


def simulated(workers, classes, tasks):
    params = jaxds.random_params(jax.random.key(0), workers, classes)
    data, _ = jaxds.simulate(jax.random.key(1), params, tasks, 5)
    return annotations(data.task, data.worker, data.answer, data.shape)


@pytest.fixture
def compiled(monkeypatch):
    """The names of the core's functions that were called in their compiled form."""
    names, run = [], backend._run_compiled

    def record(function, *args, **kwargs):
        names.append(function.__name__)
        return run(function, *args, **kwargs)

    monkeypatch.setattr(backend, "_run_compiled", record)
    return names


# Each method that NumPy can run, with the function that does its work.
WORK = {
    "auto": "_fit_em",
    "spa": "_smoothed_spa",
    "spa-kl": "_fit_kl",
    "spa-em": "_fit_em",
    "em": "_fit_em",
    "vote": "tally_votes",
    "one-coin": "_fit",
    "mace": "_fit",
    "glad": "_fit",
    "ebcc": "advance",
    "bwa": "_fit",
}
DATA, TRUTH, _ = crowd()
OPTIONS = [
    {},
    {"weighting": "pair"},
    {"weighting": "count"},
    {"gold": dict(enumerate(TRUTH[:20].tolist()))},
    {"prior": [5, 3, 2]},
    {"ordered": True},
]


SLOW = pytest.mark.slow


def quick(method, options):
    return method in ("spa-kl", "em", "vote", "bwa") and (not options or method == "spa-kl")


def test_every_method_that_numpy_can_run_is_compared():
    assert set(WORK) == {name for name, method in jaxds.METHODS.items() if method.numpy}


@pytest.mark.parametrize(
    ("method", "options"),
    [
        pytest.param(
            name, options, id="-".join([name, *options]), marks=[] if quick(name, options) else SLOW
        )
        for name in WORK
        for options in OPTIONS
        if options.keys() <= jaxds.METHODS[name].options
    ],
)
def test_both_backends_give_one_result(method, options, compiled):
    plain = jaxds.fit(DATA, method, backend="numpy", **options)
    assert not compiled
    other = jaxds.fit(DATA, method, backend="jax", **options)
    assert ("_fit" if "ordered" in options else WORK[method]) in compiled
    np.testing.assert_allclose(other.probabilities, plain.probabilities, atol=1e-5)
    assert gap(other.params, plain.params) < 1e-5
    assert (other.notes, other.warnings) == (plain.notes, plain.warnings)


def test_features_compile_nothing():
    script = (
        "import sys, numpy as np; from jaxds._numerics.backend import defer_jax; defer_jax();"
        "import jaxds; rng = np.random.default_rng(0); truth = rng.integers(2, size=(60, 1));"
        "labels = truth ^ (rng.random((60, 5)) < 0.2);"
        "jaxds.fit(labels, features=truth + rng.normal(size=(60, 2)), backend='numpy');"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_by_default_only_the_loops_of_a_large_job_are_compiled(compiled, monkeypatch):
    data, method = simulated(40, 6, 100), "em"
    compiled.clear()
    plain = jaxds.fit(data, method)
    monkeypatch.setattr(expectation, "_LARGE", 0)
    jaxds.fit(data, method, backend="numpy")
    assert not compiled
    large = jaxds.fit(data, method)
    assert compiled[0] == WORK[method]
    np.testing.assert_allclose(large.probabilities, plain.probabilities, atol=1e-7)


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        ("kos", {}, "the method kos runs on JAX only"),
        ("em", {"paper": True}, "--paper"),
        ("spa-kl", {"solver": "optax"}, "solver"),
        ("em", {"backend": "torch"}, "unknown backend 'torch': choose auto, jax, numpy"),
    ],
)
def test_a_backend_that_cannot_run_the_fit_is_refused(method, options, cause):
    with pytest.raises(jaxds.InputError, match=cause):
        jaxds.fit(DATA, method, **{"backend": "numpy", **options})


@pytest.mark.parametrize("flags", [[], ["--stream"]])
def test_the_flag_chooses_the_backend(flags, compiled, tmp_path, capsys):
    (path := tmp_path / "labels.csv").write_text(ROWS)
    for name in ("numpy", "jax"):
        assert main(["fit", str(path), "--method", "spa-kl", "--backend", name, *flags]) == 0
        assert ("_fit_kl" in compiled) == (name == "jax")
    assert "warning" not in capsys.readouterr().err


def test_only_the_numerics_and_the_kernels_ask_for_the_backend():
    package = Path(jaxds.__file__).parent
    asking = {x.parent.name for x in package.rglob("*.py") if "is_numpy" in x.read_text("utf-8")}
    assert asking == {"_numerics", "kernels"}


def test_tables_and_rotation_reach_the_same_fit_in_fewer_steps(monkeypatch):
    with on_numpy():
        counted = jaxds.cooccurrence(simulated(70, 4, 40_000))
        assert counted.is_dense
        assert arrays.step_floats() < (70 * 4) ** 2
        fast = jaxds.fit_kl(counted, start := jaxds.spa(counted))
        monkeypatch.setattr(arrays, "_DENSE_IN_NUMPY", 2)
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


@pytest.mark.slow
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


def test_comparing_restarts_forms_no_dense_table_of_sparse_labels(monkeypatch):
    monkeypatch.setattr(expectation, "response_table", lambda *_: pytest.fail("it was formed"))
    params = jaxds.random_params(jax.random.key(0), 60, 2)
    data = jaxds.simulate(jax.random.key(1), params, 301, 3)[0]
    best, single = (jaxds.fit(data, "mace", restarts=n) for n in (2, 1))
    np.testing.assert_allclose(best.probabilities, single.probabilities, atol=1e-4)
