"""Runs a kernel in Python, either as written or with the rounding errors that the contract allows."""

from __future__ import annotations

import ast
import cmath
import operator
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from kernelbuild.testing.fuzz.kernels import Kernel

_OPERATORS = {
    **{"Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv", "Mod": "mod"},
    **{"Pow": "pow", "MatMult": "matmul", "LShift": "lshift", "RShift": "rshift", "USub": "neg"},
}
_SUMS = frozenset({"sum", "mean", "cumsum", "dot", "matmul"})
_LIBRARY = frozenset({"sin", "cos", "tanh", "exp", "log", "pow", "prod"})
_EXTREMES = frozenset({"maximum", "minimum", "max", "min"})
"""Which of two zeros these return depends on NumPy's own instruction set."""
_REARRANGED = frozenset({"add", "sub", "mul"})
_COMPLEX = frozenset({"mul", "truediv", "abs"})
"""On complex numbers, NumPy's own results hang on whether it uses FMA."""
_LOOSE = {
    "strict": _SUMS | _LIBRARY | _EXTREMES,
    "default": _SUMS | _LIBRARY | _EXTREMES | _REARRANGED,
    "fast": _SUMS | _LIBRARY | _EXTREMES | _REARRANGED | {"truediv"},
}

_KINDS = {bool: "b", int: "i", float: "f", complex: "c"}
_LONGEST_INTEGER = 1024
_MOST_OPERATIONS = 5_000_000
_NOT_FINITE = "fast math meets NaN or infinity"


class Unspecified(BaseException):
    """Why Python gives no answer to hold the kernel to. This passes through the handlers of the kernel's errors."""


@dataclass(frozen=True)
class Outcome:
    result: Any
    arguments: tuple[Any, ...]
    error: Exception | None


def outcome_of(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Outcome:
    try:
        return Outcome(function(*arguments), arguments, None)
    except Exception as error:
        return Outcome(None, arguments, error)


class _Instrument(ast.NodeTransformer):
    """Sends arithmetic through `run`."""

    def __init__(self, persist: bool) -> None:
        self.persist = persist

    @staticmethod
    def _call(method: str, name: str, *args: ast.expr, keywords: list[ast.keyword] | None = None) -> ast.expr:
        function = ast.Attribute(ast.Name("run", ast.Load()), method, ast.Load())
        return ast.Call(function, [ast.Constant(name), *args], keywords or [])

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        name = _OPERATORS.get(type(node.op).__name__)
        return self._call("operate", name, node.left, node.right) if name else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return self._call("operate", "neg", node.operand) if isinstance(node.op, ast.USub) else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match node.func:
            case ast.Name("abs"):
                return self._call("operate", "abs", *node.args)
            case ast.Name("int"):
                return self._call("operate", "index", node)
            case ast.Attribute(owner, name) if name in _SUMS | _LIBRARY | _EXTREMES:
                receiver = [] if isinstance(owner, ast.Name) and owner.id == "np" else [owner]
                return self._call("call", name, *receiver, *node.args, keywords=node.keywords)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        name = _OPERATORS.get(type(node.op).__name__)
        old = self.visit(ast.parse(ast.unparse(node.target), mode="eval").body)
        self.generic_visit(node)
        return ast.Assign([node.target], self._call("update", name, old, node.value), lineno=0) if name else node

    def visit_While(self, node: ast.While) -> ast.stmt:
        self.generic_visit(node)
        node.body.insert(0, ast.Expr(self._call("operate", "index", ast.Constant(0))))
        return node

    def visit(self, node: ast.AST) -> Any:
        result = super().visit(node)
        if not self.persist or not isinstance(node, ast.stmt) or isinstance(node, ast.FunctionDef):
            return result
        guarded = ast.parse("try: pass\nexcept Exception as error: run.errors.append(error)").body[0]
        assert isinstance(guarded, ast.Try)
        guarded.body = [result]
        return guarded


@lru_cache(maxsize=8)
def _instrumented(source: str, persist: bool) -> CodeType:
    tree = _Instrument(persist).visit(ast.parse(source))
    return compile(ast.unparse(ast.fix_missing_locations(tree)), "<reference>", "exec")


def _kind(value: Any) -> str:
    kind: str = _KINDS.get(type(value)) or value.dtype.kind
    return kind


class Run:
    """One call of the function as it is written, which notes where the contract departs from Python."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.operations = 0
        self.long_integer = False
        """Whether a Python integer left 64 bits."""
        self.out_of_range = False
        """Whether a float overflowed where another order of rounding might not."""
        self.inexact = False
        """Whether it did anything that has more than one right result."""
        self.errors: list[Exception] = []
        self.loose = _LOOSE[kernel.math]
        self.moved = {"matmul", "dot", *({"multiply", "square", "add", "subtract"} if "mul" in self.loose else ())}
        """NumPy's names for the operations whose overflow may come elsewhere."""

    def __call__(self, arguments: tuple[Any, ...], persist: bool = False) -> Outcome:
        """With `persist`, a statement that raises adds to `errors` and the next one runs."""
        variables: dict[str, Any] = {"np": np, "run": self}
        exec(_instrumented(self.kernel.source, persist), variables)
        with warnings.catch_warnings(), np.errstate(all="log", call=self):
            warnings.simplefilter("ignore")
            return outcome_of(variables[self.kernel.name], arguments)

    def write(self, message: str) -> None:
        """NumPy's log of floating-point events."""
        if "invalid value encountered in cast" in message:
            raise Unspecified("a float is cast to an integer that cannot hold it")
        if self.kernel.math == "fast" and "underflow" not in message and "scalar" not in message:
            raise Unspecified(_NOT_FINITE)
        # A product that is contracted into a sum is never rounded, and so cannot overflow by itself.
        self.out_of_range |= "overflow" in message and "scalar" not in message and message.split()[-1] in self.moved

    def operate(self, name: str, *args: Any) -> Any:
        return self._evaluate(name, getattr(operator, name), args, {})

    def call(self, name: str, *args: Any, **keywords: Any) -> Any:
        return self._evaluate(name, getattr(np, name), args, keywords)

    def update(self, name: str, target: Any, value: Any) -> Any:
        if not isinstance(target, np.ndarray):
            return self.operate(name, target, value)
        result = getattr(operator, f"i{name}")(target, value)
        self._is_loose(name, (target, value), result)
        return result

    def _evaluate(self, name: str, function: Callable[..., Any], args: tuple[Any, ...], keywords: Any) -> Any:
        result = function(*args, **keywords)
        # In extended precision, fifty elements take about as long as the call.
        self.operations += 1 + (result.size // 50 if isinstance(result, np.ndarray) else 0)
        if self.operations > _MOST_OPERATIONS:
            raise Unspecified("Python takes too long")
        if type(result) is int:
            self.long_integer |= not -(2**63) <= result < 2**63
            if result.bit_length() > _LONGEST_INTEGER:
                raise Unspecified("a Python integer grows huge")
        elif self._is_loose(name, args, result):
            return self._round(name, function, args, keywords, result)
        return result

    def _is_loose(self, name: str, args: tuple[Any, ...], result: Any) -> bool:
        """Whether an operation has more than one right result. What that means for the whole call is noted."""
        kind = _kind(args[0] if name == "abs" else result)
        if kind not in "fc" or not (name in self.loose or (kind == "c" and name in _COMPLEX)):
            return False
        self.inexact = True
        if not (np.isfinite(result).all() if isinstance(result, np.ndarray) else cmath.isfinite(result)):
            if self.kernel.math == "fast" and not isinstance(result, np.ndarray):
                raise Unspecified(_NOT_FINITE)
            if name in _SUMS | _REARRANGED or kind == "c":
                self.out_of_range |= kind == "c" or all(np.isfinite(np.asarray(arg, complex)).all() for arg in args)
        return True

    def _round(self, name: str, function: Callable[..., Any], args: Any, keywords: Any, result: Any) -> Any:
        return result


class Unreused(Run):
    """A call in which each operand has a second reference, so that NumPy never writes a result into it."""

    def operate(self, name: str, *args: Any) -> Any:
        held = list(args)
        return super().operate(name, *held)


class Perturbed(Run):
    """A call in which each operation that may round otherwise is done in extended precision, and given an error."""

    def __init__(self, kernel: Kernel, seed: int) -> None:
        super().__init__(kernel)
        self.random = np.random.default_rng(seed)

    def update(self, name: str, target: Any, value: Any) -> Any:
        if not isinstance(target, np.ndarray) or target.dtype.kind not in "fc":
            return super().update(name, target, value)
        target[...] = self.operate(name, target, value)
        return target

    def _round(self, name: str, function: Callable[..., Any], args: Any, keywords: Any, result: Any) -> Any:
        dtype = np.result_type(result)
        operand = np.result_type(*args) if name == "abs" else dtype
        moved, size = result, 0
        with np.errstate(all="ignore"):
            if name not in _EXTREMES:
                wide = [np.asarray(arg, operand).astype(np.result_type(operand, np.longdouble)) for arg in args]
                moved = function(*wide, **keywords)
                # The error of a sum goes by the size of its terms, however much of them cancels.
                adds = name in _SUMS or name in ("add", "sub")
                size = (operator.add if name == "sub" else function)(*map(abs, wide), **keywords) if adds else moved
            reach = abs(size) * np.finfo(dtype).eps * (1 if name in _REARRANGED else 4)
            # Where a result underflows, its error stops shrinking with it.
            reach = np.where(reach != 0, np.maximum(reach, np.finfo(dtype).smallest_subnormal), 0)
            either_zero = name in _EXTREMES or name in _SUMS or name in ("add", "sub") or dtype.kind == "c"
            rounded = np.empty(np.shape(result), dtype)
            for part in ("real", "imag") if dtype.kind == "c" else ("real",):
                value, noise = getattr(np.asarray(moved), part), self.random.uniform(-1, 1, np.shape(result))
                value = np.where(np.isfinite(reach) & (reach != 0), value + noise * reach, value)
                setattr(rounded, part, np.where(either_zero & (value == 0), np.copysign(0.0, noise), value))
        return rounded if isinstance(result, np.ndarray) else type(result)(rounded)
