"""What the command line says about the files that it writes."""

from collections.abc import Sequence

from jaxds.notes import note
from jaxds.notes.phrases import join, show


@note
def formulas_in_csv(names: int, first: Sequence[str], workbook: str) -> str:
    shown = join([show(name) for name in first], names)
    return (
        f"the CSV output is verbatim, and a spreadsheet would run {shown} as a formula: "
        f"in a spreadsheet, open {workbook} instead"
    )


@note
def sheet_left_out(table: str, file: str) -> str:
    return f"the table of {table} is too large for the workbook: see {file}"


@note
def rows_left_out(table: str, kept: int, rows: int) -> str:
    return f"the sheet {table} has the first {kept:,} of {rows:,} rows"


@note
def probabilities_left_out(table: str) -> str:
    return f"the workbook leaves out the p_ columns of {table}: see {table}.csv"


@note
def names_cut(table: str, characters: int) -> str:
    return f"the sheet {table} cuts names to a cell's {characters:,} characters"


@note
def held_in_memory(obstacle: str) -> str:
    return f"the input is large, and is held in memory: {obstacle}"


@note
def report_of_sample(sample: str, gold: bool) -> str:
    known = " the figures from known answers," * gold
    return (
        f"the report counts all labels, but takes{known} the copies, the overlap and the lists of "
        f"tasks from {sample}, whose variances it scales for the intervals"
    )


@note
def formulas_in_streamed_csv(name: str) -> str:
    return (
        f"CSV output is verbatim, and a spreadsheet would run names such as {show(name)} as a "
        "formula"
    )
