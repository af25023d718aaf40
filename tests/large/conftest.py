import numpy as np
import polars as pl
import pytest

from jaxds.stream import blocks, partitions, spill


@pytest.fixture(scope="session")
def crowd():
    """Shuffled answers of 8 workers to 600 tasks, some repeated, and each task's true class."""
    random = np.random.default_rng(0)
    names = np.array(["cat", "dog", "eel"])
    truth, skill = random.integers(3, size=600), np.linspace(0.3, 0.9, 8)
    task = random.permutation(np.repeat(np.arange(600), random.integers(1, 8, size=600)))
    worker = random.integers(8, size=len(task))
    guess = random.integers(3, size=len(task))
    answer = np.where(random.random(len(task)) < skill[worker], truth[task], guess)
    rows = {"task": task, "worker": [f"w{at}" for at in worker], "label": names[answer]}
    return pl.DataFrame(rows), pl.DataFrame({"task": np.arange(600), "label": names[truth]})


@pytest.fixture
def rows(crowd):
    return crowd[0]


@pytest.fixture
def file(rows, tmp_path):
    rows.write_csv(tmp_path / "input.csv")
    return tmp_path / "input.csv"


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    """A few thousand labels make several blocks, partitions and parts of the output."""
    for name in ("SAMPLE_BYTES", "BLOCK_BYTES"):
        monkeypatch.setattr(blocks, name, 6000)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 700)
    monkeypatch.setattr(spill, "SINK_BYTES", 15_000)
    monkeypatch.setattr(partitions, "PARTITION_LABELS", 900)
