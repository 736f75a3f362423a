"""Which IR is legal, at each level."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from kernelbuild.core.errors import Position
from kernelbuild.core.ir import statements as s
from kernelbuild.core.ir import walk
from kernelbuild.core.ir.dtypes import BOOL, F64, I32, INT
from kernelbuild.core.ir.expressions import Buffer, Expr, Load, Op, Reduce, Symbol
from kernelbuild.core.ir.functions import ArrayInput, Function
from kernelbuild.core.ir.intrinsics import INTRINSICS
from kernelbuild.core.ir.ops import ABBREVIATIONS, ON_HOST, OPS, REDUCTIONS
from kernelbuild.core.ir.printer import format_ir

Level = Literal["array", "loops", "kernels", "linear"]
_HOST_ONLY = (s.Launch, s.Push, s.Print, s.Keep, s.Fetch, s.Drop)


class InvalidIR(Exception):
    """A fault in whatever made the IR, never in the user's source."""

    def __init__(self, message: str, at: Position | None = None) -> None:
        super().__init__(message)
        self.at = at


def verify(function: Function, level: Level) -> None:
    """Raise `InvalidIR`, naming the statement and the rule, unless the function is legal at this level."""
    host = _Unit(function, level, function.name, host=True)
    host.need(host.split or not function.kernels, "kernels are not allowed")
    host.ranks |= {item.buffer: len(item.shape) for item in function.inputs if isinstance(item, ArrayInput)}
    for item in function.inputs:
        if isinstance(item, ArrayInput):
            host.integers(*item.shape, *item.strides)
            host.need(len(item.shape) == len(item.strides), f"{item.buffer.name} needs a stride for each extent")
    host.block(function.body, host.define(walk.input_symbols(function)), ())
    for routine in function.routines:
        unit = _Unit(function, level, routine.name, host=routine.place != "kernel")
        unit.need(not any(isinstance(stmt, s.Push) for stmt in walk.statements(routine.body)), "a routine cannot push")
        unit.block(routine.body, unit.define([*routine.parameters, *routine.results]), ())
    for kernel in function.kernels:
        unit = _Unit(function, level, kernel.name)
        unit.ranks |= {layout.buffer: len(layout.shape) for layout in kernel.layouts}
        unit.block(kernel.body, unit.define([*kernel.parameters, kernel.begin, kernel.end]), ())


def _well_typed(node: Op) -> bool:
    if (rule := OPS.get(node.name)) is None:
        return False
    letters = rule.operands
    if node.name == "shuffle":
        letters += "I" * node.dtype.lanes
    elif node.name == "tangled":
        letters = letters.ljust(len(node.args), "M")
    if len(letters) != len(node.args):
        return False
    shared = next((arg.dtype for arg, letter in zip(node.args, letters, strict=True) if letter in "Tt"), None)
    if shared is not None and shared.kind not in rule.kinds:
        return False
    shared = shared or node.args[0].dtype
    lanes = shared.lanes
    index = INT if node.name in ("lane", "shuffle") else INT.vector(lanes)
    types = {"T": shared, "t": shared.scalar, "B": BOOL.vector(lanes), "I": index, "W": I32.vector(lanes)}
    for arg, letter in zip(node.args, letters, strict=True):
        if isinstance(arg, Buffer) != (letter == "M") or (letter != "M" and arg.dtype is not types[letter]):
            return False
    if node.name in ("splat", "ramp"):
        return node.dtype.scalar is shared
    if rule.result == "D":
        return node.dtype is shared.vector(2 * lanes)
    if rule.result == "?":
        return node.dtype.lanes == lanes and (node.name == "cast" or node.dtype.bits == shared.bits)
    return node.dtype is types[rule.result]


class _Unit:
    """One scope: the host program, a routine or a kernel."""

    def __init__(self, function: Function, level: Level, name: str, host: bool = False) -> None:
        self.function, self.level, self.name, self.host = function, level, name, host
        self.split, self.linear = level in ("kernels", "linear"), level == "linear"
        self.ranks = {table.buffer: len(table.shape) for table in function.tables}
        self.names: set[str] = set()
        self.seen: set[Expr] = set()
        self.clauses: set[Symbol] = set()
        self.current: s.Body = ()

    def need(self, holds: bool, fault: str) -> None:
        if not holds:
            message = f"{fault}, in {self.name} at level {self.level}:\n{format_ir(self.current)[:1000]}"
            raise InvalidIR(message, self.current[0].at if self.current else None)

    def define(self, symbols: Iterable[Symbol]) -> set[Symbol]:
        symbols = list(symbols)
        for symbol in symbols:
            self.need(symbol.name not in self.names, f"{symbol.name} is defined twice")
            self.names.add(symbol.name)
        return set(symbols)

    def integers(self, *values: Expr, stable: bool = False) -> None:
        self.need(all(value.dtype is INT for value in values), "a bound, extent, stride or offset is not an int")
        self.need(not stable or all(value.stable for value in values), "a bound or layout is not stable")

    def access(self, place: Load) -> None:
        rank = 1 if self.linear else self.ranks.get(place.buffer, len(place.indices))
        self.need(place.buffer.role != "cell", "a buffer cell is accessed without a view")
        self.need(len(place.indices) == rank, f"{place.buffer.name} takes {rank} indices")
        self.need(all(index.dtype.scalar is INT for index in place.indices), "an index is not an int")
        self.need(place.mask is None or place.mask.dtype.scalar is BOOL, "a mask is not a bool")

    def expression(self, node: Expr) -> None:
        self.seen.add(node)
        self.need(self.split or node.dtype.lanes == 1, "vectors are not allowed")
        if isinstance(node, Op):
            if "typed" not in node.memo:
                self.need(_well_typed(node), f"{node.name} is ill-typed")
                node.memo["typed"] = True
            if self.linear and (node.name in ABBREVIATIONS or (node.name in ON_HOST and not self.host)):
                self.need(False, f"{node.name} is not allowed")
        elif isinstance(node, Load):
            self.access(node)
        elif isinstance(node, Reduce):
            self.need(not self.linear, "reductions are not allowed")
            self.need(node.name in REDUCTIONS and len(node.axes) == len(node.extents), "a reduction is malformed")
            self.integers(*node.extents)

    def block(self, body: s.Body, outer: set[Symbol], labels: tuple[str, ...]) -> None:
        scope = set(outer)
        for stmt in body:
            self.current = (stmt,)
            own = self.define(walk.defined(stmt))
            visible = scope | own if isinstance(stmt, s.Map) else scope
            for operand in walk.operands(stmt):
                if missing := operand.free - visible:
                    self.need(False, f"{walk.in_order(missing)} not in scope")
            for node in walk.nodes(*walk.operands(stmt), enter=lambda node: node not in self.seen):
                self.expression(node)
            self.need(self.host or not isinstance(stmt, _HOST_ONLY), "only the host program may do this")
            self.statement(stmt, labels)
            for inner in walk.bodies(stmt):
                self.block(
                    inner, scope | own if own else scope, (*labels, stmt.label) if isinstance(stmt, s.Block) else labels
                )
            scope.update(walk.exported(stmt))

    def call(self, stmt: s.Call) -> None:
        def types(*items: Expr) -> list[object]:
            return [(item.dtype, isinstance(item, Buffer)) for item in items]

        owned = [result for result in stmt.results if isinstance(result, Buffer)]
        if isinstance(stmt, s.ExternCall):
            self.need(stmt.summary is not None, "an external call has no summary")
            on_host = stmt.is_foreign
        else:
            called = [routine for routine in self.function.routines if routine.name == stmt.routine]
            fits = [(types(*routine.parameters), types(*routine.results)) for routine in called]
            self.need(fits == [(types(*stmt.arguments), types(*stmt.results))], "no routine fits the call")
            on_host = called[0].place == "host"
        self.need(all(result.role == "cell" for result in owned), "a buffer result is not a cell")
        self.need(all(buffer.role != "cell" for buffer in stmt.buffers), "a buffer cell is passed without a view")
        self.need(self.host or not (owned or on_host), "only the host program may do this")
        self.need(len(stmt.windows) in (0, len(stmt.buffers)), "each buffer needs a window")
        for buffer, window in zip(stmt.buffers, stmt.windows, strict=False):
            self.access(Load(buffer, window))

    def statement(self, stmt: s.Stmt, labels: tuple[str, ...]) -> None:
        match stmt:
            case s.Let(var, value) | s.Assign(var, value):
                self.need(var.dtype is value.dtype, f"{var.name} is given a value of another type")
                self.need(isinstance(stmt, s.Let) or var.role == "cell", "only a cell can be assigned")
            case s.Store(buffer, indices, value, mask):
                self.access(place := Load(buffer, indices, mask))
                self.need(place.dtype is value.dtype, "the stored value has another type")
                self.need(stmt.streaming is None or stmt.streaming.dtype is BOOL, "`streaming` is not a scalar bool")
            case s.Prefetch(buffer, indices):
                self.access(Load(buffer, indices))
                self.integers(*indices)
            case s.Map(axes, extents, stores):
                self.need(self.level == "array", "whole-array assignments are not allowed")
                self.need(len(axes) == len(extents), "axes and extents differ in number")
                self.integers(*extents)
                for store in stores:
                    self.statement(store, labels)
            case s.Nonzero(marks, count, lists):
                self.need(self.level == "array", "lists of marked indices are not allowed")
                self.need(marks.dtype is BOOL and self.ranks.get(marks) == len(lists), "each axis needs a list")
                self.integers(count, stable=True)
            case s.For(var, start, stop):
                self.integers(var, start, stop, stable=True)
            case s.Exit(label):
                self.need(label in labels, f"no enclosing block is named {label}")
            case s.Try(clause):
                self.need(self.level == "array", "handlers are not allowed")
                self.need(clause not in walk.free_symbols(stmt.body), f"{clause.name} is used before it is defined")
                self.integers(clause, stable=True)
                self.clauses.add(clause)
            case s.Reraise(clause):
                self.need(clause in self.clauses, f"no handler defines {clause.name}")
            case s.If(condition) | s.Check(condition):
                self.need(condition.dtype is BOOL, "a condition is not a scalar bool")
            case s.Allocate(buffer, shape):
                self.integers(*shape)
                self.ranks[buffer] = len(shape)
            case s.View(buffer, _, offset, shape, strides):
                self.integers(offset)
                self.integers(*shape, *strides, stable=True)
                self.need(len(shape) == len(strides) and not (self.linear and shape), "the view's layout is illegal")
                self.ranks[buffer] = len(shape)
            case s.Pointer(buffer) | s.Point(buffer) | s.Fetch(buffer):
                self.need(buffer.role == "cell", "only a buffer cell can be aimed")
            case s.Keep(_, first, _, second) | s.Drop(_, first, second):
                self.integers(first, second)
            case s.Intrinsic(name, given):
                rule = INTRINSICS[name]
                self.need(self.host or not rule.host, "only the host program may do this")
                expected = [letter in "RW" for letter in rule.operands]
                self.need([isinstance(x, Buffer) for x in given] == expected, f"{name} takes other operands")
                self.integers(*(x for x, letter in zip(given, rule.operands, strict=True) if letter == "I"))
            case s.Call():
                self.call(stmt)
            case s.Launch(name, given, begin, end, work, shared):
                known = {k.name: [v.dtype for v in k.parameters] for k in self.function.kernels}
                self.need(known.get(name) == [v.dtype for v in given], "no kernel fits the launch")
                self.need(work.dtype is F64 and shared.dtype is BOOL, "work must be an f64, and shared a bool")
                self.integers(begin, end)
