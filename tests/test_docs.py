"""The reference is current, and the README's example of the core runs."""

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
    assert "- `loss`: From `Params` to a scalar" in text


def test_the_readmes_gradient():
    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    (code,) = (x for x in re.findall(r"```python\n(.*?)```", readme, re.DOTALL) if "jax.grad" in x)
    crowd = jaxds.random_params(jax.random.key(0), 6, 2)
    data = jaxds.simulate(jax.random.key(1), crowd, 50, 3)[0]
    exec(code.replace('"labels.csv"', "data"), names := {"data": data})
    assert names["effect"].shape == (150,)
    assert np.abs(names["effect"]).min() > 0
