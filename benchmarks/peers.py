"""Each implementation of the workloads, in a process of its own, so that thread pools do not compete."""

import importlib
import math
import multiprocessing
import os
import runpy
import sys
import time
import timeit
import traceback
import warnings

import numpy as np
from implementations import MAY_REFUSE, PEERS
from roofline import demands, limits
from suites import BUILD
from timing import wait_until_idle

SAMPLES = 50_000
SECONDS_PER_ROUND = 0.08


def add_into(a, b, out):
    for i in range(len(out)):
        out[i] = a[i] + b[i]


def summarise(result, arguments):
    """What a call returned and left in its arguments: for each array its shape, samples, and sum of finite values."""
    summary = []
    for value in (*(result if isinstance(result, tuple) else [result]), *arguments):
        if value is not None:
            flat = np.ravel(value)
            picks = np.random.default_rng(0).integers(flat.size, size=SAMPLES) if flat.size > SAMPLES else ...
            total = np.abs(flat).sum(dtype=np.float64, where=np.isfinite(flat))
            summary.append((np.shape(value), flat[picks].copy(), total))
    return summary


def agree(summary, reference):
    if len(summary) != len(reference):
        return False
    for (shape, samples, total), (wanted_shape, wanted, wanted_total) in zip(summary, reference, strict=True):
        tolerance = 1e-4 if wanted.dtype in (np.float32, np.complex64) else 1e-8
        if shape != wanted_shape:
            return False
        if wanted.dtype.kind in "fc":
            # Numba widens f32 where NumPy does not, so the dtype is not compared.
            scale = wanted_total / math.prod(shape)
            close = np.allclose(samples, wanted, tolerance, tolerance * scale, equal_nan=True)
        else:
            # Contraction moves a few of the Mandelbrot set's boundary points.
            close, tolerance = np.mean(samples != wanted) < 1e-3, 1e-4
        if not (close and np.isclose(total, wanted_total, tolerance)):
            return False
    return True


class Worker:
    """The peer's own side. Its methods are the requests."""

    def __init__(self, label, suite, directory):
        os.environ["NUMBA_CACHE_DIR"] = str(BUILD / "numba" / label)
        sys.path.insert(0, directory)
        warnings.simplefilter("ignore")
        self.label, self.suite, self.tiny = label, suite, None
        self.plain = runpy.run_path(str(suite.source))

    def _make(self, name):
        if self.label in PEERS:
            return PEERS[self.label](self.suite, name)
        # Any other label is a target of our own build.
        target = "" if self.label == "kernelbuild" else f".{self.label}"
        return getattr(importlib.import_module(self.suite.module["name"] + target), name)

    def prepare(self, name, large):
        """Compile, check the small case, and summarise the case to be timed; or say why that cannot be."""
        try:
            self.function = self._make(name)
            small = self._summary(self.function, name, False)
        except Exception:
            if self.label not in MAY_REFUSE:
                raise
            return "refused"
        if not agree(small, self._summary(self.plain[name], name, False)):
            return "WRONG"
        return self._summary(self.function, name, large)

    def _summary(self, function, name, large):
        self.arguments = tuple(map(getattr(function, "place", lambda value: value), self.suite.cases[name](large)))
        return summarise(function(*self.arguments), self.arguments)

    def roofline(self, name):
        return demands(name, self.arguments, self.function(*self.arguments)), limits()

    def time(self):
        times = []
        while sum(times) < SECONDS_PER_ROUND and len(times) < 1000:
            started = time.perf_counter()
            self.function(*self.arguments)
            times.append(time.perf_counter() - started)
        return min(times)

    def call_overhead(self):
        if self.tiny is None:
            if self.label == "kernelbuild":
                self.tiny = importlib.import_module("kernelbuild").compile(add_into, "f64[:], f64[:], f64[:]")
            else:
                self.tiny = np.add if self.label == "numpy" else importlib.import_module("numba").njit(add_into)
        names = {"function": self.tiny, "a": np.ones(4), "b": np.ones(4), "out": np.zeros(4)}
        best = min(timeit.repeat("function(a, b, out)", number=20_000, repeat=3, globals=names))
        assert (names["out"] == 2).all()
        return best / 20_000


def _serve(label, suite, directory, connection):
    worker = Worker(label, suite, directory)
    while True:
        request, *arguments = connection.recv()
        try:
            answer = getattr(worker, request)(*arguments)
        except Exception:
            if request != "prepare":
                raise
            traceback.print_exc()
            answer = "FAILED"
        wait_until_idle()
        connection.send(answer)


class Peer:
    def __init__(self, label, suite, directory):
        context = multiprocessing.get_context("spawn")
        self.label = label
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(label, suite, directory, theirs), daemon=True)
        self._process.start()
        theirs.close()

    def send(self, *request):
        self._connection.send(request)

    def receive(self):
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            sys.exit(f"the process of {self.label} ended with status {self._process.exitcode}")

    def ask(self, *request):
        self.send(*request)
        return self.receive()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.terminate()
        self._process.join()
