"""Find a set's files: in the user's folder, in the cache, or at their public address."""

import os
from importlib.resources import files
from pathlib import Path

from jaxds.errors import InputError

HOST = "https://raw.githubusercontent.com/"
_TIMEOUT = 30  # seconds of silence after which the network counts as absent


def checksums() -> dict[str, str]:
    """The SHA-256 of every file, by its owner, repository, commit and path."""
    lines = files(__package__).joinpath("checksums.sha256").read_text("ascii").splitlines()
    return {path: digest for digest, path in (line.split(maxsplit=1) for line in lines)}


def local(*paths: str) -> list[Path] | None:
    """These files in the folder that `JAXDS_DATA` names, if it has them all."""
    if not (folder := os.environ.get("JAXDS_DATA")):
        return None
    if not os.path.isdir(folder):
        raise InputError(f"JAXDS_DATA names {folder}, which is not a folder: correct or unset it")
    candidates = [Path(folder, path) for path in paths]
    return candidates if all(path.is_file() for path in candidates) else None


def download(path: str, instead: str) -> Path:
    """A checked copy of a public file. `instead` is what a local folder would have to hold."""
    import pooch

    cache = Path(os.environ.get("JAXDS_CACHE") or pooch.os_cache("jaxds")) / "datasets"
    source = pooch.create(cache, HOST, registry=checksums())
    remedy = f"set JAXDS_DATA to a folder that holds {instead}"
    try:
        return Path(source.fetch(path, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT)))
    except OSError as error:  # which includes every error of the network
        raise InputError(
            f"cannot download {HOST}{path} into {cache} ({type(error).__name__}): connect to the "
            f"network, or {remedy}"
        ) from error
    except ValueError as error:
        raise InputError(
            f"{HOST}{path} does not match its checksum and was discarded: try again, or {remedy}"
        ) from error
