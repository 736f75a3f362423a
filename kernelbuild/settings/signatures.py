"""Signatures as users write them.

signature = [union {"," union} [","]]
union     = type {"|" type}
type      = name ["[" (axis {"," axis} [","] | "()") "]"] | string | "(" signature ")"
axis      = ":" | "::" | "::1" | extent
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from kernelbuild.core.errors import BuildError, Position
from kernelbuild.core.frontend import SourceFunction, from_callable, load_function
from kernelbuild.core.frontend.source.modules import load_module, lookup_dotted
from kernelbuild.core.frontend.source.sources import Namespace
from kernelbuild.core.signature import (
    ArgumentType,
    ArrayType,
    Axis,
    ConstantType,
    FunctionType,
    NumpyScalar,
    PythonScalar,
    Signature,
    StringType,
    TupleType,
    dtype_name,
)
from kernelbuild.core.suggestions import suggest

MAX_SIGNATURES = 256
"""For one kernel. Each is compiled for every instruction set, so more is far likelier a slip than a wish."""

_MAX_NESTING = 8
_MAX_RANK = 32
_TOKEN = re.compile(r"""[^\W\d]\w*(?:\.\w+)*|[0-9]+|'[^'\\]*'|"[^"\\]*"|\S""")

_SIZED = [np.dtype(code) for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")]
_OTHER_NAMES = {
    **{"bool_": "?", "byte": "i1", "short": "i2", "intc": "i4", "intp": "i8", "int_": "i8", "longlong": "i8"},
    **{"ubyte": "u1", "ushort": "u2", "uintc": "u4", "uintp": "u8", "uint": "u8", "ulonglong": "u8"},
    **{"half": "f2", "single": "f4", "double": "f8", "csingle": "c8", "cdouble": "c16"},
}
_DTYPES: dict[str, np.dtype[Any]] = {
    **{name: dtype for dtype in _SIZED for name in (dtype_name(dtype), dtype.name)},
    **{name: np.dtype(code) for name, code in _OTHER_NAMES.items()},
}
_NAMES: dict[str, ArgumentType] = {
    **{name: NumpyScalar(dtype) for name, dtype in _DTYPES.items()},
    **{kind: PythonScalar(kind) for kind in ("bool", "int", "float", "complex")},
    "str": StringType(),
    "none": ConstantType(None),
}
_ELEMENTS = {"bool": "?", "int": "i8", "float": "f8", "complex": "c16"}


Functions = Callable[[str], FunctionType | None]
"""Finds the function that a signature names."""


def file_function(path: Path, roots: Sequence[Path], name: str) -> FunctionType | None:
    return _function(load_module(path, roots), name, partial(load_function, path, name, roots))


def live_function(kernel: Callable[..., Any], name: str) -> FunctionType | None:
    namespace = from_callable(kernel).namespace
    return _function(namespace, name, partial(lookup_dotted, namespace, name))


def _function(namespace: Namespace, name: str, load: Callable[[], Any]) -> FunctionType | None:
    try:
        found = lookup_dotted(namespace, name)
    except KeyError:
        return None
    return FunctionType(name, found.name, found.namespace.name, load) if isinstance(found, SourceFunction) else None


def parse_signatures(
    text: str,
    types: Mapping[str, Sequence[str]] | None = None,
    at: Position | None = None,
    functions: Functions = lambda name: None,
) -> tuple[Signature, ...]:
    """Every signature that a text stands for, in order. `types` gives the values of its type variables.

    `at` is where the text stands in a file, if it does.
    """
    words = dict.fromkeys(_TOKEN.findall(text))
    variables = {name: _values(name, types[name], at, functions) for name in words if types and name in types}
    whole = _Parser(text, at, {}, functions)
    whole.limit(math.prod(map(len, variables.values())))
    found: dict[Signature, None] = {}
    for values in itertools.product(*variables.values()):
        found |= dict.fromkeys(_Parser(text, at, dict(zip(variables, values, strict=True)), functions).signatures())
        whole.limit(len(found))
    return tuple(found)


def _values(name: str, texts: Sequence[str], at: Position | None, functions: Functions) -> list[ArgumentType]:
    try:
        signatures = [signature for text in texts for signature in parse_signatures(text, functions=functions)]
    except BuildError as error:
        raise BuildError(f"in the type variable `{name}`: {error.message}", at or error.at, help=error.help) from None
    if not signatures or any(len(signature) != 1 for signature in signatures):
        example = f'write, for one, types = {{ {name} = ["f32", "f64"] }}'
        raise BuildError(f"the type variable `{name}` needs a list of single types", at, help=example)
    return [signature[0] for signature in signatures]


class _Parser:
    def __init__(
        self, text: str, at: Position | None, variables: Mapping[str, ArgumentType], functions: Functions
    ) -> None:
        self.text, self.at, self.variables, self.functions = text, at, variables, functions
        self.tokens = list(_TOKEN.finditer(text))
        self.index = 0

    @property
    def token(self) -> str:
        return self.tokens[self.index][0] if self.index < len(self.tokens) else ""

    def accept(self, token: str) -> bool:
        found = self.token == token
        if found:
            self.index += 1
        return found

    def fail(self, message: str, help: str | None = None, span: tuple[int, int] | None = None) -> NoReturn:
        start, end = span or (self.tokens[self.index].span() if self.token else (len(self.text),) * 2)
        if self.at is None:
            at = Position("<signature>", 1, start, end, re.sub(r"\s", " ", self.text))
        elif (offset := self.at.text.find(self.text, self.at.column)) >= 0:
            at = replace(self.at, column=offset + start, end_column=offset + end)
        else:
            at = self.at
        raise BuildError(message, at, help=help)

    def expected(self, what: str, help: str | None = None) -> NoReturn:
        found = f"`{self.token}`" if self.token else "the end"
        self.fail(f"expected {what} in the signature, but found {found}", help)

    def limit(self, count: int) -> None:
        if count > MAX_SIGNATURES:
            self.fail(
                f"this stands for more than {MAX_SIGNATURES} signatures",
                "alternatives multiply; a type variable ties arguments together, as in `T[:], T[:]`",
                (0, len(self.text)),
            )

    def signatures(self) -> list[Signature]:
        return self.items("", 0)

    def items(self, closer: str, depth: int) -> list[Signature]:
        unions = []
        while self.token != closer:
            unions.append(self.type(depth))
            while self.accept("|"):
                unions[-1] += self.type(depth)
            if not self.accept(",") and self.token != closer:
                if self.token == "-":
                    self.fail("a signature has no return type", "list the arguments alone: the result is inferred")
                self.expected("`,` or `)`" if closer else "`,`")
        self.limit(math.prod(map(len, unions)))
        return list(itertools.product(*unions))

    def type(self, depth: int) -> list[ArgumentType]:
        token = self.token
        if token == "(":
            if depth == _MAX_NESTING:
                self.fail(f"tuples nest more than {_MAX_NESTING} deep")
            self.index += 1
            rows = self.items(")", depth + 1)
            comma = self.tokens[self.index - 1][0] == ","
            self.index += 1
            return [row[0] if len(row) == 1 and not comma else TupleType(row) for row in rows]
        if len(token) > 1 and token[0] in "'\"":
            self.index += 1
            return [ConstantType(token[1:-1])]
        named = self.named()
        self.index += 1
        if self.token == "(":
            self.fail("a signature has no return type", "list the arguments alone, as in `f64[:], int`")
        if self.token != "[":
            return [named]
        if not isinstance(named, PythonScalar | NumpyScalar):
            self.fail(f"an array cannot hold `{named}`", "its elements are numbers, as in `f64[:]`")
        self.index += 1
        dtype = named.dtype if isinstance(named, NumpyScalar) else np.dtype(_ELEMENTS[named.kind])
        return [ArrayType(dtype, self.axes())]

    def named(self) -> ArgumentType:
        token = self.token
        if token in self.variables:
            return self.variables[token]
        if not token[:1].isidentifier():
            self.expected("a type", "types look like `f64[:, :]`, `int`, `None`, `'wrap'` and `(int, int)`")
        name, qualified = re.subn(r"^(np|numpy)\.", "", token.lower())
        if qualified and name == "bool":
            name = "bool_"
        if name in _NAMES:
            return _NAMES[name]
        try:
            if function := self.functions(token):
                return function
        except BuildError as error:
            if error.at:
                raise
            self.fail(error.message, error.help)
        if name in ("i8", "u8"):
            small, large = (np.dtype(f"{name[0]}{size}") for size in (1, 8))
            self.fail(
                f"`{token}` is ambiguous: 8 bits here, but 8 bytes in NumPy and Numba",
                f"write `{small.name}` for 8 bits, or `{dtype_name(large)}` for 8 bytes",
            )
        if in_bytes := [dtype for dtype in _SIZED if name == f"{dtype.kind}{dtype.itemsize}"]:
            self.fail(f"unknown type `{token}`", f"short forms count bits: write `{dtype_name(in_bytes[0])}`")
        if len(token) == 1:
            self.fail(
                f"unknown type `{token}`", f'a type variable needs values: types = {{ {token} = ["f32", "f64"] }}'
            )
        fallback = "types are `bool`, `int`, `float`, `complex`, `str`, `None`, and NumPy's, such as `f64` or `uint8`"
        fallback += "; a function must be defined or imported in the source file"
        self.fail(f"unknown type `{token}`", suggest(name, [*_NAMES, *self.variables], fallback))

    def axes(self) -> tuple[Axis, ...]:
        axes: list[Axis] = []
        if self.accept("("):
            if not self.accept(")"):
                self.expected("`)`", "an array of rank 0 is written `f64[()]`")
        else:
            axes.append(self.axis(axes))
            while self.accept(",") and self.token != "]":
                axes.append(self.axis(axes))
        if not self.accept("]"):
            self.expected("`,` or `]`")
        return tuple(axes)

    def axis(self, earlier: Sequence[Axis]) -> Axis:
        if len(earlier) == _MAX_RANK:
            self.fail(f"an array has at most {_MAX_RANK} axes")
        if self.token.isascii() and self.token.isdigit():
            if len(self.token) > 16:
                self.fail("no array is this long")
            extent = int(self.token)
            self.index += 1
            return Axis(extent)
        if not self.accept(":"):
            self.expected("an axis", "an axis is `:` (any), `::1` (contiguous) or a number (that extent)")
        if not self.accept(":") or self.token in (",", "]"):
            return Axis()
        if self.token != "1":
            self.expected("`1`", "`::1` is a contiguous axis, and `:` takes any stride")
        if any(axis.contiguous for axis in earlier):
            self.fail("only one axis can be contiguous", "a C-ordered matrix is `f64[:, ::1]`")
        self.index += 1
        return Axis(contiguous=True)
