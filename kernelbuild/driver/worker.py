"""A child process for work that may crash or hang. It is spawned, so it needs no `fork` and inherits no threads."""

from __future__ import annotations

import itertools
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, Literal, Self, TypeVar

S = TypeVar("S")
T = TypeVar("T")

_STARTING_SECONDS = 120
_LONGEST_SECONDS = 1e6
_SHOWN_LINES = 14
_starting = threading.Lock()


class Stopped(Exception):
    """The child did not finish its work."""

    def __init__(self, kind: Literal["hang", "crash", "no start"], detail: str) -> None:
        super().__init__(f"{kind}: {detail}")
        self.kind, self.detail = kind, detail


class Worker(Generic[S]):
    """The child lives on from one piece of work to the next, and is replaced when one of them ends it.

    Each new child calls `prepare`, and hands the result to all its work. Both are pickled.
    """

    def __init__(self, prepare: Callable[[], S]) -> None:
        self._prepare = prepare
        self._child: tuple[BaseProcess, Connection, tempfile.TemporaryDirectory[str]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run(self, work: Callable[[S], Iterable[T]], *seconds: float) -> Iterator[T]:
        """The work's items as they come, or `Stopped`. Each has the next of the time limits, or the last."""
        new = self._child is None
        process, pipe, directory = self._child = self._child or _start()
        log = Path(directory.name, "stderr")
        earlier, started = log.stat().st_size, False

        def receive(limit: float) -> Any:
            if not pipe.poll(min(limit, _LONGEST_SECONDS)):
                raise Stopped("hang" if started else "no start", f"no answer in {limit:g} s")
            return pipe.recv()

        try:
            try:
                for message in (self._prepare, work) if new else (work,):
                    pipe.send(message)
                    # Imports do not count against the work's own time.
                    receive(_STARTING_SECONDS)
                started = True
                for limit in itertools.chain(seconds, itertools.repeat(seconds[-1])):
                    if not (items := receive(limit)):
                        return
                    yield from items
            except (EOFError, OSError):
                process.join(_STARTING_SECONDS)
                said = log.read_bytes()[earlier:].decode(errors="replace").splitlines()[:_SHOWN_LINES]
                detail = "\n".join([_ending(process.exitcode or 0), *said])
                raise Stopped("crash" if started else "no start", detail) from None
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._child:
            (process, pipe, directory), self._child = self._child, None
            process.kill()
            process.join()
            pipe.close()
            directory.cleanup()


def _ending(status: int) -> str:
    return next((one.name for one in signal.Signals if one == -status), f"exit status {status}")


def _start() -> tuple[BaseProcess, Any, tempfile.TemporaryDirectory[str]]:
    context = multiprocessing.get_context("spawn")
    directory = tempfile.TemporaryDirectory(prefix="kernelbuild-", ignore_cleanup_errors=True)
    (log := Path(directory.name, "stderr")).touch()
    ours, theirs = context.Pipe()
    with theirs, _as_a_library():
        process = context.Process(target=_serve, args=(theirs, log), daemon=True)
        process.start()
    return process, ours, directory


@contextmanager
def _as_a_library() -> Iterator[None]:
    """The program that calls us need not know of the child.

    Spawning would run its script again, fix its choice of start method, and fail if it is itself a pool's worker.
    """
    with _starting:
        own, method = multiprocessing.current_process(), multiprocessing.get_start_method(allow_none=True)
        main, daemon = sys.modules["__main__"], own.daemon
        sys.modules["__main__"], own.daemon = ModuleType("__main__"), False
        try:
            yield
        finally:
            sys.modules["__main__"], own.daemon = main, daemon
            multiprocessing.set_start_method(method, force=True)


def _serve(pipe: Connection, log: Path) -> None:
    # The terminal's Ctrl-C is for the parent.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    try:
        state = pipe.recv()()
        pipe.send(())
        while True:
            work = pipe.recv()
            pipe.send(())
            for item in work(state):
                pipe.send((item,))
            pipe.send(())
    except Exception:
        with suppress(OSError):
            os.write(2, traceback.format_exc(limit=-4).encode())
        os._exit(1)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
