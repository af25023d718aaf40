"""TensorADMM's moments: the joint answers of each team of one, two or three workers, in SciPy.

    T_mlr[i, j, h] = the share of the tasks common to m, l and r on which they answer i, j and h

Pairs and single workers are stored as triples too, filled up with a dummy worker. It is numbered
after the real ones, and gives answer 0 to every task.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxds.baselines.common import USE_EM
from jaxds.data import Annotations
from jaxds.errors import TooLargeError, require_memory
from jaxds.model.likelihood import response_matrix

CHUNK = 256  # entries read at a time; each worker's last chunk is partly padding
_BYTES_A_CELL = 128  # includes the team, the copies on the device and temporary arrays
_MAX_PRODUCTS = 10**10  # counting these takes about a minute


class Listing(NamedTuple):
    """Entries sorted by worker and then by partners. A triple is listed for each of its workers."""

    columns: tuple[Any, ...]  # padded by at least one chunk
    bounds: Any  # (workers, 3) its first entry, its first with only later partners, and its end


class Triples(NamedTuple):
    cells: Listing  # the worker's answer, the two partners' responses, and their frequency
    teams: Listing  # the two partners
    norm: Any  # the sum of all squared frequencies


def count_triples(data: Annotations) -> Triples:
    """Each team's answers as frequencies among the tasks that all of them answered."""
    tasks, workers, classes = data.shape
    _check_size(data)
    by_task = sparse.hstack([response_matrix(data, data.share), np.ones((tasks, 1))], format="csr")
    by_task.eliminate_zeros()
    by_response = by_task.T.tocsr()

    cells, teams, norm = [], [], 0.0
    for worker in range(workers):
        answer, second, third, count = _count_worker(by_task, by_response, worker, classes)
        keys = (second // classes).astype(np.int64) * (workers + 1) + third // classes
        keys, team = np.unique(keys, return_inverse=True)
        frequency, order = count / np.bincount(team, count)[team], np.argsort(team)
        cells.append([column[order] for column in (answer, second, third, frequency)])
        teams.append([column.astype(np.int32) for column in divmod(keys, workers + 1)])
        norm += np.square(frequency[second // classes > worker]).sum()
    return Triples(
        _join(cells, [columns[1] // classes for columns in cells]),
        _join(teams, [columns[0] for columns in teams]),
        norm,
    )


def _count_worker(
    by_task: sparse.csr_array, by_response: sparse.csr_array, worker: int, classes: int
) -> tuple[np.ndarray, ...]:
    """Count each combination of the worker's answer and two others' responses to the same task."""
    labels = by_response[worker * classes : (worker + 1) * classes].tocoo()
    others = by_task[labels.col]  # a row for each label of the worker
    # Numbering only the responses that occur keeps the product small in a large crowd.
    seen, column = np.unique(others.indices, return_inverse=True)
    row, width = np.repeat(np.arange(labels.nnz), np.diff(others.indptr)), len(seen)
    left = (others.data * labels.data[row], (labels.row[row] * width + column, row))
    right = sparse.csr_array((others.data, column, others.indptr), (labels.nnz, width))
    product = (sparse.csr_array(left, (classes * width, labels.nnz)) @ right).tocoo()
    answer, second = divmod(product.row, max(width, 1))
    second, third = seen[second], seen[product.col]
    a, b, dummy = second // classes, third // classes, by_task.shape[1] // classes
    kept = ((a < b) | (a == dummy) & (b == dummy)) & (a != worker) & (b != worker)
    indices = (x[kept].astype(np.int32) for x in (answer, second, third))
    return *indices, product.data[kept]


def _join(parts: list[list[np.ndarray]], partners: list[np.ndarray]) -> Listing:
    sizes = np.array([len(partner) for partner in partners])
    earlier = [np.count_nonzero(partner < worker) for worker, partner in enumerate(partners)]
    starts = np.cumsum(sizes) - sizes
    # Rounded up to a power of two, so that data of about one size share a compilation.
    padding = (1 << int(sizes.sum() + CHUNK).bit_length()) - sizes.sum()
    columns = (np.pad(np.concatenate(column), (0, padding)) for column in zip(*parts, strict=True))
    return Listing(tuple(columns), np.stack([starts, starts + earlier, starts + sizes], axis=1))


def _check_size(data: Annotations) -> None:
    _, workers, classes = data.shape
    depth = np.bincount(np.asarray(data.task)) + 1.0
    if (products := np.sum(depth**3)) > _MAX_PRODUCTS:
        raise TooLargeError(
            f"TensorADMM would count about {products / 6:,.0f} triples of labels, as tasks have "
            f"up to {depth.max() - 1:,.0f} labels each. {USE_EM}"
        )
    cells = min(products, (workers * classes + 1) ** 3) / 2
    require_memory(_BYTES_A_CELL * cells, f"up to {cells / 3:,.0f} triples of answers", USE_EM)
