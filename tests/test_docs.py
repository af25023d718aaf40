"""The reference is current, every link resolves, and the code of the README and the guides runs."""

import re
import shlex
from pathlib import Path

import jax
import numpy as np
import polars as pl
import pytest

import jaxds
from experiments import designs, reference
from jaxds.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These hold no code but the commands of experiments, which have tests of their own.
GUIDES = [x for x in PAGES if x.stem not in ("reference", "results", "reproduction", "methods")]
BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)


@pytest.mark.slow
def test_the_reference_is_that_of_the_docstrings():
    text = reference.PAGE.read_text("utf-8")
    assert text == reference.page(), "run: python -m experiments.reference"
    assert "- `loss`: From a tree like `start` to a scalar" in text


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("notebooks/*.ipynb")], ids=lambda x: x.name
)
def test_every_link_resolves(page):
    for link in re.findall(r"\]\(([^\s):]+)\)", BLOCK.sub("", page.read_text("utf-8"))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() or name.startswith("../results"), link
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles]


def write_inputs():
    """Write the files that the guides name. Return each task's true label, for whoever checks."""
    rng, animals = np.random.default_rng(0), np.array(["cat", "dog"])

    def answers(truth, accuracies):
        return truth[:, None] ^ (rng.random((len(truth), len(accuracies))) > accuracies)

    def save(file, table, **columns):
        task, worker = np.indices(table.shape).reshape(2, -1)
        columns = {name: x[task] for name, x in columns.items()}
        columns = {"task": [f"img{x}" for x in task], "worker": [f"w{x}" for x in worker]} | columns
        frame = pl.DataFrame(columns | {"label": table.ravel()})
        frame.write_csv(file)
        return frame

    truth, skills = rng.integers(2, size=400), np.linspace(0.9, 0.7, 6)
    images, given = [f"img{x}" for x in range(400)], animals[answers(truth, skills)]
    labels = save("labels.csv", given)
    labels.with_columns(task="new-" + pl.col("task")).write_csv("new.csv")
    people = save("people.csv", animals[answers(truth, skills[:3])])
    people.with_columns(worker="person-" + pl.col("worker")).write_csv("people.csv")
    timed = save("timed.csv", given, length=rng.normal(size=400))
    timed.with_columns(hour=rng.random(timed.height)).write_csv("timed.csv")
    topic = np.array(["sport", "news"])[answers(rng.integers(2, size=400), skills)]
    labels.rename({"label": "tone"}).with_columns(topic=topic.ravel()).write_csv("survey.csv")
    save("ratings.csv", (rng.normal(5, 2, (400, 1)) + rng.normal(size=(400, 4))).round(1))
    stages = answers(np.cumsum(rng.random(400) < 0.1) % 2, skills[:3])
    sleep = save("sleep.csv", stages, night=np.arange(400) // 100, epoch=np.arange(400) % 100)
    sleep.drop("task").write_csv("sleep.csv")
    site = np.arange(3000) % 2
    results = answers(1 * (rng.random(3000) < 0.15 + 0.5 * site), [0.9, 0.8])
    names = {"task": "patient", "worker": "test", "label": "result"}
    tests = save(
        "tests.csv",
        np.array(["negative", "positive"])[results],
        site=np.array(["north", "south"])[site],
    )
    tests.rename(names).write_csv("tests.csv")
    dog = (0.1 + 0.4 * truth + 0.4 * rng.random(400)).round(2)
    for file, columns in {
        "predictions.csv": {f"model{at}": x for at, x in enumerate(given.T)},
        "outcomes.csv": {"outcome": truth},
        "model.csv": {"cat": 1 - dog, "dog": dog},
        "embeddings.csv": {"x": dog, "y": rng.random(400)},
    }.items():
        pl.DataFrame({"task": images} | columns).write_csv(file)
    Path("costs.csv").write_text("truth,label,cost\ndog,cat,5\n")
    left = rng.integers(3, size=600)
    right, items = (left + rng.integers(1, 3, 600)) % 3, np.array(["model-x", "model-y", "model-z"])
    won = np.where(rng.logistic(size=600) < right - left, "left", "right")
    lengths = {f"{side}_length": rng.integers(50, 99, 600) for side in ("left", "right")}
    pl.DataFrame({"left": items[left], "right": items[right], "label": won} | lengths).write_csv(
        "battles.csv"
    )

    data, grade, system, prompt = designs.simulated()
    words = 100 + 30 * grade + np.random.default_rng(0).integers(100, size=len(grade))
    of_task = {"system": np.array(list("ABCD"))[system], "prompt": prompt, "words": words}
    table = {
        "task": data.task,
        "judge": [f"judge{x}" for x in data.worker],
        "grade": data.answer + 1,
    }
    pl.DataFrame(table | {x: y[data.task] for x, y in of_task.items()}).write_csv("verdicts.csv")
    grades = {str(task): str(x + 1) for task, x in enumerate(grade)}
    return dict(zip(images, animals[truth].tolist(), strict=True)) | grades


def run(line, truth, capsys):
    """Run a command of jaxds, and return what it printed. `.ci/run` covers those of pip."""
    words = shlex.split(line.rpartition("&& ")[2], comments=True)
    if words[0] != "jaxds":
        assert line.startswith("pip install")
        return ""
    words, target = (words[1:-2], words[-1]) if ">" in words else (words[1:], None)
    status, printed = main(words), capsys.readouterr()
    assert status == 0, printed.err
    if "--draw-gold" in words:
        drawn = pl.read_csv(printed.out.encode(), infer_schema=False)
        drawn.with_columns(label=pl.col("task").replace_strict(truth)).write_csv(target)
    return printed.out + printed.err


def check_tutorial(names):
    assert (np.abs(names["knows"] - names["true"].answers.knows) < 3 * names["error"]).all()
    assert min(names["losses"], key=names["losses"].get) == "ours"
    assert names["check"].p_value > 0.05
    assert np.isfinite(names["effect"]).all()


def check_readme(names):
    assert np.abs(names["effect"]).min() > 0


def check_known_answers(names):
    tasks = pl.read_csv("verdicts.csv").unique("task").sort("task")
    columns = np.column_stack([tasks["words"], tasks["system"].to_dummies()])
    low, high = names["line"].conf_int().loc["words"]
    assert low < np.linalg.lstsq(columns, designs.simulated()[1])[0][0] < high < 1.5 * low


def check_models(names):
    assert names["result"].warnings == ()
    found = names["sensitivity"](names["result"].crowd)
    assert (np.abs(found - np.array([0.9, 0.8])) < 3 * names["errors"]).all()
    assert (names["errors"] < 0.05).all()


def check_judges(names):
    assert names["result"].to_polars("workers")["worker"][0] == "model0"
    assert names["ranking"].items["item"].to_list() == ["model-x", "model-y", "model-z"]


def check_saved_models(names):
    assert names["pipeline"].score(names["X"], names["y"]) > 0.9


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
@pytest.mark.parametrize("page", GUIDES, ids=lambda x: x.stem)
def test_a_guide_runs_and_shows_what_it_says(page, tmp_path, monkeypatch, capsys):
    for package in ("statsmodels", "sklearn", "matplotlib"):
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    truth, names, printed = write_inputs(), {"__name__": __name__}, ""
    for kind, code in BLOCK.findall(page.read_text("utf-8")):
        if kind == "python":
            with jax.enable_x64(False):
                exec(code, names)
        elif kind == "sh":
            printed += "".join(run(line, truth, capsys) for line in code.splitlines())
        else:
            assert set(code.splitlines()) <= set(printed.splitlines()), printed[-3000:]
    globals().get(f"check_{page.stem.lower().replace('-', '_')}", dict)(names)


def test_the_release_has_one_version():
    assert f"version: {jaxds.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    assert f"## {jaxds.__version__}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")
