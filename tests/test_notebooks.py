"""Every notebook runs from top to bottom. `JAXDS_QUICK` tells it to use small sizes."""

import os
from pathlib import Path

import jax
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs(path, monkeypatch):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    # One that reads real sets only through `experiments` says so in its metadata.
    loads = any("datasets.load" in cell.source for cell in code)
    if notebook.metadata.get("needs_data", loads) and not os.environ.get("JAXDS_DATA"):
        pytest.skip(f"{path.name} needs the real sets: set JAXDS_DATA")
    monkeypatch.setenv("JAXDS_QUICK", "1")
    monkeypatch.delenv("JAX_ENABLE_X64", raising=False)  # as a reader would open it
    if cache := jax.config.jax_compilation_cache_dir:
        monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", cache)
        monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    resources = {"metadata": {"path": path.parent}}
    nbclient.NotebookClient(notebook, timeout=600, resources=resources).execute()
    assert any(cell.outputs for cell in code)
