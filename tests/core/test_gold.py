from dataclasses import replace

import numpy as np
import pytest
from oracle import crowd, gap, joint

import jaxds
from jaxds.checks.scores import score
from jaxds.solve import SOLVERS

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")


def test_em_with_gold_is_em_with_those_posteriors_held():
    data, truth, _ = crowd()
    result = jaxds.fit(data, "em", gold=dict(enumerate(truth[:60].tolist())), smoothing=0)
    beliefs = joint(result.params, data)
    beliefs /= beliefs.sum(axis=1, keepdims=True)
    beliefs[:60] = np.eye(3)[truth[:60]]
    counts = np.zeros((8, 3, 3))
    np.add.at(counts, (data.worker, data.answer), beliefs[data.task])
    np.testing.assert_allclose(result.probabilities, beliefs)
    assert (
        gap(result.params, (counts / counts.sum(axis=1, keepdims=True), beliefs.mean(axis=0)))
        < 1e-7
    )


@pytest.mark.parametrize("method", ["spa-kl", "spa-em"])
def test_gold_settles_the_order_of_classes_but_one_odd_task_does_not(method):
    data, truth, _ = crowd()
    shifted = replace(data, answer=(data.answer + 1) % 3)
    assert score(jaxds.fit(shifted, method).probabilities, truth).error > 0.8
    result = jaxds.fit(shifted, method, gold=dict(enumerate(truth[:10].tolist())))
    assert score(result.probabilities, truth).error < 0.12
    result = jaxds.fit(data, method, gold={0: int(truth[0] + 1) % 3})
    assert result.labels[0] == (truth[0] + 1) % 3
    assert score(result.probabilities, truth).error < 0.12


def test_a_known_prior_is_kept_by_every_solver():
    data = crowd()[0]
    results = [
        jaxds.fit(data, "spa-kl", solver=solver, prior={2: 1, 0: 5, 1: 4}) for solver in SOLVERS
    ]
    for result in [*results, jaxds.fit(data, "em", prior=[0.5, 0.4, 0.1])]:
        assert result.converged
        np.testing.assert_allclose(result.params.prior, [0.5, 0.4, 0.1], atol=1e-8)
    assert max(gap(result.params, results[0].params) for result in results) < 1e-6


@pytest.mark.parametrize("prior", [[0.5, 0.5], [1, 0, 0], "even", {0: 1, 1: 1, 7: 1}])
def test_a_wrong_prior_is_refused(prior):
    with pytest.raises(jaxds.InputError, match=r"for each class \(0, 1, 2\)"):
        jaxds.fit(crowd()[0], "em", prior=prior)
