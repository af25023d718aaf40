"""`jaxds demo`."""

import argparse
from typing import Any
from warnings import catch_warnings

from jaxds.cli import options
from jaxds.cli.process import working

_TASKS, _WORKERS, _SPAMMERS, _DEPTH, _CHECKED = 2000, 20, 3, 5, 200
_MISLEADING = 0.06  # the share of images that look like another animal to everyone
_CLASSES, _SHARES = ("cat", "dog", "fox"), (0.5, 0.35, 0.15)
_INPUTS = "demo-labels.csv", "demo-gold.csv"


def register(commands: Any) -> None:
    summary = "fit a simulated example, without and with known answers"
    parser = options.add_command(commands, "demo", summary, "example:\n  jaxds demo --out results")
    options.add_output_arguments(parser, "also write the example's input, and the results")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from jaxds import api
    from jaxds.cli import output
    from jaxds.cli.compare import align

    out = options.output_folder(args, [*output.FIT_FILES, *_INPUTS], [])
    labels, truth = _simulate()
    gold = truth.gather_every(_TASKS // _CHECKED)
    with working("fitting"), catch_warnings(action="ignore"):
        vote, blind = api.fit(labels, "vote"), api.fit(labels)
        informed = api.fit(labels, gold=gold)
    others = truth.join(gold, "task", "anti")
    rows = [["", "wrong labels", "expected from the confidence"]]
    names = "majority vote", "jaxds", f"jaxds with {_CHECKED} known answers"
    for name, result in zip(names, (vote, blind, informed), strict=True):
        doubt = 1 - np.mean(result.confidence[~informed.is_gold])
        rows.append([name, f"{result.score(others).error:.1%}", f"{doubt:.1%}"])
    stopped = blind.to_polars("actions").filter(action="stop")["worker"]
    print(
        f"A simulated example: {blind.data.describe()}.\n"
        f"{_SPAMMERS} workers answer at random, and {_MISLEADING:.0%} of the images mislead "
        "everyone.\n\n"
        f"From the labels alone, jaxds advises stopping {', '.join(sorted(stopped))}.\n"
        "Its confidence is cautious until some random tasks have been checked:\n\n"
        f"{align(rows)}\n\n"
        "On your own table of task, worker and label:\n"
        "  jaxds queue labels.csv --draw-gold 100 > checked.csv    then fill in the true labels\n"
        "  jaxds fit labels.csv --gold checked.csv --out results"
    )
    if out is not None:
        inputs = [str(out.path / name) for name in _INPUTS]
        informed.report.typed = [inputs[0], "--gold", inputs[1]]
        writers = output.fit_writers(informed, informed.score(others), out.path)
        output.write(
            out, writers | dict(zip(_INPUTS, (labels.write_csv, gold.write_csv), strict=True))
        )
        output.finish(out, set(output.FIT_FILES) - writers.keys())


def _simulate() -> tuple[Any, Any]:
    """A table of labels, and one of the true classes."""
    import numpy as np
    import polars as pl

    rng, classes = np.random.default_rng(0), np.array(_CLASSES)
    truth = rng.choice(len(classes), _TASKS, p=_SHARES)
    seen = (truth + (rng.random(_TASKS) < _MISLEADING)) % len(classes)
    task = np.arange(_TASKS).repeat(_DEPTH)
    worker = rng.random((_TASKS, _WORKERS)).argsort(axis=1)[:, :_DEPTH].ravel()
    skill = np.r_[np.linspace(0.9, 0.35, _WORKERS - _SPAMMERS), np.zeros(_SPAMMERS)]
    knows = rng.random(len(task)) < skill[worker]
    answer = np.where(knows, seen[task], rng.integers(len(classes), size=len(task)))
    images = np.char.add("image-", np.arange(_TASKS).astype(str))
    labels = {"task": images[task], "worker": np.char.add("worker-", worker.astype(str))}
    truths = {"task": images, "label": classes[truth]}
    return pl.DataFrame(labels | {"label": classes[answer]}), pl.DataFrame(truths)
