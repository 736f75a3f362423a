"""Checks one cell of the sweep, and measures its speed or its memory beside NumPy's."""

import multiprocessing
import time
from pathlib import Path

import numpy as np
from growth import status
from sweeping.inputs import WRITTEN
from timing import times_as_fast, wait_until_idle

from kernelbuild.testing import assert_close, assert_same

GLANCE_SECONDS, SLOW_CALL_SECONDS = 0.001, 0.02
SURE = 1.0
"""A first glance that gives at least this is believed."""
COMPARED = 2000
"""How many elements of a large result are compared."""
LONG_SUMS = {"float16": 1e-2, "float32": 2e-3}
"""NumPy adds some columns and running totals one by one, so its own error grows with their length."""
PROCESS_BYTES = 30 << 20
"""What Python and NumPy take before any call."""


def _sampled(value):
    if isinstance(value, tuple | list):
        return [_sampled(item) for item in value[:COMPARED]]
    if isinstance(value, np.ndarray) and value.size > COMPARED:
        return value.shape, value.flat[np.linspace(0, value.size - 1, COMPARED).astype(int)]
    return value


def check(function, plain, native, arguments, thoroughly):
    """A thorough check compares every element, and also orders, effects and views. It is too slow for large arrays."""
    case = function.case
    if thoroughly and not case.defined:
        return assert_same(plain, native, *arguments)

    def outcome(one):
        own = [np.copy(x) if name in WRITTEN else x for name, x in zip(case.parameters, arguments, strict=True)]
        result = one(*own)
        return _sampled([case.defined(result, *own) if case.defined else result, *own])

    assert_close(outcome(native), outcome(plain), LONG_SUMS.get(function.dtype, 1e-9))


def _glance(function, arguments):
    """The best of a few calls. Threads that took part are given time to stop spinning."""
    others, times = time.process_time() - time.thread_time(), []
    end = time.perf_counter() + GLANCE_SECONDS
    while time.perf_counter() < end or (len(times) < 2 and sum(times) < SLOW_CALL_SECONDS):
        started = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - started)
    if time.process_time() - time.thread_time() - others > GLANCE_SECONDS / 10:
        wait_until_idle()
    return min(times)


def speed(plain, native, arguments):
    """How many times as fast as NumPy we are."""
    figure = _glance(plain, arguments) / _glance(native, arguments)
    return figure if figure >= SURE else times_as_fast(plain, native, arguments)


def _growth(function, arguments):
    """By how many bytes a call raises the peak. A child makes it, so that no allocator has memory to spare."""
    context = multiprocessing.get_context("fork")
    found = context.Value("q", -1)

    def measure():
        Path("/proc/self/clear_refs").write_text("5")
        before = status("VmRSS")
        function(*arguments)
        found.value = status("VmHWM") - before

    child = context.Process(target=measure)
    child.start()
    child.join()
    if child.exitcode:
        raise AssertionError(f"the call ended its process with status {child.exitcode}")
    return found.value


def thrift(plain, native, arguments):
    """NumPy's peak memory over ours, with the arguments and the result."""
    held = sum(getattr(value, "nbytes", 0) for value in arguments) + PROCESS_BYTES
    return (held + _growth(plain, arguments)) / (held + _growth(native, arguments))
