import subprocess
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import annotations, crowd, gap, ragged

import jaxds
from jaxds import datasets
from jaxds.kernels.pairwise import pair_statistics
from jaxds.model.params import normalise
from jaxds.model.votes import vote_params
from jaxds.solve import implicit, loop


def summary(params, data):
    """A scalar that depends on every parameter."""
    q = jaxds.posterior(params, data)
    return jnp.mean(q[:, 0] ** 2 * jnp.linspace(0, 2, len(q), dtype=q.dtype))


def kl(data, weights=None, task_weights=None, **options):
    moments = jaxds.cooccurrence(data, weights, task_weights)
    return jaxds.fit_kl(moments, jaxds.spa(moments), **options).params


def em(data, weights=None, task_weights=None, **options):
    return jaxds.fit_em(data, jaxds.from_vote(data), weights, task_weights, **options).params


def spa(data, weights=None, task_weights=None):
    return jaxds.spa(jaxds.cooccurrence(data, weights, task_weights))


def check(function, point, step=1e-4, rtol=1e-4):
    """Compare the gradient with central differences along two directions, and return it."""
    value_and_grad = jax.jit(jax.value_and_grad(function))
    gradient = value_and_grad(point)[1]
    for direction in np.random.default_rng(0).normal(size=(2, *np.shape(point))):
        up, down = (value_and_grad(point + sign * step * direction)[0] for sign in (1, -1))
        expected = (up - down) / (2 * step)
        assert abs(expected) > 1e-9
        np.testing.assert_allclose(np.sum(gradient * direction), expected, rtol=rtol)
    return np.asarray(gradient)


@pytest.mark.parametrize("fit", [kl, em])
@pytest.mark.parametrize(
    "name",
    [
        "simulated",
        pytest.param("bluebird", marks=pytest.mark.slow),
        pytest.param("rte", marks=pytest.mark.slow),
        pytest.param("dog", marks=pytest.mark.slow),
    ],
)
def test_gradient_in_the_label_weights(fit, name, request):
    if name == "simulated":
        data = ragged().with_repeats("share")
    else:
        request.getfixturevalue("data_dir")
        data = datasets.load(name).data

    def function(weights):
        return summary(fit(data, weights), data)

    double = check(function, np.ones(len(data)))
    with jax.enable_x64(False):
        single = np.asarray(jax.jit(jax.grad(function))(jnp.ones(len(data))))
    assert single.dtype == np.float32
    assert single @ double > 0.99 * np.linalg.norm(single) * np.linalg.norm(double)


@pytest.mark.parametrize("fit", [kl, em])
@pytest.mark.slow
def test_gradient_in_soft_labels_task_weights_and_smoothing(fit):
    data = crowd(tasks=60)[0]

    def function(x):
        soft = jaxds.soft_labels(jax.nn.softmax(x[61:].reshape(-1, 3)), data)
        return summary(fit(soft, None, x[1:61], smoothing=x[0]), soft)

    gradient = check(function, np.r_[3.0, np.ones(60), 2 * np.eye(3)[data.answer].ravel()])
    assert all(np.abs(part).max() > 1e-5 for part in np.split(gradient, [1, 61]))


def test_certain_soft_labels_are_hard_labels():
    data = crowd(tasks=60)[0]
    table = np.zeros(data.shape)
    table[data.task, data.worker, data.answer] = 1
    assert gap(em(jaxds.soft_labels(table)), em(data)) < 1e-9
    jax.tree.map(
        np.testing.assert_allclose,
        jaxds.cooccurrence(jaxds.soft_labels(table)),
        jaxds.cooccurrence(data),
    )


def test_gradient_of_spa_and_of_the_papers_schedule():
    data = crowd()[0]
    weights = np.random.default_rng(1).uniform(0.5, 1.5, len(data))
    check(lambda w: summary(spa(data, w), data), weights, step=1e-7)
    start = jaxds.from_vote(data)

    def paper(w):
        return summary(jaxds.fit_kl(jaxds.cooccurrence(data, w), start, paper=True).params, data)

    check(paper, weights)


@pytest.mark.slow
def test_every_solver_and_mode_gives_the_derivative_of_jaxopt_and_of_unrolling():
    data, _, start = crowd(tasks=100)
    moments = jaxds.cooccurrence(data)
    point = moments.balanced

    def function(**options):
        return lambda counts: summary(
            jaxds.fit_kl(moments._replace(balanced=counts), start, **options).params, data
        )

    def update(params, counts):
        mass = pair_statistics(moments, counts)(params)[1]
        return normalise(jax.tree.map(lambda x, y: x + 8 * y, mass, vote_params(moments.votes)))

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        from jaxopt import implicit_diff, linear_solve

    found = jaxds.fit_kl(moments, start).params
    rule = implicit_diff.custom_fixed_point(update, solve=linear_solve.solve_gmres)
    fixed = rule(lambda params, counts: params)
    expected = jax.jit(jax.grad(lambda counts: summary(fixed(found, counts), data)))(point)
    close = {"atol": 1e-4 * np.abs(expected).max(), "rtol": 0}
    for options in ({}, {"solver": "mirror"}, {"solver": "optax"}, {"unroll": 1500}):
        np.testing.assert_allclose(jax.jit(jax.grad(function(**options)))(point), expected, **close)
    np.testing.assert_allclose(jax.jit(jax.jacfwd(function()))(point), expected, **close)


@pytest.mark.slow
def test_second_derivative():
    data = crowd(tasks=60)[0]
    check(jax.grad(lambda smoothing: summary(em(data, smoothing=smoothing), data)), 2.0)


@pytest.mark.parametrize("fit", [spa, kl, em])
def test_no_nan_with_a_lone_worker_an_unused_class_and_empty_cells(fit):
    rows = [(n, m, n % 2) for n in range(12) for m in range(3)] + [(12, 3, 0)]
    data = annotations(rows, (14, 5, 3))
    gradient = jax.jit(jax.grad(lambda w: summary(fit(data, w), data)))
    weights = np.ones(len(data))
    assert np.isfinite(gradient(weights)).all()
    assert np.isfinite(gradient(weights * (data.worker != 1))).all()


def test_a_failed_linear_solve_shows(monkeypatch):
    result = jaxds.fit(crowd(tasks=50)[0], "em")
    monkeypatch.setattr(implicit, "_MAX_STEPS", 1)
    jax.clear_caches()
    with pytest.warns(jaxds.JaxdsWarning, match="did not converge"):
        found = jaxds.influence(lambda params, _: params.prior[0], result)
    jax.clear_caches()
    assert not found.converged
    assert np.isnan(found.labels).all()


@pytest.mark.parametrize("fit", [kl, em])
def test_vmap_gives_separate_fits(fit):
    data = crowd(tasks=100)[0]
    weights = np.random.default_rng(0).uniform(0.2, 2, (10, len(data)))
    together = jax.jit(jax.vmap(lambda weights: fit(data, weights)))(weights)
    apart = jax.tree.map(lambda *x: np.stack(x), *(fit(data, row) for row in weights))
    assert gap(together, apart) < 1e-9


@pytest.mark.parametrize("fit", [kl, em])
def test_a_gradient_passes_through_vmap_over_data_sets(fit):
    params, keys = jaxds.random_params(jax.random.key(0), 5, 2), jax.random.split(jax.random.key(1))
    sets = jax.vmap(lambda key: jaxds.simulate(key, params, 60, 3)[0])(keys)

    def total(weights):
        return jax.vmap(lambda data: summary(fit(data, weights), data))(sets).sum()

    check(total, np.ones(180))


@pytest.mark.parametrize("fit", [kl, em])
def test_a_second_fit_of_the_same_shapes_traces_nothing(fit, monkeypatch):
    data, traces, iterate = crowd(tasks=37)[0], [], loop.iterate
    monkeypatch.setattr(loop, "iterate", lambda *args: traces.append(1) or iterate(*args))
    fit(data, np.ones(len(data)))
    assert len(traces) == 1
    fit(data, np.full(len(data), 2.0))
    assert len(traces) == 1


_ON_A_MESH = """
import jax, numpy as np, jaxds
jax.config.update("jax_num_cpu_devices", 2)
params = jaxds.random_params(jax.random.key(0), 6, 3)
data = jaxds.simulate(jax.random.key(1), params, 100, 4)[0].in_numpy()

@jax.vmap
def fits(weights):
    moments = jaxds.cooccurrence(data, None, weights)
    em = jaxds.fit_em(data, params, None, weights)
    return em.params.prior + 2 * jaxds.fit_kl(moments, jaxds.spa(moments)).params.prior

weights = np.random.default_rng(0).uniform(0.5, 1.5, (4, 100))
expected, spec = np.asarray(fits(weights)), jax.P("draws")
with jax.set_mesh(jax.make_mesh((2,), ("draws",), axis_types=(jax.sharding.AxisType.Explicit,))):
    for run in fits, jax.shard_map(fits, in_specs=spec, out_specs=spec):
        found = jax.jit(run)(jax.device_put(weights, spec))
        assert found.sharding.spec[0] == "draws"
        np.testing.assert_allclose(found, expected, atol=1e-4)
"""


@pytest.mark.slow
def test_fits_are_shared_among_devices_by_explicit_axes_and_by_shard_map():
    subprocess.run([sys.executable, "-c", _ON_A_MESH], check=True)
