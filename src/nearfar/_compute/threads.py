"""One way to use all cores: serial work mapped over our own threads, with BLAS held to one."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any

import joblib
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller looks for it)
from threadpoolctl import ThreadpoolController

from nearfar._core.errors import InputError
from nearfar._core.types import Item, Result

_worker = threading.local()
_controller = cache(ThreadpoolController)
_cores = cache(joblib.cpu_count)


def thread_count() -> int:
    """Return ``NEARFAR_THREADS``, or the number of cores that this process may use."""
    asked = os.environ.get("NEARFAR_THREADS")
    if not asked:
        return _cores()
    if not asked.isdecimal() or int(asked) < 1:
        raise InputError(f"NEARFAR_THREADS must be a whole number, at least 1; got {asked!r}.")
    return int(asked)


class _BlasLimit:
    """The limit is global to the process, so the last of several callers must lift it."""

    lock = threading.Lock()
    holders = 0
    limiter: Any = None


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread."""
    with _BlasLimit.lock:
        if _BlasLimit.holders == 0:
            _BlasLimit.limiter = _controller().limit(limits=1, user_api="blas")
        _BlasLimit.holders += 1
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.holders -= 1
            if _BlasLimit.holders == 0:
                _BlasLimit.limiter.restore_original_limits()


def in_worker() -> bool:
    return getattr(_worker, "active", False)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep work in this thread, which is one of several that something else runs."""
    before, _worker.active = in_worker(), True
    try:
        with serial_blas():
            yield
    finally:
        _worker.active = before


def thread_imap(
    work: Callable[[Item], Result], items: Iterable[Item], most_threads: int | None = None
) -> Iterator[Result]:
    """Yield ``work(item)`` in order, with only a few results held at a time.

    A call from inside another runs in its caller's thread.
    """
    items = list(items)
    threads = min(thread_count(), len(items), most_threads or len(items))
    with serial_blas():
        if threads <= 1 or in_worker():
            yield from map(work, items)
            return
        # A pool for each call is safe across a fork, which a shared one is not.
        pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "active", True))
        try:
            yield from in_order((pool.submit(work, item) for item in items), 2 * threads)
        finally:
            pool.shutdown(cancel_futures=True)


def in_order(futures: Iterator[Future[Result]], ahead: int) -> Iterator[Result]:
    """Yield the results of tasks that start as they are drawn, ``ahead`` of the one awaited."""
    pending = deque(islice(futures, ahead))
    while pending:
        pending.extend(islice(futures, 1))
        yield pending.popleft().result()


def thread_map(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return list(thread_imap(work, items))
