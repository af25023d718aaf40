"""What a GPU would run gives the CPU's results, in few steps and without rounding its products."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params
from oracle import crowd, gap, ragged

import jaxds
from jaxds import parts
from jaxds._numerics import arrays
from jaxds.kernels import expectation

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
DENSE, SPARSE = crowd(tasks=300, workers=7)[0], ragged(labels=900, shape=(300, 60, 3))


@pytest.fixture
def both(monkeypatch):
    """Run a function as for a CPU with a tiny cache, and then as for a GPU."""
    monkeypatch.setattr(arrays, "_CHUNK", 32)

    def run(function):
        found = []
        for device in ("cpu", "gpu"):
            monkeypatch.setattr(jax, "default_backend", lambda device=device: device)
            jax.clear_caches()
            found.append(function())
        return found

    yield run
    jax.clear_caches()


def equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


@pytest.mark.parametrize("data", [DENSE, SPARSE], ids=["dense", "sparse"])
def test_steps_of_em_and_kl_are_alike_and_take_all_labels_at_once(both, data):
    start, moments = jaxds.from_vote(data), jaxds.cooccurrence(data)

    def steps():
        kl = jax.make_jaxpr(lambda x: jaxds.kl_step(x, moments))(start).jaxpr
        loops = [x.params["length"] for x in equations(kl) if x.primitive.name == "scan"]
        fits = jaxds.fit_em(data, start, unroll=3).params, jaxds.kl_step(start, moments)
        return fits, (len(expectation.tile(data).task), max(loops, default=1))

    (on_cpu, cpu_loops), (on_gpu, gpu_loops) = both(steps)
    assert min(cpu_loops) > 1
    assert gpu_loops == (1, 1)
    assert max(map(gap, on_cpu, on_gpu)) < 1e-12


def test_only_backend_jax_uses_it(both, monkeypatch):
    expected = jaxds.fit(DENSE, "spa-kl").probabilities
    for found in both(lambda: jaxds.fit(DENSE, "spa-kl", backend="jax").probabilities):
        np.testing.assert_allclose(found, expected, atol=1e-7)
    monkeypatch.setattr(jax, "default_backend", lambda: pytest.fail("the default asked for one"))
    jaxds.fit(DENSE, "em")


def fitted(name, weights):
    moments, start = jaxds.cooccurrence(DENSE, weights), jaxds.from_vote(DENSE, weights)
    mace = jaxds.Crowd(parts.MACE.of(DENSE))
    return {
        "kl": lambda: jaxds.fit_kl(moments, jaxds.spa(moments)).params,
        "em": lambda: jaxds.fit_em(DENSE, start, weights).params,
        "own": lambda: jaxds.minimise(jaxds.kl_criterion(moments), start).params,
        "crowd": lambda: jaxds.fit_crowd(DENSE, mace, weights, criterion="pairs").params,
    }[name]()


@pytest.mark.parametrize("name", ["kl", "em", "own", "crowd"])
def test_no_product_is_left_for_a_gpu_to_round(name):
    def loss(weights):
        found = jaxds.posterior(fitted(name, weights), DENSE)
        answers = jnp.zeros((len(found), 7), int)
        return jaxds.coupled_loss(found, jaxds.from_vote(DENSE).confusion, answers)

    traced = jax.make_jaxpr(jax.grad(loss))(jnp.ones(len(DENSE))).jaxpr
    products = [x for x in equations(traced) if x.primitive.name == "dot_general"]
    assert products
    assert [x.source_info.name_stack for x in products if x.params["precision"] is None] == []
