import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import annotations, crowd, gap, joint
from scipy import stats

import jaxds
from jaxds.analysis import information, uncertainty
from jaxds.analysis.figures import Figures
from jaxds.analysis.intervals import wilson


@pytest.fixture(scope="module")
def result():
    return jaxds.fit(crowd(tasks=1500, workers=6, classes=2, depth=3)[0], "spa-kl")


@pytest.fixture(scope="module")
def delta(result):
    return jaxds.intervals(result)


@pytest.mark.slow
def test_standard_errors_match_the_spread_over_fresh_samples(delta):
    params = crowd(workers=6, classes=2)[2]

    def refit(key):
        data, _ = jaxds.simulate(key, params, 1500, 3)
        found = jaxds.fit_em(data, params, smoothing=1.0, tol=1e-7).params
        return found.confusion, found.accuracy, found.prior

    samples = jax.lax.map(refit, jax.random.split(jax.random.key(1), 400))
    # One sample's standard errors are noisy themselves, so five are averaged.
    others = (jaxds.simulate(jax.random.key(seed), params, 1500, 3)[0] for seed in range(4))
    found = [delta, *(jaxds.intervals(jaxds.fit(data, "em")) for data in others)]
    assert all(intervals.converged for intervals in found)
    for field, sample in enumerate(samples):
        errors = np.mean([intervals[field].standard_error for intervals in found], axis=0)
        np.testing.assert_allclose(errors, sample.std(axis=0), rtol=0.15)


def quick_intervals(result):
    """Those of the tables, from the curvature."""
    figures = Figures(result)
    return figures.accuracy, figures.shares


def test_bootstrap_and_curvature_agree_with_the_delta_method(result, delta):
    bootstrap = jaxds.intervals(result, "bootstrap", draws=300)
    assert bootstrap.converged
    for a, b in zip(bootstrap[:3], delta, strict=False):
        np.testing.assert_allclose(a.standard_error, b.standard_error, rtol=0.2)
    em = jaxds.fit(result.data, "em", smoothing=1.0)
    for quick, exact in zip(quick_intervals(em), jaxds.intervals(em, of="fit")[1:3], strict=True):
        np.testing.assert_allclose(quick.standard_error, exact.standard_error, rtol=0.07)
        np.testing.assert_allclose([quick.low, quick.high], [exact.low, exact.high], atol=0.01)


@pytest.mark.parametrize(
    ("exact", "outputs", "rtol"), [(1024, 5, 1e-9), (1024, 50, 1e-9), (4, 50, 0.1)]
)
def test_delta_variance_of_a_mean(exact, outputs, rtol, monkeypatch):
    monkeypatch.setattr(uncertainty, "_EXACT", exact)
    x = np.random.default_rng(0).normal(size=(30, outputs))
    variance, _ = uncertainty.delta_variance(
        lambda w: (w @ x / w.sum(), jnp.array(True)), 30, 4000, 700, jax.random.key(0)
    )
    np.testing.assert_allclose(variance, x.var(axis=0) / 30, rtol=rtol)


@pytest.mark.slow
def test_intervals_of_the_fit_have_the_spread_of_that_method(result):
    params = crowd(workers=6, classes=2)[2]
    samples = (jaxds.simulate(jax.random.key(seed), params, 1500, 3)[0] for seed in range(150))
    spread = np.std([jaxds.fit(data, "spa-kl").params.accuracy for data in samples], axis=0)
    own = jaxds.intervals(result, of="fit")
    np.testing.assert_allclose(own.accuracy.standard_error, spread, rtol=0.25)


@pytest.mark.parametrize("method", ["spa-kl", "em"])
def test_a_known_prior_is_kept_by_every_interval(method):
    data = crowd(tasks=4000, workers=4, classes=2, depth=3, prior=np.array([0.8, 0.2]))[0]
    result = jaxds.fit(data, method, prior=[0.8, 0.2])
    (accuracy, prior), exact = quick_intervals(result), jaxds.intervals(result, "bootstrap")
    for found in (prior, exact.prior):
        np.testing.assert_allclose([found.low, found.high], [[0.8, 0.2]] * 2)
    np.testing.assert_allclose(accuracy.standard_error, exact.accuracy.standard_error, rtol=0.2)


def test_wilson_matches_scipy_and_never_claims_more_than_the_labels():
    expected = stats.binomtest(7, 10).proportion_ci(0.9, "wilson")
    for variance, trials in ((0.021, 1000), (1e-9, 10)):
        found = wilson(np.array(0.7), np.array(variance), trials, 0.9)
        np.testing.assert_allclose((found.low, found.high), expected)


def test_a_lone_worker_has_no_interval():
    with pytest.warns(jaxds.JaxdsWarning, match="one worker"):
        result = jaxds.fit(annotations([(n, 0, n % 2) for n in range(50)], (50, 1, 2)), "em")
    for accuracy in (quick_intervals(result)[0], jaxds.intervals(result).accuracy):
        np.testing.assert_allclose([accuracy.low, accuracy.high], [[0], [1]], atol=1e-12)


def test_influence_of_a_task_and_of_a_worker_match_refits(result):
    found = jaxds.influence(lambda params, _: params.accuracy[0], result)
    data = result.data

    def slope(labels, tasks):
        moments = (jaxds.cooccurrence(data, 1 + h * labels, 1 + h * tasks) for h in (1e-3, -1e-3))
        up, down = (jaxds.fit_kl(m, result.params).params.accuracy[0] for m in moments)
        return (up - down) / 2e-3

    task, worker = np.arange(1500) == data.task[data.worker == 0][0], data.worker == 2
    assert found.converged
    np.testing.assert_allclose(found.tasks[task], slope(0 * worker, task), rtol=1e-4)
    np.testing.assert_allclose(found.workers[2], slope(worker, 0 * task), rtol=1e-4)


def test_methods_without_a_derivative_say_so(result):
    with pytest.raises(jaxds.InputError, match="kos has no derivative"):
        jaxds.influence(lambda params, _: params.prior[0], jaxds.fit(result.data, "kos"))


def test_log_density_is_likelihood_times_prior_times_jacobian():
    data, _, params = crowd(tasks=20, workers=3, depth=2)
    density = jaxds.LogDensity(data)
    start = density.position(params)
    assert gap(density.params(start), params) < 1e-12

    @jax.jit
    @jax.jacfwd
    def jacobian(position):
        confusion, prior = density.params(position)
        return jnp.concatenate([confusion[:, 1:].ravel(), prior[1:]])

    def expected(position):
        params = jax.tree.map(np.asarray, density.params(position))
        prior = sum(
            stats.dirichlet.logpdf(a[:, k], 1 + np.eye(3)[k])
            for a in params.confusion
            for k in range(3)
        )
        return (
            np.log(joint(params, data).sum(axis=1)).sum()
            + prior
            + np.linalg.slogdet(jacobian(position))[1]
        )

    other = start + np.random.default_rng(0).normal(size=start.shape)
    np.testing.assert_allclose(density(other) - density(start), expected(other) - expected(start))


def sample_numpyro(density, start):
    infer = pytest.importorskip("numpyro.infer")
    chain = infer.MCMC(
        infer.NUTS(potential_fn=density.potential),
        num_warmup=200,
        num_samples=400,
        progress_bar=False,
    )
    chain.run(jax.random.key(0), init_params=start)
    return chain.get_samples()


def sample_blackjax(density, start):
    blackjax = pytest.importorskip("blackjax")
    warmup = blackjax.window_adaptation(blackjax.nuts, density)
    (state, tuning), _ = warmup.run(jax.random.key(0), start, 200)
    kernel = blackjax.nuts(density, **tuning)

    def step(state, key):
        return kernel.step(key, state)[0], state.position

    return jax.lax.scan(step, state, jax.random.split(jax.random.key(1), 400))[1]


@pytest.mark.parametrize("sample", [sample_numpyro, sample_blackjax])
@pytest.mark.slow
def test_samplers_take_the_density_as_it_is(sample, result):
    delta = jaxds.intervals(jaxds.fit(result.data, "em", smoothing=1.0))
    density = jaxds.LogDensity(result.data)
    accuracy = density.params(sample(density, density.position(result.params))).accuracy
    np.testing.assert_allclose(accuracy.mean(axis=0), delta.accuracy.estimate, atol=0.01)
    np.testing.assert_allclose(accuracy.std(axis=0), delta.accuracy.standard_error, rtol=0.25)


@pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
def test_a_fit_that_is_cut_short_gives_errors_of_the_right_size_in_few_steps(monkeypatch):
    params = jaxds.random_params(jax.random.key(1), 1500, 4)
    result = jaxds.fit(jaxds.simulate(jax.random.key(1), params, 4000, 4, skew=1.0)[0])
    whole = quick_intervals(result)[0].standard_error
    products, multiply = [], information._Block.missing_information
    monkeypatch.setattr(information, "_FIT_FLOATS", 0)
    monkeypatch.setattr(
        information._Block, "missing_information", lambda *x: products.append(1) or multiply(*x)
    )
    ratio = quick_intervals(result)[0].standard_error[whole > 0] / whole[whole > 0]
    assert np.quantile(ratio, [0.05, 0.95]) == pytest.approx(1, abs=0.15)
    assert 0 < len(products) < 20
