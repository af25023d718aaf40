"""`jaxds rank`."""

import argparse
from typing import Any

from jaxds.cli.options import add_command, add_lists, add_output_arguments, output_folder, tell
from jaxds.cli.process import working
from jaxds.cli.reading import add_file_arguments, add_files, reading_options, split_names

_EXAMPLES = """The input has a row for each comparison. The worker and the prompt may be left out:
  worker,prompt,left,right,label
  ann,p1,model-x,model-y,left
  bob,p1,model-y,model-z,tie
Two columns `winner` and `loser` also do.

examples:
  jaxds rank battles.csv > ranking.csv   item, score and rank, with 95% intervals
  jaxds rank battles.csv --out results
  jaxds rank battles.csv --cluster prompt,judge --covariate length

files of --out:
  ranking.csv             each item's score and rank
  ranking.svg             a picture of those
  ranking-workers.csv     each worker's reliability, and bias toward the left side
  ranking-covariates.csv  the effect of each --covariate
  ranking.xlsx            the tables, safe to open in a spreadsheet
"""
_COLUMNS = {
    "left": "the item that was shown on the left, or first",
    "right": "the other item",
    "label": "who won: the item, its side, or a tie; A,B are two verdicts on each row",
    "wins": "in place of --label, the probability that the left item wins; or A,B, which count "
    "the wins of the left and of the right item",
    "winner": "the item that won, in place of those three",
    "loser": "the item that lost",
    "worker": "who compared",
    "frequency": "how often each row occurred",
}
_CLUSTER = {
    "--cluster A,B": "columns whose rows the intervals should not take as independent (default: "
    "the prompt, or else the worker; '' is none)"
}
_TABLES = "ranking.csv", "ranking-workers.csv", "ranking-covariates.csv"
_PICTURE, _WORKBOOK = "ranking.svg", "ranking.xlsx"


def register(commands: Any) -> None:
    parser = add_command(commands, "rank", "rank items from side-by-side comparisons", _EXAMPLES)
    add_files(parser, "the comparisons")
    add_output_arguments(parser, "write all results into a folder")
    add_lists(parser, _CLUSTER)
    parser.add_argument(
        "--covariate",
        dest="covariates",
        action="append",
        metavar="NAME",
        help="something that scores should not reward: length finds two columns such as "
        "left_length and right_length, and A,B names two; may be repeated",
    )
    group = parser.add_argument_group("reading", "Columns with usual names are recognised.")
    for name, meaning in _COLUMNS.items():
        group.add_argument(f"--{name}", metavar="COLUMN", help=meaning)
    group.add_argument(
        "--outcomes",
        type=split_names,
        metavar="LEFT,RIGHT,TIE",
        help="the values of --label for a win on the left and on the right, then any for a tie; "
        "or `items`, if they name the items",
    )
    add_file_arguments(group)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    with working("ranking"):
        from jaxds.cli.output import deliver_tables
        from jaxds.report.ranking import rank_quietly
        from jaxds.report.ranking_picture import draw_ranking

        out = output_folder(args, (*_TABLES, _PICTURE, _WORKBOOK))
        ranking = rank_quietly(args.paths, **reading_options(args))
    tables = ranking.items, ranking.workers, ranking.covariates
    effects = (
        f"{name}: one unit adds {effect:.3g} to a score ({low:.3g} to {high:.3g})"
        for name, effect, low, high in ranking.covariates.rows()
    )
    tell(ranking.describe(), *effects, notes=ranking.notes, warnings=ranking.warnings)
    files = {name: x.write_csv().encode() for name, x in zip(_TABLES, tables, strict=True)}
    files[_TABLES[0]] = ranking.items.write_csv(float_precision=4).encode()
    files[_PICTURE] = draw_ranking(ranking.items).encode()
    sheets = {name.removesuffix(".csv"): x for name, x in zip(_TABLES, tables, strict=True)}
    names = [x[:, 0].to_list() for x in tables[: 3 if args.out else 1]]
    deliver_tables(files, sheets, _WORKBOOK, names, out)
