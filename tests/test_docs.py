"""The reference is current, and the README's example of the core and the tutorial run."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxds
from experiments import reference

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
