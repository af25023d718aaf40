"""Record what a release offers and stores, for `test_release.py` to hold later ones to.

Run it with that release installed, and commit the folder that it writes:

    python tests/release/record.py tests/release/<commit>
"""

import argparse
import contextlib
import csv
import inspect
import io
import json
import sys
import tempfile
import tomllib
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl

import jaxds
import jaxds.compat
from jaxds.cli import build_parser, main

PUBLIC = tomllib.loads((Path(__file__).parents[2] / "docs/public-names.toml").read_text("utf-8"))
TABLES = "labels workers confusion classes disagreements relabel overlap copies".split()  # noqa: SIM905
GOLD = {f"t{task}": "abc"[task % 3] for task in range(30)}
RENAMED = {task: "bca"["abc".index(name)] for task, name in GOLD.items()}
# Between them these fits use every kind of model, and every array that a file can hold.
MODELS = {
    "posterior": ("spa-kl", {}),
    "vote": ("vote", {}),
    "weighted-vote": ("bwa", {}),
    "hedged-ebcc": ("ebcc", {"max_steps": 50}),
    "hedged-auto": ("auto", {}),
    "hedged-gold": ("auto", {"gold": GOLD}),
    "hedged-ordered": ("auto", {"ordered": True}),
    "no-rule": ("kos", {}),
    "one-coin": ("one-coin", {}),
    "ratings": ("auto", {"ordered": True}),
    "rules": ("auto", {}),
    "features": ("auto", {}),
    "task-prior": ("em", {}),
    "renamed": ("auto", {"gold": RENAMED, "gold_sample": "random"}),
    "accept": ("em", {"gold": GOLD, "gold_sample": "random", "accept": 0.5}),
    "left-out": ("auto", {"leave_out": ["w2"]}),
    "mace": ("mace", {}),
    "glad": ("glad", {}),
    "regression": (None, {}),
}


def crowd(seed, tasks, workers):
    """Rows of a panel that misreads some tasks together, and in which w1 copies w0."""
    rng = np.random.default_rng(seed)
    truth = np.arange(tasks) % 3
    seen = np.where(rng.random(tasks) < 0.2, rng.integers(3, size=tasks), truth)
    hard = rng.random((tasks, 1)) < 0.3
    careless = rng.random((tasks, workers)) < np.where(hard, 0.9, 0.15)
    answers = np.where(careless, rng.integers(3, size=careless.shape), seen[:, None])
    answers[:, 1] = answers[:, 0]
    return [(f"t{n}", f"w{m}", "abc"[answers[n, m]]) for n, m in np.ndindex(answers.shape)]


def old_rows():
    return crowd(0, 400, 8)


def new_rows():
    """Further tasks, with one worker whom the models have not seen."""
    return crowd(1, 12, 9)


def inputs(name, rows):
    """The rows as that model of `MODELS` takes them, and the keywords that go with them."""
    rng, tasks = np.random.default_rng(2), len({task for task, *_ in rows})
    hints = np.eye(3)[np.arange(tasks) % 3] + rng.random((tasks, 3))
    if name == "ratings":
        return [(*row[:2], 30 * "abc".index(row[2]) + int(rng.integers(30))) for row in rows], {}
    if name == "rules":
        return [row for row in rows if row[2] == "abc"[int(row[1][1:]) % 3]], {}
    if name == "regression":
        table = pl.DataFrame(rows, ["task", "worker", "label"], orient="row")
        topics = [("x", "y", "y")[int(task[1:]) % 3] for task, *_ in rows]
        return jaxds.read(table.with_columns(topic=pl.Series(topics)), task_covariates="topic"), {}
    if name == "task-prior":
        return rows, {"task_prior": hints / hints.sum(axis=1, keepdims=True)}
    return rows, {"features": hints} if name == "features" else {}


def predict(model, name):
    rows, keywords = inputs(name, new_rows())
    return model.predict(rows, **keywords).probabilities


def arguments(function):
    return [
        [name, parameter.kind.name, parameter.default is parameter.empty]
        for name, parameter in inspect.signature(function).parameters.items()
    ]


def members(thing, name=""):
    """The public attributes of a class or an object, with the arguments of its methods."""
    kind = thing if inspect.isclass(thing) else type(thing)
    names = {*dir(thing), *getattr(kind, "__dataclass_fields__", ())}
    names &= set(PUBLIC[name].split()) if name in PUBLIC else names
    builtin = {*dir(tuple), *dir(Exception)}
    return {
        name: arguments(member) if inspect.isfunction(member := getattr(kind, name, None)) else None
        for name in sorted(names - builtin)
        if not name.startswith("_")
    }


def describe(thing, name):
    if inspect.isclass(thing):
        is_error = issubclass(thing, Exception)
        return {
            "arguments": None if is_error else arguments(thing),
            "members": members(thing, name),
        }
    if callable(thing):
        return {"arguments": arguments(thing)}
    return {"members": dict.fromkeys(thing)} if isinstance(thing, dict | tuple) else {}


def flags():
    (commands,) = (x for x in build_parser()._actions if isinstance(x, argparse._SubParsersAction))
    return {
        name: {
            flag: dict.fromkeys(action.choices or ())
            for action in parser._actions
            for flag in action.option_strings or [action.dest]
        }
        for name, parser in commands.choices.items()
    }


def keys(value):
    return {key: keys(x) for key, x in value.items()} if isinstance(value, dict) else None


def columns(file):
    if file.suffix == ".csv":
        return dict.fromkeys(next(csv.reader(file.read_text().splitlines())))
    if file.suffix == ".xlsx":
        return dict.fromkeys(openpyxl.load_workbook(file).sheetnames)
    return keys(json.loads(file.read_text())) if file.suffix == ".json" else None


def files(folder):
    """The files that each way of running writes, with their columns, sheets or keys."""
    labels, truth = folder / "labels.csv", folder / "truth.csv"
    labels.write_text("\n".join(map(",".join, [("task", "worker", "label"), *old_rows()])))
    truth.write_text("\n".join(map(",".join, [("task", "label"), *GOLD.items()])))
    commands = {
        "fit": ["fit", labels, "--truth", truth],
        "streamed": ["fit", labels, "--truth", truth, "--stream"],
        "predict": ["predict", folder / "fit", labels, "--truth", truth],
    }
    for name, command in commands.items():
        with contextlib.redirect_stderr(io.StringIO()):
            assert main([*map(str, command), "--out", str(folder / name)]) == 0
    return {name: {x.name: columns(x) for x in (folder / name).iterdir()} for name in commands}


def surface():
    """Everything that a program can be written against, as nested dictionaries."""
    result = jaxds.fit(old_rows())
    with tempfile.TemporaryDirectory() as folder:
        written = files(Path(folder))
        streamed = jaxds.fit_stream(Path(folder, "labels.csv"), Path(folder, "api"))
    returned = {
        "report": result.report,
        "scores": result.score(GOLD),
        "diagnosis": jaxds.diagnose(result.data),
        "streamed": streamed,
        "method": jaxds.METHODS["em"],
    }
    return {
        "names": {
            f"{module.__name__}.{name}": describe(getattr(module, name), name)
            for module in (jaxds, jaxds.compat, jaxds.datasets)
            for name in module.__all__
        },
        "returned": {name: members(thing, name) for name, thing in returned.items()},
        "flags": flags(),
        "files": written,
        "tables": {name: dict.fromkeys(result.to_polars(name).columns) for name in TABLES},
    }


def record(folder):
    folder.mkdir()
    (folder / "surface.json").write_text(json.dumps(surface(), sort_keys=True) + "\n")
    predicted = {}
    for name, (method, options) in MODELS.items():
        rows, keywords = inputs(name, old_rows())
        method = method or jaxds.Crowd(jaxds.parts.MACE.of(rows), jaxds.parts.Regression.of(rows))
        jaxds.fit(rows, method, **options, **keywords).save(path := folder / f"{name}.jaxds")
        predicted[name] = predict(jaxds.load(path), name)
    jaxds.Counts.of(old_rows()).save(path := folder / "crowd.counts")
    predicted["counts"] = predict(jaxds.Counts.load(path).fit(), "counts")
    np.savez(folder / "predictions.npz", **predicted)


if __name__ == "__main__":
    warnings.simplefilter("ignore", jaxds.JaxdsWarning)
    record(Path(sys.argv[1]))
