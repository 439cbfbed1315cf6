"""BLAS is held to one thread wherever our work runs, and is given back as it was."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import SimpleNamespace

import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from nearfar._compute import threads
from nearfar._compute.threads import serial_blas, thread_imap, thread_map


class Library:
    """Stands in for a BLAS with 8 threads, whose limit is kept in ``state``."""

    user_api, prefix, filepath = "blas", "libblas", "libblas.so"

    def __init__(self, internal_api, threading_layer, state):
        self.internal_api, self.threading_layer, self.state = internal_api, threading_layer, state

    @property
    def num_threads(self):
        return getattr(self.state, "limit", 8)

    def set_num_threads(self, count):
        self.state.limit = count

    def info(self, **_):
        names = ("user_api", "internal_api", "threading_layer", "prefix", "filepath", "num_threads")
        return {name: getattr(self, name) for name in names}


@pytest.fixture(params=["installed", "mkl", "openblas on pthreads"])
def limit(request, monkeypatch):
    """Yield a function that gives the calling thread's limit."""
    monkeypatch.setenv("NEARFAR_THREADS", "3")
    if request.param == "installed":
        with threadpool_limits(2, "blas") as limiter:
            before = limiter.get_original_num_threads()["blas"]
        on_thread(threadpool_limits, 2, "blas")  # As if the program had started so.
        yield lambda *_: max(i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas")
        on_thread(threadpool_limits, before, "blas")
        return
    if request.param == "mkl":
        library = Library("mkl", "intel", threading.local())
    else:
        library = Library("openblas", "pthreads", SimpleNamespace())
    controller = ThreadpoolController().select(user_api="none")
    controller.lib_controllers = [library]
    monkeypatch.setattr(threads, "ThreadpoolController", lambda: controller)
    monkeypatch.setattr(threads, "_blas", cache(threads._blas.__wrapped__))
    yield lambda *_: library.num_threads


def on_thread(work, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def test_every_thread_of_the_pool_is_limited(limit):
    before = limit()
    assert thread_map(limit, range(6)) == [1] * 6
    assert limit() == before


def test_callers_that_overlap_are_limited_until_each_is_done(limit):
    with ThreadPoolExecutor(1) as other:
        before, second = (limit(), other.submit(limit).result()), serial_blas()
        with serial_blas():
            other.submit(second.__enter__).result()
        inside = other.submit(limit).result()
        other.submit(second.__exit__, None, None, None).result()
        assert (inside, limit(), other.submit(limit).result()) == (1, *before)


def test_another_thread_is_limited_after_this_one_was(limit):
    thread_map(limit, range(2))
    assert on_thread(thread_map, limit, range(1)) == [1]


def test_passes_may_end_in_any_order(limit):
    before, first, second = limit(), thread_imap(limit, [0]), thread_imap(limit, [0])
    next(first), next(second)
    first.close()
    inside = limit()
    second.close()
    assert (inside, limit()) == (1, before)
