"""Write a set of files whole or not at all, and never over an input or a user's own file."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxds.errors import InputError
from jaxds.io.scratch import MOVING, NEW, copy_permissions, digest, move, move_in, scratch_folder

Writer = Callable[[Path], object]

# In each folder, this file holds the checksum of every file that jaxds wrote there.
CHECKSUMS = ".written-by-jaxds.json"


@dataclass(frozen=True)
class OutputFolder:
    """The folder of `--out`.

    Files are named relative to it. A name that ends in a slash is a folder, which is replaced as
    a whole.
    """

    path: Path
    inputs: Sequence[str] = ()  # never replaced; "-" is standard input
    overwrite: bool = False  # whether to replace files that somebody else wrote or changed

    def check(self, names: Iterable[str]) -> None:
        """Refuse, before any work is done, to write where it would fail or destroy a file."""
        with self._scratch():  # only a trial shows on every system that writing is allowed
            self._check_targets(names)

    def write(
        self, writers: Mapping[str, Writer], mapper: Callable[..., Iterable[Any]] = map
    ) -> None:
        """Write the files in a scratch folder, and move them in only when all are complete.

        Only then is a missing folder made. Ctrl-C waits for threads, so only short writes should
        take `map_in_threads` as their `mapper`.
        """
        with self._scratch() as scratch:
            staging = scratch / NEW / self.path.resolve().relative_to(scratch.parent)

            def write_one(name: str) -> str | None:
                (staging / name).parent.mkdir(parents=True, exist_ok=True)
                writers[name](staging / name)
                return digest(staging / name)

            digests = dict(zip(map(Path, writers), mapper(write_one, list(writers)), strict=True))
            self._check_targets(writers)  # a file may have changed during the work
            by_folder: dict[Path, dict[str, str]] = defaultdict(dict)
            for name, checksum in digests.items():
                by_folder[name.parent][name.name] = checksum
            for folder, checksums in by_folder.items():
                write_json(_checksums(self.path / folder) | checksums, staging / folder / CHECKSUMS)
                digests[folder / CHECKSUMS] = digest(staging / folder / CHECKSUMS)
            prefix = staging.relative_to(scratch / NEW)
            with MOVING:
                move_in(scratch, {str(prefix / name): x for name, x in digests.items()})

    def written_earlier(self, names: Iterable[str]) -> list[Path]:
        """Those of these files that an earlier run left."""
        paths = (self.path / name for name in sorted(names))
        return [path for path in paths if path.exists() and path.name in _checksums(path.parent)]

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        try:
            if not (existing := nearest_existing(self.path)).is_dir():
                raise InputError(f"cannot write into {self.path}: {existing} is not a folder")
            with scratch_folder(nearest_existing(self.path.resolve())) as scratch:
                yield scratch
        except OSError as error:
            raise InputError(f"cannot write into {self.path}: {error.strerror or error}") from error

    def _check_targets(self, names: Iterable[str]) -> None:
        targets = {name: self.path / name for name in names}
        for name, target in targets.items():
            if not (existing := nearest_existing(target.parent)).is_dir():
                raise InputError(f"cannot write into {target.parent}: {existing} is not a folder")
            if target.is_dir() and not name.endswith("/"):
                raise InputError(f"cannot write {target}: it is a folder")
            if any(_holds(target, source) for source in self.inputs):
                raise InputError(
                    f"{target} is an input and would be overwritten: choose another --out"
                )
        if not self.overwrite and (theirs := list(filter(_is_users, targets.values()))):
            raise InputError(
                f"this run would replace {', '.join(map(str, theirs))}, which jaxds did not write "
                "or which somebody has changed since. Choose another --out, or allow it with "
                "--overwrite (overwrite=True in Python)."
            )


def nearest_existing(path: Path) -> Path:
    """The path itself, or else the deepest of its parents that exists."""
    return next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))


def write_file(path: str | os.PathLike[str], write: Writer) -> None:
    """Write one file, whose name the caller chose, whole or not at all."""
    target = Path(path)
    folder = OutputFolder(target.parent, overwrite=True)
    with folder._scratch() as scratch:
        folder._check_targets([target.name])
        (staged := scratch / NEW / target.name).parent.mkdir()
        write(staged)
        copy_permissions(target, staged)
        move(staged, target)


def write_json(facts: Mapping[str, Any], path: Path) -> None:
    """Write JSON for people to read."""
    path.write_text(json.dumps(facts, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _checksums(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / CHECKSUMS).read_bytes()))
    except (OSError, TypeError, ValueError):  # without the record, every file is the user's
        return {}


def _is_users(target: Path) -> bool:
    recorded = _checksums(target.parent).get(target.name)
    return os.path.lexists(target) and (recorded is None or digest(target) != recorded)


def _holds(target: Path, source: str) -> bool:
    """Whether replacing a file or a folder would destroy an input."""
    with suppress(OSError, AttributeError, ValueError):  # one of the two is no file
        if source == "-":
            return os.path.samestat(target.stat(), os.fstat(sys.stdin.fileno()))
        path = Path(os.path.expanduser(source))
        return target.samefile(path) or target.resolve() in path.resolve().parents
    return False
