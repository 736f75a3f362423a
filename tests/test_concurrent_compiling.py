"""Threads that compile at the same time share the work, and leave Python's process-wide settings as they were."""

import gc
import os
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.process import Locks, ignoring_warnings
from kernelbuild.core.recursion import deep_recursion
from kernelbuild.driver.variants import _seldom_collecting
from kernelbuild.live import jit
from kernelbuild.testing import interpreted


@contextmanager
def held_by_another_thread(manager):
    """Gives a function that makes the other thread leave."""
    with ThreadPoolExecutor(1) as other:
        other.submit(manager.__enter__).result()
        yield lambda: other.submit(manager.__exit__, None, None, None).result()


def test_threads_compile_a_signature_once(monkeypatch):
    threads, compiled, waiting = 8, [], threading.Semaphore(0)

    class Counted(Locks):
        def __getitem__(self, key):
            waiting.release()
            return super().__getitem__(key)

    def compile_when_all_wait(function, signature, *_, **__):
        compiled.append(signature)
        assert all(waiting.acquire(timeout=60) for _ in range(threads))
        return function

    monkeypatch.setattr(jit, "Locks", Counted)
    monkeypatch.setattr(jit, "compile_function", compile_when_all_wait)
    fast = kernelbuild.jit(lambda x: x + 1)
    with ThreadPoolExecutor(threads) as pool:
        assert set(pool.map(lambda k: fast(1) if k % 2 else fast(x=1), range(threads))) == {2}
    assert compiled == fast.signatures == ["int"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_child_does_not_wait_for_a_compilation_in_its_parent():
    locks = Locks()
    with held_by_another_thread(locks["int"]):
        assert not locks["int"].acquire(blocking=False)
        if not (child := os.fork()):
            os._exit(not locks["int"].acquire(blocking=False))
        assert os.waitpid(child, 0)[1] == 0


def test_only_the_compiling_thread_ignores_warnings():
    with warnings.catch_warnings(action="error"), held_by_another_thread(ignoring_warnings()) as leave:
        with pytest.raises(UserWarning):
            warnings.warn("heard", stacklevel=1)
        warnings.filterwarnings("ignore", "added meanwhile")
        expected = [entry for entry in warnings.filters if not isinstance(entry[1], threading.local)]
        with ignoring_warnings():
            leave()
            warnings.warn("ignored", stacklevel=1)
        assert warnings.filters == expected


@pytest.mark.parametrize(
    ("manager", "read", "write"),
    [
        (deep_recursion, sys.getrecursionlimit, sys.setrecursionlimit),
        (_seldom_collecting, lambda: gc.get_threshold()[0], gc.set_threshold),
    ],
)
def test_a_setting_lasts_until_the_last_thread_leaves(manager, read, write):
    usual = read()
    try:
        write(1500)
        with held_by_another_thread(manager()) as leave, manager():
            leave()
            assert read() > 1500
        assert read() == 1500
        with manager():
            write(1600)
        assert read() == 1600
    finally:
        write(usual)


def test_the_compiler_changes_no_setting_in_a_way_that_threads_could_interleave(monkeypatch):
    def clipped(x):
        return np.clip(x, np.float32(0.1), np.pi).sum()

    limits, before = [], (sys.getrecursionlimit(), gc.get_threshold(), np.geterr(), [*warnings.filters])
    with monkeypatch.context() as patch:
        patch.setattr(warnings, "catch_warnings", None)
        patch.setattr(sys, "setrecursionlimit", limits.append)
        assert interpreted(clipped, "f64[:]")(np.ones(2)) == 2
    assert not limits and (sys.getrecursionlimit(), gc.get_threshold(), np.geterr(), warnings.filters) == before
