import jax
import numpy as np
import pytest
from oracle import gap

import jaxds
from jaxds import datasets
from jaxds.checks.scores import score

pytestmark = [
    pytest.mark.usefixtures("data_dir"),
    pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning"),
]

# Error in % on the authors' NeurIPS 2019 poster.
POSTER = {
    "spa": {"trec": 31.47, "bluebird": 13.88, "rte": 8.75, "web": 15.22, "dog": 17.09},
    "spa-kl": {"trec": 29.23, "bluebird": 11.11, "rte": 7.12, "web": 14.58, "dog": 15.48},
    "spa-em": {"trec": 29.84, "bluebird": 12.03, "rte": 7.12, "web": 15.11, "dog": 16.11},
    "em": {"trec": 30.02, "bluebird": 12.03, "rte": 7.25, "web": 16.02, "dog": 15.86},
}


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=() if x == "rte" else pytest.mark.slow) for x in POSTER["spa"]]
)
def test_the_papers_settings_reach_its_errors(name):
    data, truth = datasets.load(name)
    for method, published in POSTER.items():
        error = 100 * score(jaxds.fit(data, method, paper=True).probabilities, truth).error
        assert error <= published[name] + (2.5 if (method, name) == ("spa", "trec") else 1), method


@pytest.mark.slow
def test_spa_kl_converges_on_all_sets_and_is_accurate():
    errors = []
    for name in datasets.CROWD[:10]:
        data, truth = datasets.load(name)
        result = jaxds.fit(data, "spa-kl")
        assert result.converged, name
        errors.append(score(result.probabilities, truth).error)
    assert np.mean(errors) <= 0.152


@pytest.mark.parametrize(
    "name",
    [
        "bluebird",
        pytest.param("web", marks=pytest.mark.slow),
        pytest.param("product", marks=pytest.mark.slow),
    ],
)
def test_the_solvers_agree(name):
    data, _ = datasets.load(name)
    reference = jaxds.fit(data, "spa-kl")
    for solver in ("mirror", "optax"):
        result = jaxds.fit(data, "spa-kl", solver=solver)
        assert result.converged
        assert gap(result.params, reference.params) < 1e-5


def test_em_gives_the_1979_table(data_dir):
    result = jaxds.fit(data_dir / "anaesthesia" / "labels.csv", "em", repeats="all", smoothing=0)
    assert "".join(result.labels) == "142222132243121111222222112111131224233111212"
    np.testing.assert_allclose(result.params.prior, [0.400, 0.422, 0.112, 0.067], atol=6e-4)
    np.testing.assert_allclose(
        jaxds.log_likelihood(result.params, result.data), -192.891, atol=6e-4
    )
    third = [[1, 0, 0, 0], [0.106, 0.788, 0.105, 0], [0, 0.404, 0.199, 0.398], [0, 0, 0.667, 0.333]]
    np.testing.assert_allclose(result.params.confusion[2].T, third, atol=6e-4)
    doubtful = {n + 1: round(p, 3) for n, p in enumerate(result.confidence) if p < 0.99}
    assert doubtful == {7: 0.981, 35: 0.948, 38: 0.979}


@pytest.mark.parametrize("name", ["rte", pytest.param("dog", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_influence_predicts_the_effect_of_halving_a_worker(name):
    data, _ = datasets.load(name)
    result = jaxds.fit(data, "spa-kl")

    def share(params, probabilities):
        return probabilities[:, 0].mean()

    def refitted(weights):
        params = jaxds.fit_kl(jaxds.cooccurrence(data, weights), result.params).params
        return share(params, jaxds.posterior(params, data, weights))

    halved = 1 - (data.worker == np.arange(len(data.workers))[:, None]) / 2
    predicted = -0.5 * jaxds.influence(share, result).workers
    assert np.corrcoef(predicted, jax.lax.map(refitted, halved))[0, 1] >= 0.95


@pytest.mark.slow
def test_em_in_float32_converges_on_every_resample_of_a_hard_set():
    data = datasets.load("web")[0]
    resamples = np.random.default_rng(0).poisson(1.0, (64, len(data.tasks)))
    with jax.enable_x64(False):
        start = jaxds.from_vote(data)
        fit = jax.vmap(lambda times: jaxds.fit_em(data, start, None, times, max_steps=500))
        assert fit(resamples.astype(np.float32)).converged.all()
