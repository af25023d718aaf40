"""The reference is current, and the README's example of the core and the guides run."""

import re
from pathlib import Path

import jax
import numpy as np
import polars as pl
import pytest

import jaxds
from experiments import designs, reference
from jaxds.cli import main

pytestmark = pytest.mark.slow


def test_the_reference_is_that_of_the_docstrings():
    text = reference.PAGE.read_text("utf-8")
    assert text == reference.page(), "run: python -m experiments.reference"
    assert "- `loss`: From a tree like `start` to a scalar" in text


def test_the_readmes_gradient():
    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    (code,) = (x for x in re.findall(r"```python\n(.*?)```", readme, re.DOTALL) if "jax.grad" in x)
    crowd = jaxds.random_params(jax.random.key(0), 6, 2)
    data = jaxds.simulate(jax.random.key(1), crowd, 50, 3)[0]
    exec(code.replace('"labels.csv"', "data"), names := {"data": data})
    assert names["effect"].shape == (150,)
    assert np.abs(names["effect"]).min() > 0


def test_the_tutorial_runs_and_shows_what_it_says():
    page = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text("utf-8")
    with jax.enable_x64(False):
        exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    assert (np.abs(names["knows"] - names["true"].answers.knows) < 3 * names["error"]).all()
    assert min(names["losses"], key=names["losses"].get) == "ours"
    assert names["check"].p_value > 0.05
    assert np.isfinite(names["effect"]).all()


def test_the_guide_to_evaluation_runs_and_shows_what_it_says(tmp_path, monkeypatch, capsys):
    pytest.importorskip("statsmodels")
    page = (Path(__file__).parents[1] / "docs" / "evaluation.md").read_text("utf-8")
    draw, fit = (x.split()[1:] for x in re.findall(r"```sh\n(.*?)\n```", page, re.DOTALL))
    data, truth, system, prompt = designs.simulated()
    words = 100 + 30 * truth + np.random.default_rng(0).integers(100, size=len(truth))
    of_task = {"system": np.array(list("ABCD"))[system], "prompt": prompt, "words": words}
    table = {
        "task": data.task,
        "judge": [f"judge{x}" for x in data.worker],
        "grade": data.answer + 1,
    }
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(table | {x: y[data.task] for x, y in of_task.items()}).write_csv("verdicts.csv")
    assert main(draw[:-2]) == 0
    drawn = pl.read_csv(capsys.readouterr().out.encode())
    drawn.with_columns(label=truth[drawn["task"]] + 1).write_csv(draw[-1])
    assert main(fit) == 0
    told = capsys.readouterr().err
    assert "warning" not in told
    for line in re.findall(r"```text\n(.*?)\n```", page, re.DOTALL)[1].splitlines():
        assert line in told
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names := {})
    columns = np.column_stack([words, np.eye(4)[system]])
    low, high = names["line"].conf_int().loc["words"]
    assert low < np.linalg.lstsq(columns, truth)[0][0] < high < 1.5 * low
