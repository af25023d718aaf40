"""`jaxds fit`."""

import argparse
import os
import re
import textwrap
from functools import partial
from pathlib import Path
from typing import Any

from jaxds._numerics.machine import release_memory
from jaxds.cli import options
from jaxds.cli.process import working
from jaxds.cli.reading import add_reading_arguments, read_from_arguments
from jaxds.cli.streaming import add_streaming_arguments, fit_streamed
from jaxds.fitting.methods import find_method

_BRIEF = """usage: jaxds fit FILE [FILE ...] [options]

Estimate each task's true label and each worker's accuracy.

The input is the export of a labelling tool, or a table like this one:
  task,worker,label
  img1,ann,cat
  img1,bob,dog
  img1,eve,cat

examples:
  jaxds fit labels.csv > result.csv      task, label, confidence and p_<class>
  jaxds fit labels.csv --out results     then open results/report.html
  jaxds fit grades.xlsx --classes low,medium,high --ordered

common options:
  --out DIR          write the report and all tables into a folder
  --gold FILE        known answers, which correct the labels and measure their error
  --ordered          the classes are grades or ratings
  --classes A,B,C    the classes, in order; other answers are skipped
  --task COLUMN, --worker COLUMN, --label COLUMN
                     name the columns, if they are not recognised
  --method M         such as em, spa-kl or vote (default: auto)

`jaxds fit --help-all` describes the methods, the output files and all options:
"""
_FILES = """files of --out:
  report.html     which labels to trust, whom to retrain and what to relabel
  labels.csv      each task's label and probabilities
  workers.csv     each worker's accuracy, with an interval and flags
  recall.csv      each worker's sensitivity and specificity, or recall for each class
  confusion.csv   each worker's confusion matrix
  results.xlsx    the tables, safe to open in a spreadsheet
  model.jaxds     for `jaxds predict`, --history and --start
  summary.json    sizes, options, agreement, notes and warnings
"""


class _BriefHelp(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        flags = " ".join(
            x for x in re.findall(r"--[\w-]+", parser.format_usage()) if x not in _BRIEF
        )
        print(_BRIEF + textwrap.indent(textwrap.fill(flags, 84, break_on_hyphens=False), "  "))
        parser.exit()


def register(commands: Any) -> None:
    summary = "estimate each task's true label and each worker's accuracy"
    details = f"{_FILES}\n{options.describe_methods()}"
    parser = options.add_command(commands, "fit", summary, details, add_help=False)
    parser.add_argument("-h", "--help", action=_BriefHelp, nargs=0, help="show the common options")
    parser.add_argument("--help-all", action="help", help="show this text")
    options.add_flags(parser, {"--method M": "listed below (default: auto)"}, default="auto")
    options.add_fitting_arguments(parser)
    options.add_evidence_arguments(parser)
    options.add_decision_arguments(parser)
    add_reading_arguments(parser)
    _add_unrepeated_arguments(parser)
    parser.set_defaults(run=run)


def _add_unrepeated_arguments(parser: argparse.ArgumentParser) -> None:
    """Those that the report leaves out of the commands that it suggests."""
    options.add_output_arguments(parser, "write all results into a folder")
    questions = "fit every question or box to tick; --out gets a folder for each, and questions.csv"
    start = "start the fit from a saved model.jaxds"
    options.add_flags(parser, {"--start MODEL": start, "--all-questions": questions})
    add_streaming_arguments(parser)


def _repeatable(args: argparse.Namespace) -> list[str]:
    """The words with which another command reads and fits alike. FILE stands for a pipe."""
    _add_unrepeated_arguments(parser := argparse.ArgumentParser(add_help=False))
    words = parser.parse_known_args(args.words[1:])[1]
    pipes = {x for x in args.files if not os.path.exists(x) or Path(x).is_fifo()}
    return ["FILE" if word in pipes else word for word in words]


def run(args: argparse.Namespace) -> None:
    find_method(args.method)
    with working("reading"):
        from jaxds.api import load
        from jaxds.cli.known import fit_from_arguments
        from jaxds.cli.output import deliver, fit_file_names
        from jaxds.fitting.saved import model_file

        args.start = args.start and model_file(args.start)
        out = options.output_folder(args, [] if args.all_questions else fit_file_names(args))
        start = load(args.start) if args.start else None
    args.typed = _repeatable(args)
    fit = partial(fit_from_arguments, args, start=start)
    if args.all_questions:
        from jaxds.cli.questions import fit_all

        fit_all(args, fit, out)
    elif not fit_streamed(args, start, out):
        with working("reading"):
            data = read_from_arguments(args)
            release_memory()
            if out is not None:
                out.check(fit_file_names(args, data))
        result, truth = fit(data)
        result.report.typed = args.typed
        deliver(result, truth, out)
