"""The authors' own SPA and KL steps, against what their code gave in Octave.

`JAXDS_DATA/authors` holds those results: commit 54918b4 of shahanaibrahimosu/crowdsourcing.
"""

import jax
import numpy as np
import pytest

import jaxds
from experiments import amt, published
from experiments.crowds import uniform_prior
from experiments.measures import label_error
from jaxds.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
SETS = ["bluebird", *(pytest.param(name, marks=pytest.mark.slow) for name in ("dog", "rte"))]


@pytest.fixture
def case(name, data_dir):
    """The labels as the paper used them, the truth, and the authors' results."""
    if not (path := data_dir / "authors" / f"{name}.npz").exists():
        pytest.skip("needs the results of the authors' code in JAXDS_DATA/authors")
    data, truth = amt.load(name, published.SUBSETS.get(name))
    with np.load(path) as file:
        theirs = dict(file)
    np.testing.assert_array_equal(theirs["answers"][data.worker, data.task], data.answer)
    return data, truth, theirs


def their_labels(answers, confusion, prior):
    """Each task's most probable class, without jaxds."""
    given = answers[..., None] == np.arange(len(prior))
    with np.errstate(divide="ignore"):
        evidence = np.where(given[..., None], np.log(confusion)[:, None], 0).sum(axis=(0, 2))
    return np.argmax(evidence + np.log(prior), axis=1)


def small_crowd(workers=5):
    crowd = jaxds.random_params(jax.random.key(0), workers, 3)
    return jaxds.simulate(jax.random.key(1), crowd, 80, 3)[0]


@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize("name", SETS)
def test_from_their_start_the_steps_give_their_matrices(case):
    data, _, theirs = case
    start = uniform_prior(theirs["start"])
    found = jaxds.fit_kl(jaxds.cooccurrence(data), start, paper=True, solver="mirror").params
    assert np.abs(theirs["kl"] - theirs["start"]).max() > 0.1
    np.testing.assert_allclose(found.confusion, theirs["kl"], rtol=0, atol=1e-6)
    np.testing.assert_allclose(found.prior, theirs["prior"], rtol=0, atol=1e-6)


@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize("name", SETS)
def test_from_the_labels_alone_the_kl_fit_gives_their_matrices_and_labels(case):
    data, _, theirs = case
    result = jaxds.fit(data, "spa-kl", paper=True, solver="mirror")
    np.testing.assert_allclose(result.params.confusion, theirs["kl"], rtol=0, atol=1e-6)
    expected = their_labels(theirs["answers"], theirs["kl"], theirs["prior"])
    np.testing.assert_array_equal(result.probabilities.argmax(axis=1), expected)


@pytest.mark.parametrize("name", [*SETS, pytest.param("trec", marks=pytest.mark.slow)])
def test_spa_without_alignment_gives_their_matrices_and_errors(case):
    data, truth, theirs = case
    result, kept = jaxds.fit(data, "spa", paper=True, align=False), theirs["kept"]
    np.testing.assert_allclose(result.params.confusion[kept], theirs["spa"], rtol=0, atol=1e-9)
    expected = their_labels(theirs["answers"][kept], theirs["spa"], result.params.prior)
    found = result.probabilities.argmax(axis=1)
    assert abs(np.sum(found == truth) - np.sum(expected == truth)) <= 3


def picks_are_tied(answers, worker):
    """Whether SPA on this worker's tables of full rank has to choose among equally long columns.

    A tie among corners of the simplex does not count, since all of them are picked.
    """
    given = (answers[..., None] == np.arange(answers.max() + 1)).astype(float)
    tables = np.delete(given[worker].T @ given, worker, axis=0)
    columns = np.hstack(tables[np.linalg.matrix_rank(tables) == given.shape[-1]])
    residual = np.unique((columns / columns.sum(axis=0)).round(14), axis=1)
    for _ in range(len(residual)):
        first, second = np.sort(lengths := np.linalg.norm(residual, axis=0))[:-3:-1]
        if first - second < 1e-9 and first < 1 - 1e-9:
            return True
        direction = residual[:, lengths.argmax()] / first
        residual = residual - np.outer(direction, direction @ residual)
    return False


@pytest.mark.slow
@pytest.mark.parametrize("name", ["web"])
def test_on_web_spa_differs_from_theirs_only_where_columns_tie(case):
    data, _, theirs = case
    kept = np.arange(len(data.workers))[theirs["kept"]]
    found = jaxds.fit(data, "spa", paper=True, align=False).params.confusion[kept]
    differs = np.abs(found - theirs["spa"]).max(axis=(1, 2)) > 1e-9
    tied = np.array([picks_are_tied(theirs["answers"], worker) for worker in kept])
    assert tied.mean() < 0.5
    assert not (differs & ~tied).any()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["web"])
def test_on_web_their_nan_freezes_the_workers_whom_the_experiment_counts(case):
    data, truth, theirs = case
    undefined = amt.their_start(data)[1]
    np.testing.assert_array_equal(undefined, np.isnan(theirs["start"]).any(axis=(1, 2)))
    frozen = amt.with_partners(undefined, jaxds.cooccurrence(data))
    moved = np.nan_to_num(np.abs(theirs["kl"] - theirs["start"])).max(axis=(1, 2)) > 1e-12
    assert not moved[frozen].any()
    assert moved[~frozen].mean() > 0.9
    start = uniform_prior(np.nan_to_num(theirs["start"], nan=1 / 5))
    found = jaxds.fit(data, "spa-kl", paper=True, solver="mirror", start=start)
    assert label_error(found.probabilities, truth) == pytest.approx(23.7, abs=0.1)


def test_a_class_without_a_vote_gives_a_uniform_column_and_no_nan():
    answers = np.tile(np.arange(60)[:, None] % 3, 10)
    answers[1:, -1] = -1  # the last worker saw one task, which all put in class 0
    result = jaxds.fit(answers, "spa-kl", paper=True, solver="mirror")
    np.testing.assert_allclose(result.params.confusion[-1, :, 1:], 1 / 3)
    np.testing.assert_array_equal(result.probabilities.argmax(axis=1), answers[:, 0])


def test_the_flag_chooses_the_order_and_needs_the_papers_settings(tmp_path, capsys):
    # The first worker always gives the next class, which only the pairs can tell.
    answers = (np.arange(60)[:, None] + (np.arange(10) == 0)) % 3
    aligned, own = (jaxds.fit(answers, "spa", paper=True, align=x) for x in (True, False))
    np.testing.assert_array_equal(aligned.params.confusion[0].argmax(axis=0), [1, 2, 0])
    np.testing.assert_array_equal(own.params.confusion[0].argmax(axis=0), [0, 1, 2])
    (path := tmp_path / "labels.csv").write_text("task,worker,label\n1,a,x\n1,b,x\n2,a,y\n2,b,y\n")
    assert main(["fit", str(path), "--method", "spa", "--no-align"]) == 2
    assert "needs --paper" in capsys.readouterr().err


@pytest.mark.slow
def test_the_rounds_have_a_derivative_and_hold_a_known_prior():
    data, prior = small_crowd(), np.array([0.5, 0.3, 0.2])
    start = jaxds.from_vote(data)

    @jax.jit
    def fit(weights):
        moments = jaxds.cooccurrence(data, weights)
        return jaxds.fit_kl(moments, start, solver="mirror", unroll=2, prior=prior).params

    def accuracy(weights):
        return fit(weights).accuracy.mean()

    ones, change = np.ones(len(data)), 1e-6 * np.random.default_rng(0).normal(size=len(data))
    difference = (accuracy(ones + change) - accuracy(ones - change)) / 2
    assert abs(difference) > 1e-10
    np.testing.assert_allclose(jax.grad(accuracy)(ones) @ change, difference, rtol=1e-4)
    np.testing.assert_allclose(fit(ones).prior, prior)


@pytest.mark.slow
def test_traced_labels_and_float32_give_the_same_rounds():
    data = small_crowd()

    def fit(data, weights):
        moments, start = jaxds.cooccurrence(data, weights), jaxds.from_vote(data, weights)
        return jaxds.fit_kl(moments, start, paper=True, solver="mirror", unroll=2).params.confusion

    expected = fit(data, np.ones(len(data)))
    found = jax.jit(fit)(data, np.ones(len(data), np.float32))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=1e-4)
