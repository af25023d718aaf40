"""Eighteen sets of real crowd labels, from the collection of Li, Rubinstein and Cohn (2019)."""

import os
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from jaxds.data import Annotations
from jaxds.errors import InputError, require_choice

HOST = "https://raw.githubusercontent.com/"
_TIMEOUT = 30  # seconds of silence after which the network counts as absent
_COLLECTION = "yuan-li/truth-inference-at-scale"
_COMMIT = "621789b2d57324d3559dc973b2613d2296d73f55"
_ZHENG = "a study collected by Zheng et al. 2017"
# Each set's folder in the collection, and the study that gathered it. The paper uses the first 5.
_SETS = {
    "bluebird": ("SpectralMethodsMeetEM/bluebird", "Welinder et al. 2010"),
    "dog": ("SpectralMethodsMeetEM/dog", "Zhou et al. 2012"),
    "rte": ("SpectralMethodsMeetEM/rte", "Snow et al. 2008"),
    "trec": ("SpectralMethodsMeetEM/trec", "the TREC 2011 crowdsourcing track"),
    "web": ("SpectralMethodsMeetEM/web", "Zhou et al. 2012"),
    "cf": ("active-crowd-toolkit/CF", "Venanzi et al. 2015"),
    "music": ("active-crowd-toolkit/MS", "Rodrigues et al. 2013"),
    "sp": ("active-crowd-toolkit/SP", "Rodrigues et al. 2013"),
    "zencrowd": ("active-crowd-toolkit/ZenCrowd_all", "Demartini et al. 2012"),
    "product": ("crowd_truth_inference/d_jn-product", "Wang et al. 2012"),
    "cf_amt": ("active-crowd-toolkit/CF_amt", "the Active Crowd Toolkit"),
    "sp_amt": ("active-crowd-toolkit/SP_amt", "the Active Crowd Toolkit"),
    "zencrowd_in": ("active-crowd-toolkit/ZenCrowd_in", "Demartini et al. 2012"),
    "zencrowd_us": ("active-crowd-toolkit/ZenCrowd_us", "Demartini et al. 2012"),
    "tweets": ("crowd_truth_inference/d_sentiment", _ZHENG),
    "face": ("crowd_truth_inference/s4_Face Sentiment Identification", _ZHENG),
    "adult_content": ("crowd_truth_inference/s5_AdultContent", _ZHENG),
    "fact": ("crowdscale2013/fact_eval", "the CrowdScale 2013 shared task"),
}
CROWD = tuple(_SETS)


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


class Dataset(NamedTuple):
    """Labels, and the truth to score against."""

    data: Annotations
    truth: np.ndarray  # (tasks,) int32, positions in `data.classes`; -1 where unknown


def load(name: str) -> Dataset:
    """Load a set in `CROWD`. Tasks, workers and classes are integers, in rising order.

    Raises:
        InputError: The name is unknown, or the files are neither at hand nor to be downloaded.
    """
    require_choice("crowd set", name, CROWD)
    folder = f"{_COLLECTION}/{_COMMIT}/data/{_SETS[name][0]}"
    wanted = f"{name}/labels.csv", f"{name}/truth.csv"
    labels_file, truth_file = local(*wanted) or [
        download(f"{folder}/{file}", " and ".join(wanted)) for file in ("label.csv", "truth.csv")
    ]
    columns = (np.unique(column, return_inverse=True) for column in _integers(labels_file, 3))
    names, indices = zip(*columns, strict=True)
    task, worker, answer = (index.astype(np.int32) for index in indices)
    tasks, workers, classes = (tuple(values.tolist()) for values in names)
    data = Annotations(task, worker, answer, None, tasks, workers, classes).with_repeats("share")

    known = dict(_integers(truth_file, 2).T.tolist())
    if unanswered := set(known.values()) - set(classes):
        raise InputError(f"{truth_file} has the class {min(unanswered)}, which no worker answered")
    truth = [classes.index(known[task]) if task in known else -1 for task in tasks]
    return Dataset(data, np.array(truth, np.int32))


def crowd_credit(name: str) -> str:
    """The study behind a set, and the collection that it is taken from."""
    require_choice("crowd set", name, CROWD)
    return (
        f"{name}: labelled by the crowd workers and experts of {_SETS[name][1]}. Taken from "
        f"github.com/{_COLLECTION} (MIT), commit {_COMMIT[:7]}, without exactly repeated rows."
    )


def _integers(path: Path, width: int) -> np.ndarray:
    """The columns of a table's distinct rows. The header differs between copies and is skipped."""
    problem = f"{path} is not a table of {width} columns of whole numbers under a header"
    try:
        table = pl.read_csv(path, infer_schema=False, glob=False).cast(pl.Int64)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(problem) from error
    if table.width != width or table.is_empty() or table.null_count().sum_horizontal().item():
        raise InputError(problem)
    return table.unique(maintain_order=True).to_numpy().T
