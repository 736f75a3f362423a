"""How each peer makes a callable of a workload. One that cannot raises an exception, then or at the first call."""

import ast
import hashlib
import importlib
import inspect
import os
import runpy
import subprocess
import sys
from functools import cache

import numpy as np
from suites import BUILD

PYTHRAN_FLAGS = ("-O3", "-march=native", "-DUSE_XSIMD", "-fopenmp", "--config", "compiler.blas=scipy-openblas")
PYTHRAN_SECONDS = 60


def _cached(module):
    for value in vars(module).values():
        if hasattr(value, "py_func"):
            value.enable_caching()
    return module


@cache
def _jitted(suite, **options):
    import numba

    module = suite.plain
    for name, function in inspect.getmembers(module, inspect.isfunction):
        setattr(module, name, numba.njit(**options)(function))
    return _cached(module)


@cache
def _expert(suite):
    return _cached(suite.expert)


def _limit_time():
    """The C++ compiler never finishes some of Pythran's output."""
    import resource

    resource.setrlimit(resource.RLIMIT_CPU, (PYTHRAN_SECONDS, PYTHRAN_SECONDS))


def _needed_for(name, source):
    """The top-level statements that a function depends on, which all come before it."""
    wanted, kept = {name}, []
    for statement in reversed(ast.parse(source).body):
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        if isinstance(statement, ast.FunctionDef):
            defined = {statement.name}
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            defined = {alias.asname or alias.name for alias in statement.names}
        else:
            defined = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        if defined & wanted:
            wanted |= {node.id for node in names}
            kept.insert(0, statement)
    return ast.Module(kept, [])


def _pythran(suite, name):
    """One function to a module, so that one refusal does not spoil the rest."""

    def spell(value):
        return f"{value.dtype}[{', '.join(':' * value.ndim)}]" if np.ndim(value) else type(value).__name__

    tree = _needed_for(name, suite.source.read_text())
    text = f"#pythran export {name}({', '.join(map(spell, suite.cases[name](False)))})\n{ast.unparse(tree)}\n"
    narrowed = ["-mno-avx512f"] if os.environ.get("KERNELBUILD_ISA") == "avx2" else []
    directory = BUILD / "".join(["pythran", *narrowed])
    source = directory / f"{name}_{hashlib.sha256(text.encode()).hexdigest()[:12]}.py"
    if not source.with_suffix(".tried").exists():
        directory.mkdir(parents=True, exist_ok=True)
        source.write_text(text)
        command = [sys.executable, "-m", "pythran.run", *PYTHRAN_FLAGS, *narrowed, source.name]
        done = subprocess.run(command, cwd=directory, capture_output=True, check=False, preexec_fn=_limit_time)
        source.with_suffix(".tried").write_bytes(done.stderr)
        source.unlink()
    sys.path.append(str(directory))
    importlib.invalidate_caches()
    import scipy_openblas64  # noqa: F401

    return getattr(importlib.import_module(source.stem), name)


class _Jax:
    """The same source on `jax.numpy`, compiled whole. Arguments are put on the device before any call is timed."""

    def __init__(self, suite, name):
        if name in suite.loops:
            raise NotImplementedError("tracing would unroll every loop")
        os.environ |= {"JAX_ENABLE_X64": "1", "JAX_PLATFORMS": "cpu", "JAX_COMPILATION_CACHE_DIR": str(BUILD / "jax")}
        import jax

        function = runpy.run_path(str(suite.source))[name]
        function.__globals__["np"] = jax.numpy
        static = [at for at, value in enumerate(suite.cases[name](False)) if isinstance(value, int)]
        self.jax, self.compiled = jax, jax.jit(function, static_argnums=static)

    def place(self, value):
        return self.jax.numpy.asarray(value) if isinstance(value, np.ndarray) else value

    def __call__(self, *arguments):
        return self.jax.block_until_ready(self.compiled(*arguments))


PEERS = {
    "numpy": lambda suite, name: getattr(suite.plain, name),
    "numba": lambda suite, name: getattr(_jitted(suite), name),
    "numba-parallel": lambda suite, name: getattr(_jitted(suite, parallel=True), name),
    "expert": lambda suite, name: getattr(_expert(suite), name),
    "pythran": _pythran,
    "jax": _Jax,
}

MAY_REFUSE = ("numba", "numba-parallel", "pythran", "jax")
