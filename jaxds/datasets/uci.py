"""Three sets of the UCI Machine Learning Repository, on which classifiers stand in for workers."""

import csv
from pathlib import Path
from typing import NamedTuple

import polars as pl

from jaxds.datasets.crowd import download, local
from jaxds.errors import InputError, require_choice


class _Copy(NamedTuple):
    """A public copy of the original files."""

    folder: str
    files: tuple[str, ...]
    columns: str
    credit: str


_SETS = {
    "nursery": _Copy(
        "ahmedyunis/Naive-Bayes/38524d8413f7a03ddddfec0e3c57232691844c44",
        ("nursery.data",),
        "parents has_nurs form children housing finance social health class",
        "Rajkovic, V. (1989), donated by M. Bohanec and B. Zupan. doi:10.24432/C5P88W",
    ),
    "mushroom": _Copy(
        "jbmasemza/Decision_trees/c43b845a39c9192d58658beab49ae08d3a338161/Data",
        ("agaricus-lepiota.data",),
        "class cap_shape cap_surface cap_color bruises odor gill_attachment gill_spacing gill_size "
        "gill_color stalk_shape stalk_root stalk_surface_above_ring stalk_surface_below_ring "
        "stalk_color_above_ring stalk_color_below_ring veil_type veil_color ring_number ring_type "
        "spore_print_color population habitat",
        "from The Audubon Society Field Guide to North American Mushrooms (1981), donated by "
        "J. Schlimmer. doi:10.24432/C5959T",
    ),
    "adult": _Copy(
        "rashadmin/Adult/1c0401dcd3c946fcabb4798652dece47d5c6a1fb",
        ("adult.data", "adult.test"),
        "age workclass fnlwgt education education_num marital_status occupation relationship race "
        "sex capital_gain capital_loss hours_per_week native_country class",
        "Becker, B. and Kohavi, R. (1996), from the 1994 US census. doi:10.24432/C5XW20",
    ),
}
UCI = tuple(_SETS)
_NUMERIC = {"age", "fnlwgt", "education_num", "capital_gain", "capital_loss", "hours_per_week"}


def load_uci(name: str) -> pl.DataFrame:
    """Load a set in `UCI`, in its original order. The last column, `class`, is the target.

    Six columns of Adult are integers. All others are text, with "?" for a missing value.

    Raises:
        InputError: The name is unknown, or the files are neither at hand nor to be downloaded.
    """
    require_choice("UCI set", name, UCI)
    source, local_file = _SETS[name], f"uci/{name}.csv.gz"
    columns = source.columns.split()
    ordered = [
        pl.col(column).cast(pl.Int64 if column in _NUMERIC else pl.String)
        for column in sorted(columns, key=lambda column: column == "class")
    ]
    if paths := local(local_file):
        try:
            return pl.read_csv(paths[0], infer_schema=False, glob=False).select(ordered)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise InputError(f"{paths[0]} is not a table of {', '.join(columns)}") from error
    paths = [download(f"{source.folder}/{file}", local_file) for file in source.files]
    rows = [row for path in paths for row in _original_rows(path, columns)]
    return pl.DataFrame(rows, schema=columns, orient="row").select(ordered)


def uci_credit(name: str) -> str:
    """The makers of a set, its licence, and the copy that it is taken from."""
    source = _SETS[name]
    return (
        f"{name}: {source.credit}. UCI Machine Learning Repository, CC BY 4.0. Taken from "
        f"github.com/{'/'.join(source.folder.split('/')[:2])}, with a header added."
    )


def _original_rows(path: Path, columns: list[str]) -> list[list[str]]:
    """The rows of data, without padding and without the full stop after Adult's test labels.

    Blank lines and comments have too few fields. A header, which only the copy of Adult has, has
    a word in place of the first number.
    """
    rows = csv.reader(path.read_text("utf-8-sig").splitlines())
    return [
        [cell.strip().removesuffix(".") for cell in row]
        for row in rows
        if len(row) == len(columns) and (columns[0] not in _NUMERIC or row[0].strip().isdigit())
    ]
