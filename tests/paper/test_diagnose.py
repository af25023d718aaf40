"""`jaxds.diagnose` on crowds whose defects are planted, and scattering against geometry."""

import tracemalloc

import numpy as np
import pytest
from oracle import annotations

import jaxds
from jaxds.analysis.identifiability import scattering, split_scattering
from jaxds.checks.dependence import dependent_pairs
from jaxds.cli import main


def panel(accuracy, copies=(), tasks=2000, classes=3, seed=0):
    """Every worker answers every task. A copy is (source, copier, the share that is copied)."""
    rng = np.random.default_rng(seed)
    truth, shape = rng.integers(classes, size=(tasks, 1)), (tasks, len(accuracy))
    wrong = (truth + rng.integers(1, classes, shape)) % classes
    answers = np.where(rng.random(shape) < accuracy, truth, wrong)
    for source, copier, share in copies:
        copied = rng.random(tasks) < share
        answers[copied, copier] = answers[copied, source]
    return answers


def read(answers):
    return jaxds.read(answers, layout="matrix")


def one_coin(accuracy, classes):
    return np.where(np.eye(classes), accuracy, (1 - accuracy) / (classes - 1))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "accuracy", [[0.7] * 7, [1, 1, 0.7, 0.7, 0.7], [0.97] * 6, [0.99, 0.99, 0.6], [1] * 4]
)
@pytest.mark.usefixtures("in_numpy")
def test_independent_workers_are_not_accused_however_good(accuracy, classes):
    for seed in range(5):
        found = dependent_pairs(read(panel(accuracy, classes=classes, seed=seed)))
        assert (len(found.first), found.effective_workers) == (0, len(accuracy))


@pytest.mark.usefixtures("in_numpy")
def test_workers_who_always_say_the_same_are_not_copiers():
    answers = panel([0.8] * 7)
    answers[:, :3] = 0
    assert not dependent_pairs(read(answers)).groups


@pytest.mark.usefixtures("in_numpy")
def test_a_block_of_copies_is_found_even_where_it_outvotes_the_rest():
    answers = panel([0.6] * 6 + [0.8] * 5, [(0, copier, 1) for copier in range(1, 6)])
    found = dependent_pairs(read(answers))
    assert [group.tolist() for group in found.groups] == [list(range(6))]
    assert (len(found.first), found.tested) == (15, 55)
    assert found.effective_workers == pytest.approx(6)
    assert found.expected.mean() == pytest.approx(0.6**2 + 2 * 0.2**2, abs=0.04)
    assert found.independent.sum() == 6 * len(answers)


@pytest.mark.usefixtures("in_numpy")
def test_workers_without_labels_change_nothing_but_the_positions():
    answers = panel([0.7] * 7, [(2, 5, 0.9)])
    task, worker = np.indices(answers.shape).reshape(2, -1)
    spread = annotations(np.c_[task, 3 * worker + 1, answers.ravel()], (2000, 22, 3))
    found, plain = dependent_pairs(spread), dependent_pairs(read(answers))
    assert (found.first.tolist(), found.second.tolist()) == ([7], [16])
    np.testing.assert_allclose(found.expected, plain.expected, atol=1e-5)


def test_a_partial_copy_counts_as_part_of_a_worker():
    answers = panel([0.7] * 7, [(2, 5, 0.5)])
    (pair,) = (found := jaxds.diagnose(read(answers))).dependent
    assert pair[:4] == (2, 5, 2000, np.mean(answers[:, 2] == answers[:, 5]))
    assert found.effective_workers == pytest.approx(5 + 2 / 1.5, abs=0.1)


@pytest.mark.slow
def test_a_task_that_5000_workers_answer_takes_little_memory():
    answers = np.full((1001, 5000), -1, np.int8)
    answers[0] = 0
    for start in range(0, 5000, 125):  # teams, so that everyone has enough labels to be tested
        rows = slice(1 + start // 5, 26 + start // 5)
        answers[rows, start : start + 125] = panel([0.7] * 125, tasks=25, seed=start)
    data = read(answers)
    tracemalloc.start()
    found = dependent_pairs(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found.tested, len(found.first)) == (40 * 125 * 124 // 2, 0)
    assert peak < 8 * 5000**2 / 2  # half of one dense matrix of the workers


@pytest.mark.parametrize("classes", [2, 3, 5, 8])
def test_one_coin_workers_reach_the_radius_of_a_shrunken_simplex(classes):
    confusion = np.stack([one_coin(0.6, classes), one_coin(0.9, classes)])
    np.testing.assert_allclose(scattering(confusion), (0.9 * classes - 1) / (classes - 1))
    np.testing.assert_allclose(split_scattering(confusion), (0.6 * classes - 1) / (classes - 1))
    assert scattering(confusion).holds is False
    assert scattering(np.eye(classes)[None]).holds
    assert scattering(np.full((3, classes, classes), 1 / classes)).upper == pytest.approx(0)


@pytest.mark.parametrize(("share", "holds"), [(0.7, True), (2 / 3, True), (0.6, False)])
def test_scattering_needs_no_near_perfect_worker(share, holds):
    """The hexagon that cuts a third off each side of a triangle just holds its incircle."""
    turned = [np.roll(np.eye(3), shift, axis=0) for shift in (1, 2)]
    found = scattering(np.stack([share * np.eye(3) + (1 - share) * other for other in turned]))
    assert found.exact
    assert found.holds is holds


def test_with_many_classes_the_bounds_can_leave_scattering_open():
    found = scattering((0.6 * np.eye(6) + 0.4 * np.roll(np.eye(6), 1, axis=0))[None])
    assert (found.exact, found.holds) == (False, None)


def test_anchors_and_conditioning_are_those_of_the_model():
    accuracy = [0.7, 0.9, 0.7, 0.7, 0.7, 0.7, 1 / 3]
    data, matrices = read(panel(accuracy)), np.stack([one_coin(a, 3) for a in accuracy])
    known = jaxds.diagnose(data, jaxds.Params(matrices, np.full(3, 1 / 3)))
    for found, close in ((known, 1e-9), (jaxds.diagnose(data), 0.05)):
        for name, anchor in found.anchors.items():
            assert anchor[:2] == (1, name)
            assert anchor.epsilon == pytest.approx(np.linalg.norm([0.1, 0.05, 0.05]), abs=close)
        assert found.condition[1] == pytest.approx(1 / 0.85, abs=close)
        assert found.condition[6] > 10
    with pytest.raises(jaxds.InputError, match="7 workers"):
        jaxds.diagnose(data, jaxds.Params(matrices[1:], np.full(3, 1 / 3)))


def test_the_command_names_groups_thin_workers_and_copies(tmp_path, capsys):
    answers = panel([0.6, 0.6, 0.8, 0.8, 0.8], [(0, 1, 1)], tasks=300)
    rows = [f"t{n},w{m},c{answer}" for (n, m), answer in np.ndenumerate(answers)]
    rows += ["t0,passer-by,c0", "elsewhere,hermit,c1"]
    (file := tmp_path / "labels.csv").write_text("\n".join(["task,worker,label", *rows]))
    found = jaxds.diagnose(file)
    assert found.groups == [["w0", "w1", "w2", "w3", "w4", "passer-by"], ["hermit"]]
    assert found.little_overlap == ["passer-by", "hermit"]
    assert {anchor.worker for anchor in found.anchors.values()} <= {"w2", "w3", "w4"}

    assert main(["diagnose", str(file)]) == 0
    text = capsys.readouterr().out
    assert "2 groups of workers share no task" in text
    assert "'w0' and 'w1' agree on 100% of 300 tasks" in text
    assert "independent workers: 6.0 of 7" in text
    assert "exact for the estimated matrices" in text


def test_one_worker_gets_a_diagnosis_and_no_anchor():
    found = jaxds.diagnose([(task, "only", task % 2) for task in range(40)])
    assert set(found.anchors.values()) == {None}
    assert "not identifiable: one worker" in str(found)
