"""Run on Dask's distributed scheduler.

Workers keep nothing between jobs, and every job writes files under new names. So when a worker is
lost, Dask repeats its job elsewhere and the result is the same.
"""

import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jaxds import __version__
from jaxds.errors import InputError
from jaxds.stream.runner import Runner

try:
    import distributed
    from distributed.comm import CommClosedError
except ImportError:
    raise InputError("a cluster needs Dask, which is an extra: pip install 'jaxds[dask]'") from None

CONNECT_SECONDS = 10
IDLE_SECONDS = 60  # how long a cluster may have no workers, while some start
_PATIENCE = 10  # seconds between checks that the cluster still has workers


class Cluster(Runner):
    """The workers of one scheduler."""

    def __init__(self, client: distributed.Client) -> None:
        self.client = client
        self._await_workers()
        self.width = sum(client.nthreads().values()) or 1
        self._ahead = 2 * self.width
        self._submit = partial(client.submit, pure=False)

    def compute(self, jobs: list[Any]) -> list[Any]:
        return list(map(self._outcome, self.client.compute(jobs)))

    def check(self, paths: Iterable[str | Path]) -> None:
        """Refuse workers that cannot see these paths, or that would hash the tasks otherwise."""
        places = [os.path.abspath(os.path.expanduser(path)) for path in paths]

        def look() -> tuple[str, list[str]]:  # local, so that it runs where jaxds is absent
            import jaxds

            unseen = [place for place in places if not os.path.exists(place)]
            return f"jaxds {jaxds.__version__} and Polars {version('polars')}", unseen

        ours = f"jaxds {__version__} and Polars {version('polars')}"
        for worker, found in self.client.run(look, on_error="return").items():
            if isinstance(found, OSError):  # the worker has just been lost
                continue
            if isinstance(found, Exception):
                raise InputError(f"the worker {worker} needs {ours}: {found}")
            if found[0] != ours:
                raise InputError(f"the worker {worker} has {found[0]}, and needs {ours}")
            if found[1]:
                raise InputError(
                    f"the worker {worker} cannot see {found[1][0]}. The input, --out and --spill "
                    "must have the same path on every machine"
                )

    def _outcome(self, future: distributed.Future) -> Any:
        while not future.done():
            try:
                return future.result(timeout=_PATIENCE)
            except TimeoutError:
                self._await_workers()
        return future.result()

    def _await_workers(self) -> None:
        deadline = time.monotonic() + IDLE_SECONDS
        while not self.client.nthreads():
            if time.monotonic() > deadline:
                raise InputError(
                    f"the scheduler has had no worker for {IDLE_SECONDS} seconds: start some "
                    "with `dask worker ADDRESS`"
                )
            time.sleep(0.2)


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
            stack.callback(client.close)
        try:
            yield Cluster(client)
        except distributed.KilledWorker:
            raise InputError(
                "several workers died on the same job: each needs about 1 GB of memory a thread"
            ) from None
        except (CancelledError, CommClosedError):
            raise InputError(f"lost the connection to the Dask scheduler at {scheduler}") from None


def current_client() -> distributed.Client | None:
    """The client that Dask's own collections would use, if there is one."""
    try:
        return distributed.default_client()
    except ValueError:
        return None
