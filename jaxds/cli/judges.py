"""`jaxds judges`."""

import argparse
import os
from typing import Any

from jaxds.cli.options import add_command, add_flags, add_output_arguments, output_folder, tell
from jaxds.cli.process import working
from jaxds.cli.reading import add_reading_arguments, reading_options, split_names
from jaxds.io.paths import expand

_DETAILS = """The table has a row for each judge. winning_rate and advantage_probability are those
of the alternative annotator test. can_replace is the verdict: the judge must pass that test, also
with its skipped tasks counted as wrong, and must be better than any constant answer.

examples:
  jaxds judges verdicts.csv --people people.csv > judges.csv
  jaxds judges grades.csv --people people.csv --ordered --cluster document --out results
  jaxds judges everyone.csv --people ann,bob,eve --margin 0.1
"""
_PEOPLE = "the answers of several people to some tasks, or A,B,C for the workers who are people"
_MARGIN = (
    "how much worse than a person a judge may be, for being cheaper: 0.2 against experts (the "
    "default), and 0.1 against a crowd"
)


def register(commands: Any) -> None:
    summary = "compare judges, and panels of them, with people who may disagree"
    parser = add_command(commands, "judges", summary, _DETAILS)
    add_flags(parser, {"--people FILE": _PEOPLE}, required=True)
    add_flags(parser, {"--margin SHARE": _MARGIN}, type=float, default=0.2)
    add_flags(parser, {"--ordered": "the classes are grades, so a near miss is better"})
    add_output_arguments(parser, "write judges.csv, panels.csv and agreement.csv")
    add_reading_arguments(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    with working("comparing"):
        from jaxds.cli.output import deliver_tables
        from jaxds.report.judges import TABLES, compare_judges

        inputs = [*args.files, *expand(args.people)]
        out = output_folder(args, [*(f"{name}.csv" for name in TABLES), "judges.xlsx"], inputs)
        people = [args.people] if os.path.exists(args.people) else split_names(args.people)
        options = reading_options(args)
        judged = compare_judges(args.paths, people, args.margin, args.ordered, options)
    tell(judged.data.describe(), repr(judged), notes=judged.data.notes, warnings=judged.warnings)
    tables = {name: judged.to_polars(name) for name in TABLES}
    files = {f"{name}.csv": table.write_csv().encode() for name, table in tables.items()}
    deliver_tables(files, tables, "judges.xlsx", [judged.data.workers[: judged.size]], out)
