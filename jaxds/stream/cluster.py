"""Run on Dask's distributed scheduler.

Workers keep nothing between jobs, and every job writes files under new names. So when a worker is
lost, Dask repeats its job elsewhere and the result is the same.
"""

import errno
import io
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from jaxds import __version__
from jaxds.errors import InputError
from jaxds.stream.spill import Runner

try:
    import distributed
except ImportError:
    raise InputError("a cluster needs Dask, which is an extra: pip install 'jaxds[dask]'") from None

CONNECT_SECONDS = 10
IDLE_SECONDS = 60  # how long a cluster may have no workers, while some start
_PATIENCE = 10  # seconds between checks that the cluster still has workers
_REMEDIES = {
    errno.ENOENT: "The input, --out and --spill must have the same path on every machine",
    errno.EACCES: "It may run as another user: give that user or its group the permission",
}


class Cluster(Runner):
    """The workers of one scheduler."""

    def __init__(self, client: distributed.Client) -> None:
        self.client = client
        self._address = getattr(client.scheduler, "address", "its address")
        with self._in_contact():
            self.width = self._await_workers()
        self._ahead = 2 * self.width
        self._submit = self._in_contact()(partial(client.submit, pure=False))

    def compute(self, jobs: list[Any]) -> list[Any]:
        with self._in_contact():
            futures = self.client.compute(jobs)
        return list(map(self._outcome, futures))

    def check(self, inputs: Iterable[str | Path], folder: Path) -> None:
        """Refuse workers that cannot read the inputs, write into the folder, or hash as we do."""
        places = [os.path.abspath(os.path.expanduser(path)) for path in inputs]

        def look() -> tuple[str, tuple[str, OSError] | None]:  # local, to run where jaxds is absent
            import polars

            import jaxds

            versions = f"jaxds {jaxds.__version__} and Polars {polars.__version__}"
            try:
                for place in places:
                    attempt = f"read {place}"
                    (os.scandir(place) if os.path.isdir(place) else io.FileIO(place)).close()
                attempt = f"write temporary files into {folder.parent}"
                tempfile.TemporaryFile(dir=folder).close()
            except OSError as error:
                return versions, (attempt, error)
            return versions, None

        ours = f"jaxds {__version__} and Polars {pl.__version__}"
        with self._in_contact():
            replies = self.client.run(look, on_error="return")
        for worker, reply in replies.items():
            if isinstance(reply, OSError):  # the worker has just been lost
                continue
            if isinstance(reply, Exception):
                raise InputError(f"the worker {worker} needs {ours}: {reply}")
            if reply[0] != ours:
                raise InputError(f"the worker {worker} has {reply[0]}, and needs {ours}")
            if reply[1]:
                attempt, error = reply[1]
                remedy = _REMEDIES.get(error.errno, "Choose another folder")
                raise InputError(
                    f"the worker {worker} cannot {attempt}: {error.strerror}. {remedy}"
                )

    def _outcome(self, future: distributed.Future) -> Any:
        with self._in_contact(future):
            while not future.done():
                try:
                    return future.result(timeout=_PATIENCE)
                except TimeoutError:
                    self._await_workers()
            return future.result()

    @contextmanager
    def _in_contact(self, future: distributed.Future | None = None) -> Iterator[None]:
        """Tell a lost scheduler, which shows in many ways, from the failure of a job."""
        try:
            yield
        except Exception as error:
            broken = isinstance(error, CancelledError | OSError) or self.client.status != "running"
            if not broken or (future is not None and future.status == "error"):
                raise
            raise InputError(
                f"lost the connection to the Dask scheduler at {self._address}"
            ) from None

    def _await_workers(self) -> int:
        """The number of their threads, once there are any."""
        deadline = time.monotonic() + IDLE_SECONDS
        while not (threads := self.client.nthreads()):
            if time.monotonic() > deadline:
                raise InputError(
                    f"the scheduler has had no worker for {IDLE_SECONDS} seconds: start some "
                    "with `dask worker ADDRESS`"
                )
            time.sleep(0.2)
        return sum(threads.values())


@contextmanager
def connect(scheduler: Any) -> Iterator[Cluster]:
    """Use a client as it is, or open one to an address or a cluster and close it afterwards."""
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, distributed.Client):
            try:
                client = distributed.Client(
                    scheduler, timeout=CONNECT_SECONDS, set_as_default=False
                )
            except (OSError, ValueError, TypeError, RuntimeError) as error:
                raise InputError(
                    f"cannot reach a Dask scheduler at {scheduler} ({error}). Give the address "
                    "that `dask scheduler` prints"
                ) from None
            stack.callback(_close, client)
        try:
            yield Cluster(client)
        except distributed.KilledWorker:
            raise InputError(
                "several workers died on the same job: each needs about 1 GB of memory a thread"
            ) from None


def _close(client: distributed.Client) -> None:
    with suppress(Exception):  # it fails once the scheduler is lost, and the work is over anyway
        client.close()


def current_client() -> distributed.Client | None:
    """The client that Dask's own collections would use, if there is one."""
    try:
        return distributed.default_client()
    except ValueError:
        return None
