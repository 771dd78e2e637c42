"""Reading and writing files with errors that name them, and without losing anything."""

from __future__ import annotations

import atexit
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from graphscope.base.errors import GraphscopeError, brief_error, reraise
from graphscope.base.limits import MAX_FILE_BYTES

LFS_PREFIX = b"version https://git-lfs"
LFS_HINT = "a Git LFS pointer, not the real file; fetch it with `git lfs pull`"


def read_bytes(path: Path, count: int | None = None) -> bytes:
    """Read a regular file's first `count` bytes, or all of it if it is within the size limit."""
    try:
        # A pipe or a device may never end, and could not be read a second time.
        if not stat.S_ISREG((status := path.stat()).st_mode):
            what = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise GraphscopeError(f"{path}: this is {what}, not a file.")
        if count is None and status.st_size > MAX_FILE_BYTES:
            raise GraphscopeError(
                f"{path}: it has {status.st_size:,} bytes, and the limit is "
                f"{MAX_FILE_BYTES >> 30} GiB."
            )
        with path.open("rb") as file:
            return file.read(count)
    except FileNotFoundError:
        raise GraphscopeError(f"{path}: there is no such file.") from None
    except (OSError, ValueError) as error:
        raise GraphscopeError(f"{path}: cannot read it ({brief_error(error)}).") from None


def is_inside(path: Path, folder: Path) -> bool:
    """Whether `path` lies under `folder` once symbolic links are followed.

    An untrusted archive may hold a link to any of the user's files.
    """
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def is_lfs_pointer(path: Path) -> bool:
    return os.path.isfile(path) and read_bytes(path, len(LFS_PREFIX)) == LFS_PREFIX


def refuse_overwrite(path: Path, sources: Iterable[Path]) -> None:
    """Raise GraphscopeError if the output `path` is the same file as one of `sources`."""
    if os.path.exists(path) and any(os.path.exists(s) and path.samefile(s) for s in sources):
        raise GraphscopeError(f"{path}: this is one of the inputs, so choose another output file.")


@contextmanager
def undo_on_failure(undo: Callable[[], None]) -> Iterator[None]:
    """Call `undo` if the block raises, or if the process exits inside it.

    A process that is stuck in a runtime can only exit, and never unwinds.
    """
    atexit.register(undo)
    try:
        yield
    except BaseException:
        undo()
        raise
    finally:
        atexit.unregister(undo)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for writing, such that the file appears there only once it is complete."""
    # Renaming over a device, a pipe or a link would replace it instead of writing to it.
    direct = os.path.exists(path) and not os.path.isfile(path)
    target = Path(os.path.realpath(path))
    partial = target.parent / f".{target.name[:50]}.{os.getpid()}.part"
    with reraise(f"{path}: cannot write it", OSError):
        if direct:
            with path.open("wb") as file:
                yield file
            return
        with undo_on_failure(lambda: partial.unlink(missing_ok=True)):
            with partial.open("wb") as file:
                if target.exists():
                    shutil.copymode(target, partial)
                yield file
            partial.replace(target)


def write_bytes(path: Path, data: bytes | memoryview, sources: Iterable[Path] = ()) -> None:
    """Write a file whole or not at all, unless it is one of `sources`."""
    refuse_overwrite(path, sources)
    with atomic_write(path) as file:
        file.write(data)
