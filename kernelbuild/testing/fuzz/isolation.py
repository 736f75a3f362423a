"""Runs work in a child process, so that a crash or a hang is a finding and not the end of the run."""

from __future__ import annotations

import faulthandler
import os
import pickle
import signal
import tempfile
import traceback
from collections.abc import Callable, Iterable
from typing import TypeVar

from kernelbuild.testing.fuzz.oracle import Verdict

T = TypeVar("T")

_SHOWN_LINES = 14


def isolated(work: Callable[[], Iterable[T]], seconds: int) -> tuple[list[T], Verdict | None]:
    """The items that the work made, each within `seconds`, and how the child died if it did not finish."""
    with tempfile.TemporaryFile() as results, tempfile.TemporaryFile() as messages:
        child = os.fork()
        if not child:
            status = 1
            try:
                os.dup2(messages.fileno(), 2)
                faulthandler.disable()
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(seconds)
                for item in work():
                    pickle.dump(item, results)
                    results.flush()
                    signal.alarm(seconds)
                status = 0
            except Exception:
                os.write(2, traceback.format_exc(limit=-4).encode())
            finally:
                os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        end, items = results.seek(0, os.SEEK_END), []
        results.seek(0)
        while results.tell() < end:
            items.append(pickle.load(results))
        messages.seek(0)
        said = messages.read().decode(errors="replace").splitlines()[:_SHOWN_LINES]
    if status == -signal.SIGALRM:
        return items, Verdict("hang", f"no answer in {seconds} s")
    ending = signal.Signals(-status).name if status < 0 else f"exit status {status}"
    return items, Verdict("crash", "\n".join([ending, *said])) if status else None
