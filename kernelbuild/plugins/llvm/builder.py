"""LLVM IR as text: types, constants, and the instructions and blocks of one function."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from kernelbuild.sdk import InstructionSet, ir

_NODES = {
    "likely": '!{!"branch_weights", i32 2000, i32 1}',
    "mostly": '!{!"branch_weights", i32 99, i32 1}',
    "unlikely": '!{!"branch_weights", i32 1, i32 2000}',
    "nothing": "!{}",
    "one": "!{i32 1}",
    "rolled": '!{!"llvm.loop.unroll.runtime.disable"}',
}


class Value(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def type_of(dtype: ir.DType) -> str:
    """A bool is one bit, and an f16 is held as its bits."""
    if dtype.is_float and dtype.scalar is not ir.F16:
        scalar = "float" if dtype.bits == 32 else "double"
    else:
        scalar = "i1" if dtype.kind == "b" else f"i{dtype.bits}"
    return vector_of(scalar, dtype.lanes)


def stored_type(dtype: ir.DType) -> str:
    """In memory a bool is a byte."""
    return vector_of("i8", dtype.lanes) if dtype.kind == "b" else type_of(dtype)


def vector_of(scalar: str, lanes: int) -> str:
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def suffix_of(type_text: str) -> str:
    """How the name of an intrinsic spells a type."""
    lanes, _, scalar = type_text.strip("<>").rpartition(" x ")
    name = {"float": "f32", "double": "f64", "ptr": "p0"}.get(scalar, scalar)
    return f"v{lanes}{name}" if lanes else name


def literal(node: ir.Const) -> Value:
    dtype, value = node.dtype, node.value
    if dtype is ir.F16:
        value = dtype.numpy.type(value).view("u2")
    elif dtype.is_float:
        return Value(type_of(dtype), "0x" + struct.pack(">d", value).hex().upper())
    return Value(type_of(dtype), str(int(value)))


def i32(value: int) -> Value:
    return Value("i32", str(value))


def i64(value: int) -> Value:
    return Value("i64", str(value))


def zero(type_text: str) -> Value:
    return Value(type_text, "zeroinitializer")


class Module:
    """What the functions of one unit share: declarations, strings and metadata."""

    def __init__(self, instruction_set: InstructionSet) -> None:
        self.features = frozenset(instruction_set.features)
        self.vector_bits = instruction_set.vector_bits
        self.x86 = "sse2" in self.features
        self.neon = instruction_set.name == "neon"
        self.declarations: dict[str, str] = {}
        self._strings: dict[str, str] = {}
        self._metadata: dict[str, int] = {}

    def string(self, text: str) -> Value:
        if text not in self._strings:
            name, data = f"@.text{len(self._strings)}", text.encode() + b"\0"
            spelt = "".join(chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in data)
            self.declarations[name] = f'{name} = private unnamed_addr constant [{len(data)} x i8] c"{spelt}"'
            self._strings[text] = name
        return Value("ptr", self._strings[text])

    def node(self, name: str) -> str:
        return self._numbered(_NODES[name])

    def loop(self) -> str:
        """Keeps a loop from being unrolled, unless wholly: the scheduler has chosen how much an iteration does."""
        rolled = self.node("rolled")
        return self._numbered(f"distinct !{{!{len(self._metadata)}, {rolled}}}")

    def _numbered(self, text: str) -> str:
        return f"!{self._metadata.setdefault(text, len(self._metadata))}"

    def lines(self) -> list[str]:
        return [*self.declarations.values(), *(f"!{number} = {text}" for text, number in self._metadata.items())]


class Builder:
    """Appends instructions to one function. Variables live in stack slots, which LLVM turns into registers."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._serial = 0

    def body(self) -> list[str]:
        return ["entry:", *self._entry, *self._lines]

    def fresh(self, stem: str) -> str:
        self._serial += 1
        return f"{stem}.{self._serial}"

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def emit(self, type_text: str, instruction: str) -> Value:
        value = Value(type_text, f"%{self.fresh('t')}")
        self.do(f"{value.name} = {instruction}")
        return value

    def slot(self, stem: str, type_text: str, alignment: int = 0, initial: Value | None = None) -> Value:
        pointer = Value("ptr", f"%{self.fresh(stem)}")
        self._entry.append(f"  {pointer.name} = alloca {type_text}{_aligned(alignment)}")
        if initial:
            self._entry.append(f"  store {initial}, {pointer}")
        return pointer

    def load(self, type_text: str, pointer: Value, alignment: int = 0) -> Value:
        return self.emit(type_text, f"load {type_text}, {pointer}{_aligned(alignment)}")

    def store(self, value: Value, pointer: Value, alignment: int = 0) -> None:
        self.do(f"store {value}, {pointer}{_aligned(alignment)}")

    def offset(self, element: str, pointer: Value, index: Value) -> Value:
        """Not `inbounds`: a view, or a lane that is masked off, may point outside its array."""
        return self.emit(index.type.replace("i64", "ptr"), f"getelementptr {element}, {pointer}, {index}")

    def binary(self, instruction: str, a: Value, b: Value) -> Value:
        return self.emit(a.type, f"{instruction} {a}, {b.name}")

    def compare(self, instruction: str, a: Value, b: Value, lanes: int = 1) -> Value:
        return self.emit(vector_of("i1", lanes), f"{instruction} {a}, {b.name}")

    def convert(self, instruction: str, value: Value, type_text: str) -> Value:
        return value if value.type == type_text else self.emit(type_text, f"{instruction} {value} to {type_text}")

    def call(self, result: str, name: str, *arguments: Value, attributes: str = "") -> Value:
        """Declares the function too."""
        types = ", ".join(argument.type for argument in arguments)
        self.module.declarations.setdefault(name, f"declare {result} @{name}({types}) {attributes}".rstrip())
        instruction = f"call {result} @{name}({', '.join(map(str, arguments))})"
        if result != "void":
            return self.emit(result.rpartition(" ")[2] if result.endswith(" ptr") else result, instruction)
        self.do(instruction)
        return Value("void", "")

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        """One whose result has the type of its first argument."""
        return self.call(arguments[0].type, f"llvm.{name}.{suffix_of(arguments[0].type)}", *arguments)

    def lane(self, vector: Value, index: int) -> Value:
        return self.emit(vector.type.strip("<>").partition(" x ")[2], f"extractelement {vector}, {i32(index)}")

    def vector(self, lanes: Sequence[Value]) -> Value:
        result = Value(vector_of(lanes[0].type, len(lanes)), "poison")
        for index, lane in enumerate(lanes):
            result = self.emit(result.type, f"insertelement {result}, {lane}, {i32(index)}")
        return result

    def splat(self, scalar: Value, lanes: int) -> Value:
        whole = vector_of(scalar.type, lanes)
        if lanes == 1 or not scalar.name.startswith("%"):
            return scalar if lanes == 1 else Value(whole, f"splat ({scalar})")
        first = self.emit(whole, f"insertelement {whole} poison, {scalar}, i32 0")
        return self.emit(whole, f"shufflevector {first}, {whole} poison, <{lanes} x i32> zeroinitializer")

    def shuffle(self, a: Value, b: Value, picks: Iterable[int]) -> Value:
        chosen = [str(i32(k)) for k in picks]
        result = vector_of(a.type.strip("<>").partition(" x ")[2], len(chosen))
        return self.emit(result, f"shufflevector {a}, {b}, <{len(chosen)} x i32> <{', '.join(chosen)}>")

    def label(self, name: str) -> None:
        self._lines.append(f"{name}:")

    def jump(self, label: str, then: str | None = None, metadata: str = "") -> None:
        """End the block, and start `then`, or one that nothing reaches."""
        self.do(f"br label %{label}{metadata}")
        self.label(then or self.fresh("unreached"))

    def branch(self, condition: Value, then: str, otherwise: str, odds: str | None = None) -> None:
        """End the block, and start `then`."""
        weights = f", !prof {self.module.node(odds)}" if odds else ""
        self.do(f"br {condition}, label %{then}, label %{otherwise}{weights}")
        self.label(then)

    @contextmanager
    def when(self, condition: Value, odds: str | None = None) -> Iterator[None]:
        after = self.fresh("after")
        self.branch(condition, self.fresh("then"), after, odds)
        yield
        self.jump(after, after)


def _aligned(alignment: int | None) -> str:
    return f", align {alignment}" if alignment else ""
