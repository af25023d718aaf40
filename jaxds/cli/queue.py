"""`jaxds queue`."""

import argparse
from typing import Any

from jaxds.cli import options
from jaxds.cli.process import working
from jaxds.cli.reading import add_reading_arguments, read_from_arguments
from jaxds.errors import InputError
from jaxds.fitting.methods import find_method

_DETAILS = """The labels are fitted as by `jaxds fit`. The budget then goes where more answers would
tell the most, and to unflagged workers by the lower end of their accuracy's interval.
Nobody is asked about a task twice. An empty worker means someone new.

examples:
  jaxds queue labels.csv --budget 500 > queue.csv
  jaxds queue labels.csv --draw-gold 100 --show text > to-check.csv     fill in, use as --gold
  jaxds queue labels.csv --gold to-check.csv --draw-gold 50 > round-2.csv
  jaxds queue labels.csv --budget 500 --cap 40 --draw-gold 100 --out next-week
"""
_COUNTS = {
    "--budget LABELS": "how many labels to ask for",
    "--cap LABELS": "the most for one worker (default: twice an even share)",
    "--draw-gold TASKS": "draw so many tasks to check, by --seed",
}


def register(commands: Any) -> None:
    summary = "list the labels to buy next, and draw tasks to have checked"
    parser = options.add_command(commands, "queue", summary, _DETAILS)
    options.add_flags(parser, _COUNTS, type=_count)
    show = "columns of the input that the checker needs to see, such as the task's text"
    options.add_lists(parser, {"--show A,B": f"{show} (default: only the task's name)"})
    options.add_output_arguments(parser, "write queue.csv, to-check.csv and queue.xlsx")
    parser.add_argument("--method", default="auto", metavar="M", help="as for fit (default: auto)")
    options.add_fitting_arguments(parser)
    options.add_decision_arguments(parser)
    options.add_evidence_arguments(parser)
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    find_method(args.method)
    if not args.budget and (args.cap or not args.draw_gold):
        raise InputError("give --budget LABELS, or without --cap also --draw-gold TASKS alone")
    if args.budget and args.draw_gold and args.out is None:
        raise InputError("--budget and --draw-gold make a table each, so they need --out DIR")
    if args.show and not args.draw_gold:
        raise InputError("--show adds columns to the tasks of --draw-gold, which was not given")
    with working("reading"):
        from jaxds.cli.known import fit_from_arguments
        from jaxds.cli.output import deliver_queue, queue_file_names
        from jaxds.report.queue import describe_queue, describe_sample, gold_sample, queue_table

        out = options.output_folder(args, queue_file_names(args))
        args.keep_columns = args.show or False
        data = read_from_arguments(args)
    result, truth = fit_from_arguments(args, data)
    sheets, notes = {}, []
    with working("choosing the tasks"):
        if args.budget:
            sheets["queue"] = queue_table(result.report, args.budget, args.cap)
            notes += describe_queue(result.report, sheets["queue"], args.budget)
        if args.draw_gold:
            sheets["to-check"] = gold_sample(result.report, args.draw_gold, args.seed, data.columns)
            notes += describe_sample(result.report, args.draw_gold)
    deliver_queue(result, truth, sheets, notes, out)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"write a whole number of 1 or more, not {text!r}")
    return int(text)
