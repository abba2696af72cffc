"""Tasks on a Dask cluster. The audio travels with each task, so workers need no shared disk."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Generator, Iterator
from typing import Any

from workbench.errors import EngineError, InputError, WorkbenchError
from workbench.plugins.corpus.worker import Result, Task, perform
from workbench.progress import pulse

_CONNECT_SECONDS = 10
_AHEAD = 2  # tasks in flight for each worker: enough to keep it busy, few enough for memory


def on_cluster(tasks: Iterator[Task], address: str) -> Generator[dict[str, Result], None, None]:
    """Each task's results as soon as it ends. Dask runs a lost worker's tasks elsewhere."""
    try:
        import distributed
    except ImportError:
        raise InputError("A scheduler needs Dask: pip install 'dask[distributed]'.") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise InputError(f"{address!r} is not a scheduler's address: {error}.") from None
    except (OSError, RuntimeError) as error:
        raise EngineError(f"No Dask scheduler answers at {address}: {error}.") from None
    flying: dict[Any, list[str]] = {}
    with client:
        if not _workers(client, address):
            warnings.warn(f"Waiting for a worker to join {address}.", stacklevel=1)
        while True:
            room = _AHEAD * max(1, _workers(client, address)) - len(flying)
            for task in itertools.islice(tasks, max(0, room)):
                flying[client.submit(perform, task, pure=False)] = list(task.variants)
            if not flying:
                return
            try:
                with client.as_current():
                    distributed.wait(list(flying), timeout=1, return_when="FIRST_COMPLETED")
            except TimeoutError:
                pulse()
            except Exception as error:
                raise _failure(address, error) from None
            # Successes first, so that they are on disk before a failure ends the sweep.
            for future in sorted(flying, key=lambda future: future.status != "finished"):
                if future.done():
                    yield _results(future, flying.pop(future), address)


def _workers(client: Any, address: str) -> int:
    try:
        return len(client.nthreads())
    except Exception as error:  # Dask has no common base for a lost connection
        raise _failure(address, error) from None


def _results(future: Any, keys: list[str], address: str) -> dict[str, Result]:
    from distributed import KilledWorker

    try:
        return dict(future.result())
    except KilledWorker:
        return {key: {"error": "Every worker that took this clip died."} for key in keys}
    except WorkbenchError:
        raise
    except Exception as error:
        raise _failure(address, error) from None


def _failure(address: str, error: Exception) -> EngineError:
    reason = f"{type(error).__name__}: {error}".strip().split("\n")[0]
    return EngineError(
        f"The cluster at {address} failed ({reason}). Its workers need whisper-workbench and the "
        "model. Finished clips are kept: run the same sweep again to resume."
    )
