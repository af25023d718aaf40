"""Evidence beyond the answers: a prior or features for each task, and rules that abstain."""

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest
from oracle import annotations, crowd, gap, joint
from scipy import sparse
from scipy.special import softmax

import jaxds
from jaxds.checks.scores import score
from jaxds.cli import main
from jaxds.estimators import task_prior
from jaxds.io.read import read_answers

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")


def job(depth, tasks=900, seed=0):
    """Labels, the truth, features in three clouds, and the true log-odds that those give."""
    data, truth, _ = crowd(seed, tasks, depth=depth, accuracy=(0.5, 0.8))
    features = 1.5 * np.eye(3, 5)[truth] + np.random.default_rng(seed).normal(size=(tasks, 5))
    return data, truth, features, 1.5 * features[:, :3]


def test_the_core_takes_a_prior_for_each_task():
    data, _, params = crowd(tasks=50)
    priors = softmax(np.random.default_rng(0).normal(size=(50, 3)), axis=1)
    table = joint(params._replace(prior=np.ones(3)), data) * priors
    found = jaxds.posterior(params, data, task_prior=priors)
    np.testing.assert_allclose(found, table / table.sum(axis=1, keepdims=True))
    likelihood = jaxds.log_likelihood(params, data, task_prior=priors)
    np.testing.assert_allclose(likelihood, np.log(table.sum(axis=1)).sum())

    fitted = jaxds.fit_em(data, params, smoothing=2.0, target=params, task_prior=priors).params
    beliefs, counts = jaxds.posterior(fitted, data, task_prior=priors), 2 * params.confusion
    np.add.at(counts, (data.worker, data.answer), beliefs[data.task])
    assert gap(fitted, (counts / counts.sum(axis=1, keepdims=True), priors.mean(axis=0))) < 1e-9


def test_em_is_differentiable_in_the_task_prior():
    data, _, params = crowd(tasks=50)
    logits, direction = np.random.default_rng(0).normal(size=(2, 50, 3))

    @jax.jit
    def accuracy(step):
        priors = jax.nn.softmax(logits + step * direction)
        return jaxds.fit_em(data, params, task_prior=priors).params.accuracy[0]

    slope = (accuracy(1e-4) - accuracy(-1e-4)) / 2e-4
    np.testing.assert_allclose(jax.grad(accuracy)(0.0), slope, rtol=1e-5)


@pytest.mark.parametrize(("depth", "method"), [(1, "auto"), (3, "auto"), (3, "em")])
def test_an_overconfident_model_helps_as_an_honest_one_does(depth, method):
    data, truth, _, logits = job(depth)
    blind, honest, sure = (
        score(jaxds.fit(data, method, task_prior=prior).probabilities, truth)
        for prior in (None, softmax(logits, axis=1), softmax(4 * logits, axis=1))
    )
    assert honest.error < blind.error - 0.06
    assert sure.error < honest.error + 0.015
    assert sure.log_loss < honest.log_loss + 0.03


@pytest.mark.parametrize("depth", [1, 3])
def test_a_useless_model_gets_no_weight(depth):
    data, truth, _, logits = job(depth)
    result = jaxds.fit(data, task_prior=softmax(3 * logits[::-1], axis=1))
    assert "get no weight" in result.notes[0]
    blind = score(jaxds.fit(data).probabilities, truth)
    assert score(result.probabilities, truth).error < blind.error + 0.005


def frame(values, tasks, names):
    return pl.DataFrame({"task": tasks} | dict(zip(names, values.T, strict=True)))


def test_a_file_of_priors_labels_unanswered_tasks_and_is_kept_with_the_model(tmp_path, capsys):
    data, truth, _, logits = job(2)
    answered = data.select(np.arange(900) < 600)
    rows = {"task": answered.task, "worker": answered.worker, "label": answered.answer}
    pl.DataFrame(rows).write_csv(labels := tmp_path / "in.csv")
    priors = frame(softmax(logits, axis=1), range(900), ["p_0", "p_1", "p_2"])
    priors[::-1].select("task", "p_2", "p_0", "p_1").write_csv(file := tmp_path / "priors.csv")
    assert main(["fit", str(labels), "--task-prior", str(file), "--out", str(tmp_path)]) == 0
    assert "labels 300 tasks without an answer" in capsys.readouterr().err
    table = pl.read_csv(tmp_path / "labels.csv").sort("task")
    assert np.mean(table["label"][600:].to_numpy() == truth[600:]) > 0.7

    model = jaxds.load(tmp_path)
    again = model.predict(labels, task_prior=file).to_polars().cast({"task": int}).sort("task")
    np.testing.assert_allclose(again["p_0"], table["p_0"], atol=1e-6)
    assert main(["predict", str(tmp_path), "--task-prior", str(file)]) == 0
    alone = pl.read_csv(capsys.readouterr().out.encode()).sort("task")
    assert alone["label"][600:].equals(table["label"][600:])
    assert "would label better with them" in model.predict(labels).notes[0]
    with pytest.raises(jaxds.InputError, match="fitted without --features"):
        model.predict(labels, features=priors)


@pytest.mark.slow
def test_features_help_label_further_tasks_and_do_not_vouch_for_their_own_labels(tmp_path):
    data, truth, features, _ = job(2)
    answered, table = data.select(np.arange(900) < 600), frame(features, range(900), "abcde")
    result = jaxds.fit(answered, features=table)
    blind = score(jaxds.fit(answered).probabilities, truth[:600])
    found = score(result.probabilities[:600], truth[:600])
    assert found.error < blind.error - 0.07
    assert found.log_loss < blind.log_loss
    assert result.confidence[:600].mean() < 1 - found.error
    assert score(result.probabilities[600:], truth[600:]).error < 0.33
    assert result.to_polars("relabel")["task"].max() >= 600
    result.save(tmp_path / "model")
    again = jaxds.load(tmp_path / "model").predict(
        None, features=table[600:].select("task", *"edcba")
    )
    np.testing.assert_allclose(again.probabilities, result.probabilities[600:], atol=1e-9)

    noise = frame(np.random.default_rng(1).normal(size=features.shape), range(900), "abcde")
    noisy = score(jaxds.fit(answered, features=noise).probabilities[:600], truth[:600])
    assert noisy.error < blind.error + 0.01  # half a standard error: near ties fall either way
    assert noisy.log_loss < blind.log_loss + 0.005


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("features", "task,x\n0,1\n1,2\n", r"no row for 1 task: 2"),
        ("features", "task,x\n0,1\n1,2\n2,3\n2,4\n", r"several rows for 1 task: 2"),
        ("features", "task,x\n0,1\n1,big\n2,3\n", r"line 3: the column 'x' has 'big'"),
        ("features", "task,x\n0,1\n1,NaN\n2,3\n", r"line 3: the column 'x' has 'NaN'"),
        ("features", "task,x,y\n0,1,1\n1,,1\n2,3,1\n", r"line 3: the column 'x' is empty"),
        ("task_prior", "task,a,c\n0,1,0\n1,1,0\n2,1,0\n", r"no column for the class 'b'"),
        ("task_prior", "task,a,b\n0,1,0\n1,3,-2\n2,1,0\n", r"task 1 are no probabilities"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause_and_place(option, text, cause, tmp_path):
    (path := tmp_path / "table.csv").write_text(text)
    rows = [(task, worker, "ab"[task % 2]) for task in range(3) for worker in range(3)]
    with pytest.raises(jaxds.InputError, match=cause):
        jaxds.fit(rows, **{option: path})


def test_a_bad_array_or_method_is_refused():
    data = crowd(tasks=20)[0]
    with pytest.raises(jaxds.InputError, match="19 rows for 20 tasks"):
        jaxds.fit(data, features=np.ones((19, 2)))
    with pytest.raises(jaxds.InputError, match="hold nan in row 0, column 0"):
        jaxds.fit(data, features=np.full((20, 2), np.nan))
    with pytest.raises(jaxds.InputError, match="vote cannot use features"):
        jaxds.fit(data, "vote", features=np.ones((20, 2)))


def test_the_coupled_loss_is_the_formula_in_either_layout():
    rng, confusion = np.random.default_rng(0), crowd(workers=4)[2].confusion
    f, answers = softmax(rng.normal(size=(9, 3)), axis=1), rng.integers(-1, 3, size=(9, 4))
    logs = [np.log(confusion[m] @ f[n])[answers[n, m]] for n, m in np.argwhere(answers >= 0)]
    expected = -np.mean(logs) - 0.1 * np.log(np.linalg.det(f.T @ f))
    reversed_workers = jnp.tile(jnp.arange(4)[::-1], (9, 1))
    for layout in ((answers,), (answers[:, ::-1], reversed_workers)):
        found = jax.jit(jaxds.coupled_loss)(f, confusion, *layout, volume=0.1)
        np.testing.assert_allclose(found, expected, atol=1e-3)


def rules(seed=0):
    """Six narrow rules that are mostly right, and one broad rule for class 0 that often is not."""
    rng, own = np.random.default_rng(seed), np.array([0, 0, 1, 1, 2, 2, 0])
    truth = rng.integers(3, size=3000)
    chance = np.where(truth[:, None] == own, [0.3] * 6 + [0.7], [0.015] * 6 + [0.35])
    task, worker = np.nonzero(rng.random(chance.shape) < chance)
    return annotations(np.c_[task, worker, own[worker]], (3000, 7, 3)), truth


def test_rules_beat_the_vote_and_are_no_spammers():
    data, truth = rules()
    result, truth = jaxds.fit(data), np.where(data.answered(), truth, -1)
    ours, vote = (score(x.probabilities, truth) for x in (result, jaxds.fit(data, "vote")))
    assert ours.error < vote.error - 0.04
    assert not result.warnings
    table = result.to_polars("rules").sort("worker")
    assert table["class"].to_list() == [0, 0, 1, 1, 2, 2, 0]
    assert table["precision"][:6].min() > max(0.7, table["precision"][6])
    fired = np.zeros((3000, 7), bool)
    fired[data.task, data.worker] = True
    first = fired[:, 0] & np.stack(
        [fired[:, 0], fired[:, 1:].any(axis=1), fired[:, 2:6].any(axis=1)]
    )
    np.testing.assert_allclose(table.row(0)[2:5], first.mean(axis=1))


def test_gold_measures_a_rules_precision():
    data, truth = rules()
    result = jaxds.fit(data, gold=dict(enumerate(truth[:300].tolist())))
    table = result.to_polars("rules").sort("worker")
    right = np.bincount(data.worker, data.answer == truth[data.task]) / np.bincount(data.worker)
    assert ((table["precision_low"] <= right) & (table["precision_high"] >= right)).sum() >= 6
    assert table["precision_high"][6] < 0.7


@pytest.mark.slow
def test_the_real_rule_sets(data_dir):
    plain, helped = [], []
    for name in ("youtube", "sms", "trec"):
        data = jaxds.read(data_dir / "rules" / name / "matrix.csv")
        truth = read_answers(data_dir / "rules" / name / "truth.csv", data)
        result, scored = jaxds.fit(data), np.where(data.answered(), truth, -1)
        plain.append(score(result.probabilities, scored).error)
        assert plain[-1] < score(jaxds.fit(data, "vote").probabilities, scored).error + 0.01
        for seed in range(20):
            drawn = np.random.default_rng(seed).choice(len(truth), 200, replace=False)
            known = jaxds.fit(data, gold={data.tasks[n]: data.classes[truth[n]] for n in drawn})
            others = np.where(known.is_gold, -1, scored)
            helped.append(score(known.probabilities, others).error)
            assert helped[-1] <= score(result.probabilities, others).error + 0.01
    assert np.mean(plain) <= 0.184
    assert np.mean(helped) <= 0.177


@pytest.mark.parametrize("kind", [sparse.coo_array, sparse.csr_matrix, sparse.csc_array])
def test_a_sparse_matrix_is_read_with_its_stored_zeros(kind):
    matrix = np.array([[0, 1, -1], [-1, -1, -1], [2, -1, 0], [1, 1, 1]])
    task, worker = np.nonzero(matrix >= 0)
    found = jaxds.read(kind((matrix[task, worker], (task, worker)), matrix.shape))
    expected = jaxds.read(matrix, layout="matrix")
    assert (list(found.tasks), found.classes) == (list(expected.tasks), expected.classes)
    np.testing.assert_array_equal(found.tree_flatten()[0][:3], expected.tree_flatten()[0][:3])


def test_a_sample_of_tasks_trains_the_classifier_and_features_have_a_limit(
    monkeypatch,
):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=3000)
    answers = np.where(rng.random((3000, 3)) < 0.5, truth[:, None], rng.integers(3, size=(3000, 3)))
    features, sizes, cross_fit = rng.normal(3 * np.eye(3)[truth]), [], task_prior._cross_fit
    monkeypatch.setattr(task_prior, "TRAINING_TASKS", 500)
    monkeypatch.setattr(task_prior, "_BLOCK", 100_000)
    monkeypatch.setattr(
        task_prior, "_cross_fit", lambda *x: sizes.append(len(x[0])) or cross_fit(*x)
    )
    result = jaxds.fit(answers, features=features)
    assert sizes == [pytest.approx(500, abs=3)]
    assert np.mean(result.positions != truth) < 0.5 * np.mean(jaxds.fit(answers).positions != truth)
    again = result.predict(answers, features=features).probabilities
    assert np.isclose(again, result.probabilities).all(axis=1).sum() >= 2497
    with pytest.raises(jaxds.InputError, match="10,001 features, and at most 10,000"):
        jaxds.fit(answers[:20], features=np.ones((20, 10_001)))
