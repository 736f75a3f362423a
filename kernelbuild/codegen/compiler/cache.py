"""Files named by a hash of all that made them. Any number of processes may share the directory."""

from __future__ import annotations

import atexit
import hashlib
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path


def digest(parts: Iterable[str | bytes]) -> str:
    total = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        total.update(len(data).to_bytes(8, "little") + data)
    return total.hexdigest()[:32]


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, and a process that has the old one mapped keeps it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Cache:
    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory or _default_directory()
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            writable = os.access(self.directory, os.W_OK)
        except OSError:
            writable = False
        if not writable:
            self.directory = _temporary_directory()

    def path(self, key: Iterable[str | bytes], suffix: str) -> Path:
        name = digest(key)
        return self.directory / name[:2] / f"{name}{suffix}"

    @staticmethod
    def holds(path: Path) -> bool:
        # A crash of the machine can leave a renamed file empty.
        return path.is_file() and path.stat().st_size > 0

    def obtain(self, key: Iterable[str | bytes], suffix: str, make: Callable[[], bytes]) -> Path:
        path = self.path(key, suffix)
        if not self.holds(path):
            write_atomically(path, make())
        return path


def _default_directory() -> Path:
    if chosen := os.environ.get("KERNELBUILD_CACHE_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()
    usual = {"win32": os.environ.get("LOCALAPPDATA"), "darwin": "~/Library/Caches"}.get(sys.platform)
    base = Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or usual or "~/.cache"))
    return base / "kernelbuild" if base.is_absolute() else _temporary_directory()


@cache
def _temporary_directory() -> Path:
    directory = tempfile.mkdtemp(prefix="kernelbuild-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)
