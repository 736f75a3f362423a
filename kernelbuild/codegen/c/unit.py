"""One C translation unit: how IR types and constants are spelt in it, and the definitions that it has come to need."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files

from kernelbuild.core.ir import BOOL, F16, F32, F64, Const, DType, Symbol
from kernelbuild.core.ir.dtypes import integer
from kernelbuild.core.target import InstructionSet

FLAGS = (
    "-std=gnu11",
    "-ffp-contract=off",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-fno-math-errno",
    "-fvisibility=hidden",
    # Wide vectors are passed to inlined helpers only, so their calling convention never matters.
    "-Wno-psabi",
    "-Wno-unused-variable",
    "-Wno-unused-parameter",
    "-Wno-unused-label",
    "-Wno-tautological-compare",
)
"""What the meaning of the printed C depends on, and the warnings that are beside the point in generated code."""

SCALAR_CODE = InstructionSet("baseline", 0)
_PARAMETERS = "abcdefgh"


@cache
def abi_header() -> str:
    return files(__package__).joinpath("abi.h").read_text(encoding="utf-8")


@cache
def system_header(runtime: bool = False) -> str:
    """Exactly one unit of a library that holds kernels must be its `runtime`."""
    text = files(__package__).joinpath("system.h").read_text(encoding="utf-8")
    return f"#define KB_RUNTIME\n{text}" if runtime else text


def name_of(symbol: Symbol) -> str:
    """The prefix keeps IR names clear of C's keywords and macros, and of our own names."""
    return f"v_{symbol.name}"


def member(dtype: DType) -> str:
    """The member of `kb_slot` that holds a scalar."""
    return f"{dtype.kind}{dtype.bits}"


def scalar_type(dtype: DType) -> str:
    named = {BOOL: "_Bool", F16: "uint16_t", F32: "float", F64: "double"}
    whole = "uint" if dtype.kind == "u" else "int"
    return named.get(dtype.scalar) or f"{whole}{dtype.bits}_t"


def element_type(dtype: DType) -> str:
    """The type of an element in memory, where a bool may be any byte."""
    return "uint8_t" if dtype.kind == "b" else scalar_type(dtype)


def literal(node: Const) -> str:
    value, dtype = node.value, node.dtype
    if dtype is BOOL:
        return str(int(value))
    if dtype is F16:
        return f"((uint16_t){int(dtype.numpy.type(value).view('u2'))})"
    if dtype.is_float:
        suffix = "f" if dtype is F32 else ""
        if math.isfinite(value):
            digits = repr(abs(value)) if abs(value) < 1e15 and value == round(value) else abs(value).hex()
            text = digits + suffix
        else:
            text = f'__builtin_nan{suffix}("")' if math.isnan(value) else f"__builtin_inf{suffix}()"
        return f"(-{text})" if math.copysign(1, value) < 0 else text
    if value == -(1 << 63):
        return "INT64_MIN"
    unsigned = "u" if value >= 1 << 63 else ""
    return f"(({scalar_type(dtype)}){value}{unsigned})"


def string_literal(text: str | bytes) -> str:
    """A C string of any bytes. `?` is escaped for fear of trigraphs."""
    data = text.encode("utf-8", "backslashreplace") if isinstance(text, str) else text
    return '"' + "".join(chr(c) if 32 <= c < 127 and c not in b'"\\?' else f"\\{c:03o}" for c in data) + '"'


class Unit:
    """Collects type definitions and inline helpers, so that a unit holds only those that it uses.

    A vector narrower than 128 bits sits in the low lanes of a 128-bit one, whose other lanes mean nothing: compilers
    handle whole registers far better than parts. A mask is a vector of integers that are all ones or all zeros.
    """

    def __init__(self, instruction_set: InstructionSet = SCALAR_CODE, debug: bool = False) -> None:
        self.debug = debug
        self.register_bits = max(instruction_set.vector_bits, 128)
        self.features = frozenset(instruction_set.features)
        self.has_neon = instruction_set.name == "neon"
        self.definitions: dict[str, str] = {}

    def text(self, *parts: str) -> str:
        return "\n".join([abi_header(), *self.definitions.values(), "", *parts]) + "\n"

    def held(self, dtype: DType) -> DType:
        """The type of the lanes that stand for a vector: integers for a mask or for f16."""
        if dtype.lanes > 1 and dtype.kind == "b":
            return integer("i", min(max(self.register_bits // dtype.lanes, 8), 64), dtype.lanes)
        if dtype.scalar is F16:
            return integer("u", 16, dtype.lanes)
        return integer("i", 64, dtype.lanes) if dtype.name == "int" else dtype

    def width(self, dtype: DType) -> int:
        """The bits of the C vector that holds a vector."""
        return max(self.held(dtype).bits * dtype.lanes, 128)

    def padded(self, dtype: DType) -> DType:
        held = self.held(dtype)
        return held.vector(self.width(dtype) // held.bits)

    def view(self, dtype: DType, scalar: DType) -> DType:
        """The vector of other elements that fills the same register."""
        return scalar.vector(self.width(dtype) // scalar.bits)

    def type(self, dtype: DType) -> str:
        if dtype.lanes == 1:
            return scalar_type(dtype)
        padded = self.padded(dtype)
        size = self.width(dtype) // 8
        return self.define(
            f"kb_{padded}", f"typedef {scalar_type(padded)} kb_{padded} __attribute__((vector_size({size})));"
        )

    def define(self, name: str, text: str) -> str:
        self.definitions.setdefault(name, text)
        return name

    def helper(self, name: str, result: DType | None, parameters: Sequence[DType | str], *body: str) -> str:
        """Define an inline function whose parameters are called a, b, c and so on, and give its name."""
        name = f"kb_{name}"
        if name not in self.definitions:
            types = [item if isinstance(item, str) else self.type(item) for item in parameters]
            declared = ", ".join(f"{item} {letter}" for item, letter in zip(types, _PARAMETERS, strict=False))
            head = f"KB_INLINE {'void' if result is None else self.type(result)} {name}({declared}) {{"
            lines = [line if line.startswith("#") else f"    {line}" for line in body]
            self.definitions[name] = "\n".join([head, *lines, "}"])
        return name

    def vector(self, dtype: DType, lanes: Iterable[str]) -> str:
        return f"(({self.type(dtype)}){{{', '.join(lanes)}}})"

    def shuffle(self, source: DType, first: str, second: str, picks: Sequence[int], result: DType) -> str:
        """Lanes of two C vectors, counted with their padding. The result has the same type of element."""
        count, held = self.padded(result).lanes, self.padded(source).lanes
        picks = [*picks, *[-1] * (count - len(picks))]
        name = f"shuffle_{self.padded(source)}_{'_'.join(str(k) if k >= 0 else 'x' for k in picks)}"
        lanes = ("0" if k < 0 else f"{'ab'[k // held]}[{k % held}]" for k in picks)
        function = self.helper(
            name,
            result,
            (source, source),
            "#if defined(__clang__) || __GNUC__ >= 12",
            f"return __builtin_shufflevector(a, b, {', '.join(map(str, picks))});",
            "#else",
            f"return {self.vector(result, lanes)};",
            "#endif",
        )
        return f"{function}({first}, {second})"
