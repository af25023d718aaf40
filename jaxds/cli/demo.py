"""`jaxds demo`."""

import argparse
from dataclasses import replace
from typing import Any

from jaxds.cli.compare import align
from jaxds.cli.options import add_command, add_output_arguments, output_folder
from jaxds.cli.process import working

_TASKS, _WORKERS, _SPAMMERS, _DEPTH = 1000, 20, 6, 5
_CLASSES = ("cat", "dog", "fox")
_SHOWN = 3


def register(commands: Any) -> None:
    summary = "fit a small simulated example"
    parser = add_command(commands, "demo", summary, "example:\n  jaxds demo --out results")
    add_output_arguments(parser, "also write the results, as fit does")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    import jax
    import numpy as np

    from jaxds._numerics.backend import on_jax
    from jaxds.api import Result
    from jaxds.checks.scores import score
    from jaxds.cli.output import fit_file_names, save
    from jaxds.fitting.workflow import run as fit
    from jaxds.model.simulation import random_params, simulate

    out = output_folder(args, fit_file_names(args), [])
    with on_jax(), jax.enable_x64(False):  # as in a program that calls these with JAX's defaults
        for_crowd, for_labels = jax.random.split(jax.random.key(0))
        crowd = random_params(for_crowd, _WORKERS, len(_CLASSES), spammers=_SPAMMERS)
        data, truth = jax.tree.map(np.asarray, simulate(for_labels, crowd, _TASKS, _DEPTH))
    data = replace(
        data,
        tasks=tuple(f"image-{number}" for number in data.tasks),
        workers=tuple(f"worker-{number}" for number in data.workers),
        classes=_CLASSES,
        notes=("these labels are simulated",),
    )
    print(f"A simulated example: {data.describe()}.")
    print(
        f"{_SPAMMERS} of the workers answer at random. The fit is not told which, nor any truth.\n"
    )

    with working("fitting"):
        result = Result.of(fit(data, "auto"))
    scores = score(result.probabilities, truth)
    print(f"Error of the majority vote: {score(fit(data, 'vote').probabilities, truth).error:.1%}")
    print(f"Error of jaxds:             {scores.error:.1%}\n")

    tasks = [
        [str(data.tasks[n]), result.labels[n], f"{result.confidence[n]:.3f}", _CLASSES[truth[n]]]
        for n in range(2 * _SHOWN)
    ]
    print(align([["task", "label", "confidence", "truth"], *tasks]), end="\n\n")
    estimated, actual = result.params.accuracy, np.asarray(crowd.accuracy)
    ranked = np.argsort(-estimated)
    workers = [
        [str(data.workers[m]), f"{estimated[m]:.2f}", f"{actual[m]:.2f}"]
        for m in (*ranked[:_SHOWN], *ranked[-_SHOWN:])
    ]
    print(align([["best and worst", "estimated accuracy", "true accuracy"], *workers]))
    print("\nOn your own table of task, worker and label: jaxds fit labels.csv --out results")
    if out is not None:
        result.report.typed = ()
        save(result, scores, out)
