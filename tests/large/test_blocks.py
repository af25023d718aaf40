"""A large job in memory is fitted in blocks on several threads, with the result of a whole one."""

import threading
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from oracle import annotations, ragged
from scipy import sparse

import jaxds
import jaxds.data
from jaxds._numerics import arrays, machine
from jaxds._numerics.backend import is_numpy, on_numpy
from jaxds.cli import main
from jaxds.io.read import coded
from jaxds.kernels import projection
from jaxds.model.blocks import map_blocks
from jaxds.model.likelihood import merge_identical, response_matrix

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
# Some tasks have no answer, and some workers answer twice.
DATA = ragged(labels=3000, shape=(900, 12, 3))


@pytest.fixture
def make_large(monkeypatch):
    """Lower every size from which work is divided."""

    def lower():
        for module, name, size in (
            (arrays, "NUMPY_CHUNK", 600),
            (arrays, "_LONG", 64),
            (jaxds.data, "_CACHED_LABELS", 0),
            (arrays, "_CHUNK", 64),
            (projection, "_BAND", 300),
            (coded, "_MANY_NAMES", 1),
        ):
            monkeypatch.setattr(module, name, size)
        monkeypatch.setattr(machine, "_cores", lambda: 3)

    return lower


def test_blocks_hold_each_task_once_with_its_labels_and_arrays(make_large):
    make_large()
    data = DATA.by_task()
    weights, numbers = np.arange(len(data)), np.arange(900)
    with on_numpy():
        parts = list(map_blocks(lambda *block: block, data, weights, numbers))
        assert len(list(map_blocks(len_of, DATA))) == 1  # its tasks' rows are not together
    assert len(parts) > 10
    assert [name for part, *_ in parts for name in part.tasks] == list(range(900))
    for part, rows, tasks in parts:
        np.testing.assert_array_equal(tasks[part.task], data.task[rows])
        np.testing.assert_array_equal(part.worker, data.worker[rows])
    np.testing.assert_array_equal(np.concatenate([rows for _, rows, _ in parts]), weights)


def len_of(data, _):
    return len(data)


def test_threads_keep_the_order_and_the_backend_and_pass_errors_on(make_large):
    make_large()
    with on_numpy():
        found = list(
            machine.map_in_threads(lambda x: (x, is_numpy(), threading.get_ident()), range(20))
        )
    assert [x[:2] for x in found] == [(at, True) for at in range(20)]
    assert threading.get_ident() not in {x[2] for x in found}
    with pytest.raises(ZeroDivisionError):
        list(machine.map_in_threads(lambda x: 1 / x, [3, 2, 1, 0]))
    assert machine.side_by_side(lambda: "first", lambda: "second") == ["first", "second"]


@pytest.mark.parametrize("shape", [(7,), (7, 3)])
def test_a_long_look_up_is_plain_indexing(shape, make_large):
    make_large()
    rng = np.random.default_rng(0)
    table, index = rng.random(shape), rng.integers(-1, 7, 1001, dtype=np.int32)
    np.testing.assert_array_equal(arrays.look_up(table, index), table[index])
    with pytest.raises(IndexError):
        arrays.look_up(table, np.append(index, [7]))


@pytest.mark.parametrize("workers", [2, 12])
def test_merged_tasks_give_the_whole_matrix_back(workers):
    whole = response_matrix(ragged(labels=3000, shape=(900, workers, 3))).toarray()
    merged, row = merge_identical(sparse.csr_array(whole))
    np.testing.assert_array_equal(merged.toarray()[row], whole)
    distinct = len(np.unique(whole, axis=0))
    assert merged.shape[0] == (distinct if distinct <= 0.8 * 900 else 900)


@pytest.mark.parametrize("repeats", ["share", "all", "last", None])
@pytest.mark.parametrize("method", ["auto", "spa", "spa-kl", "em", "vote", "one-coin"])
def test_a_divided_fit_is_the_whole_one(method, repeats, make_large):
    data = DATA.with_repeats(repeats or "first")
    if repeats is None:
        rows = np.c_[data.task, data.worker, data.answer][data.share > 0]
        data = annotations(rows, data.shape)
    whole = jaxds.fit(replace(data), method, tol=1e-11)
    tables = whole.to_polars("workers"), whole.to_polars("classes")
    make_large()
    divided = jaxds.fit(replace(data), method, tol=1e-11)
    np.testing.assert_array_equal(divided.data.task, data.task)  # the user's order is kept
    np.testing.assert_allclose(divided.probabilities, whole.probabilities, atol=1e-7)
    assert (divided.notes, divided.warnings) == (whole.notes, whole.warnings)
    for name, table in zip(("workers", "classes"), tables, strict=True):
        figures = (x.select(pl.col(pl.Float64)) for x in (divided.to_polars(name), table))
        np.testing.assert_allclose(*figures, atol=1e-5)


def test_bands_of_a_sparse_crowd_have_the_corners_of_the_compiled_search(make_large):
    data = ragged(labels=3000, shape=(900, 400, 3)).with_repeats("first")
    compiled = jaxds.spa(jaxds.cooccurrence(data))
    make_large()
    with on_numpy():
        moments = jaxds.cooccurrence(data)
        assert not moments.is_dense
        np.testing.assert_allclose(jaxds.spa(moments).confusion, compiled.confusion, atol=1e-9)


@pytest.mark.parametrize("name", ["{}", "Task {}", "={}"])
def test_the_command_writes_the_same_files(name, make_large, tmp_path, capsys):
    table = pl.DataFrame({"task": DATA.task, "worker": DATA.worker, "label": DATA.answer})
    table = table.unique(["task", "worker"], maintain_order=True)
    table = table.with_columns(task=pl.format(name, "task"))
    table.write_csv(tmp_path / "in.csv")
    table.unique("task", maintain_order=True).drop("worker").write_csv(tmp_path / "truth.csv")
    flags = tmp_path / "in.csv", "--truth", tmp_path / "truth.csv", "--out", tmp_path / "out"

    def run():
        assert main(["fit", *map(str, flags)]) == 0
        labels = pl.read_csv(tmp_path / "out/labels.csv", schema_overrides={"task": pl.String})
        return capsys.readouterr().err, labels

    said, whole = run()
    make_large()
    again, divided = run()
    assert again == said
    assert divided[:, :2].equals(whole[:, :2])
    np.testing.assert_allclose(divided[:, 2:], whole[:, 2:], atol=1e-6)
    assert jaxds.read(tmp_path / "in.csv").tasks == tuple(whole["task"])


@pytest.mark.parametrize(("workers", "least"), [(3, 1e-6), (12, 1e-50)])
def test_probabilities_are_written_to_seven_digits_however_small(workers, least, tmp_path, capsys):
    rows = [(task, worker, task % 2) for task in range(40) for worker in range(workers)]
    pl.DataFrame(rows, ["task", "worker", "label"], orient="row").write_csv(tmp_path / "in.csv")
    assert main(["fit", str(tmp_path / "in.csv"), "--method", "em"]) == 0
    cells = [line.split(",")[3:] for line in capsys.readouterr().out.splitlines()[1:]]
    exact = jaxds.fit(tmp_path / "in.csv", "em").probabilities
    assert exact.min() < least
    np.testing.assert_allclose(np.array(cells, float), exact, rtol=5e-7)
    assert np.mean([len(cell) for row in cells for cell in row]) < 14
