"""Output that appears whole or not at all, and never replaces an input."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from nearfar._core.errors import InputError

PathLike = str | os.PathLike[str]


def require_writable(outputs: Iterable[PathLike], inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work is done, outputs that cannot or must not be written."""
    sources = [Path(source) for source in inputs if Path(source).exists()]
    for output in map(Path, outputs):
        if output.exists() and any(output.samefile(source) for source in sources):
            raise InputError(f"{output} is an input, and would be lost. Choose another output.")
        if output.is_dir():
            raise InputError(f"{output} is a folder, where a file must go. Choose another output.")
        folder = _nearest_existing(output.parent)
        if not folder.is_dir():
            raise InputError(f"{folder} is a file, where a folder must go. Choose another output.")
        if not os.access(folder, os.W_OK):
            raise InputError(f"The folder {folder} is not writable. Choose another output.")


@contextmanager
def staged_folder(folder: PathLike) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into ``folder`` once all are written.

    Other files in ``folder`` stay. After a failure nothing has changed.
    """
    target = Path(folder)
    require_writable([target / ".nearfar"])
    # The scratch folder must be on the target's file system for the moves to be atomic.
    with tempfile.TemporaryDirectory(prefix=".nearfar-", dir=_nearest_existing(target)) as scratch:
        yield Path(scratch)
        written = sorted(Path(scratch).iterdir())
        require_writable(target / file.name for file in written)
        target.mkdir(parents=True, exist_ok=True)
        for file in written:
            file.replace(target / file.name)


@contextmanager
def staged_file(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which replaces ``path`` once it is written."""
    require_writable([path])
    with staged_folder(Path(path).parent) as scratch:
        yield scratch / Path(path).name


def _nearest_existing(path: Path) -> Path:
    path = path.absolute()
    return next(folder for folder in (path, *path.parents) if folder.exists())
