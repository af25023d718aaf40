"""Regenerate the notebooks' stored outputs and the docs' figures, or find stale outputs.

    python -m experiments.notebooks [NAME ...]

A notebook is stale if running it prints other text than it holds. One that is too long for a test
has a quick mode, which `JAXDS_QUICK` turns on. What that mode printed is kept in its metadata, and
compared instead. Figures are not compared, nor cells with the tag "varies".
"""

import argparse
import hashlib
import os
import re
import shutil
from copy import deepcopy
from itertools import zip_longest
from pathlib import Path
from typing import Any

from experiments.runner import PAPER, Settings, run

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
# The experiments that are rerun with a notebook, and their figures that the docs show.
RERUN = {"paper": PAPER, "ablations": ("ablations", "criteria")}
IN_DOCS = {
    "paper": ("amt", "synthetic", "dispatch"),
    "ablations": ("criteria",),
}
_NUMBER = re.compile(r"(\d+\.\d+)")
_ROUNDING = 0.01  # the share by which a figure may differ on another processor


def refresh(path: Path) -> None:
    """Run a notebook, and store its outputs with what `stale` compares."""
    import nbformat

    notebook = _execute(nbformat.read(path, as_version=4), path, quick=False)
    notebook.metadata["made_from"] = _digest(notebook)
    if _has_quick_mode(notebook):
        notebook.metadata["quick_outputs"] = _printed(_execute(notebook, path, quick=True))
    nbformat.write(notebook, path)


def stale(path: Path) -> list[str]:
    """Run a notebook, and describe each difference from what it holds."""
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    if notebook.metadata.get("made_from") != _digest(notebook):
        return ["the code was changed after the outputs were made"]
    quick = _has_quick_mode(notebook)
    stored = notebook.metadata["quick_outputs"] if quick else _printed(notebook)
    lines = zip_longest(stored, _printed(_execute(notebook, path, quick)), fillvalue="")
    return [f"{old!r} is now {new!r}" for old, new in lines if not _alike(old, new)]


def _execute(notebook: Any, path: Path, quick: bool) -> Any:
    from nbclient import NotebookClient

    environment = os.environ | {"JAXDS_QUICK": "1" * quick}
    environment.pop("JAX_ENABLE_X64", None)  # as a reader would open it
    resources = {"metadata": {"path": path.parent}}
    client = NotebookClient(deepcopy(notebook), resources=resources, record_timing=False)
    done = client.execute(env=environment)
    for cell in _code(done):  # progress and warnings hold times and paths of this machine
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return done


def _code(notebook: Any) -> list[Any]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def _has_quick_mode(notebook: Any) -> bool:
    return any("JAXDS_QUICK" in cell.source for cell in _code(notebook))


def _digest(notebook: Any) -> str:
    return hashlib.sha256("\0".join(cell.source for cell in _code(notebook)).encode()).hexdigest()


def _printed(notebook: Any) -> list[str]:
    texts = []
    for cell in _code(notebook):
        for output in [] if "varies" in cell.metadata.get("tags", ()) else cell.outputs:
            data = output.get("data", {})
            shown = "" if "image/png" in data else data.get("text/markdown", data.get("text/plain"))
            texts.append(output["text"] if shown is None else f"{shown}\n")
    return [line for line in "".join(texts).splitlines() if line]


def _alike(old: str, new: str) -> bool:
    """Whether two lines differ only by rounding: by a little, or by one in a last digit."""
    before, after = _NUMBER.split(old), _NUMBER.split(new)
    return before[::2] == after[::2] and all(
        abs(float(a) - float(b)) <= max(_ROUNDING * float(a), 1.01 * 0.1 ** len(a.split(".")[1]))
        for a, b in zip(before[1::2], after[1::2], strict=True)
    )


def main() -> None:
    known = {path.stem: path for path in NOTEBOOKS}
    parser = argparse.ArgumentParser("python -m experiments.notebooks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    parser.add_argument("--reuse", action="store_true", help="keep what results/ holds")
    args = parser.parse_args()
    if unknown := set(args.names) - known.keys():
        parser.error(f"unknown notebook {min(unknown)!r}: choose {', '.join(known)}")
    for name in args.names or known:
        for experiment in RERUN.get(name, ()):
            run(experiment, Settings(), ROOT / "results", fresh=not args.reuse)
        for figure in IN_DOCS.get(name, ()):
            shutil.copy(ROOT / "results" / f"{figure}.svg", ROOT / "docs" / "figures")
        refresh(known[name])
        print(f"{name}: stored", flush=True)


if __name__ == "__main__":
    main()
