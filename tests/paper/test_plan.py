"""`jaxds.plan` against counting, and against designs that are known to be perfect."""

import numpy as np
import pytest

import jaxds
from jaxds.analysis.dispatch import _swap_costs
from jaxds.cli import main


def seats(workers, tasks, budget, seed=0):
    table = np.zeros((tasks, workers), int)
    np.add.at(table, tuple(np.array(jaxds.plan(workers, tasks, budget, seed=seed)).T), 1)
    return table


def shared(table):
    return (table.T @ table)[np.triu_indices(table.shape[1], 1)]


@pytest.mark.parametrize("seed", range(20))
def test_the_budget_is_spent_evenly_over_tasks_and_workers(seed):
    rng = np.random.default_rng(seed)
    workers, tasks = map(int, rng.integers(1, [15, 60]))
    budget = int(rng.integers(tasks, tasks * workers + 1))
    table = seats(workers, tasks, budget, seed)
    assert (table.sum(), table.max()) == (budget, 1)
    assert np.ptp(table.sum(axis=0)) <= 1
    assert np.ptp(table.sum(axis=1)) <= 1


@pytest.mark.parametrize(
    ("workers", "tasks", "depth", "meetings"),
    [(7, 7, 3, 1), (9, 12, 3, 1), (6, 10, 3, 2), (8, 28, 2, 1)],
)
def test_small_balanced_designs_are_found(workers, tasks, depth, meetings):
    assert set(shared(seats(workers, tasks, tasks * depth))) == {meetings}


@pytest.mark.parametrize("size", [(20, 1000, 3000), (25, 100, 350), (50, 40, 200), (30, 600, 1800)])
def test_pairs_differ_by_at_most_one_task(size):
    assert np.ptp(shared(seats(*size))) <= 1


def test_the_predicted_cost_of_a_swap_is_its_real_cost():
    teams = np.array([[0, 1, 2, 3], [1, 2, 4, 6], [3, 4, 5, 6], [0, 4, 5, 6], [1, 3, 4, 5]])

    def meetings(teams):
        table = np.eye(7, dtype=int)[teams].sum(axis=1) * (np.arange(7) < 6)  # 6 is an empty seat
        return table.T @ table * (1 - np.eye(7, dtype=int))

    before = meetings(teams)
    familiar = before[teams[:, :, None], teams[:, None, :]].sum(axis=2)
    costs = _swap_costs(before, teams, familiar, 0, 0)
    assert np.isfinite(costs).sum() == 5
    for task, seat in np.argwhere(np.isfinite(costs)):
        swapped = teams.copy()
        swapped[0, 0], swapped[task, seat] = teams[task, seat], teams[0, 0]
        assert costs[task, seat] == np.sum(meetings(swapped) ** 2 - before**2) / 2


def test_the_command_takes_names_and_says_how_even_the_plan_is(tmp_path, capsys):
    (names := tmp_path / "workers.txt").write_text("ann\nbo, jr\n\ncy\ndee\n")
    assert main(["plan", "--workers", str(names), "--tasks", "4", "--budget", "12"]) == 0
    table, summary = capsys.readouterr()
    assert table.startswith("task,worker\n0,")
    assert (len(table.splitlines()), table.count('"bo, jr"')) == (13, 3)
    assert "shared tasks a pair: 2 (6 of 6 pairs meet)" in summary
    assert "warning" not in summary

    assert main(["plan", "--workers", "5", "--tasks", "10", "--budget", "10"]) == 0
    assert "warning: not identifiable" in capsys.readouterr().err
    assert main(["plan", "--workers", str(tmp_path / "none"), "--tasks", "4", "--budget", "8"]) == 2
    assert "neither a whole number nor" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ((3, 10, 9), "from 10 .* to 30"),
        ((3, 10, 31), "from 10 .* to 30"),
        ((3, 10, 15.5), "whole number"),
        ((-2, 10, 10), "at least one worker"),
        ((["a", "b", "a"], 10, 20), "'a' is named twice"),
        (("abc", 10, 20), "list of names"),
        ((10**7, 10, 20), "of memory"),
        ((3, 10**30, 20), "too many"),
    ],
)
def test_an_impossible_request_is_refused(arguments, problem):
    with pytest.raises(jaxds.InputError, match=problem):
        jaxds.plan(*arguments)
