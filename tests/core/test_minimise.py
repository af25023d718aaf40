"""Any criterion on the simplices, the exported steps, and the history of a fit."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from oracle import annotations, assert_valid, crowd, dense, em_step, gap, joint, ragged

import jaxds

slow = pytest.mark.slow
DATA, _, CROWD = crowd(tasks=400, workers=6)
MOMENTS = jaxds.cooccurrence(DATA)
# The nearest point of the simplex to each column of POINT is that column of NEAREST.
POINT = jaxds.Params(np.array([[[0.9, 0.5], [0.4, 0.5], [-0.6, 0.3]]])[..., [0, 1, 1]], np.ones(3))
NEAREST = np.array([[[0.75, 0.4], [0.25, 0.4], [0, 0.2]]])[..., [0, 1, 1]], np.full(3, 1 / 3)
VERTICES = jaxds.Params(np.eye(3)[None, ::-1], np.eye(3)[0])


def distance(params, point):
    return sum(jnp.sum((x - y) ** 2) for x, y in zip(params, point, strict=True))


@pytest.mark.parametrize(
    "solver",
    [
        "mirror",
        pytest.param("optax", marks=slow),
        pytest.param(optax.sgd(0.05, momentum=0.8), marks=slow, id="sgd"),
    ],
)
def test_a_projection_and_its_derivative_on_the_boundary_at_any_scale(solver):
    def project(point, scale, shift):
        found = jaxds.minimise(
            lambda params: scale * (distance(params, point) + shift), VERTICES, solver=solver
        )
        return found.params.confusion[0, 0, 0], found

    run = jax.jit(jax.grad(project, has_aux=True))
    for scale, shift in ((1.0, 0.0), (1e-9, -5.0), (1e9, 3.0)):
        gradient, found = run(POINT, scale, shift)
        assert found.converged
        assert gap(found.params, NEAREST) < 1e-9
        np.testing.assert_allclose(gradient.confusion[0, :, 0], [0.5, -0.5, 0], atol=1e-7)


def frobenius(params, weights):
    counts = jaxds.cooccurrence(DATA, weights).to_dense()
    total = counts.sum(axis=(2, 3), keepdims=True)
    observed = counts / jnp.where(total > 0, total, 1)
    return jnp.sum(total * (observed - jaxds.implied_pairs(params)) ** 2)


def log_determinant(params, weights):
    volume = jnp.linalg.slogdet(params.confusion.mT @ params.confusion + 0.1 * jnp.eye(3))[1]
    return frobenius(params, weights) - volume.sum()


@slow
@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize("solver", ["optax", "mirror"])
@pytest.mark.parametrize("criterion", [frobenius, log_determinant])
def test_gradients_match_finite_differences(criterion, solver):
    def summary(weights):
        found = jaxds.minimise(lambda params: criterion(params, weights), CROWD, solver=solver)
        # The squares alone leave directions open, so only the pairs are determined.
        pair = jaxds.implied_pairs(found.params)[0, 1, 0, 0]
        return pair if criterion is frobenius else found.params.accuracy[0], found.converged

    run, weights = jax.jit(jax.value_and_grad(summary, has_aux=True)), np.ones(len(DATA))
    (_, converged), gradient = run(weights)
    direction = np.sign(gradient) * np.random.default_rng(0).random(len(DATA))
    ahead, behind = (run(weights + step * direction)[0][0] for step in (1e-4, -1e-4))
    assert converged
    np.testing.assert_allclose(gradient @ direction, (ahead - behind) / 2e-4, rtol=1e-4)


@slow
def test_a_flat_direction_has_the_derivative_of_the_nearest_minimum():
    """Only prior[0] is fixed. In the solvers' geometry, the others then keep their ratio."""

    def prior(share):
        def loss(params):
            return (params.prior[0] - share) ** 2

        return jaxds.minimise(loss, CROWD._replace(prior=np.array([0.2, 0.2, 0.6]))).params.prior

    found = prior(0.4)
    expected = np.array([1, *(-found[1:] / found[1:].sum())])
    for mode in (jax.jacfwd, jax.jacrev):
        np.testing.assert_allclose(mode(prior)(0.4), expected, atol=1e-5)


@slow
def test_the_kl_criterion_leads_to_the_kl_fit_in_float32_and_under_vmap():
    with jax.enable_x64(False):
        moments = jaxds.cooccurrence(DATA)
        start, sizes = jaxds.spa(moments), jnp.array([2.0, 16.0])
        found = jax.vmap(
            lambda size: jaxds.minimise(jaxds.kl_criterion(moments, smoothing=size), start)
        )(sizes)
        expected = jax.vmap(lambda size: jaxds.fit_kl(moments, start, smoothing=size))(sizes)
    assert found.converged.all()
    assert found.params.prior.dtype == np.float32
    assert gap(found.params, expected.params) < 2e-3


def test_a_wrong_loss_or_solver_is_named():
    with pytest.raises(jaxds.InputError, match=r"scalar, not an array of shape \(3,\)"):
        jaxds.minimise(lambda params: params.prior, CROWD)
    with pytest.raises(jaxds.InputError, match="unknown solver 'multiplicative'"):
        jaxds.minimise(lambda params: params.prior[0], CROWD, solver="multiplicative")


@slow
@pytest.mark.parametrize("solver", ["optax", "mirror"])
def test_a_loss_that_is_not_finite_does_not_converge(solver):
    def fit():
        return jaxds.minimise(lambda params: jnp.log(-params.prior[0]), CROWD, solver=solver)

    with pytest.raises(jaxds.InputError, match="the loss is nan at the start"):
        fit()
    found = jax.jit(fit)()
    assert found.steps < 5
    assert not found.converged
    assert_valid(found.params)


def test_the_kl_criterion_is_the_divergence_and_a_step_lowers_it():
    counts = dense(MOMENTS).transpose(0, 2, 1, 3)
    seen = counts > 0
    observed = (counts / np.maximum(counts.sum(axis=(2, 3), keepdims=True), 1))[seen]
    expected = observed @ np.log(observed / np.asarray(jaxds.implied_pairs(CROWD))[seen])
    options = {"weighting": "pair", "smoothing": 3.0, "target": CROWD}
    criterion = jaxds.kl_criterion(MOMENTS, **options)
    assert criterion(CROWD) == pytest.approx(expected)
    stepped = jaxds.kl_step(CROWD, MOMENTS, **options)
    assert criterion(stepped) < criterion(CROWD)
    assert gap(stepped, jaxds.fit_kl(MOMENTS, CROWD, unroll=1, **options).params) < 1e-12


def test_an_em_step_matches_numpy():
    data, start = ragged(), crowd(workers=7)[2]
    weights = np.linspace(0.5, 1.5, len(data)), np.linspace(2, 1, 60)
    found = jaxds.em_step(start, data, *weights, smoothing=0.0)
    assert gap(found, em_step(start, data, *weights)) < 1e-9


def test_a_history_passes_through_jit():
    found = jax.jit(lambda start: jaxds.fit_kl(MOMENTS, start, max_steps=300, history=True))(CROWD)
    params, converged, steps, residual, _ = found
    objective, residuals = map(np.asarray, found._replace(converged=False).history)
    assert converged
    assert objective.shape == (300,)
    assert (np.diff(objective) < 1e-9).all()
    criterion = jax.jit(lambda params: jaxds.kl_criterion(MOMENTS)(params))
    np.testing.assert_allclose(objective[[0, -1]], [criterion(CROWD), criterion(params)])
    assert residuals[steps - 2] > 1e-12 >= residuals[steps - 1] == residuals[-1] == residual
    assert jaxds.fit_kl(MOMENTS, CROWD).history is None
    with pytest.raises(jaxds.InputError, match="max_steps cannot be traced"):
        jax.jit(lambda limit: jaxds.fit_kl(MOMENTS, CROWD, max_steps=limit, history=True))(5)


@slow
def test_the_histories_of_em_of_unrolled_steps_and_of_any_loss():
    for options in ({"unroll": 3}, {"max_steps": 3}):
        found = jaxds.fit_em(DATA, CROWD, smoothing=0.0, history=True, **options)
        expected = -np.log(joint(found.params, DATA).sum(axis=1)).sum()
        assert found.history.objective[2] == pytest.approx(expected)
        assert (np.diff(found.history.objective) < 0).all()
        assert found.history.residual[2] == pytest.approx(found.residual)
    found = jaxds.minimise(lambda params: distance(params, POINT), VERTICES, history=True)
    assert found.history.objective[-1] == pytest.approx(distance(NEAREST, POINT))


@slow
def test_seeds_simulate_count_and_fit_in_one_compilation():
    def study(key, count=jaxds.cooccurrence):
        moments = count(jaxds.simulate(key, CROWD, 200, 3)[0])
        return jaxds.fit_kl(moments, jaxds.spa(moments)).params

    keys = jax.random.split(jax.random.key(0), 4)
    together = jax.jit(jax.vmap(study))(keys)
    assert gap(jax.tree.map(lambda x: x[2], together), study(keys[2])) < 1e-8


@slow
def test_minibatches_compile_once_and_keep_a_running_average():
    traces = []

    @jax.jit
    def update(average, batch):
        traces.append(1)
        return 0.5 * average + 0.5 * jaxds.cooccurrence(batch)

    rows = np.c_[DATA.task % 50, DATA.worker, DATA.answer].reshape(8, -1, 3)
    batches = [annotations(part, (50, 6, 3)) for part in rows[:3]]
    average = jax.jit(jaxds.cooccurrence)(batches[0])
    for batch in batches[1:]:
        average = update(average, batch)
    expected = sum(
        dense(jaxds.cooccurrence(x)) / n for x, n in zip(batches, (4, 4, 2), strict=True)
    )
    np.testing.assert_allclose(dense(average), expected)
    assert len(traces) == 1
