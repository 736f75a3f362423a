"""Each implementation of the workloads, in a process of its own, so that thread pools do not compete."""

import importlib
import inspect
import multiprocessing
import os
import runpy
import sys
import time
import timeit
import traceback
import warnings
from pathlib import Path

import numpy as np

WORKLOADS = Path(__file__).parent / "workloads"
CORPUS = Path(__file__).parents[1] / "kernelbuild" / "testing" / "corpus"
NUMBA_CACHE = Path(__file__).parents[1] / "build" / "numba"
SAMPLES = 50_000
SECONDS_PER_ROUND = 0.08


def add_into(a, b, out):
    for i in range(len(out)):
        out[i] = a[i] + b[i]


def _cached(module):
    for value in vars(module).values():
        if hasattr(value, "py_func"):
            value.enable_caching()
    return module


def _jitted(**options):
    import numba

    module = importlib.import_module("workloads")
    for name, function in inspect.getmembers(module, inspect.isfunction):
        setattr(module, name, numba.njit(**options)(function))
    return _cached(module)


PEERS = {
    "kernelbuild": lambda: importlib.import_module("native_kernels"),
    "numpy": lambda: importlib.import_module("workloads"),
    "numba": _jitted,
    "numba-parallel": lambda: _jitted(parallel=True),
    "expert": lambda: _cached(importlib.import_module("expert_numba")),
}


def summarise(result, arguments):
    """What a call returned and left in its arguments: for each array its shape, samples, and the sum of all of it."""
    summary = []
    for value in (*(result if isinstance(result, tuple) else [result]), *arguments):
        if value is not None:
            flat = np.ravel(value)
            picks = np.random.default_rng(0).integers(flat.size, size=SAMPLES) if flat.size > SAMPLES else ...
            summary.append((np.shape(value), flat[picks].copy(), np.abs(flat).sum(dtype=np.float64)))
    return summary


def agree(summary, reference):
    if len(summary) != len(reference):
        return False
    for (shape, samples, total), (wanted_shape, wanted, wanted_total) in zip(summary, reference, strict=True):
        tolerance = 1e-4 if wanted.dtype == np.float32 else 1e-8
        if shape != wanted_shape:
            return False
        if wanted.dtype.kind == "f":
            # Numba widens f32 where NumPy does not, so the dtype is not compared.
            close = np.allclose(samples, wanted, tolerance, tolerance * np.abs(wanted).mean())
        else:
            # Contraction moves a few of the Mandelbrot set's boundary points.
            close, tolerance = np.mean(samples != wanted) < 1e-3, 1e-4
        if not (close and np.isclose(total, wanted_total, tolerance)):
            return False
    return True


class Worker:
    """The peer's own side. Its methods are the requests."""

    def __init__(self, label, directory):
        os.environ["NUMBA_CACHE_DIR"] = str(NUMBA_CACHE / label)
        sys.path[:0] = [directory, str(WORKLOADS), str(CORPUS)]
        warnings.simplefilter("ignore")
        # Any other label is a further target of the same build.
        self.label = label
        self.module = PEERS[label]() if label in PEERS else importlib.import_module(f"native_kernels.{label}")
        self.plain = runpy.run_path(str(CORPUS / "workloads.py"))
        self.cases = importlib.import_module("workload_cases").CASES
        self.tiny = None

    def prepare(self, name, large):
        """Compile, check the small case, and summarise the case to be timed; or say why that cannot be."""
        self.function, self.arguments = getattr(self.module, name), None
        try:
            small = self._summary(self.function, name, False)
        except Exception:
            if not self.label.startswith("numba"):
                raise
            return "refused"
        if not agree(small, self._summary(self.plain[name], name, False)):
            return "WRONG"
        return self._summary(self.function, name, large)

    def _summary(self, function, name, large):
        self.arguments = self.cases[name](large)
        return summarise(function(*self.arguments), self.arguments)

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


def _wait_until_idle():
    """Thread pools spin for a while after their work, which would slow the next peer."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.001:
            return


def _serve(label, directory, connection):
    worker = Worker(label, directory)
    while True:
        request, *arguments = connection.recv()
        try:
            answer = getattr(worker, request)(*arguments)
        except Exception:
            if request != "prepare":
                raise
            traceback.print_exc()
            answer = "FAILED"
        _wait_until_idle()
        connection.send(answer)


class Peer:
    def __init__(self, label, directory):
        context = multiprocessing.get_context("spawn")
        self.label = label
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(label, directory, theirs), daemon=True)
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
