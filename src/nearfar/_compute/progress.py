"""Progress of long runs, on standard error."""

import threading
import time
from collections.abc import Iterable, Iterator

from nearfar._compute.threads import in_worker
from nearfar._core.types import Item

#: Seconds before a bar appears in a terminal, and between plain lines in a log.
BAR_DELAY = 2.0
LINE_INTERVAL = 10.0

_one_bar = threading.Lock()


def track(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Yield ``items``, and show how far the loop is once it proves to be slow."""
    if in_worker():  # The loop that gave out the work shows the progress.
        yield from items
        return
    from rich.console import Console  # A short command never comes here, and starts sooner.
    from rich.progress import Progress

    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    bar = Progress(console=console, transient=True, redirect_stdout=False)
    task = bar.add_task(description, total=total)
    due = time.monotonic() + (BAR_DELAY if live else LINE_INTERVAL)
    try:
        for done, item in enumerate(items, start=1):
            yield item
            bar.advance(task)
            if time.monotonic() > due:
                due = time.monotonic() + LINE_INTERVAL
                if live and (bar.live.is_started or _one_bar.acquire(blocking=False)):
                    bar.start()
                elif not live:
                    console.print(f"{description}: {done} of {total}", markup=False)
    finally:
        if bar.live.is_started:
            bar.stop()
            _one_bar.release()
