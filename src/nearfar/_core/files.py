"""Output that appears whole or not at all, and replaces only what the same run wrote before."""

import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from nearfar._core.errors import InputError, examples
from nearfar._core.receipts import holder_in, receipts, sign, source_of
from nearfar._core.scratch import abandoned, new_scratch

PathLike = str | os.PathLike[str]

#: In a scratch folder: the files being written; the same, ready to go in; and those they replace.
NEW, READY, OLD = "new", "ready", "old"
_SWAPPING = threading.Lock()


@dataclass(frozen=True)
class Claim:
    """A path that a run may write to, as ``claim`` gives it."""

    path: Path
    #: What may be written in the folder; None if the path is that of one file.
    names: Sequence[str] | None
    command: str
    source: str
    overwrite: bool

    def __fspath__(self) -> str:
        return str(self.path)

    def displaced(self) -> set[str]:
        """Return the files that must make way, or refuse if one of them is not this run's own."""
        folder = self.path.parent if self.names is None else self.path
        names = self.names or [self.path.name]
        require_writable(folder / name for name in names)
        earlier = receipts(folder, names)
        present = [name for name in names if os.path.lexists(folder / name)]
        # An earlier run whose folder is taken over goes whole, so that no mix is left.
        whole = (run.intact for run in earlier if not run.intact.isdisjoint(present))
        going = set(present).union(*whole) if self.names else set(present)
        for name in () if self.overwrite else present:
            run = next((run for run in earlier if name in run.intact), None)
            if run is None and (folder / name).exists() and not (folder / name).stat().st_size:
                continue  # As mktemp leaves it.
            if run is None:
                whose = "is not recorded as nearfar's, or has been changed since"
            elif (run.command, run.source) != (self.command, self.source):
                other = " for other input" * (run.command == self.command)
                whose = f"was written by {run.command}{other}"
            else:
                continue
            others = f" So would {examples(sorted(going - {name}), 10)}." * (len(going) > 1)
            raise InputError(
                f"{legible(folder / name)} {whose}, and would be lost.{others} Choose another "
                "output with --out, or allow this with --overwrite (in Python, overwrite=True)."
            )
        return going


def claim(
    path: PathLike,
    names: Sequence[str] | None,
    command: str,
    inputs: Iterable[PathLike] = (),
    overwrite: bool = False,
) -> Claim:
    """Check before the work that ``names`` may be written in a folder; or, for None, one file.

    A command passes its claim on in place of the path, and that claim then stands.
    """
    if isinstance(path, Claim):
        return path
    path, inputs = Path(path), list(inputs)
    require_writable([path] if names is None else [path / name for name in names], inputs)
    _clear(path.parent if names is None else path)
    claimed = Claim(path, names, command, source_of(map(Path, inputs)), overwrite)
    displaced = claimed.displaced()
    require_writable([path / name for name in displaced] if names else [], inputs)
    return claimed


def require_writable(outputs: Iterable[PathLike], inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work is done, outputs that cannot or must not be written."""
    sources = [Path(source) for source in inputs if Path(source).exists()]
    for output in map(Path, outputs):
        if output.exists() and any(output.samefile(source) for source in sources):
            raise InputError(f"{output} is an input, and would be lost. Choose another output.")
        if output.exists() and not output.is_file():
            kind = "folder" if output.is_dir() else "device or a pipe"
            raise InputError(f"{output} is a {kind}, where a file must go. Choose another output.")
        folder = next(folder for folder in output.absolute().parents if folder.exists())
        if not folder.is_dir():
            raise InputError(f"{folder} is a file, where a folder must go. Choose another output.")
        if not os.access(folder, os.W_OK):
            raise InputError(f"The folder {folder} is not writable. Choose another output.")


@contextmanager
def staged_folder(folder: PathLike) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into ``folder`` once all are written.

    Other files in ``folder`` stay. After a failure nothing has changed.
    """
    with _staged(Path(folder), folder if isinstance(folder, Claim) else None) as scratch:
        yield scratch


@contextmanager
def staged_file(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which replaces ``path`` once it is written."""
    require_writable([path])
    claimed = path if isinstance(path, Claim) else None
    with _staged(Path(path).parent, claimed) as scratch, naming(scratch / Path(path).name) as file:
        yield file


@contextmanager
def naming(path: Path) -> Iterator[Path]:
    """Yield the path, and put it in an error that has none, as that of a full disk has not."""
    try:
        yield path
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


def legible(text: object) -> str:
    """Return text that UTF-8 can hold, taking the stray bytes of a file's name for Latin-1."""
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), str(text))


@contextmanager
def _staged(folder: Path, claimed: Claim | None) -> Iterator[Path]:
    made = [path for path in (folder, *folder.absolute().parents) if not path.exists()]
    _clear(folder)
    scratch = None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = new_scratch(folder)  # On the same file system, a move needs no room.
        (scratch / NEW).mkdir()
        yield scratch / NEW
        if claimed:
            with naming(holder_in(scratch / NEW, alone=claimed.names is None)) as holder:
                sign(holder, claimed.command, claimed.source)
        with _SWAPPING:
            _swap(scratch, claimed.displaced() if claimed else set())
        made.clear()
    except OSError as error:
        if not error.errno or (file := _output_of(error, folder, scratch)) is None:
            raise
        raise OSError(
            error.errno,
            f"Could not write {legible(file)} ({error.strerror}), so nothing was changed. Check "
            "that the disk has room, and that no other program has the file open.",
        ) from error
    finally:
        if scratch:
            _settle(scratch)
        with suppress(OSError):
            for path in dict.fromkeys(path.absolute() for path in made):
                path.rmdir()


def _output_of(error: OSError, folder: Path, scratch: Path | None) -> Path | None:
    """Return the output that an error concerns; None if it concerns another file."""
    path = Path(os.fsdecode(error.filename)) if error.filename else None
    if path is None or scratch is None or scratch in (path, path.parent):
        return folder
    return folder / path.name if path.parent in (folder, scratch / NEW, scratch / READY) else None


def _swap(scratch: Path, displaced: set[str]) -> None:
    """Take all the old files out before any new one goes in, so that they never lie together."""
    folder, written = scratch.parent, sorted(file.name for file in (scratch / NEW).iterdir())
    require_writable(folder / name for name in written)
    if len(displaced | {*written}) == 1:
        (scratch / NEW / written[0]).replace(folder / written[0])
        return
    (scratch / OLD).mkdir()
    for name in sorted(displaced | {*written}):
        if os.path.lexists(folder / name):
            (folder / name).replace(scratch / OLD / name)
    try:
        ready = (scratch / NEW).rename(scratch / READY)
        for name in written:
            (ready / name).replace(folder / name)
    except OSError:
        for name in written:
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(scratch / READY, ignore_errors=True)
        raise


def _settle(scratch: Path) -> None:
    """Remove a scratch folder, after finishing or undoing a swap that was cut short."""
    with suppress(OSError):  # Then it stays, as it may hold the only copy of a file.
        for file in list((scratch / (READY if (scratch / READY).exists() else OLD)).glob("*")):
            if not os.path.lexists(scratch.parent / file.name):
                file.replace(scratch.parent / file.name)
        shutil.rmtree(scratch / OLD, ignore_errors=True)  # First, lest it be taken for an undoing.
        shutil.rmtree(scratch)


def _clear(folder: Path) -> None:
    for scratch in abandoned(folder):
        _settle(scratch)
