"""`jaxds compare`."""

from __future__ import annotations

import argparse
import csv
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from jaxds.cli.options import (
    add_command,
    add_fitting_arguments,
    describe_methods,
    fitting_options,
    tell,
)
from jaxds.cli.process import working
from jaxds.cli.reading import add_reading_arguments, read_from_arguments
from jaxds.errors import NotApplicableError
from jaxds.fitting.methods import METHODS, find_method

if TYPE_CHECKING:
    import numpy as np

    from jaxds.data import Annotations

_DETAILS = """The table is aligned on a terminal and CSV elsewhere. Seconds include compilation.
held_out_log_loss says how well a method's model predicts answers that it has not seen. It needs no
truth, and lower is better.

example:
  jaxds compare labels.csv --truth truth.csv --methods vote,em,spa-kl
"""


def register(commands: Any) -> None:
    summary = "run several methods on the same labels"
    parser = add_command(commands, "compare", summary, f"{_DETAILS}\n{describe_methods()}")
    parser.add_argument("--methods", metavar="A,B", help="listed below (default: all)")
    folds = "the further fits that each held_out_log_loss takes; 0 leaves it out (default: 5)"
    parser.add_argument("--folds", type=int, default=5, metavar="N", help=folds)
    add_fitting_arguments(parser)
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    methods = [name.strip() for name in args.methods.split(",")] if args.methods else list(METHODS)
    for name in methods:
        find_method(name)
    with working("reading"):
        from jaxds.cli.known import given_gold, read_truth

        data = read_from_arguments(args)
    tell(data.describe(), notes=data.notes)
    options = fitting_options(args)
    if (gold := given_gold(args, data)) is not None:
        options["gold"] = gold
    rows = list(compare(data, read_truth(args.truth, data, gold), methods, options, args.folds))
    if sys.stdout.isatty():
        print(align(rows))
    else:
        csv.writer(sys.stdout, lineterminator="\n").writerows(rows)


def compare(
    data: Annotations,
    truth: np.ndarray | None,
    methods: Iterable[str],
    options: dict[str, Any],
    folds: int = 0,
) -> Iterator[list[str]]:
    """The header, and a row for each method. Each warning is told once."""
    from jaxds.analysis.validation import held_out_loss
    from jaxds.checks.scores import leaders, score
    from jaxds.fitting.options import usable_options
    from jaxds.fitting.workflow import run as fit

    scored = [] if truth is None else ["error_%", "log_loss"]
    header = ["method", *scored, "differs_from_vote_%", "mean_confidence", "seconds", "status"]
    header += ["held_out_log_loss"] * bool(folds)
    yield header
    majority = leaders(fit(data, "vote").probabilities)
    for_all = "gold", "gold_sample", "ordered", "prior", "backend"
    known = {name: options[name] for name in for_all if name in options}
    printed: set[str] = set()
    for name in methods:
        began = time.perf_counter()
        # A method that cannot use what the user knows is passed it too, so that it says so.
        given = usable_options(find_method(name), options) | known
        try:
            with working(f"fitting {name}"):
                result = fit(data, name, **given)
        except NotApplicableError as error:
            tell(notes=[f"{name}: {error}"])
            yield [name, *("not applicable" if column == "status" else "" for column in header[1:])]
            continue
        seconds = time.perf_counter() - began
        tell(warnings=[warning for warning in result.warnings if warning not in printed])
        printed.update(result.warnings)
        row = [name]
        if truth is not None:
            scores = score(result.probabilities, truth)
            row += [f"{100 * scores.error:.2f}", f"{scores.log_loss:.3f}"]
        differs = ~(leaders(result.probabilities) & majority).any(axis=1)
        row += [f"{100 * differs.mean():.2f}", f"{result.confidence.mean():.3f}", f"{seconds:.2f}"]
        row.append("converged" if result.converged else "not converged")
        if folds:
            with working(f"cross-validating {name}"), suppress(NotApplicableError):
                blind = {x: value for x, value in given.items() if not x.startswith("gold")}
                row.append(f"{held_out_loss(data, METHODS[name], blind, folds)[0]:.4f}")
        yield row + [""] * (len(header) - len(row))


def align(rows: list[list[str]]) -> str:
    """Rows as a table for reading: names to the left, the rest to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([name.ljust(first), *map(str.rjust, cells, widths)] for name, *cells in rows)
    return "\n".join("  ".join(line) for line in lines)
