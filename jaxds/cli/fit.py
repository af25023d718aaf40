"""`jaxds fit`."""

import argparse
from pathlib import Path
from typing import Any

from jaxds.cli.options import add_command, add_fitting_arguments, describe_methods, fitting_options
from jaxds.cli.reading import add_reading_arguments, read_from_arguments
from jaxds.methods import find_method

_EXAMPLES = """examples:
  jaxds fit labels.csv > result.csv      task, label, confidence and p_<class>
  jaxds fit labels.csv --out results     also the workers and their matrices
  jaxds fit labels.csv --method em --truth truth.csv
"""


def register(commands: Any) -> None:
    summary = "estimate the true labels and each worker's confusion matrix"
    parser = add_command(commands, "fit", summary, f"{_EXAMPLES}\n{describe_methods()}")
    parser.add_argument(
        "--method", default="auto", metavar="M", help="listed below (default: auto)"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="write all results into a folder")
    add_fitting_arguments(parser)
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    find_method(args.method)
    from jaxds import api
    from jaxds.cli.output import check_output, deliver, read_truth

    inputs = [*args.files, *filter(None, [args.truth])]
    check_output(args.out, inputs)
    data = read_from_arguments(args)
    truth = read_truth(args.truth, data)
    deliver(api.run(data, args.method, **fitting_options(args)), truth, args.out, inputs)
