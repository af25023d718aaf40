import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import annotations, crowd, dense, pair_counts, ragged

import jaxds
from jaxds.model.likelihood import tally
from jaxds.moments import cells, pairs

seeds = st.integers(0, 2**31)


def random_weights(seed, data):
    rng = np.random.default_rng(seed)
    return (rng.integers(0, 5, size) / 2 for size in (len(data), len(data.tasks)))


@given(seeds)
def test_counts_match_a_loop_over_pairs(seed):
    data = ragged(seed)
    weights, task_weights = random_weights(seed, data)
    moments = jaxds.cooccurrence(data, weights, task_weights)
    np.testing.assert_array_equal(dense(moments), pair_counts(data, weights, task_weights))


@pytest.mark.parametrize("shape", [(150, 20, 3), (4, 7, 3)], ids=["listed", "dense"])
def test_traced_weights_give_the_same_counts(shape):
    data = ragged(shape=shape).with_repeats("share")
    weights, task_weights = random_weights(1, data)
    traced = jax.jit(lambda *w: jaxds.cooccurrence(data, *w))(weights, task_weights)
    concrete = jaxds.cooccurrence(data, weights, task_weights)
    np.testing.assert_allclose(dense(traced), pair_counts(data, weights * data.share, task_weights))
    np.testing.assert_allclose(dense(traced, "balanced"), dense(concrete, "balanced"))


def test_each_label_counts_once_in_the_balanced_counts():
    data = ragged()
    data = annotations(np.unique(np.c_[data.task, data.worker, data.task % 3], axis=0), data.shape)
    table = dense(jaxds.cooccurrence(data), "balanced")
    paired = np.bincount(data.task)[data.task] > 1
    np.testing.assert_allclose(
        table.sum(axis=(1, 2, 3)) + table.sum(axis=(0, 1, 3)), np.bincount(data.worker[paired])
    )


def test_counts_of_disjoint_tasks_add_up():
    data = ragged().with_repeats("share")
    part = np.arange(60) % 3 == 0
    total = jaxds.cooccurrence(data.select(part)) + jaxds.cooccurrence(data.select(~part))
    jax.tree.map(np.testing.assert_allclose, total, jaxds.cooccurrence(data))
    with pytest.raises(ValueError, match="cannot add"):
        total + jaxds.cooccurrence(crowd()[0])


def test_weights_of_zero_and_two_remove_a_label_and_repeat_a_task():
    data = crowd(tasks=40)[0]
    rows = np.c_[data.task, data.worker, data.answer]
    weights, task_weights = np.ones(160), np.ones(40)
    weights[17], task_weights[0] = 0, 2
    edited = annotations(np.r_[np.delete(rows, 17, 0), rows[:4] + np.array([40, 0, 0])], (41, 8, 3))
    jax.tree.map(
        np.testing.assert_allclose,
        jaxds.cooccurrence(data, weights, task_weights),
        jaxds.cooccurrence(edited),
    )


def test_slabs_do_not_change_the_cells(monkeypatch):
    whole = jaxds.cooccurrence(ragged())
    monkeypatch.setattr(pairs, "_SLAB", 10)
    jax.tree.map(np.testing.assert_allclose, jaxds.cooccurrence(ragged()), whole)


def test_counts_are_exact_where_cell_numbers_pass_32_bits():
    rows = [(n, m, j) for n in range(3) for m, j in [(0, 1), (1198, 55), (1199, 54)]]
    moments = jaxds.cooccurrence(annotations(rows, (3, 1200, 56)))
    assert moments.counts.tolist() == [3, 3, 3]
    assert moments.table(1198, 1199)[55, 54] == 3
    assert (moments + moments).table(1199, 0)[54, 1] == 6


def test_counts_are_exact_for_a_task_that_thousands_answered():
    answers = np.random.default_rng(0).integers(4, size=2500)
    data = annotations(np.c_[np.zeros(2500), np.arange(2500), answers], (1, 2500, 4))
    moments = jaxds.cooccurrence(data)
    assert len(moments.counts) == 2500 * 2499 // 2
    assert (moments.counts == 1).all()
    np.testing.assert_array_equal(moments.cells.second % 4, answers[moments.cells.second // 4])


@pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
def test_pairs_that_cannot_fit_are_refused_and_the_named_method_works():
    rows = [("everyone", f"w{worker}", "ab"[worker % 5 == 0]) for worker in range(200_000)]
    with pytest.raises(jaxds.TooLargeError, match=r"'everyone' has 200,000 workers.*--method em"):
        jaxds.fit(rows, "spa-kl")
    assert jaxds.fit(rows, "em").labels.tolist() == ["a"]


def test_many_small_tasks_can_be_too_much_as_well(monkeypatch):
    monkeypatch.setattr("jaxds._numerics.machine.memory_limit", lambda: 100 * cells.BYTES_PER_CELL)
    with pytest.raises(jaxds.TooLargeError, match="--method em"):
        jaxds.cooccurrence(crowd()[0])


def test_traced_indices_give_the_same_counts_in_every_possible_cell():
    data = ragged().with_repeats("share")
    weights = tuple(random_weights(2, data))
    traced, seen = jax.jit(jaxds.cooccurrence)(data, *weights), jaxds.cooccurrence(data, *weights)
    assert len(seen.counts) < len(traced.counts) == 21 * 9
    np.testing.assert_allclose(
        dense(traced), pair_counts(data, weights[0] * data.share, weights[1])
    )
    np.testing.assert_allclose(dense(traced, "balanced"), dense(seen, "balanced"))


def test_traced_indices_that_need_too_large_a_table_are_refused():
    with pytest.raises(jaxds.TooLargeError, match="Count outside jit"):
        jax.jit(jaxds.cooccurrence)(annotations([(0, 0, 0)], (10**6, 10**5, 3)))


def test_dense_tables_make_the_same_moments_again():
    moments = jaxds.cooccurrence(crowd(tasks=20)[0])
    tables, upper = moments.to_dense(), dense(moments).transpose(0, 2, 1, 3)
    np.testing.assert_array_equal(tables, upper + upper.transpose(1, 0, 3, 2))
    rest = {"balanced": moments.to_dense(balanced=True), "votes": moments.votes}
    jax.tree.map(np.testing.assert_allclose, jaxds.Moments.from_dense(tables, **rest), moments)
    np.testing.assert_array_equal(jax.jit(jaxds.Moments.from_dense)(tables).to_dense(), tables)
    for listing in (jaxds.Moments.observed_tables, jax.jit(jaxds.Moments.observed_tables)):
        first, second, listed = listing(moments)
        np.testing.assert_array_equal(tables[first, second], listed)
        assert listed.sum() == upper.sum()
    for wrong, message in ((tables[1:], "one shape"), (-tables, "not negative")):
        with pytest.raises(jaxds.InputError, match=message):
            jaxds.Moments.from_dense(wrong)


def test_tables_alone_give_the_plain_votes_if_everyone_answers_everything():
    data = crowd(tasks=20, depth=8)[0]
    moments = jaxds.cooccurrence(data)
    found = jaxds.Moments.from_dense(moments.to_dense())
    np.testing.assert_allclose(found.balanced, moments.balanced)
    np.testing.assert_allclose(found.votes.confusion, tally(data, jaxds.vote(data)))
    np.testing.assert_allclose(found.votes.prior, jaxds.vote(data).sum(axis=0))


def test_moments_add_and_scale_also_under_jit():
    a, b = (jaxds.cooccurrence(crowd(seed, tasks=20)[0]) for seed in range(2))

    def mix(a, b, share=0.25):
        return sum([share * a, b * (1 - share)]) / 2

    expected = (dense(a, "balanced") + 3 * dense(b, "balanced")) / 8
    for found in (
        mix(a, b, np.float64(0.25)),
        jax.jit(mix)(a, b, 0.25),
        jax.jit(lambda share: mix(a, b, share))(0.25),
        jax.jit(mix)(jax.jit(lambda a: a + 0 * a)(a), b),
    ):
        np.testing.assert_allclose(dense(found, "balanced"), expected)
        np.testing.assert_allclose(found.votes.prior, (a.votes.prior + 3 * b.votes.prior) / 8)
    with pytest.raises(TypeError):
        a * np.ones(3)
