"""Intervals against their formulas. A test of coverage cannot see a small term go missing."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxds

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")


def wilson(share, trials):
    """The roots of (share − p)² = z² p (1 − p) / trials."""
    k = stats.norm.ppf(0.975) ** 2 / trials
    return np.sort(np.roots([1 + k, -2 * share - k, share**2]))


def unanimous(answers):
    return [(task, worker, int(x)) for task, x in enumerate(answers) for worker in range(3)]


@pytest.mark.parametrize("clusters", [5, 12])
def test_a_share_of_few_clusters_has_korn_and_graubards_interval(clusters):
    size, rng = 60, np.random.default_rng(0)
    truth = rng.random((clusters, size)) < np.linspace(0.2, 0.7, clusters)[:, None]
    tasks, share, truth_of = truth.size, truth.mean(), dict(enumerate(truth.ravel().astype(int)))
    cluster = {task: task // size for task in range(tasks)}
    result = jaxds.fit(unanimous(truth.ravel()), "em", gold=truth_of, cluster=cluster)
    variance = np.var(truth.mean(axis=1)) / clusters + 1 / tasks**2
    widening = [stats.t.ppf(0.975, n - 1) ** 2 * n / (n - 1) for n in (clusters, tasks)]
    trials = share * (1 - share) / variance * widening[1] / widening[0]
    shown = result.to_polars("classes").row(1, named=True)
    assert shown["share"] == pytest.approx(share)
    assert [shown["share_low"], shown["share_high"]] == pytest.approx(wilson(share, trials))


def test_an_interval_of_the_fit_reaches_to_where_a_smoothed_estimate_is_heading():
    answers, pseudo = np.arange(200) % 5 == 0, 25

    def smoothed(data, weights=None, task_weights=None):
        counted = jnp.ones(200) if task_weights is None else task_weights
        share = (counted @ answers + pseudo) / (counted.sum() + 2 * pseudo)
        return jaxds.Params(
            jnp.tile(0.1 + 0.8 * jnp.eye(2), (3, 1, 1)), jnp.array([1 - share, share])
        )

    prior = jaxds.intervals(jaxds.fit(unanimous(answers), smoothed), of="fit").prior
    total = 200 + 2 * pseudo
    estimate, variance = (40 + pseudo) / total, 200 * answers.var() / total**2
    heading = estimate + 200 * (0.2 - estimate) / total  # the derivative in all weights at once
    assert (prior.estimate[1], prior.standard_error[1]) == pytest.approx((estimate, variance**0.5))
    assert prior.low[1] == pytest.approx(wilson(heading, heading * (1 - heading) / variance)[0])
    assert prior.high[1] == pytest.approx(wilson(estimate, estimate * (1 - estimate) / variance)[1])


@pytest.mark.parametrize("others", [10, 400])
def test_acceptance_allows_for_the_sampling_error_of_known_and_of_other_tasks(others):
    def equally_sure(data, gold=None):
        return np.tile([0.99, 0.01], (len(data.tasks), 1))

    def accepts(aim):
        gold = {task: int(task < 10) for task in range(200)}
        rows = unanimous(np.zeros(200 + others))
        options = {"classes": [0, 1], "gold": gold, "gold_sample": "random", "accept": aim}
        return jaxds.fit(rows, equally_sure, **options).accepted[200:].all()

    of_known = 0.95 - stats.beta.ppf(0.1, 190, 11)  # Clopper and Pearson
    of_others = stats.norm.ppf(0.9) * np.sqrt(0.95 * 0.05 / others)
    bound = 0.95 - np.hypot(of_known, of_others)
    assert accepts(bound - 1e-6)
    assert not accepts(bound + 1e-6)
