"""Scratch folders, named after their process so that those of a killed run can be cleared."""

import os
import platform
import re
import secrets
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

NAME = re.compile(r"\.nearfar-(?P<machine>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{8}")
#: Where its process cannot be asked, a folder is given up after this many seconds with no write.
LONGEST_PAUSE = 24 * 3600


def new_scratch(parent: Path, mode: int = 0o777) -> Path:
    """Make a folder. Unlike tempfile's, by default it hands its parent's permissions on."""
    folder = parent / f".nearfar-{_machine()}-{os.getpid()}-{secrets.token_hex(4)}"
    folder.mkdir(mode)
    return folder


def abandoned(parent: Path) -> Iterator[Path]:
    """Yield the scratch folders in ``parent`` whose runs have ended."""
    for folder in list(parent.glob(".nearfar-*")):
        with suppress(OSError):  # It is another user's, or has just been cleared.
            if (owner := NAME.fullmatch(folder.name)) and _has_ended(folder, owner):
                yield folder


def _has_ended(folder: Path, owner: re.Match[str]) -> bool:
    if os.name != "posix" or owner["machine"] != _machine():  # On Windows any signal kills.
        written = max(path.stat().st_mtime for path in (folder, *folder.rglob("*")))
        return time.time() - written > LONGEST_PAUSE
    try:
        os.kill(int(owner["process"]), 0)
    except ProcessLookupError:
        return True
    return False


def _machine() -> str:
    return f"{zlib.crc32(os.fsencode(platform.node())):08x}"
