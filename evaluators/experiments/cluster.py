"""A Dask cluster as a joblib backend, to run a study's cells on."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from joblib._dask import DaskDistributedBackend

from streamrules.errors import InputError
from streamrules.lazy import require

PATIENCE = 20
"""Seconds to wait for the scheduler, and then for its first worker."""


class _Backend(DaskDistributedBackend):  # type: ignore[misc]
    """joblib's backend for Dask, mended so that a lost cluster is an error."""

    def effective_n_jobs(self, n_jobs: int) -> int:
        # Told of a single worker, joblib would run everything in this process.
        return max(int(super().effective_n_jobs(n_jobs)), 2)

    def submit(self, func: Any, callback: Callable[[Any], object]) -> Any:
        # joblib would wait for ever for a task that Dask has given up on.
        future = super().submit(func, callback)
        future.add_done_callback(lambda done: done.exception() and callback(done.exception()))
        return future

    def retrieve_result_callback(self, out: Any) -> Any:
        if isinstance(out, BaseException):
            reason = f"{type(out).__name__}: {out}".splitlines()[0]
            raise InputError(f"the cluster could not go on; finished cells are kept. {reason}")
        return super().retrieve_result_callback(out)


@contextlib.contextmanager
def connected(address: str) -> Iterator[_Backend]:
    """Connect to a scheduler, and wait for its first worker."""
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise InputError(f"the Dask scheduler at {address} has no workers") from None
        yield _Backend(client=client, wait_for_workers_timeout=0)
