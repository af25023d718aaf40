"""The files that a path stands for. Importing this loads no numerical library."""

import glob
import os
import re
from pathlib import Path
from typing import Any

PARQUET = ".parquet", ".parq", ".pq"
_TABLE = re.compile(r"\.([ct]sv|(nd)?jsonl?|xls[xmb]?|ods|npy)(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)


def expand(path: Any) -> list[Any]:
    """The files that match a pattern, or the tables in a folder. Anything else stands for itself.

    Windows shells pass `*.csv` on as it is. A folder of Parquet parts is one table.
    """
    if not isinstance(path, str | os.PathLike):
        return [path]
    name = os.path.expanduser(os.fsdecode(path))
    if os.path.isdir(name):
        inside = files_in(Path(name))
        if any(file.suffix in PARQUET for file in inside):
            return [path]
        return [str(file) for file in inside if _TABLE.search(file.name)] or [path]
    if os.path.lexists(name) or not re.search(r"[*?[]", name):
        return [path]
    return sorted(glob.glob(name), key=_by_number) or [path]


def files_in(folder: Path) -> list[Path]:
    """The files in and below a folder, in order, without hidden files and Excel's lock files."""
    names = [file.relative_to(folder) for file in folder.rglob("*") if file.is_file()]
    names = [name for name in names if not any(step[0] in "._~" for step in name.parts)]
    return [folder / name for name in sorted(names, key=_by_number)]


def _by_number(path: Path | str) -> str:
    """Sort `part.2` before `part.10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))
