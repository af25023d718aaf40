"""Decide which layout a table has."""

from jaxds.io.read.long import read_long
from jaxds.io.read.options import Options
from jaxds.io.read.table import Answers, Table


def find_answers(tables: list[Table], options: Options, several: bool) -> Answers:
    return read_long(tables[0], options)
