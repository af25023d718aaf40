"""`jaxds diagnose`."""

import argparse
from typing import Any

from jaxds.cli.options import add_command, tell
from jaxds.cli.reading import add_reading_arguments, read_from_arguments

_DETAILS = """It reports groups of workers that share no task, workers with too little overlap, the
best anchor for each class, conditioning, scattering, and pairs that agree more than
independent workers would. It needs no truth.

example:
  jaxds diagnose labels.csv
"""


def register(commands: Any) -> None:
    summary = "check whether the labels can identify the workers and the true classes"
    parser = add_command(commands, "diagnose", summary, _DETAILS)
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from jaxds.analysis.identifiability import diagnose

    data = read_from_arguments(args)
    tell(notes=data.notes, warnings=data.warnings)
    print(diagnose(data))
