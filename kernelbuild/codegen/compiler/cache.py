"""Files named by a hash of all that made them. Any number of processes may share the directory.

Beside each entry lies a seal, which holds a hash of its contents and whose date is that of its last use. An entry
that does not match its seal, whatever cut it short or spoilt it, is made again.
"""

from __future__ import annotations

import atexit
import hashlib
import os
import re
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kernelbuild.core.errors import BuildError

_MEGABYTES = 2000
_IN_USE_SECONDS = 600
"""An entry that was used this lately may be waiting for a linker, and outlasts the cap."""
_OURS = re.compile(r"\.?([0-9a-f]{32})\..+")


class StorageError(BuildError):
    """A file cannot be written or loaded. Neither the project nor the compiler is at fault, so nothing falls back."""


def digest(parts: Iterable[str | bytes]) -> str:
    total = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        total.update(len(data).to_bytes(8, "little") + data)
    return total.hexdigest()[:32]


def write_atomically(path: Path, data: bytes, advice: str | None = None) -> None:
    """Readers see the old file or the new one, and a process that has the old one mapped keeps it."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(data)
        try:
            partial.replace(path)
        except PermissionError:
            if sys.platform != "win32":
                raise
            _replace_busy(partial, path, data)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}", help=advice) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _replace_busy(new: Path, path: Path, data: bytes) -> None:
    """Windows replaces no file that is in use. A reader is soon done, and a loaded library can be renamed."""
    for _ in range(100):
        with suppress(OSError):
            if path.read_bytes() == data:
                return
            discard(path)
        with suppress(PermissionError):
            new.replace(path)
            return
        time.sleep(0.02)
    new.replace(path)


def discard(path: Path) -> None:
    """Remove a file. A library that Windows has loaded gives up its name, and goes when one is next discarded."""
    for earlier in path.parent.glob(".*.discarded"):
        with suppress(OSError):
            earlier.unlink()
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        path.rename(path.with_name(f".{uuid.uuid4().hex}.discarded"))


@contextmanager
def loading(library: Path) -> Iterator[None]:
    """Around the loading of a library from the cache. The loader's own words for `noexec` do not name it."""
    try:
        yield
    except (ImportError, OSError):
        if sys.platform == "linux" and library.exists() and os.statvfs(library).f_flag & os.ST_NOEXEC:
            message = f"cannot load {library}: its file system is mounted with `noexec`"
            raise StorageError(message, help="set KERNELBUILD_CACHE_DIR to a directory on another") from None
        raise


@dataclass
class Entry:
    files: list[Path]
    size: int = 0
    used: float = 0


class Cache:
    def __init__(self, directory: Path | None = None) -> None:
        try:
            self.directory = directory or _default_directory()
            self.directory.mkdir(parents=True, exist_ok=True)
            writable = os.access(self.directory, os.W_OK)
        except (OSError, RuntimeError):  # the second, where the user has no home directory
            writable = False
        if not writable:
            self.directory = _temporary_directory()
        self.cap = _cap()

    def path(self, key: Iterable[str | bytes], suffix: str) -> Path:
        name = digest(key)
        return self.directory / name[:2] / f"{name}{suffix}"

    @staticmethod
    def holds(path: Path) -> bool:
        try:
            sound = _seal(path).read_bytes() == digest([path.read_bytes()]).encode()
        except OSError:
            return False
        with suppress(OSError):
            os.utime(_seal(path))
        return sound

    def obtain(self, key: Iterable[str | bytes], suffix: str, make: Callable[[], bytes]) -> Path:
        path = self.path(key, suffix)
        if not self.holds(path):
            data = make()
            advice = "`kernelbuild cache clear` empties this cache, and KERNELBUILD_CACHE_DIR moves it"
            write_atomically(path, data, advice)
            write_atomically(_seal(path), digest([data]).encode(), advice)
            self._account(len(data))
        return path

    def entries(self) -> list[Entry]:
        """From the least recently used. Other files in the directory are never touched."""
        found: dict[str, Entry] = {}
        for path in self.directory.glob("[0-9a-f][0-9a-f]/*"):
            with suppress(OSError):
                if (match := _OURS.fullmatch(path.name)) and path.is_file():
                    status, entry = path.stat(), found.setdefault(match[1], Entry([]))
                    entry.files.append(path)
                    entry.size, entry.used = entry.size + status.st_size, max(entry.used, status.st_mtime)
        return sorted(found.values(), key=lambda entry: entry.used)

    def trim(self, size: int, spare_seconds: float = _IN_USE_SECONDS) -> int:
        """Remove the entries that were used longest ago, until the rest fit a size. Gives the bytes that went."""
        entries = self.entries()
        before = total = sum(entry.size for entry in entries)
        for entry in entries:
            if total <= size or (spare_seconds and entry.used > time.time() - spare_seconds):
                break
            with suppress(OSError):
                for path in entry.files:
                    path.unlink(missing_ok=True)
                total -= entry.size
        return before - total

    def _account(self, size: int) -> None:
        """Listing the directory is slow, so a file gains a byte for each kilobyte that is added since the last time."""
        tally = self.directory / "kernelbuild.added"
        with suppress(OSError):
            with tally.open("ab") as file:
                file.write(bytes(size // 1000 + 1))
                due = file.tell() * 1000 > self.cap // 10
            if due:
                tally.unlink(missing_ok=True)
                self.trim(self.cap * 9 // 10)


def _seal(path: Path) -> Path:
    return path.with_name(f"{path.name}.seal")


def _cap() -> int:
    text = os.environ.get("KERNELBUILD_CACHE_MB") or str(_MEGABYTES)
    if not (text.isascii() and text.isdigit()):
        raise BuildError(f"KERNELBUILD_CACHE_MB is `{text}`", help="give a whole number of megabytes")
    return int(text) * 1_000_000


def _default_directory() -> Path:
    if chosen := os.environ.get("KERNELBUILD_CACHE_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()
    # Not at the top, so that scripts/gpu.py, which chooses the directory, runs without it.
    import platformdirs

    return platformdirs.user_cache_path("kernelbuild", appauthor=False, opinion=False)


@cache
def _temporary_directory() -> Path:
    directory = tempfile.mkdtemp(prefix="kernelbuild-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)
