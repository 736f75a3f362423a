"""A child process gives what it made before it died, is replaced, and is no concern of the calling program."""

import os
import signal
import time
from functools import partial

import pytest

from kernelbuild.driver.worker import Stopped, Worker


def count(state):
    state.append(os.getpid())
    yield len(state)


def end(ending, state):
    yield "first"
    os.write(2, b"last words\n")
    ending()


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        (partial(signal.raise_signal, signal.SIGKILL), "crash: SIGKILL\nlast words$"),
        (partial(int, "x"), "(?s)crash: exit status 1\n.*ValueError"),
        (partial(time.sleep, 600), "hang: no answer in 1 s"),
    ],
)
def test_a_child_that_dies_leaves_its_results_and_is_replaced(ending, said):
    with Worker(list) as worker:
        assert [*worker.run(count, 60), *worker.run(count, 60)] == [1, 2]
        items = worker.run(partial(end, ending), 60, 1 if "hang" in said else 60)
        assert next(items) == "first"
        with pytest.raises(Stopped, match=said):
            next(items)
        assert list(worker.run(count, 60)) == [1]


def test_a_child_that_cannot_prepare_is_told_from_work_that_fails():
    with pytest.raises(Stopped, match=r"(?s)no start.*ValueError"):
        next(Worker(partial(int, "x")).run(count, 60))


PROGRAM = """
import functools, multiprocessing
from kernelbuild.driver.worker import Worker

def letters():
    with Worker(functools.partial(str, "ba")) as worker:
        print(*worker.run(sorted, 60), flush=True)

letters()
multiprocessing.set_start_method("fork")
with multiprocessing.Pool(1) as pool:
    pool.apply(letters)
"""


def test_a_script_needs_no_guard_and_may_be_a_pools_worker(python, tmp_path):
    (script := tmp_path / "script.py").write_text(PROGRAM)
    assert python("-Wignore::DeprecationWarning", script) == "a b\na b\n"
