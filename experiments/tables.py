"""A whole frame as a Markdown table."""

import polars as pl

from experiments.display import markdown


def frame_table(frame: pl.DataFrame, digits: int = 2) -> str:
    """Every row, with floats rounded."""
    rows = (
        [f"{x:,.{digits}f}" if isinstance(x, float) else x for x in row] for row in frame.rows()
    )
    return markdown(frame.columns, rows)
