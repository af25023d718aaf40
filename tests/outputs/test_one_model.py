"""A result has one model, so a share or an accuracy has one value wherever it is shown."""

import json
import re

import numpy as np
import polars as pl
import pytest
from fits import quiet_fit

import jaxds
from jaxds.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
WITH_MATRICES = "auto", "spa", "spa-kl", "em", "spa-em", "one-coin"
TASKS, WORKERS = 300, 6


def panel(seed):
    """Rows of workers who share some mistakes, so that the methods disagree, and the truth."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, TASKS, p=[0.5, 0.3, 0.2])
    seen = np.where(rng.random(TASKS) < 0.25, rng.integers(3, size=TASKS), truth)
    slips = rng.random((TASKS, WORKERS)) < np.linspace(0.1, 0.5, WORKERS)
    answers = np.where(slips, rng.integers(3, size=slips.shape), seen[:, None])
    rows = [(f"t{n}", f"w{m}", int(answers[n, m])) for n, m in np.ndindex(answers.shape)]
    gold = {f"t{n}": int(truth[n]) for n in rng.choice(TASKS, 80, replace=False)}
    return rows, gold


def assert_one_value(shown, intervals):
    for name, values in shown.items():
        np.testing.assert_allclose(values, next(iter(shown.values())), atol=2e-6, err_msg=name)
    for low, high in intervals:
        assert (low - 1e-6 <= values).all()
        assert (values <= high + 1e-6).all()


def ends(table, name):
    return table[f"{name}_low"].to_numpy(), table[f"{name}_high"].to_numpy()


def matrices(confusion_table):
    return confusion_table.drop("worker", "truth").to_numpy().reshape(WORKERS, 3, 3).mT


OPTIONS = {
    "plain": lambda gold: {},
    "gold": lambda gold: {"gold": gold},
    "selected gold": lambda gold: {"gold": gold, "gold_sample": "selected"},
    "prior": lambda gold: {"prior": [0.4, 0.4, 0.2]},
    "clusters": lambda gold: {"cluster": {f"t{n}": n // 5 for n in range(TASKS)}},
    "ordered gold": lambda gold: {"gold": gold, "ordered": True},
}
CASES = [(method, name) for method in ("auto", "em") for name in OPTIONS]
CASES += [(x, name) for x in ("spa-kl", "one-coin", "mace") for name in ("plain", "gold")]
CASES += [("spa", "plain"), ("vote", "plain")]


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)), ids=str)
def test_tables_page_intervals_and_parameters_agree(seed, case):
    (rows, gold), (method, name) = panel(seed), case
    result = quiet_fit(rows, method, **OPTIONS[name](gold))
    workers, classes = result.to_polars("workers").sort("worker"), result.to_polars("classes")
    page = json.loads(re.search(r'application/json"[^>]*>(.*?)</script>', result.report.html())[1])
    bounds = jaxds.intervals(result)
    confusion = matrices(result.to_polars("confusion"))
    shares = {
        "params": result.params.prior,
        "crowd": np.exp(result.crowd.truth.log_prob(result.data)),
        "table": classes["share"].to_numpy(),
        "page": page["classes"]["share"],
        "intervals": bounds.prior.estimate,
    }
    if method == "mace":  # it labels with equal shares, and counts those that it shows
        del shares["crowd"]
    assert_one_value(shares, [ends(classes, "share"), bounds.prior[1:3]])
    accuracies = {
        "params": result.params.accuracy,
        "matrices": np.einsum("mkk,k->m", confusion, result.params.prior),
        "table": workers["accuracy"].to_numpy(),
        "page": pl.DataFrame(page["workers"]).sort("worker")["accuracy"].to_numpy(),
        "intervals": bounds.accuracy.estimate,
    }
    assert_one_value(accuracies, [ends(workers, "accuracy"), bounds.accuracy[1:3]])
    entries = {"table": confusion, "crowd": result.crowd.answers.confusion()}
    assert_one_value(entries | {"intervals": bounds.confusion.estimate}, [bounds.confusion[1:3]])
    np.testing.assert_allclose(bounds.accuracy[1:3], ends(workers, "accuracy"))
    np.testing.assert_allclose(bounds.prior[1:3], ends(classes, "share"))
    if method != "vote":
        why = result.explain(next(x for x in result.data.tasks if x not in gold))
        for worker, answer, weight, label, rival in why[:, :5].rows():
            column = confusion[int(worker[1:]), answer]
            discount = (
                1 if name != "ordered gold" else weight / np.log(column[label] / column[rival])
            )
            assert 0.2 < discount < 2
            assert weight == pytest.approx(discount * np.log(column[label] / column[rival]))


@pytest.mark.parametrize("method", ["auto", "em"])
@pytest.mark.parametrize("with_gold", [False, True])
@pytest.mark.parametrize("way", ["--no-stream", "--stream"])
def test_the_files_agree_with_each_other_and_with_python(method, with_gold, way, tmp_path):
    rows, gold = panel(0)
    labels, known, out = (tmp_path / name for name in ("labels.csv", "gold.csv", "out"))
    pl.DataFrame(rows, ["task", "worker", "label"], orient="row").write_csv(labels)
    pl.DataFrame(list(gold.items()), ["task", "label"], orient="row").write_csv(known)
    flags = ["--method", method, way, "--out", str(out), *["--gold", str(known)] * with_gold]
    assert main(["fit", str(labels), *flags]) == 0
    summary, model = json.loads((out / "summary.json").read_text()), jaxds.load(out)
    workers = pl.read_csv(out / "workers.csv").sort("worker")
    in_python = quiet_fit(rows, method, gold=gold if with_gold else None).params
    table = pl.DataFrame(summary["shares"])
    shares = {"model": model.params.prior, "prior": summary["prior"], "python": in_python.prior}
    assert_one_value(shares | {"shares": table["share"].to_numpy()}, [ends(table, "share")])
    accuracies = {"model": model.params.accuracy, "python": in_python.accuracy}
    assert_one_value(
        accuracies | {"table": workers["accuracy"].to_numpy()}, [ends(workers, "accuracy")]
    )
    assert_one_value(
        {"a": model.params.confusion, "b": matrices(pl.read_csv(out / "confusion.csv"))}, []
    )


@pytest.mark.parametrize("method", WITH_MATRICES)
def test_a_method_with_matrices_gives_a_crowd_and_its_standard_errors(method):
    true = jaxds.Params(np.tile(0.1 + 0.7 * np.eye(3), (WORKERS, 1, 1)), np.full(3, 1 / 3))

    def fitted(seed):
        rng = np.random.default_rng(seed)
        columns = true.confusion[0].T[rng.integers(3, size=1000)].cumsum(axis=1)
        return quiet_fit((rng.random((1000, WORKERS, 1)) > columns[:, None]).sum(axis=2), method)

    result = fitted(0)
    np.testing.assert_allclose(result.crowd.answers.confusion(), result.params.confusion)
    spread = np.std([fitted(seed).crowd.answers.odds for seed in range(30)], axis=0)
    most = 2.5 if method == "spa-kl" else 1.4  # where the pairs are flat, the error is the prior's
    assert 0.6 < np.median(result.standard_errors.answers.odds / spread) < most


def test_one_coin_takes_known_answers():
    rows, gold = panel(0)
    result, blind = quiet_fit(rows, "one-coin", gold=gold), quiet_fit(rows, "one-coin")
    assert all(result.labels[int(task[1:])] == name for task, name in gold.items())
    assert (result.params.accuracy < blind.params.accuracy).all()  # they show the shared mistakes
