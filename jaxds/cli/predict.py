"""`jaxds predict`."""

import argparse
from typing import Any

from jaxds.cli import options
from jaxds.cli.process import working
from jaxds.cli.reading import add_reading_arguments, read_from_arguments, reading_options
from jaxds.errors import InputError

_DETAILS = """The labels are the model's own. A worker that it has not seen counts as its average
worker, and an answer of a class that it has not seen is skipped. Both are told.
With --out, the workers are judged on the new labels, so that a new spammer shows.
To learn from the new labels instead, use `jaxds fit FILE --history MODEL`.

examples:
  jaxds fit march.csv --out results
  jaxds predict results/model.jaxds april.csv > april-labels.csv
"""


def register(commands: Any) -> None:
    parser = options.add_command(
        commands, "predict", "label new tasks with a saved model", _DETAILS
    )
    parser.add_argument("model", metavar="MODEL", help="a model.jaxds, or the folder that holds it")
    options.add_output_arguments(
        parser, "write predictions.csv, and tables of the workers, into a folder"
    )
    options.add_flags(parser, options.TRUTH)
    options.add_evidence_arguments(parser)
    add_reading_arguments(parser, needs_files=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if args.classes is not None:
        raise InputError("--classes does not apply to predict: the model has its own")
    with working("labelling"):
        from jaxds.api import Result, load
        from jaxds.cli.known import read_truth
        from jaxds.cli.output import PREDICTION_FILES, deliver_prediction

        out = options.output_folder(args, PREDICTION_FILES)
        model = load(args.model)
        more = {"features": args.features, "task_prior": args.task_prior}
        data: Any
        if args.files and model.layout:
            # The model rounds ratings to its own points, and a crowd knows its covariates.
            data, more = args.files, reading_options(args) | more
        else:
            args.classes = model.classes
            data = read_from_arguments(args) if args.files else None
        result = Result.of(model.label(data, **more | {"repeats": args.repeats}))
    deliver_prediction(result, read_truth(args.truth, result.data), out)
