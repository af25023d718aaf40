"""The tables of a Markdown report as LaTeX. They need the package booktabs."""

from itertools import groupby

_ESCAPES = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": "$<$",
        ">": "$>$",
        "±": r"$\pm$",
        "–": "--",
        "ε": r"$\varepsilon$",
    }
)


def latex_tables(markdown: str) -> str:
    """Each table, with the last heading above it as its caption."""
    tables, caption = [], ""
    for is_table, lines in groupby(markdown.splitlines(), lambda line: line.startswith("|")):
        if is_table:
            tables.append(_table([line.strip("|").split("|") for line in lines], caption))
        else:
            headings = [line.lstrip("# ") for line in lines if line.startswith("#")]
            caption = headings[-1] if headings else caption
    return "\n".join(["% Needs \\usepackage{booktabs}.\n", *tables])


def _table(rows: list[list[str]], caption: str) -> str:
    header, _, *body = (
        " & ".join(x.strip().translate(_ESCAPES) for x in row) + r" \\" for row in rows
    )
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{caption.translate(_ESCAPES)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
