"""Work that goes to a Dask cluster, if the program has connected to one."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from pickle import loads
from typing import Any

from nearfar._compute.threads import in_order, in_worker, one_thread, thread_imap
from nearfar._core.types import Item, Result

#: Tasks that are sent ahead for each of the cluster's threads. Their results wait there.
TASKS_AHEAD = 4
#: Small jobs go in so many runs for each thread: few enough to repay a task's few milliseconds.
RUNS = 12


@dataclass(frozen=True)
class Part:
    """How to get some values, here or on a worker: ``start``, a Dask array or not, then steps."""

    start: Any
    steps: tuple[Callable[[Any], Any], ...] = ()

    def then(self, step: Callable[[Any], Any]) -> "Part":
        return Part(self.start, (*self.steps, step))

    @property
    def lazy(self) -> bool:
        return hasattr(self.start, "__dask_graph__")

    def run(self) -> Any:
        start = self.start.compute() if self.lazy else self.start
        return reduce(lambda value, step: step(value), self.steps, start)


def current_client() -> Any:
    """Return the program's ``distributed.Client``; None if it has none, and inside a task."""
    distributed = sys.modules.get("distributed")
    if distributed is None or in_worker():
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            return distributed.Client.current()
        except ValueError:
            pass
    return None


def spread_imap(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    local: Callable[..., Iterator[Result]] = thread_imap,
) -> Iterator[Result]:
    """Yield ``work(item)`` in order: from the cluster, or without one from ``local``."""
    client = current_client()
    if client is None:
        return local(work, items)
    step = max(1, len(items) // (RUNS * _thread_count(client)))
    runs = (Part(items[start : start + step]) for start in range(0, len(items), step))
    return chain.from_iterable(cluster_imap(client, lambda run: list(map(work, run)), runs))


def cluster_imap(
    client: Any, work: Callable[[Any], Result], parts: Iterable[Part]
) -> Iterator[Result]:
    """Yield ``work(part.run())`` in order, computed on the workers.

    Everything is sent as tasks, which the scheduler can repeat when a worker dies; data that was
    scattered would die with it.
    """
    from cloudpickle import dumps
    from dask import delayed
    from distributed import KilledWorker

    def submit(part: Part) -> Any:
        apart = (dumps(Part(None, part.steps)), part.start) if part.lazy else (dumps(part),)
        return client.compute(delayed(_task)(shared, *apart))

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(bytes, dumps(work), pure=False)
        yield from in_order(map(submit, parts), TASKS_AHEAD * _thread_count(client))
    except (CancelledError, KilledWorker) as error:
        raise ConnectionError(
            f"The cluster could not finish the work ({error}). Check that its scheduler runs, and "
            "that its workers have enough memory."
        ) from error


def _task(work: bytes, part: bytes, *computed: Any) -> Any:
    recipe = loads(part)
    with one_thread():
        return loads(work)((Part(computed[0], recipe.steps) if computed else recipe).run())


def _thread_count(client: Any) -> int:
    return max(1, sum(client.nthreads().values()))
