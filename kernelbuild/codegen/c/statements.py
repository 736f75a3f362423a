"""The statements that kernels, routines and host programs have in common, as the body of a C function."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence

from kernelbuild.codegen.c.expressions import Expressions
from kernelbuild.codegen.c.messages import failure_text
from kernelbuild.codegen.c.unit import Unit, element_type, member, name_of, string_literal
from kernelbuild.codegen.externs import entry_symbol
from kernelbuild.codegen.interrupts import INTERRUPTED, polls
from kernelbuild.codegen.linear import TOO_DEEP
from kernelbuild.core import ir
from kernelbuild.core.analysis.owners import borrowers, counted
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import Buffer, Expr, Routine, Symbol
from kernelbuild.core.ir.walk import statements

_RECURSIVE_STACK_BYTES = 64
"""Enough for the cells that a few launches hand back."""


def slot_member(symbol: Expr) -> str:
    return "pointer" if isinstance(symbol, Buffer) else member(symbol.dtype)


def _shared_factors(body: ir.Body) -> set[Expr]:
    """The vectors that are a factor of several fused products, as in a register tile."""
    uses, negated = Counter[Expr](), dict[Expr, Expr]()
    for stmt in statements(body):
        match stmt:
            case ir.Let(var, ir.Op("neg", (a,))):
                negated[var] = a
            case ir.Let(_, ir.Op("fma", (a, b, _))) if isinstance(a, ir.Var) and isinstance(b, ir.Var):
                uses.update(negated.get(factor, factor) for factor in (a, b) if factor.dtype.lanes > 1)
    return {factor for factor, count in uses.items() if count >= 3}


class FunctionPrinter:
    """Prints one function, which has `context` in scope and returns 0, or 1 once it has recorded a failure there."""

    interruptible = True
    counts_bytes = "kb_bytes"
    hold = "kb_share"

    def __init__(self, unit: Unit, body: ir.Body = ()) -> None:
        self.unit = unit
        self.escaping = counted(body)
        """The buffers whose memory may be used outside the block that defines them."""
        self.borrowers = borrowers(body)
        self.factors = _shared_factors(body)
        self.released: set[Buffer] = set()
        self.owners: dict[Expr, str] = {}
        """C for the owner of each buffer whose memory is counted."""
        self.holders: dict[Expr, str] = {}
        """The variables of those that have a hold of their own. Each lives as long as the function does."""
        self.text = Expressions(unit)
        self.lines: list[str] = []
        self.prologue: list[str] = []
        self.cleanup: list[str] = []
        self.indent = 1
        self.stack_array_bytes, self.stack_left = CAPS.stack_array_bytes, CAPS.stack_bytes
        self.depth = "0"
        self.labels: dict[str, str] = {}
        self.serial = 0
        self.place: list[str] = []
        """In a debug build, the directive that goes before each line."""

    def fresh(self, stem: str) -> str:
        self.serial += 1
        return f"{stem}{self.serial}"

    def line(self, *lines: str) -> None:
        self.lines += [text for line in lines for text in (*self.place, "    " * self.indent + line)]

    def type_of(self, symbol: Symbol) -> str:
        return f"{element_type(symbol.dtype)} *" if isinstance(symbol, Buffer) else f"{self.unit.type(symbol.dtype)} "

    def declaration(self, symbol: Symbol, qualifier: str = "") -> str:
        return f"{self.type_of(symbol)}{qualifier if isinstance(symbol, Buffer) else ''}{name_of(symbol)}"

    def holder(self, buffer: Buffer) -> str:
        self.owners[buffer] = self.holders[buffer] = name = self.fresh("owner")
        self.prologue.append(f"kb_owner *{name} = 0;")
        self.cleanup.append(f"{self.hold}(&{name}, 0);")
        return name

    def finish(self, head: str) -> str:
        """The whole function. Every way out runs the clean-up."""
        start = [f"    {line}" for line in ("int status = 1;", *self.prologue)]
        end = ["    status = 0;", "leave:", *(f"    {line}" for line in self.cleanup), "    return status;"]
        own = ['#line 1 "<kernelbuild>"'] if self.unit.debug else []
        return "\n".join([f"{head} {{", *start, *self.lines, *own, *end, "}\n"])

    def routine_head(self, routine: Routine) -> str:
        results = [f"{self.type_of(result)}*result{k}" for k, result in enumerate(routine.results)]
        given = [self.declaration(parameter, "restrict " * routine.shared) for parameter in routine.parameters]
        parameters = ["kb_context *context", "int64_t depth", *given, *results]
        head = f"int routine_{routine.name}({', '.join([*parameters, *self.further_parameters(routine)])})"
        return head if routine.external else f"static {head}"

    def further_parameters(self, routine: Routine) -> list[str]:
        return []

    def routine(self, routine: Routine) -> str:
        self.depth = "depth + 1"
        self.stack_left = min(
            self.stack_left, _RECURSIVE_STACK_BYTES if routine.may_recurse else CAPS.stack_array_bytes
        )
        room = " && kb_has_stack(context)" if routine.may_recurse else ""
        self.check(f"depth < context->recursion_limit{room}", "RecursionError", TOO_DEEP)
        if routine.may_recurse:
            self.poll()
        for cell in routine.results:
            if isinstance(cell, Buffer):
                self.statement(ir.Pointer(cell))
            else:
                self.line(f"{self.declaration(cell)} = 0;")
        self.block(routine.body)
        self.hand_over(routine.results)
        return self.finish(self.routine_head(routine))

    def hand_over(self, results: Sequence[Symbol]) -> None:
        self.line(*(f"*result{k} = {name_of(cell)};" for k, cell in enumerate(results)))

    def call(self, stmt: ir.Call, *further: str) -> None:
        self.line(*(f"{self.declaration(result)};" for result in stmt.results))
        operands = [*map(self.text, stmt.arguments), *(f"&{name_of(result)}" for result in stmt.results), *further]
        self.attempt(f"routine_{stmt.routine}({', '.join(['context', self.depth, *operands])})")

    def entry(self, stmt: ir.ExternCall) -> str:
        symbol = entry_symbol(stmt)
        self.unit.definitions[symbol] = f"extern KB_HIDDEN void *{symbol};"
        return symbol

    def call_c(self, stmt: ir.ExternCall) -> None:
        words, types, operands = iter(stmt.arguments), [], []
        for word in words:
            is_pointer = isinstance(word, ir.Buffer)
            types.append("void *" if is_pointer else element_type(word.dtype))
            operands.append(
                f"(void *)({self.text(word)} + {self.text(next(words))})" if is_pointer else self.text(word)
            )
        result = element_type(stmt.results[0].dtype) if stmt.results else "void"
        call = f"(({result} (*)({', '.join(types) or 'void'})){self.entry(stmt)})({', '.join(operands)});"
        self.line(f"{self.declaration(stmt.results[0])} = {call}" if stmt.results else call)

    def block(self, body: ir.Body) -> None:
        outer = self.place
        for stmt in body:
            if self.unit.debug and stmt.at:
                self.place = [f"#line {stmt.at.line} {string_literal(os.path.abspath(stmt.at.file))}"]
            self.statement(stmt)
        self.place = outer

    def poll(self) -> None:
        if self.interruptible:
            self.check("!kb_must_stop(context)", *INTERRUPTED)

    def loop(self, head: str, stmt: ir.For | ir.While) -> None:
        self.nested(head, stmt.body, polled=self.interruptible and polls(stmt, self.text))

    def nested(self, head: str, body: ir.Body, polled: bool = False) -> None:
        self.line(f"{head} {{".lstrip())
        self.indent += 1
        outer = dict(self.text.definitions)
        self.block(body)
        if polled:
            self.poll()
        self.text.definitions = outer
        self.indent -= 1
        self.line("}")

    def statement(self, stmt: ir.Stmt) -> None:
        text = self.text
        match stmt:
            case ir.Let(var, value) if text.has_bits(var):
                self.line(text.definition(var, name_of(var), value))
                text.note(var, value)
            case ir.Assign(var, value) if var in text.in_bits:
                self.line(f"{name_of(var)} = {text.bits(value)};")
            case ir.Let(var, value):
                self.line(f"{self.declaration(var)} = {text(value)};")
                if var in self.factors and isinstance(value, ir.Load):
                    self.line(*filter(None, [text.vectors.x86.in_register(var.dtype, name_of(var))]))
                text.note(var, value)
            case ir.Assign(var, value):
                self.line(f"{name_of(var)} = {text(value)};")
            case ir.Store(buffer, (index,), value, mask, streaming):
                if streaming is not None and (fence := text.vectors.x86.fence()) and fence not in self.cleanup:
                    self.cleanup.append(fence)
                self.line(text.store(buffer, index, value, mask, streaming))
            case ir.Prefetch(buffer, (index,)):
                self.line(f"__builtin_prefetch({name_of(buffer)} + {text(index)}, 0, 2);")
            case ir.For(var, start, stop, step=step):
                name = name_of(var)
                test = f"{name} < {text(stop)}"
                # Registers must go to the vector loop first, however deep it lies and however it is entered.
                test = f"KB_MOSTLY({test})" if step > 1 else test
                self.loop(f"for (int64_t {name} = {text(start)}; {test}; {name} += {step})", stmt)
            case ir.While():
                self.loop("for (;;)", stmt)
            case ir.Block(label, body):
                self.labels[label] = target = self.fresh(f"after_{label}_")
                self.nested("", body)
                self.line(f"{target}:;")
            case ir.Exit(label):
                self.line(f"goto {self.labels[label]};")
            case ir.If(condition, then, otherwise, versioned):
                self.nested(f"if (KB_MOSTLY({text(condition)}))" if versioned else f"if ({text(condition)})", then)
                if otherwise:
                    self.nested("else", otherwise)
            case ir.Check(condition, exception, message):
                self.check(text(condition), exception, message)
            case ir.View(buffer, source, offset):
                self.line(f"{self.declaration(buffer)} = (void *)({name_of(source)} + {text(offset)});")
                # A view can lean on its source's hold, unless that may end while the view is in scope.
                may_end = buffer not in self.borrowers and (source.role == "cell" or source in self.released)
                if source in self.owners and may_end:
                    self.line(f"{self.hold}(&{self.holder(buffer)}, {self.owners[source]});")
                elif source in self.owners:
                    self.owners[buffer] = self.owners[source]
            case ir.Pointer(buffer) if buffer in self.borrowers:
                self.line(f"{self.declaration(buffer)} = 0;")
            case ir.Point(buffer, source, offset) if buffer in self.borrowers:
                self.line(f"{name_of(buffer)} = (void *)({name_of(source)} + {text(offset)});")
                self.owners[buffer] = self.owners.get(source, "0")
            case ir.Pointer(buffer):
                self.line(f"{self.declaration(buffer)} = 0;", f"{self.hold}(&{self.holder(buffer)}, 0);")
            case ir.Point(buffer, source, offset):
                self.line(
                    f"{name_of(buffer)} = (void *)({name_of(source)} + {text(offset)});",
                    f"{self.hold}(&{self.holders[buffer]}, {self.owners.get(source, '0')});",
                )
            case ir.Allocate():
                if not self.allocate_on_stack(stmt):
                    self.allocate(stmt)
            case ir.Release():
                pass
            case ir.ExternCall():
                self.call_c(stmt)
            case ir.Call():
                self.call(stmt)
            case _:
                raise ValueError(f"cannot print this {type(stmt).__name__} here: {ir.format_ir((stmt,))}")

    def attempt(self, call: str) -> None:
        self.line(f"if (KB_UNLIKELY({call})) goto leave;")

    def check(self, condition: str, exception: str, message: ir.Message) -> None:
        failure, values = failure_text(exception, message)
        self.line(
            f"if (KB_UNLIKELY(!({condition}))) {{",
            *(f"    context->values[{k}].{member(x.dtype)} = {self.text(x)};" for k, x in enumerate(values)),
            f"    kb_fail(context, {string_literal(failure)});",
            "    goto leave;",
            "}",
        )

    def allocate_on_stack(self, stmt: ir.Allocate) -> bool:
        if stmt.buffer in self.escaping or (count := self.text.fixed_count(stmt)) is None:
            return False
        size = count * stmt.buffer.dtype.itemsize
        if size > min(self.stack_array_bytes, self.stack_left):
            return False
        self.stack_left -= size
        self.line(f"_Alignas(64) {element_type(stmt.buffer.dtype)} {name_of(stmt.buffer)}[{count}];")
        return True

    def byte_count(self, stmt: ir.Allocate) -> str:
        shape = ", ".join(map(self.text, stmt.shape)) or "0"
        return f"{self.counts_bytes}({stmt.buffer.dtype.itemsize}, {len(stmt.shape)}, (const int64_t[]){{{shape}}})"

    def allocate(self, stmt: ir.Allocate) -> None:
        """Scratch memory, which this statement keeps from one time that it runs to the next."""
        memory, size = self.fresh("scratch"), self.fresh("bytes")
        if stmt.buffer in self.escaping:
            self.owners[stmt.buffer] = f"{memory}[0]"
            self.prologue.append(f"kb_owner *{memory}[2] = {{0, 0}};")
            self.cleanup += [f"kb_share(&{memory}[{k}], 0);" for k in (0, 1)]
            self.line(f"{self.declaration(stmt.buffer)} = kb_alternate({memory}, {self.byte_count(stmt)}, context);")
            return self.attempt(f"!{name_of(stmt.buffer)}")
        self.prologue += [f"void *{memory} = 0;", f"uint64_t {memory}_end = 0;"]
        self.cleanup.append(f"kb_free({memory});")
        self.line(
            f"int64_t {size} = {self.byte_count(stmt)};",
            f"if (KB_UNLIKELY((uint64_t){size} >= {memory}_end)) {{",
            f"    if (!({memory} = kb_grow({memory}, &{memory}_end, {size}, context))) goto leave;",
            "}",
            f"{self.declaration(stmt.buffer)} = {memory};",
        )
