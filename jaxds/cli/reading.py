"""The command line's reading flags. Importing this loads no numerical library."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from jaxds.cli.options import add_flags, add_lists
from jaxds.errors import split_names
from jaxds.io.paths import expand

if TYPE_CHECKING:
    from jaxds.data import Annotations

_COLUMNS = {
    "--task COLUMN": "the column that says what was labelled; write A,B where it takes two "
    "columns, or '#' to match the rows of several files by position",
    "--task-pattern REGEX": "name each task by the part of its name that this expression's group "
    "matches",
    "--worker COLUMN": "the column that says who answered; with --layout wide, the workers' "
    "columns A,B,C",
    "--label COLUMN": "the column of answers, or one of several questions",
}
_CLASSES = {
    "--classes A,B,C": "the real classes, in order; any other answer is skipped and counted (write "
    "--classes=-1,0,1 if the first starts with a minus)"
}
_LAYOUT = {
    "--frequency COLUMN": "the column that says how often each row occurred",
    "--explode PATH": "make a row of each element of a list, a text such as 0,1,1 or an object; "
    "the column PATH.key holds its position or key; write A,B to pair two",
    "--by COLUMN": "the column that gives each task a group, such as the system under evaluation; "
    "the classes' shares, or with --ordered the mean grades, are then compared between the groups; "
    "write A,B for a group for each combination",
    "--cluster COLUMN": "the column that says which tasks share a prompt or a document; the "
    "intervals then allow for it, and pair the groups of --by",
    "--keep-columns": "write the input's other columns beside the labels, if they have one value "
    "for each task",
    "--one-label LABEL": "where an answer lists several labels, aggregate this one as yes or no",
}
_MISSING = {
    "--missing A,B": "answers that mean 'no answer', such as NA,skip (default: none in a long "
    "table, NA and the like in a wide one, also -1 in a matrix; --missing '' leaves only blanks)"
}
_FILE = {
    "--records PATH": "in JSON, the keys that lead to the records, as a.b",
    "--separator CHARACTER": "what stands between cells, such as ';' or tab (default: recognised)",
    "--encoding NAME": "such as cp1251 or shift_jis (default: Unicode, or else Windows-1252)",
    "--sheet NAME": "the sheet of a workbook, by name or number (default: those that hold labels)",
}


class _Files(argparse.Action):
    """Expand patterns and folders at once, so that no output can overwrite one of their files."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, [file for path in values for file in expand(path)])
        namespace.paths = values  # as they were given, for the commands that advice prints


def add_files(parser: argparse.ArgumentParser, what: str, needs_files: bool = True) -> None:
    """Add the input files."""
    parser.add_argument(
        "files",
        nargs="+" if needs_files else "*",
        action=_Files,
        metavar="FILE",
        help=f"{what}: CSV, TSV, JSON, JSON Lines, Parquet or Excel, compressed or not, a "
        "folder of those, or - for standard input; several files are read as one",
    )


def add_reading_arguments(parser: argparse.ArgumentParser, needs_files: bool = True) -> None:
    """Add the input files, and the flags that say how to read them."""
    add_files(parser, "the labels", needs_files)
    group = parser.add_argument_group(
        "reading",
        "Most files need none of these. A table with a row for each answer (task, worker, label) "
        "or a column for each worker is recognised, and so are the exports of Mechanical Turk, "
        "Label Studio, Toloka, Prodigy, Argilla, Appen, peerannot, Labelbox, "
        "SageMaker, Zooniverse, Qualtrics and Google Forms. A COLUMN is a name, or a position from "
        "0 such as '#3'.",
    )
    add_flags(group, _COLUMNS)
    add_flags(group, _CLASSES, type=split_names)
    group.add_argument(
        "--repeats",
        choices=("share", "all", "first", "last"),
        help="when a worker answers a task more than once, the answers share one vote (the "
        "default), all count as independent ratings, or only the first or the last counts",
    )
    group.add_argument(
        "--layout",
        choices=("long", "wide", "matrix", "transposed", "counts"),
        help="long has a row for each answer; wide has a row for each task, under a header of "
        "workers; matrix is wide without a header or task names; transposed has a row for each "
        "worker; counts has the number of votes for each class (default: recognised)",
    )
    add_flags(group, _LAYOUT)
    add_lists(group, _MISSING)
    add_file_arguments(group)


def add_file_arguments(group: Any) -> None:
    """Add the flags that say how a file is opened, and its names are read."""
    add_flags(group, _FILE)
    as_typed = "keep names as typed: Cat is not cat, 1.0 is not 1, and spaces count"
    group.add_argument("--no-merge", dest="merge", action="store_false", help=as_typed)


def read_from_arguments(args: argparse.Namespace) -> Annotations:
    """Read the files as the flags of `add_reading_arguments` say."""
    from jaxds.data import in_fast_order
    from jaxds.io.read import in_order, read_packed

    ordered = bool(getattr(args, "ordered", None))
    ratings = ordered and getattr(args, "method", None) == "auto"
    data = in_fast_order(read_packed(args.paths, ratings=ratings, **reading_options(args)))
    return in_order(data) if ordered else data


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """The command's reading flags, as keywords of `jaxds.read` or `jaxds.rank`."""
    from jaxds.io.read.options import KEYWORDS

    return {name: value for name, value in vars(args).items() if name in KEYWORDS}
