"""Labels that users build by hand, and the covariates that travel with them."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import jaxds
from jaxds.fitting.leaving_out import without
from jaxds.model.blocks import map_blocks


def by_hand(dtype=np.int64, **changes):
    task, worker = np.indices((6, 3), dtype).reshape(2, -1)[:, ::-1]
    fields = {"task": task, "worker": worker, "answer": task % 2, "share": None} | changes
    return jaxds.Annotations(**fields, tasks=range(6), workers=tuple("abc"), classes=("x", "y"))


def with_covariates(data):
    return replace(
        data,
        label_covariates={"code": data.task * 10.0 + data.worker},
        task_covariates={"number": np.arange(len(data.tasks))},
        worker_covariates={"number": np.arange(len(data.workers))},
    )


def assert_aligned(data):
    task, worker = data.task_covariates["number"], data.worker_covariates["number"]
    expected = task[data.task] * 10 + worker[data.worker]
    np.testing.assert_array_equal(data.label_covariates["code"], expected)


@pytest.mark.parametrize("name", ["task", "worker", "answer"])
@pytest.mark.parametrize("wrong", [-1, 6])
@pytest.mark.parametrize("use", [jaxds.fit, jaxds.from_vote, jaxds.cooccurrence])
def test_a_position_outside_the_names_is_refused(name, wrong, use):
    positions = np.array(getattr(by_hand(), name))
    positions[4] = wrong
    with pytest.raises(jaxds.InputError, match=f"`{name}` is {wrong} in row 4"):
        use(by_hand(**{name: positions}))


@pytest.mark.parametrize("answer", [np.zeros(18), np.zeros(17, int)])
def test_answers_are_whole_numbers_with_one_a_label(answer):
    with pytest.raises(jaxds.InputError, match="one whole number a label"):
        jaxds.fit(by_hand(answer=answer))


def test_int64_survives_a_change_of_precision():
    data, found = by_hand(), []
    for double in (True, False, True):
        with jax.enable_x64(double):
            found.append(jaxds.fit_em(data, jaxds.from_vote(data)).params.prior)
    assert data.answer.dtype == np.int32
    np.testing.assert_allclose(found, np.full((3, 2), 0.5), atol=1e-5)


def test_covariates_follow_their_rows():
    data = with_covariates(by_hand())
    for changed in (
        data.select([4, 1]),
        data.by_task(),
        data.thinned(9),
        without(data, np.array([True, False, False]), "by name"),
        jaxds.soft_labels(np.full((18, 2), 0.5), data),
        jax.jit(lambda x: x)(data),
    ):
        assert_aligned(changed)


def test_covariates_follow_the_blocks_of_a_large_job():
    task, worker = np.indices((400_000, 3)).reshape(2, -1)
    data = jaxds.Annotations(task, worker, task % 2, None, range(400_000), range(3), range(2))
    with jaxds._numerics.backend.on_numpy():
        assert len(list(map_blocks(lambda x, _: assert_aligned(x), with_covariates(data)))) > 1


def test_a_covariate_needs_a_row_for_each_task():
    with pytest.raises(jaxds.InputError, match=r"task covariate 'size'.*each of the 6 tasks"):
        replace(by_hand(), task_covariates={"size": np.ones(5)})
