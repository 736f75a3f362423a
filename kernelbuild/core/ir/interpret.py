"""The reference interpreter: runs a function of any level on NumPy arrays, and checks every access."""

from __future__ import annotations

import ast
import builtins
import ctypes
import itertools
import sys
from collections import namedtuple
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kernelbuild.core.ir import externs
from kernelbuild.core.ir import statements as s
from kernelbuild.core.ir.calculate import Calculator, Scope
from kernelbuild.core.ir.dtypes import type_code
from kernelbuild.core.ir.evaluate import convert
from kernelbuild.core.ir.exceptions import class_of, clause_for
from kernelbuild.core.ir.expressions import FALSE, TRUE, Buffer, Const, Expr, Var
from kernelbuild.core.ir.functions import ArrayInput, Function
from kernelbuild.core.ir.intrinsics import INTRINSICS
from kernelbuild.core.ir.storage import IllegalAccess, Place, c_strides
from kernelbuild.core.ir.verify import Level
from kernelbuild.core.recursion import deep_recursion

THREADS = 3
"""What a function that asks for the number of threads is told."""


def interpret(function: Function, arguments: Sequence[Any], level: Level = "array") -> Any:
    """Call a function, and give its result or raise its exception.

    `arguments` are arrays, numbers, strings and tuples of them, without those that the signature makes constants.
    """
    machine = _Machine(function, level == "linear", sys.getrecursionlimit())
    try:
        with deep_recursion():
            machine.run(function.body, machine.bind(arguments))
        return machine.results[-1] if machine.results else None
    except _Failure as failure:
        exception = failure.exception
    raise exception


def _flatten(arguments: Sequence[Any]) -> Iterator[Any]:
    for argument in arguments:
        yield from _flatten(argument) if isinstance(argument, tuple) else (argument,)


def _inputs(function: Function, arguments: Sequence[Any]) -> list[Any]:
    """What the binding would make of the arguments."""
    given: list[Any] = []
    for argument in _flatten(arguments):
        is_complex = isinstance(argument, complex | np.complexfloating)
        given += (argument.real, argument.imag) if is_complex else (argument,)
        match function.inputs[len(given) - 1 : len(given) + 1]:
            case Var() as number, Var(role="type"):
                given.append(type_code(argument, "c" if is_complex else number.dtype.kind))
    return given


class _Failure(Exception):
    """A check has failed. Only these are caught, and not what the interpreter itself may raise."""

    def __init__(self, check: s.Check, exception: BaseException) -> None:
        self.check, self.exception = check, exception


def _failure_of(clause: Var) -> Var:
    """Where a scope keeps what a `Try` caught."""
    return Var(f"<{clause.name}>")


class _Machine:
    def __init__(self, function: Function, flat: bool, depth: int) -> None:
        self.function, self.depth_left = function, depth
        self.calculator = Calculator(flat)
        self.value, self.values = self.calculator.value, self.calculator.values
        self.results: list[Any] = []
        self.arrays: list[Any] = []
        self.strings: list[str] = []
        self.tables: Scope = {
            t.buffer: Place(np.frombuffer(t.data, np.uint8), t.buffer.dtype, 0, t.shape, c_strides(t.shape))
            for t in function.tables
        }

    def bind(self, arguments: Sequence[Any]) -> Scope:
        scope = dict(self.tables)
        given = _inputs(self.function, arguments)
        if len(self.function.inputs) == len(given) + 1:
            given.append(THREADS)
        for item, argument in zip(self.function.inputs, given, strict=True):
            if isinstance(item, ArrayInput):
                self.arrays.append(argument)
                place = scope[item.buffer] = Place.of(argument, item.buffer.dtype)
                scope[item.writable] = argument.flags.writeable
                for expr, actual in zip((*item.shape, *item.strides), (*place.shape, *place.strides), strict=True):
                    if not isinstance(expr, Const):
                        scope[expr] = actual
            elif isinstance(argument, str):
                self.strings.append(argument)
                known = self.function.strings
                scope[item] = known.index(argument) if argument in known else -1 - self.strings.index(argument)
            else:
                scope[item] = convert(argument.item() if isinstance(argument, np.generic) else argument, item.dtype)
        return scope

    def run(self, body: s.Body, scope: Scope) -> str | None:
        """Run statements. The result is the label of the block that is being left, if one is."""
        for stmt in body:
            match stmt:
                case s.Let(var, value) | s.Assign(var, value):
                    scope[var] = self.value(value, scope)
                case s.Store():
                    for place, position, element in self.writes(stmt, scope):
                        place.write(position, element)
                case s.Check(condition, exception, message):
                    if not self.value(condition, scope):
                        raise _Failure(stmt, self.exception(exception, message, scope))
                case s.Try():
                    if label := self.attempt(stmt, scope):
                        return label
                case s.If(condition, then, otherwise):
                    if label := self.run(then if self.value(condition, scope) else otherwise, scope):
                        return label
                case s.For(var, start, stop, inner, _, step):
                    for index in range(self.value(start, scope), self.value(stop, scope), step):
                        scope[var] = index
                        if label := self.run(inner, scope):
                            return label
                case s.While(inner):
                    while not (label := self.run(inner, scope)):
                        pass
                    return label
                case s.Block(own, inner):
                    if (label := self.run(inner, scope)) and label != own:
                        return label
                case s.Exit():
                    return stmt.label
                case _:
                    self.perform(stmt, scope)
        return None

    def attempt(self, stmt: s.Try, scope: Scope) -> str | None:
        depth, scope[stmt.clause] = self.depth_left, -1
        try:
            return self.run(stmt.body, scope)
        except _Failure as failure:
            if (clause := clause_for(failure.check, stmt.clauses)) is None:
                raise
            self.depth_left, scope[stmt.clause], scope[_failure_of(stmt.clause)] = depth, clause, failure
            return None

    def writes(self, store: s.Store, scope: Scope) -> list[tuple[Place, int, Any]]:
        mask = TRUE if store.mask is None else store.mask
        place, value, wanted, *indices = self.values((store.buffer, store.value, mask, *store.indices), scope)
        lanes = store.value.dtype.lanes
        found = zip(
            self.calculator.positions(place, indices, wanted, lanes), value if lanes > 1 else (value,), strict=True
        )
        return [(place, position, element) for position, element in found if position is not None]

    def perform(self, stmt: s.Stmt, scope: Scope) -> None:
        match stmt:
            case s.Map(axes, extents, stores):
                pending = []
                for point in itertools.product(*map(range, self.values(extents, scope))):
                    scope.update(zip(axes, point, strict=True))
                    for store in stores:
                        pending += self.writes(store, scope)
                for place, position, element in pending:
                    place.write(position, element)
            case s.Nonzero(marks, _, lists):
                for target, found in zip(lists, scope[marks].array(np.dtype(bool), False).nonzero(), strict=True):
                    scope[target].array(np.dtype(np.int64), True)[: -s.Nonzero.SPARE] = found
            case s.Allocate(buffer, shape, space):
                scope[buffer] = Place.new(buffer.dtype, self.values(shape, scope))
                if space == "zeroed":
                    scope[buffer].memory.fill(0)
            case s.View(buffer, source, offset, shape, strides):
                layout = self.values(shape, scope), self.values(strides, scope)
                scope[buffer] = scope[source].view(buffer.dtype, self.value(offset, scope), *layout)
            case s.Pointer(buffer) | s.Release(buffer):
                scope[buffer] = Place(np.empty(0, np.uint8), buffer.dtype)
            case s.Point(buffer, source, offset):
                scope[buffer] = scope[source].view(buffer.dtype, self.value(offset, scope))
            case s.Keep(holder, slot, source, offset):
                scope[holder].slots[self.value(slot, scope)] = scope[source].view(
                    source.dtype, self.value(offset, scope)
                )
            case s.Fetch(buffer, holder, slot):
                scope[buffer] = scope[holder].kept(self.value(slot, scope)).view(buffer.dtype, 0)
            case s.Drop(holder, first, end):
                for emptied in range(*self.values((first, end), scope)):
                    scope[holder].slots.pop(emptied, None)
            case s.ExternCall():
                made = (self.call_foreign if stmt.is_foreign else self.call_c)(stmt, scope)
                scope.update(zip(stmt.results, made, strict=True))
            case s.Call():
                self.call(stmt, scope)
            case s.Reraise(clause):
                raise scope[_failure_of(clause)]
            case s.Launch():
                self.launch(stmt, scope)
            case s.Intrinsic(name, operands):
                INTRINSICS[name].perform(*self.values(operands, scope))
            case s.Print(message):
                sys.stdout.write(self.text(message, scope))
            case s.Push():
                self.results.append(self.result(stmt, scope))
            case s.Prefetch():
                pass
            case _:
                raise IllegalAccess(f"{type(stmt).__name__} has no meaning")

    def call(self, stmt: s.Call, scope: Scope) -> None:
        routine = next(routine for routine in self.function.routines if routine.name == stmt.routine)
        inner: Scope = {}
        for cell in routine.results:
            inner[cell] = convert(0, cell.dtype) if isinstance(cell, Var) else Place(np.empty(0, np.uint8), cell.dtype)
        inner.update(zip(routine.parameters, self.values(stmt.arguments, scope), strict=True))
        if not self.depth_left:
            raise RecursionError("maximum recursion depth exceeded")
        self.depth_left -= 1
        self.run(routine.body, inner)
        self.depth_left += 1
        scope.update(zip(stmt.results, self.values(routine.results, inner), strict=True))

    def call_c(self, stmt: s.ExternCall, scope: Scope) -> list[Any]:
        def c_type(one: externs.CType) -> Any:
            if one.is_pointer:
                return ctypes.c_void_p
            return np.ctypeslib.as_ctypes_type(one.dtype) if one.dtype else None

        types, words = externs.c_types(stmt.signature), iter(self.values(stmt.arguments, scope))
        address, _ = externs.c_function(stmt.routine, stmt.signature)
        given = [word.view(word.dtype, next(words)).address if isinstance(word, Place) else word for word in words]
        return [ctypes.CFUNCTYPE(*map(c_type, types))(address)(*given)][: len(stmt.results)]

    def call_foreign(self, stmt: s.ExternCall, scope: Scope) -> list[Any]:
        function, objects = externs.ForeignFunction(stmt.routine, stmt.signature), []
        for kind, words in stmt.objects:
            if isinstance(kind, str):
                objects += self.objects([kind], words, scope)
            else:
                objects.append(self.array(kind[0], kind[2], self.values(words, scope)))
        try:
            outcome = function.run(objects)
        except Exception as error:
            failed = s.Check(FALSE, "", s.Message(""), caught_as=externs.lineage(type(error)))
            raise _Failure(failed, error) from None
        return [
            Place.of(made.view(result.dtype.numpy).copy(), result.dtype)
            if isinstance(result, Buffer)
            else np.asarray(made).item()
            for result, made in zip(stmt.results, function.results(objects, *outcome), strict=True)
        ]

    def array(self, dtype: str, writable: bool, descriptor: Sequence[Any]) -> Any:
        place, offset, *layout = descriptor
        rank = len(layout) // 2
        return place.view(place.dtype, offset, layout[:rank], layout[rank:]).array(np.dtype(dtype), writable)

    def launch(self, stmt: s.Launch, scope: Scope) -> None:
        kernel = next(kernel for kernel in self.function.kernels if kernel.name == stmt.kernel)
        given: Scope = dict(zip(kernel.parameters, self.values(stmt.arguments, scope), strict=True))
        for layout in kernel.layouts:
            shape, strides = self.values(layout.shape, given), self.values(layout.strides, given)
            given[layout.buffer] = given[layout.buffer].view(layout.buffer.dtype, 0, shape, strides)
        begin, end, shared = self.values((stmt.begin, stmt.end, stmt.shared), scope)
        # A shared launch is cut in two, as threads might cut it.
        cuts = [begin, (begin + end) // 2, end] if shared and end - begin > 1 else [begin, end]
        for first, last in itertools.pairwise(cuts):
            if first < last:
                self.run(kernel.body, given | {kernel.begin: first, kernel.end: last})

    def objects(self, types: Sequence[str], exprs: Sequence[Expr], scope: Scope) -> list[Any]:
        values = iter(self.values(exprs, scope))
        found: list[Any] = []
        for name in types:
            value: Any = complex(next(values), next(values)) if "complex" in name else next(values)
            if name == "str":
                found.append(self.function.strings[value] if value >= 0 else self.strings[-1 - value])
            elif name.startswith("numpy."):
                found.append(np.array(value).astype(name.removeprefix("numpy."))[()])
            else:
                found.append(getattr(builtins, name)(value))
        return found

    def text(self, message: s.Message, scope: Scope) -> str:
        return message.template.format(*self.objects(message.types, message.values, scope))

    def exception(self, spelling: str, message: s.Message, scope: Scope) -> Any:
        kind, objects = class_of(spelling), self.objects(message.types, message.values, scope)
        if not spelling.endswith(s.BY_EXPRESSION):
            return kind(self.text(message, scope)) if message.template else kind(*objects)
        arguments, cause = eval(message.template, {"v": objects, "kind": class_of, "np": np})
        made = kind(*arguments)
        if cause is not ...:
            made.__cause__ = cause
        return made

    def result(self, stmt: s.Push, scope: Scope) -> Any:
        if stmt.kind == "scalar":
            return self.objects([stmt.tag], stmt.values, scope)[0]
        if stmt.kind == "constant":
            return ast.literal_eval(stmt.tag)
        if stmt.kind == "again":
            return self.results[self.value(stmt.values[0], scope)]
        if stmt.kind == "array":
            place, offset, argument, writable, *layout = self.values(stmt.values, scope)
            return self.arrays[argument] if argument >= 0 else self.array(stmt.tag, writable, (place, offset, *layout))
        count = self.value(stmt.values[0], scope) * (2 if stmt.kind == "dict" else 1)
        items = [self.results.pop() for _ in range(count)][::-1]
        if stmt.kind == "dict":
            return dict(zip(items[::2], items[1::2], strict=True))
        if stmt.kind == "call":
            return class_of(stmt.tag)(*items)
        if stmt.kind == "list":
            return items
        name, _, fields = stmt.tag.partition(" ")
        return namedtuple(name, fields)(*items) if name else tuple(items)
