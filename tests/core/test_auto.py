"""What the default method owes: the hard cases, honest probabilities, gold and ordered classes."""

from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import polars as pl
import pytest
from oracle import assert_valid, crowd

import jaxds
from experiments import leaderboard, real_sets
from experiments.benchmark.inputs import Size, write_labels
from experiments.crowds import annotations
from experiments.hard_cases import CASES, copied_judge
from experiments.job_cases import JOBS, TRAPS
from jaxds._numerics.backend import on_numpy
from jaxds.checks import sampling
from jaxds.checks.scores import score
from jaxds.estimators.calibration import probabilities
from jaxds.fitting.acceptance import cross_fitted

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")

JUDGES = Path(__file__).parent / "judges"
# The most error in %, and what must be said.
OWED = {
    "control": (13, None),
    "one_worker": (19.11, "not identifiable: one worker"),
    "one_label_per_task": (26.91, "no task has two workers"),
    "two_workers": (20, "two workers, three are needed"),
    "unanimous": (0, None),
    "one_class": (0, "only one class seen"),
    "class_used_once": (6, "stray answer"),
    "disconnected_teams": (8.5, "6 groups of workers share no task"),
    "spam_uniform": (7.5, "35 of 50 workers found uninformative"),
    "spam_constant": (9.5, "35 of 50 workers found constant"),
    "flippers": (4.5, "12 of 40 workers found worse than chance"),
    "copied_judge": (4, "workers 5, 6, 7, 8, 9, 10 give identical answers: not independent"),
    "rare_class": (0.4, None),
    "long_tail": (12.31, "with too few labels to judge"),
    "deep_tasks": (0, None),
    "honeypot": (12.91, "of 5,000 workers with too few labels to judge"),
    "many_classes": (12.03, "too few labels for full matrices: 6,000 for 990,000 parameters"),
    "specialists": (6, None),
    "no_good_worker": (10.5, None),
    "repeats": (5.5, "repeated (same task and worker)"),
}


def hard_case(name, seed=0):
    return leaderboard.load("hard cases", name, seed)


def table(answers, classes):
    task, worker = np.indices(answers.shape).reshape(2, -1)
    return annotations(task, worker, answers.ravel(), (*answers.shape, classes))


def panel(tasks=1500, seed=0):
    """Judges who all misread a task alike, each with thresholds of its own on one scale."""
    rng, cuts = np.random.default_rng(seed), np.array([-0.1, 0.8])
    grade = rng.normal(size=tasks)
    seen = (grade + 0.7 * rng.normal(size=tasks))[:, None] + 0.5 * rng.normal(size=(tasks, 12))
    answers = np.searchsorted(cuts, seen / 1.3 + rng.normal(0, 0.4, 12))
    return table(answers, 3), np.searchsorted(cuts, grade)


@pytest.mark.parametrize("name", CASES)
def test_hard_cases(name):
    data, truth = hard_case(name)
    result, (bound, told) = jaxds.fit(data), OWED[name]
    assert_valid(result.params)
    np.testing.assert_allclose(result.probabilities.sum(axis=1), 1)
    assert 100 * score(result.probabilities, truth).error <= bound
    if told is None:
        assert not result.warnings
    else:
        assert told in " ".join(result.warnings + result.notes)


def test_a_rare_class_is_found_and_its_share_is_right():
    data, truth = hard_case("rare_class")
    result = jaxds.fit(data)
    assert np.mean(result.positions[truth == 1] == 1) >= 0.8
    assert 0.005 <= result.params.prior[1] <= 0.02


@pytest.mark.parametrize("noise", [0.02, 0.06])
def test_near_copies_are_discounted(noise):
    rng = np.random.default_rng(1)
    case = copied_judge(rng)
    copies = case["extra"]
    changed = rng.random(len(copies)) < noise
    copies[changed, 2] = rng.integers(3, size=changed.sum())
    result = jaxds.fit(jaxds.read(np.vstack([case["rows"], copies]), layout="long"))
    assert score(result.probabilities, case["truth"]).error < 0.045
    assert "workers 5, 6, 7, 8, 9, 10 give nearly identical answers" in result.warnings[0]


@pytest.mark.parametrize("name", ["one_worker", "one_label_per_task", "two_workers"])
def test_with_nothing_to_learn_it_follows_the_vote_without_certainty(name):
    data = hard_case(name)[0]
    result = jaxds.fit(data)
    np.testing.assert_array_equal(result.positions, jaxds.fit(data, "vote").positions)
    assert result.confidence.max() < 0.9
    assert any("auto follows the vote" in warning for warning in result.warnings)


def said(result, words):
    """The notes and warnings that have these words."""
    return [message for message in (*result.notes, *result.warnings) if words in message]


@pytest.mark.parametrize("prior", [(0.8, 0.2), (0.6, 0.3, 0.1)])
def test_the_default_is_as_good_as_em_where_the_model_holds(prior):
    gaps = []
    for key in jax.random.split(jax.random.key(0), 3):
        params = jaxds.random_params(key, 8, len(prior), accuracy=(0.55, 0.85), prior=prior)
        data, truth = jaxds.simulate(jax.random.fold_in(key, 1), params, 3000, 4)
        ours, em = (np.mean(jaxds.fit(data, x).positions != truth) for x in ("auto", "em"))
        gaps.append(ours - em)
    assert np.mean(gaps) < 0.005


def test_with_hard_tasks_the_default_is_the_tempered_geometric_mean_of_the_papers_fits():
    rng = np.random.default_rng(0)
    knows = rng.random((2000, 5)) < rng.choice([0.2, 0.95], (2000, 1))
    data = jaxds.read(
        np.where(knows, rng.integers(3, size=(2000, 1)), rng.integers(3, size=(2000, 5)))
    )
    result, (spa, kl) = jaxds.fit(data), (jaxds.fit(data, x).params for x in ("spa", "spa-kl"))
    confusion, prior = np.sqrt(spa.confusion * kl.confusion), np.sqrt(spa.prior * kl.prior)
    mean = jaxds.Params(confusion / confusion.sum(axis=1, keepdims=True), prior / prior.sum())
    pool = np.asarray(jaxds.posterior(mean, data)) ** (1 / (1 + 0.55 * 4))
    vote = (5 * jaxds.vote(data) + 1 / 3) / 6
    expected = 0.95 * pool / pool.sum(axis=1, keepdims=True) + 0.05 * vote
    np.testing.assert_allclose(result.probabilities, expected, atol=1e-4)


def test_a_panel_that_errs_together_gets_the_pairwise_fits_and_no_false_certainty(tmp_path):
    data, truth = panel()
    result = jaxds.fit(data)
    ours, em, vote = (
        score(found.probabilities, truth)
        for found in (result, jaxds.fit(data, "em"), jaxds.fit(data, "vote"))
    )
    assert ours.error <= vote.error + 0.02
    assert ours.log_loss < min(em.log_loss / 2, vote.log_loss)
    result.save(tmp_path / "model")
    again = jaxds.load(tmp_path / "model").predict(data)
    np.testing.assert_allclose(again.probabilities, result.probabilities)


def test_the_pool_depends_on_no_order():
    data, _ = panel(400)
    rng = np.random.default_rng(0)
    task, worker, label = (rng.permutation(size) for size in data.shape)
    renamed = annotations(task[data.task], worker[data.worker], label[data.answer], data.shape)
    a, b = jaxds.fit(data), jaxds.fit(renamed)
    np.testing.assert_allclose(b.probabilities[np.ix_(task, label)], a.probabilities, atol=1e-4)


@pytest.mark.parametrize("make", [panel, lambda: hard_case("control")])
def test_choosing_on_a_sample_costs_little(make, monkeypatch):
    data, truth = make()
    whole = jaxds.fit(data)
    monkeypatch.setattr(sampling, "SAMPLE_LABELS", len(data) // 3)
    sampled = jaxds.fit(data)
    errors = [score(x.probabilities, truth).error for x in (sampled, whole)]
    assert errors[0] < errors[1] + 0.01


def job_case(name, seed):
    return leaderboard.load("job cases", name, seed)


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    "name", [x for x in JOBS if x.startswith(("sort", "team", "rare", "third"))]
)
def test_no_job_explains_the_vote_away(name, seed):
    data, truth = job_case(name, seed)
    result = jaxds.fit(data)
    vote = score(jaxds.fit(data, "vote").probabilities, truth)
    assert score(result.probabilities, truth).error < vote.error + 0.01
    assert bool(said(result, "saw mostly one class")) == name.startswith(("sort", "team"))
    assert not result.report.flags[:, [0, 4]].any()  # nobody is constant or a copy


@pytest.mark.parametrize("seed", [0, 1])
def test_colluders_are_a_second_camp_and_the_honest_no_spammers(seed):
    data, truth = job_case("colluders", seed)
    result = jaxds.fit(data)
    assert "Two camps of workers each agree among themselves" in " ".join(result.warnings)
    assert score(result.probabilities, truth).error < 0.2
    flagged = result.to_polars("workers").drop_nulls("flags")
    assert flagged["flags"].unique().to_list() == ["other camp"]
    assert len(flagged) >= 30 > 2 >= (flagged["worker"] >= 35).sum()


def test_ambiguous_tasks_do_not_become_a_class_but_the_interval_allows_for_it():
    result = jaxds.fit(job_case("rare_and_ambiguous", 0)[0])
    assert said(result, "confuse ambiguous tasks with the rare class")
    rare = result.to_polars("classes").row(1, named=True)
    assert rare["share_low"] < 0.01 < rare["share"] + 0.005 < 0.03 < 0.15 < rare["share_high"]


def trap(name, seed):
    case = TRAPS[name](np.random.default_rng(seed))
    data = jaxds.read(case["rows"], layout="long")
    return data, case["truth"][np.array(data.tasks)]


def test_a_rare_class_keeps_its_share():
    found = [jaxds.fit(trap("rare_share", seed)[0]).to_polars("classes")[1] for seed in range(10)]
    found = pl.concat(found)
    assert found["share"].mean() == pytest.approx(0.02, abs=0.005)
    assert ((found["share_low"] < 0.02) & (found["share_high"] > 0.02)).sum() >= 9


@pytest.mark.parametrize(
    ("name", "peer"), [("rare_third_on_disagreement", "em"), ("adjudicator", "vote")]
)
def test_labels_that_are_asked_only_on_disagreement_get_the_likelihood(name, peer):
    gaps = []
    for data, truth in (trap(name, seed) for seed in range(8)):
        ours, theirs = jaxds.fit(data), jaxds.fit(data, peer)
        gaps.append(
            score(ours.probabilities, truth).error - score(theirs.probabilities, truth).error
        )
        assert not ours.warnings
    assert np.mean(gaps) < 0.01


def test_people_who_are_handed_their_tasks_are_no_rules():
    truth = np.repeat([0, 1], [900, 100])
    rows = [(n, 3 * k + seat, k) for n, k in enumerate(truth) for seat in range(3)]
    teams = jaxds.fit(jaxds.read(rows, layout="long"))
    np.testing.assert_allclose(teams.params.prior, [0.9, 0.1], atol=0.005)
    blind = jaxds.fit(table(np.tile([0, 0, 0, 1], (100, 1)), 2))
    assert not said(teams, "come from rules") + said(blind, "come from rules")
    assert said(blind, "whatever the task: 0, 1, 2, 3.")
    np.testing.assert_allclose(blind.probabilities, 0.5)


def test_rules_get_shares_of_their_own():
    rng = np.random.default_rng(0)
    truth, names = rng.binomial(1, 0.15, 3000), np.arange(8) % 2
    fires = rng.random((3000, 8)) < np.where(truth[:, None] == names, 0.4, 0.01)
    result = jaxds.fit(np.where(fires, names, -1))
    assert said(result, "come from rules")
    assert result.params.prior[1] == pytest.approx(0.15, abs=0.03)


def test_a_class_that_is_often_given_and_never_chosen_has_a_warning():
    answers = np.random.default_rng(0).integers(2, size=(200, 1)).repeat(5, axis=1)
    answers[np.arange(200), np.arange(200) % 5] = 2
    assert said(jaxds.fit(table(answers, 3)), "gets 2 as its label, though workers give 20%")


def test_features_that_repeat_a_shared_mistake_cost_little_and_are_not_praised():
    losses = []
    for data, truth in (trap("batch_as_feature", seed) for seed in range(2)):
        result = jaxds.fit(data, features=np.array(data.tasks)[:, None] // 100)
        losses += [score(x.probabilities, truth).error for x in (result, jaxds.fit(data))]
        assert "help" not in " ".join(result.notes)
    assert np.mean(losses[::2]) < np.mean(losses[1::2]) + 0.03


@pytest.mark.slow
@pytest.mark.parametrize("name", ["stance", "emotion", "music_features"])
def test_features_do_no_harm_on_texts_and_help_on_music(name, data_dir):
    labels, truth, features = (
        data_dir / name / x for x in ("labels.csv", "truth.csv", "features.csv.gz")
    )
    alone, helped = jaxds.fit(labels), jaxds.fit(labels, features=features)
    size = len(alone.data.tasks)
    helped = replace(alone, probabilities=helped.probabilities[:size]).score(truth)
    assert helped.error <= (0.19 if name == "music_features" else alone.score(truth).error + 0.01)
    assert helped.log_loss <= alone.score(truth).log_loss + 0.03


def test_a_grader_who_errs_with_its_partners_counts_for_less():
    rng = np.random.default_rng(0)
    truth = rng.integers(1, 6, size=(1500, 1))
    errors = rng.normal(size=(1500, 15))
    errors[:, :3] = 0.6 * errors[:, :3] + 0.8 * rng.normal(size=(1500, 1))
    data = table(np.round(truth + errors).clip(0, 6).astype(int), 7)
    result = jaxds.fit(data, ordered=True)
    with on_numpy():
        plain = probabilities(result.crowd, result.calibration._replace(discounts=None), data)
    errors = [score(np.asarray(x), truth[:, 0]).error for x in (result.probabilities, plain)]
    assert errors[0] < errors[1] - 0.005


def test_a_history_is_blended_into_the_matrices():
    data = crowd(tasks=2000)[0]
    before, late = jaxds.fit(data.select(np.arange(1985))), data.select(np.arange(1985, 2000))
    result = jaxds.fit(late, history=before)
    counts = jaxds.Model.of(before).record.counts
    gaps = np.abs(result.params.confusion - counts / counts.sum(1, keepdims=True))
    assert gaps.max() < 0.03


@pytest.mark.parametrize("method", ["auto", "em"])
def test_a_known_answer_has_no_part_in_its_own_held_out_prediction(method):
    data, truth, _ = crowd()
    gold = dict(enumerate(truth[:40].tolist()))
    # The last task of the first class stays in its fold when it becomes the first of the second.
    task = int(np.flatnonzero(truth[:40] == 0)[-1])
    gold = {n: k for n, k in gold.items() if k != 1 or n > task}
    found = [
        cross_fitted(jaxds.fit(data, method, gold=gold | {task: k}, gold_sample="random"))[task]
        for k in (0, 1)
    ]
    np.testing.assert_allclose(*found, atol=1e-6)


def test_a_constant_judge_has_no_weight_and_no_flattering_accuracy():
    result = jaxds.fit(JUDGES / "constant_third.csv")
    answers = pl.read_csv(JUDGES / "constant_third.csv")
    split = (answers["w0"] != answers["w1"]).to_numpy()
    assert split.sum() == 37
    np.testing.assert_allclose(result.probabilities[split], 0.5)
    last = result.to_polars("workers").row(-1, named=True)
    assert (last["worker"], last["flags"]) == ("w2", "spammer (constant)")
    assert abs(last["accuracy"] - result.params.prior[0]) < 0.03
    assert result.params.confusion[2, 1].max() < 1e-6


def test_flags_and_warnings_name_the_same_copies():
    result = jaxds.fit(hard_case("copied_judge")[0])
    (warning,) = said(result, "identical answers")
    table = result.to_polars("workers")
    copiers = sorted(table.filter(pl.col("flags") == "copier")["worker"])
    assert warning.startswith(f"workers {str(copiers)[1:-1]} give")


@pytest.mark.parametrize("others", [0, 1])
def test_workers_who_never_disagree_get_a_warning(others):
    answers = np.random.default_rng(0).integers(2, size=(200, 1)).repeat(3, axis=1)
    answers[::5, :others] ^= 1
    names = ", ".join(map(str, range(others, 3)))
    assert said(jaxds.fit(table(answers, 2)), f"workers {names} never once disagree")


@pytest.mark.parametrize("name", ["sorted_runs", "colluders"])
def test_convergence_is_that_of_the_models_that_were_kept(name):
    data = job_case(name, 0)[0]
    steps = jaxds.fit(data).steps
    assert jaxds.fit(data, max_steps=steps).converged
    assert not jaxds.fit(data, max_steps=steps - 1).converged


def test_the_ordinal_model_reports_its_own_convergence():
    data = ratings()[0]
    steps = jaxds.fit(data, ordered=True).steps
    assert steps != jaxds.fit(data).steps
    assert not jaxds.fit(data, ordered=True, max_steps=steps - 1).converged


def test_gold_fixes_its_tasks_and_improves_the_others():
    data, truth = panel()
    others = np.where(np.arange(len(truth)) < 150, -1, truth)
    result = jaxds.fit(data, gold=dict(enumerate(truth[:150].tolist())))
    np.testing.assert_array_equal(result.probabilities[:150], np.eye(3)[truth[:150]])
    before = score(jaxds.fit(data).probabilities, others)
    assert score(result.probabilities, others).log_loss < before.log_loss - 0.02


def test_gold_settles_the_order_of_classes_and_a_prior_is_kept():
    data, truth, _ = crowd()
    shifted = replace(data, answer=(data.answer + 1) % 3)
    result = jaxds.fit(shifted, gold=dict(enumerate(truth[:10].tolist())))
    assert score(result.probabilities, truth).error < 0.14
    np.testing.assert_allclose(jaxds.fit(data, prior=[5, 4, 1]).params.prior, [0.5, 0.4, 0.1])


def ratings(tasks=1000, workers=150, classes=7):
    rng = np.random.default_rng(0)
    truth, task = rng.integers(classes, size=tasks), np.repeat(np.arange(tasks), 5)
    worker = rng.random((tasks, workers)).argsort(axis=1)[:, :5].ravel()
    noise = rng.uniform(0.4, 1.5, workers)[worker] * rng.normal(size=len(task))
    answer = np.round(truth[task] + rng.normal(0, 0.4, workers)[worker] + noise).clip(
        0, classes - 1
    )
    return annotations(task, worker, answer, (tasks, workers, classes)), truth


def test_the_order_of_ratings_is_used():
    data, truth = ratings()
    blind, ordered = jaxds.fit(data), jaxds.fit(data, ordered=True)
    assert isinstance(ordered.crowd.answers, jaxds.parts.Grades)
    assert (
        score(ordered.probabilities, truth).error < score(blind.probabilities, truth).error - 0.04
    )


@pytest.mark.parametrize(
    ("make", "ordered"),
    [(crowd, False), (lambda: panel(300), False), (lambda: ratings(150, 8, 4), True)],
)
@pytest.mark.slow
def test_influence_matches_finite_differences(make, ordered):
    from jaxds.analysis.influence import refit

    data = make()[0]
    result = jaxds.fit(data, ordered=ordered, tol=1e-11)
    found = jaxds.influence(lambda _, probabilities: probabilities[:, 0].mean(), result)
    np.testing.assert_allclose(found.value, result.probabilities[:, 0].mean(), atol=1e-6)
    with jax.enable_x64(True):
        up, down = (
            refit(result)(1 + step * (data.worker == 0), np.ones(len(data.tasks))).probabilities
            for step in (1e-5, -1e-5)
        )
    np.testing.assert_allclose(found.workers[0], (up - down)[:, 0].mean() / 2e-5, atol=1e-5)


@pytest.mark.usefixtures("data_dir")
def test_the_real_sets():
    found = []
    for data, truth in map(real_sets.load, real_sets.names()):
        found.append(score(jaxds.fit(data).probabilities, truth))
        assert found[-1].log_loss < score(real_sets.smoothed_vote(data), truth).log_loss + 0.3
    assert len(found) == 30
    assert (np.mean(found, axis=0)[1:] <= [0.249, 0.645, 0.105]).all()
    data, truth = jaxds.datasets.load("web")
    assert score(jaxds.fit(data, ordered=True).probabilities, truth).error <= 0.1


@pytest.mark.usefixtures("data_dir")
@pytest.mark.parametrize(
    ("method", "published"),
    [("ebcc", {"dog": 15.99, "rte": 6.87}), ("bwa", {"dog": 16.85, "trec": 39.56, "cf": 10.67})],
)
def test_ebcc_and_bwa_reach_their_authors_errors(method, published):
    for name, error in published.items():
        data, truth = jaxds.datasets.load(name)
        assert abs(100 * score(jaxds.fit(data, method).probabilities, truth).error - error) < 0.3


def test_one_coin_is_a_fixed_point_of_plain_one_coin_em():
    data = crowd()[0]
    result = jaxds.fit(data, "one-coin", smoothing=0)
    right = np.bincount(data.worker, result.probabilities[data.task, data.answer])
    accuracy = (right / np.bincount(data.worker))[:, None, None]
    expected = np.where(np.eye(3, dtype=bool), accuracy, (1 - accuracy) / 2)
    np.testing.assert_allclose(result.params.confusion, expected, atol=1e-7)


def test_many_independent_workers_show_no_misfit(tmp_path):
    """Heavy smoothing would pass for misfit here, and the fit to the pairs would then err more."""
    truth = write_labels(Size(10**6, 1000), tmp_path / "labels.csv")
    auto, em = (jaxds.fit(tmp_path / "labels.csv", x) for x in ("auto", "em"))
    auto, em = (x.to_polars().cast({"task": int, "label": int}) for x in (auto, em))
    errors = [np.mean(x["label"].to_numpy() != truth[x["task"].to_numpy()]) for x in (auto, em)]
    assert errors[0] <= errors[1]
