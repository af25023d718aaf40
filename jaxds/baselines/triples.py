"""The joint answers of every one, two and three workers who met. It runs on the host.

One list holds all three orders: a pair is a triple with a stand-in for its third worker, and a
lone worker has two. The stand-in, number M, gives answer 0 to every task whatever its class.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxds.baselines.common import check_memory
from jaxds.data import Annotations
from jaxds.errors import TooLargeError

CHUNK = 256  # entries that are read at a time; a worker wastes half of it on average
_BYTES_A_CELL = 128  # with its team, their copies on the device, and those made in joining
_MAX_PRODUCTS = 10**10  # counting these takes about a minute


class Listing(NamedTuple):
    """Entries under each worker in turn, sorted by partners. Each stands under all its workers."""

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
    cast = np.ones(len(data)) if data.share is None else np.asarray(data.share)
    response = np.asarray(data.worker) * classes + np.asarray(data.answer)
    said = sparse.csr_array((cast, (np.asarray(data.task), response)), (tasks, workers * classes))
    said = sparse.hstack([said, np.ones((tasks, 1))], format="csr")
    said.eliminate_zeros()
    by_response = said.T.tocsr()

    cells, teams, norm = [], [], 0.0
    for worker in range(workers):
        answer, second, third, count = _count_worker(said, by_response, worker, classes)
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
    said: sparse.csr_array, by_response: sparse.csr_array, worker: int, classes: int
) -> tuple[np.ndarray, ...]:
    """The worker's answer, two responses of others on the same task, and how often."""
    own = by_response[worker * classes : (worker + 1) * classes].tocoo()
    beside = said[own.col]  # a row for each label of the worker
    # Numbering only the responses that occur keeps the product small in a large crowd.
    responses, column = np.unique(beside.indices, return_inverse=True)
    row, width = np.repeat(np.arange(own.nnz), np.diff(beside.indptr)), len(responses)
    left = (beside.data * own.data[row], (own.row[row] * width + column, row))
    right = sparse.csr_array((beside.data, column, beside.indptr), (own.nnz, width))
    product = (sparse.csr_array(left, (classes * width, own.nnz)) @ right).tocoo()
    answer, second = divmod(product.row, max(width, 1))
    second, third = responses[second], responses[product.col]
    a, b, stand_in = second // classes, third // classes, said.shape[1] // classes
    kept = ((a < b) | (a == stand_in) & (b == stand_in)) & (a != worker) & (b != worker)
    indices = (x[kept].astype(np.int32) for x in (answer, second, third))
    return *indices, product.data[kept]


def _join(parts: list[list[np.ndarray]], partners: list[np.ndarray]) -> Listing:
    sizes = np.array([len(partner) for partner in partners])
    earlier = [np.count_nonzero(partner < worker) for worker, partner in enumerate(partners)]
    starts = np.cumsum(sizes) - sizes
    # Rounded up to a power of two, so that data of about one size share a compilation.
    spare = (1 << int(sizes.sum() + CHUNK).bit_length()) - sizes.sum()
    columns = (np.pad(np.concatenate(column), (0, spare)) for column in zip(*parts, strict=True))
    return Listing(tuple(columns), np.stack([starts, starts + earlier, starts + sizes], axis=1))


def _check_size(data: Annotations) -> None:
    _, workers, classes = data.shape
    depth = np.bincount(np.asarray(data.task)) + 1.0
    if (products := np.sum(depth**3)) > _MAX_PRODUCTS:
        raise TooLargeError(
            f"TensorADMM would count about {products / 6:,.0f} triples of labels, as tasks have "
            f"up to {depth.max() - 1:,.0f} labels each. The method em (--method em) can fit this."
        )
    cells = min(products, (workers * classes + 1) ** 3) / 2
    check_memory(_BYTES_A_CELL * cells, f"up to {cells / 3:,.0f} triples of answers")
