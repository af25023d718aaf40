"""`jaxds fit` on large input: choose between memory and streaming, and stream."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from jaxds._numerics.machine import memory_limit
from jaxds.cli.options import fitting_options, tell
from jaxds.cli.process import working
from jaxds.cli.reading import reading_options
from jaxds.errors import InputError, TooLargeError
from jaxds.fitting.methods import find_method
from jaxds.io.files import OutputFolder

if TYPE_CHECKING:
    from jaxds.api import Model

# Up to here a fit in memory needs about 2 GB, and has all methods and options.
LARGE_ROWS, LARGE_TEXT = 12_000_000, 2**31
# The peak of a fit in memory, for a row and for a byte of text, rounded up.
_BYTES_A_ROW, _COPIES_OF_TEXT = 250, 4


def add_streaming_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `fit_streamed` reads."""
    group = parser.add_argument_group(
        "large input",
        f"A long table of more than {LARGE_ROWS:,} rows of CSV or Parquet is streamed: its rows, "
        "in any order, pass through temporary files, and memory does not grow with the tasks. "
        "The report then takes its lists of tasks from a sample.",
    )
    stream = "stream whatever the size, or never (default: by size)"
    group.add_argument("--stream", action=argparse.BooleanOptionalAction, help=stream)
    spill = "where temporary files go (default: the system's folder, or on a cluster with --out)"
    group.add_argument("--spill", type=Path, metavar="DIR", help=spill)
    group.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="stream on the Dask cluster at this address, whose machines share the input and "
        "--out; the labels are written as labels.parquet",
    )


def fit_streamed(args: argparse.Namespace, start: Model | None, out: OutputFolder | None) -> bool:
    """Stream the fit if it should be and can be. Tell whether it was."""
    from jaxds.stream.blocks import CannotStream, Size, exceeds

    on_cluster, limit = args.scheduler is not None, memory_limit()
    if on_cluster and args.stream is False:
        raise InputError("--scheduler streams the fit, so it cannot go with --no-stream")
    if on_cluster and args.out is None:
        raise InputError("--scheduler needs --out DIR, in a place that all machines share")
    forced, room = args.stream or on_cluster, Size(limit / _BYTES_A_ROW, limit / _COPIES_OF_TEXT)
    large = Size(min(LARGE_ROWS, room.rows), min(LARGE_TEXT, room.text))
    if not forced and (args.stream is False or not exceeds(args.files, large)):
        return False
    try:
        _stream(args, start, out)
    except CannotStream as obstacle:
        if forced:
            raise
        if exceeds(args.files, room):
            raise TooLargeError(
                f"the input is too large for the {limit / 1e9:,.1f} GB of memory, and {obstacle}. "
                "To try it in memory all the same, use --no-stream"
            ) from None
        tell(notes=[f"the input is large, and is held in memory: {obstacle!s}"])
        return False
    return True


def _stream(args: argparse.Namespace, start: Model | None, out: OutputFolder | None) -> None:
    from jaxds.cli import output
    from jaxds.io.read import make_options
    from jaxds.report.headlines import brief, gold_lines, group_lines
    from jaxds.stream.api import file_names, run, save
    from jaxds.stream.blocks import CannotStream

    if args.features or args.task_prior:
        raise CannotStream("--features and --task-prior cannot be streamed")
    if args.export_gold:
        raise CannotStream("--export-gold cannot be streamed, unlike --gold")
    names = file_names(parquet := args.scheduler is not None)
    if out is not None:
        out.check(names)
    reading = make_options(**reading_options(args))
    fitting = {**fitting_options(args), "start": start, "gold": args.gold}
    places = args.scheduler, args.spill, args.out
    with run(
        args.files, reading, find_method(args.method), fitting, args.truth, *places, working
    ) as done:
        result, labels, report = done
        report.typed = args.typed
        tell(result.describe(), "The input was streamed.", *brief(report, result.agreement))
        output.tell_scores(result.scores, labels.vote_scores)
        tell(
            *gold_lines(report), *group_lines(report), notes=result.notes, warnings=result.warnings
        )
        if out is None:
            for text in labels.csv():
                output.print_bytes(text)
            output.tell_next(bool(args.gold or args.truth))
            return
        with working("writing the results"):
            left_out = save(done, out, parquet)
    tell(f"wrote {', '.join(names)} into {args.out}", notes=left_out)
    output.finish(out, {*output.FIT_FILES, *file_names(not parquet)} - set(names))
