"""Evaluates module-level constants with real Python and NumPy, calling nothing but pure functions."""

from __future__ import annotations

import ast
import builtins
import copy
import functools
import importlib
from collections.abc import Container, Iterable, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import limits
from kernelbuild.core.frontend.numba import decorators
from kernelbuild.core.frontend.source.sources import Namespace, SourceFile, SourceFunction
from kernelbuild.core.frontend.values import Foreign
from kernelbuild.core.process import ignoring_warnings

_BUILTINS = """abs all any bin bool bytes chr complex dict divmod enumerate filter float frozenset int isinstance len
    list map max min ord pow range reversed round set slice sorted str sum tuple zip"""
_NUMPY = """all allclose any append arange argmax argmin argsort around array asarray ascontiguousarray bartlett
    bincount blackman block broadcast_to clip column_stack concatenate convolve copy count_nonzero cross cumprod cumsum
    diag diff dot dstack dtype einsum empty empty_like expand_dims eye fill_diagonal finfo flatnonzero flip fliplr
    flipud frombuffer fromfunction fromiter full full_like geomspace hamming hanning hstack identity iinfo imag indices
    inner interp isclose kaiser kron linspace logspace max mean meshgrid min moveaxis nonzero ones ones_like outer pad
    poly polyder polyfit polyint polyval prod ravel real repeat reshape result_type roll roots rot90 round searchsorted
    sinc sort squeeze stack std sum swapaxes take tensordot tile trace transpose tri tril tril_indices triu triu_indices
    unique vander var vstack where zeros zeros_like"""
_PURE = {id(getattr(builtins, name)) for name in _BUILTINS.split()} | {id(getattr(np, name)) for name in _NUMPY.split()}
_PURE_MODULES = ("math", "cmath", "itertools", "numpy.linalg", "numpy.fft", "numpy.polynomial")
_PURE_NAMES = ("namedtuple", "NamedTuple", "reduce")
_DATA = (np.ndarray, np.generic, np.ufunc, int, float, complex, str, bytes, tuple, list, dict, set, frozenset)
_IMPURE_METHODS = ("tofile", "dump", "ctypes", "format", "format_map")


def member(owner: Any, name: str) -> Any:
    """An attribute of a module of any kind. Raises KeyError if it has none."""
    if isinstance(owner, Foreign):
        return decorators.stand_in(f"{owner.name}.{name}") or Foreign(f"{owner.name}.{name}")
    if isinstance(owner, Namespace):
        return owner.lookup(name)
    try:
        with ignoring_warnings():
            return getattr(owner, name) if hasattr(owner, name) else importlib.import_module(f"{owner.__name__}.{name}")
    except ImportError:
        raise KeyError(name) from None


def exported(module: Any, name: str) -> Container[str]:
    """The names that `import *` takes from a module, as far as this name is concerned."""
    try:
        listed: Container[str] = member(module, "__all__")
    except KeyError:
        return (name,)
    return listed


def evaluate(namespace: Namespace, file: SourceFile, source: ast.expr) -> Any:
    return assigned(namespace, file, ast.Name("value", ast.Store()), source, "value")


def assigned(
    namespace: Namespace, file: SourceFile, targets: Sequence[ast.expr] | ast.expr, source: ast.expr, name: str
) -> Any:
    """The value that an assignment gives to one of its names."""
    statement = ast.Assign([targets] if isinstance(targets, ast.expr) else list(targets), source)
    results: dict[str, Any] = {}
    try:
        with np.errstate(all="ignore"), ignoring_warnings():
            scope = _Evaluation().scope(namespace, statement)
            exec(_guarded(ast.copy_location(statement, source)), scope, results)
    except BuildError as error:
        error.at = error.at or file.position(source)
        raise
    except Exception as error:
        raise BuildError(f"this constant raises {type(error).__name__}: {error}", file.position(source)) from None
    return _unwrap(results[name])


def _unwrap(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_unwrap, value))
    if type(value) is dict:
        return {key: _unwrap(item) for key, item in value.items()}
    return value.source if isinstance(value, _Helper) else value


class _Guard(ast.NodeTransformer):
    """Routes every global, call, attribute and loop trip through an `_Evaluation`."""

    def wrap(self, method: str, *args: ast.expr) -> ast.Call:
        return ast.Call(ast.Attribute(ast.Name("__guard__", ast.Load()), method, ast.Load()), list(args), [])

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = self.wrap("callee", node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        return self.wrap("attribute", node.value, ast.Constant(node.attr)) if isinstance(node.ctx, ast.Load) else node

    def visit_While(self, node: ast.While) -> ast.AST:
        self.generic_visit(node)
        node.test = self.wrap("step", node.test)
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = self.wrap("trips", node.iter)
        return node

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        return self.visit_For(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list, node.returns = [], None
        return self.generic_visit(node)

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Import | ast.ImportFrom | ast.Global | ast.With | ast.Try | ast.ClassDef):
            raise BuildError(f"a constant cannot be made by code that uses `{ast.unparse(node).split()[0]}`")
        return super().visit(node)


def _guarded(statement: ast.stmt) -> Any:
    module = ast.Module([_Guard().visit(copy.deepcopy(statement))], [])
    for node in ast.walk(module):
        node.__dict__.update(lineno=1, end_lineno=1, col_offset=0, end_col_offset=0)
    return compile(module, "<constant>", "exec", dont_inherit=True)


class _Helper:
    """One of the project's functions, as a constant's expression sees it."""

    def __init__(self, source: SourceFunction, evaluation: _Evaluation) -> None:
        self.source, self.evaluation = source, evaluation
        self.function: Any = None

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if self.function is None:
            node, made = self.source.node, dict[str, Any]()
            statement = node if isinstance(node, ast.FunctionDef) else ast.Assign([ast.Name("f", ast.Store())], node)
            exec(_guarded(statement), self.evaluation.scope(self.source.namespace, statement), made)
            (self.function,) = made.values()
        return self.function(*args, **keywords)


class _Globals(dict[str, Any]):
    """Stands in for the built-ins, so that a global is resolved only if it is really read."""

    def __init__(self, namespace: Namespace, evaluation: _Evaluation) -> None:
        self.namespace, self.evaluation = namespace, evaluation

    def __missing__(self, name: str) -> Any:
        try:
            return self.evaluation.admit(self.namespace.lookup(name))
        except KeyError:
            return self.evaluation.admit(vars(builtins)[name])


class _Evaluation:
    def __init__(self) -> None:
        self.steps = 0
        self.helpers: dict[SourceFunction, _Helper] = {}

    def scope(self, namespace: Namespace, statement: ast.stmt) -> dict[str, Any]:
        # NumPy's C code imports through the built-ins of whichever frame calls it.
        names = _Globals(namespace, self)
        names["__import__"] = __import__
        if any(isinstance(node, ast.Name) and node.id.startswith("__") for node in ast.walk(statement)):
            raise BuildError("a constant cannot depend on how its module is imported")
        return {"__builtins__": names, "__guard__": self}

    def admit(self, value: Any) -> Any:
        if isinstance(value, SourceFunction):
            return self.helpers.setdefault(value, _Helper(value, self))
        return value

    def step(self, value: Any) -> Any:
        self.steps += 1
        if self.steps > limits.CONSTANT_STEPS:
            raise BuildError(f"this constant takes more than {limits.CONSTANT_STEPS} steps to evaluate")
        return value

    def trips(self, items: Iterable[Any]) -> Iterator[Any]:
        return map(self.step, items)

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Foreign | Namespace | ModuleType):
            try:
                return self.admit(member(owner, name))
            except KeyError:
                raise AttributeError(f"the module has no attribute {name!r}") from None
        if name.startswith("_") or name in _IMPURE_METHODS:
            raise BuildError(f"a constant cannot use .{name}")
        return getattr(owner, name)

    def callee(self, function: Any) -> Any:
        if not _is_pure(self.step(function)):
            name = function.name if isinstance(function, Foreign) else getattr(function, "__name__", "this")
            advice = "write its values out, or pass it to the kernel as an argument"
            raise BuildError(f"a constant cannot call {name}, which is not known to be pure", help=advice)

        def call(*args: Any, **keywords: Any) -> Any:
            # A pure function such as `map` calls what it is given.
            for given in (*args, *keywords.values()):
                if callable(given):
                    self.callee(given)
            return function(*args, **keywords)

        return call


def _is_pure(function: Any) -> bool:
    if isinstance(function, type) and issubclass(function, np.generic | tuple | BaseException):
        return True
    if isinstance(function, FunctionType) and function.__code__.co_filename == "<constant>":
        return True
    module = getattr(function, "__module__", None) or ""
    return (
        id(function) in _PURE
        or function is functools.partial
        or decorators.is_stand_in(function)
        or isinstance(function, np.ufunc | _Helper)
        or isinstance(getattr(function, "__self__", None), _DATA)
        or module.startswith(_PURE_MODULES)
        or (module in ("collections", "typing", "_functools") and getattr(function, "__name__", "") in _PURE_NAMES)
    )
