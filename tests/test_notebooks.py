"""Every notebook runs from top to bottom, and prints what it holds."""

import os

import pytest

from experiments.notebooks import NOTEBOOKS, refresh, stale

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_its_outputs_are_current(path, monkeypatch):
    pytest.importorskip("nbclient")
    text = path.read_text("utf-8")
    if ("datasets.load" in text or "needs_data" in text) and not os.environ.get("JAXDS_DATA"):
        pytest.skip(f"{path.name} needs the real sets: set JAXDS_DATA")
    for name in ("JAX_DISABLE_MOST_OPTIMIZATIONS", "XLA_FLAGS"):  # as when the outputs were made
        monkeypatch.delenv(name, raising=False)
    assert not stale(path), f"run: python -m experiments.notebooks {path.stem}"


@pytest.mark.parametrize("start", ["", "os.environ['JAXDS_QUICK']; "], ids=["whole", "quick"])
def test_a_changed_result_and_changed_code_are_noticed(start, tmp_path, monkeypatch):
    nbformat, path = pytest.importorskip("nbformat"), tmp_path / "small.ipynb"
    cell = nbformat.v4.new_code_cell(f"import os; {start}print(os.environ['ERROR'])")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), path)
    monkeypatch.setenv("ERROR", "12.04")
    refresh(path)
    monkeypatch.setenv("ERROR", "12.05")
    assert not stale(path)
    monkeypatch.setenv("ERROR", "11.11")
    assert stale(path) == ["'12.04' is now '11.11'"]
    path.write_text(path.read_text().replace("import os", "import os, sys"))
    assert "the code was changed" in stale(path)[0]
