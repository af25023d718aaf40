"""Flags and messages that several commands share."""

import argparse
import sys
from collections.abc import Iterable
from typing import Any

from jaxds.methods import METHODS, SOLVERS


def add_command(commands: Any, name: str, summary: str, details: str) -> argparse.ArgumentParser:
    """Add a command whose help ends with `details`, as they are laid out."""
    return commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=details,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def describe_methods() -> str:
    """The table of methods, for help."""
    return "methods:\n" + "\n".join(f"  {name:18}{m.summary}" for name, m in METHODS.items())


def add_fitting_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `fitting_options` reads, and --truth."""
    parser.add_argument(
        "--truth", metavar="FILE", help="a table of task and label to score against; never fitted"
    )
    group = parser.add_argument_group("fitting")
    group.add_argument("--solver", choices=SOLVERS, help=f"for the KL fit (default: {SOLVERS[0]})")
    group.add_argument(
        "--smoothing",
        type=float,
        metavar="PSEUDO_LABELS",
        help="how strongly each confusion column is drawn toward the vote's; 0 turns it off",
    )
    group.add_argument("--paper", action="store_true", help="use the paper's settings, not ours")
    group.add_argument("--max-steps", type=int, metavar="N", help="stop an unconverged fit here")
    group.add_argument("--seed", type=int, default=0, metavar="S", help="for random methods")


def fitting_options(args: argparse.Namespace) -> dict[str, Any]:
    """The fitting flags that were given, as options of `jaxds.fit`."""
    names = "solver", "smoothing", "paper", "max_steps", "seed"
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def tell(*lines: str, notes: Iterable[str] = (), warnings: Iterable[str] = ()) -> None:
    """Print to standard error, which leaves standard output to the table."""
    for line in (*lines, *(f"note: {x}" for x in notes), *(f"warning: {x}" for x in warnings)):
        print(line, file=sys.stderr)
