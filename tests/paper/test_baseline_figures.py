"""The baselines on the paper's five sets, against the poster and against dense NumPy versions."""

import numpy as np
import pytest

import jaxds
from experiments import amt, published

SETS = ("bluebird", "rte", "trec", "web", "dog")
# Error in % on all workers, from a separate float64 implementation of the authors' formulas.
CHECKS = {
    "spectral-em": (10.19, 7.12, 29.58, 16.89, 16.11),
    "kos": (11.11, 39.75, 51.96, 42.93, 31.72),
    "ghosh-svd": (27.78, 49.12, 43.03),
    "eigen-ratio": (27.78, 9.00, 38.73),
    "minimax-entropy": (8.33, 7.62, 29.98, 11.12, 16.23),
}
MESSAGES = (27.78, 49.88, 42.81, 5.39, 18.96)

pytestmark = pytest.mark.usefixtures("data_dir", "optimised")


def mean_error(method, data, truth, paper=True):
    seeds = range(10 if method in amt.RANDOM else 1)
    fits = (amt.timed_fit(data, method, paper=paper, seed=seed)[0] for seed in seeds)
    return np.mean([amt.label_error(fit.probabilities, truth) for fit in fits])


@pytest.mark.parametrize(
    ("method", "name", "check"),
    [
        pytest.param(m, name, check, marks=() if name == "bluebird" else pytest.mark.slow)
        for m, values in CHECKS.items()
        for name, check in zip(SETS, values, strict=False)
    ],
)
def test_the_papers_settings_meet_the_check_values(method, name, check):
    error = mean_error(method, *jaxds.datasets.load(name))
    assert error == pytest.approx(check, abs=1)
    assert error <= published.look_up(published.ERRORS, method, name) + 1.5


@pytest.mark.parametrize(("name", "check"), list(zip(SETS, MESSAGES, strict=True)))
def test_message_passing_meets_the_check_values(name, check):
    assert mean_error("kos", *jaxds.datasets.load(name), paper=False) == pytest.approx(check, abs=1)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "busiest"), published.SUBSETS.items())
def test_tensor_admm_meets_the_poster_on_its_subsets(name, busiest):
    data, truth = jaxds.datasets.load(name)
    error = mean_error("tensor-admm", amt.keep_busiest(data, busiest), truth)
    assert error <= published.look_up(published.ERRORS, "tensor-admm", name) + 1.5
