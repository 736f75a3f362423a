"""A host program as C: it owns memory, launches kernels and builds the result."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kernelbuild.codegen.c.messages import failure_text, type_letter, typed_values
from kernelbuild.codegen.c.statements import FunctionPrinter, slot_member
from kernelbuild.codegen.c.unit import Unit, element_type, member, name_of, string_literal
from kernelbuild.codegen.interrupts import may_last
from kernelbuild.core import ir
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.owners import borrowers, counted
from kernelbuild.core.analysis.routines import bodies_of, called_routines
from kernelbuild.core.ir import ArrayInput, Buffer, Const, Expr, Symbol, Var
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.program import Program
from kernelbuild.core.target import InstructionSet

_ITERATION_CYCLES = 10


def input_slots(item: Var | ArrayInput) -> int:
    return 3 + 2 * len(item.shape) if isinstance(item, ArrayInput) else 1


def _escaping(body: ir.Body) -> set[Expr]:
    """The buffers whose memory may be used outside the block that defines them, or by a device."""
    found: set[Expr] = set()
    for stmt in statements(body):
        if isinstance(stmt, ir.Push):
            found.update(stmt.values[:1])
        elif isinstance(stmt, ir.Launch) and stmt.grid:
            found.update(stmt.arguments)
        elif isinstance(stmt, ir.Call):
            found.update(stmt.buffers)
        elif isinstance(stmt, ir.Intrinsic):
            found.update(stmt.operands)
    return counted(body, found)


def computes(program: Program) -> bool:
    """Whether a loop that only the host program can run, such as one that fills a list, works on elements itself."""
    code = (program.host.body, *(routine.body for routine in program.host.routines))
    loops = (stmt for body in code for stmt in statements(body) if isinstance(stmt, ir.For | ir.While))
    return any(done.writes and any(isinstance(x, Buffer) for x in done.assigns) for done in map(effects, loops))


class HostPrinter(FunctionPrinter):
    """All the memory that it allocates is counted."""

    hold = "kb_hold"

    counts_bytes = "kb_array_bytes"

    def __init__(self, unit: Unit, body: ir.Body) -> None:
        super().__init__(unit)
        self.pointed: set[Buffer] = set()
        self.stack_array_bytes, self.stack_left = self.stack_array_bytes // 16, self.stack_left // 4
        self.escaping, self.borrowers = _escaping(body), borrowers(body)
        self.released = {stmt.buffer for stmt in statements(body) if isinstance(stmt, ir.Release)}
        self.loops = 0
        self.lingering: list[str] = []
        """The holders of loops' temporaries, which keep their memory from one trip to the next."""
        self.prologue.append("kb_call *call = (kb_call *)context;")

    def watch(self, program: Program) -> None:
        if may_last(program):
            self.line("kb_watch(call);")
        if any(one.may_recurse for some in (program.host.routines, *program.routines.values()) for one in some):
            self.line("context->stack_limit = kb_stack_limit();")

    def point_tables(self, function: ir.Function, slots: Sequence[str | None]) -> None:
        """The tables that these buffers name are read where they live."""
        for buffer in (table.buffer for table in function.tables if table.buffer.name in slots):
            self.pointed.add(buffer)
            self.line(f"{self.declaration(buffer)} = call->tables[{slots.index(buffer.name)}];")

    def slots(self, values: Sequence[Expr]) -> str:
        items = ", ".join(f"{{.{slot_member(value)} = {self.text(value)}}}" for value in values)
        return f"(const kb_slot[]){{{items}}}" if values else "0"

    def cache(self) -> str:
        name = self.fresh("cache")
        self.prologue.append(f"static void *{name};")
        return f"&{name}"

    def read_inputs(self, inputs: Sequence[Var | ArrayInput]) -> None:
        slot, seen = 0, set[Expr]()
        for item in inputs:
            fields: list[Expr | None] = [item] if isinstance(item, Var) else []
            if isinstance(item, ArrayInput):
                fields = [item.buffer, None, item.writable, *item.shape, *item.strides]
                self.owners[item.buffer] = f"(kb_owner *)inputs[{slot + 1}].pointer"
            for k, field in enumerate(fields, slot):
                if isinstance(field, Symbol) and field not in seen:
                    seen.add(field)
                    self.line(f"{self.declaration(field)} = inputs[{k}].{slot_member(field)};")
            slot += input_slots(item)

    def allocate(self, stmt: ir.Allocate) -> None:
        size, renew = self.fresh("bytes"), "kb_renew_zeroed" if stmt.space == "zeroed" else "kb_renew"
        self.line(
            f"int64_t {size} = {self.byte_count(stmt)};",
            f"{self.declaration(stmt.buffer)} = {renew}(&{self.holder(stmt.buffer)}, {size});",
        )
        if self.loops and stmt.buffer not in self.released:
            self.lingering.append(self.holders[stmt.buffer])
        if stmt.space != "optional":
            self.require_memory(stmt.buffer, size)

    def require_memory(self, buffer: Buffer, size: str) -> None:
        self.line(f"if (KB_UNLIKELY(!{name_of(buffer)})) {{ kb_fail_allocation(context, {size}); goto leave; }}")

    def loop(self, head: str, stmt: ir.For | ir.While) -> None:
        self.loops += 1
        super().loop(head, stmt)
        self.loops -= 1

    def statement(self, stmt: ir.Stmt) -> None:
        text = self.text
        match stmt:
            case ir.Keep(holder, slot, source, offset):
                kept = f"(kb_kept){{{name_of(source)} + {text(offset)}, {self.owners.get(source, '0')}}}"
                self.attempt(f"kb_keep(call, {self.owners[holder]}, {text(slot)}, {kept})")
            case ir.Fetch(buffer, holder, slot):
                self.line(
                    f"{name_of(buffer)} = kb_fetch(&{self.holders[buffer]}, {self.owners[holder]}, {text(slot)});"
                )
            case ir.Drop(holder, first, end):
                self.line(f"kb_drop({self.owners[holder]}, {text(first)}, {text(end)});")
            case ir.Release(buffer) if buffer in self.holders:
                self.line(f"kb_hold(&{self.holders[buffer]}, 0);")
            case ir.Launch(kernel, arguments, begin, end, work, shared, uneven):
                operands = [self.slots(arguments), *map(text, (begin, end, work, shared)), str(int(uneven))]
                self.attempt(f"kb_launch(call, variants_{kernel}[kb_isa], {', '.join(operands)})")
            case ir.Print(message):
                described, values = failure_text("", message)
                self.line(*(f"context->values[{k}].{member(x.dtype)} = {text(x)};" for k, x in enumerate(values)))
                self.attempt(f"kb_print(call, {string_literal(described)})")
            case ir.Push():
                self.attempt(self.push(stmt))
            case ir.ExternCall(is_foreign=True):
                self.call_foreign(stmt)
            case ir.ExternCall():
                self.line(f"kb_spend(call, {stmt.may.cycles});")
                self.call_c(stmt)
            case ir.For(_, start, stop):
                length = f"(double){text(stop)} - (double){text(start)}"
                self.line(f"kb_spend(call, {text(stop)} > {text(start)} ? {_ITERATION_CYCLES} * ({length}) : 0);")
                super().statement(stmt)
            case ir.While() if not self.loops or effects(*stmt.body).loops:
                self.loop(f"for (;; kb_spend(call, {_ITERATION_CYCLES}))", stmt)
            case _:
                super().statement(stmt)
        if self.lingering and not self.loops and not effects(stmt).exits:
            self.line(*(f"kb_hold(&{holder}, 0);" for holder in self.lingering))
            self.lingering.clear()

    def call(self, stmt: ir.Call, *further: str) -> None:
        """The owners of the arguments follow the results, and then the variables that are to hold the results."""
        lent = [self.owners.get(buffer, "0") for buffer in stmt.buffers]
        held = [f"&{self.holder(result)}" for result in stmt.results if isinstance(result, Buffer)]
        self.line(f"kb_spend(call, {_ITERATION_CYCLES});")
        super().call(stmt, *lent, *held)

    def call_foreign(self, stmt: ir.ExternCall) -> None:
        for kind, words in stmt.objects:
            if isinstance(kind, str):
                self.attempt(self.push(ir.Push("scalar", kind, words)))
            else:
                self.attempt(f"kb_lend_array({self.array(kind[0], str(int(kind[2])), words)})")
        made = self.fresh("results")
        holders = ", ".join(f"&{self.holder(one)}" if isinstance(one, Buffer) else "0" for one in stmt.results)
        self.line(f"kb_slot {made}[{len(stmt.results) + 1}];")
        operands = f"{self.entry(stmt)}, {len(stmt.objects)}, {made}, (kb_owner **const[]){{{holders or 0}}}"
        self.attempt(f"kb_call_foreign(call, {operands})")
        self.line(*(f"{self.declaration(one)} = {made}[{k}].{slot_member(one)};" for k, one in enumerate(stmt.results)))

    def array(self, dtype: str, writable: str, descriptor: Sequence[Expr]) -> str:
        """The arguments with which the binding makes an array."""
        source, offset, *layout = descriptor
        rank, letter = len(layout) // 2, type_letter("numpy." + np.dtype(dtype.removeprefix("numpy.")).name)
        sizes = [self.text(extent) for extent in layout[:rank]]
        sizes += [f"{self.text(stride)} * {source.dtype.itemsize}" for stride in layout[rank:]]
        return (
            f"call, '{letter}', {self.text(source)} + {self.text(offset)}, {self.owners.get(source, '0')}, {writable}, "
            f"{rank}, (const int64_t[]){{{', '.join(sizes) or 0}}}"
        )

    def further_parameters(self, routine: ir.Routine) -> list[str]:
        lent = [f"kb_owner *lent_{name_of(one)}" for one in routine.parameters if isinstance(one, Buffer)]
        return [*lent, *(f"kb_owner **held{k}" for k, one in enumerate(routine.results) if isinstance(one, Buffer))]

    def routine(self, routine: ir.Routine) -> str:
        self.owners.update({one: f"lent_{name_of(one)}" for one in routine.parameters if isinstance(one, Buffer)})
        return super().routine(routine)

    def hand_over(self, results: Sequence[Symbol]) -> None:
        super().hand_over(results)
        self.line(*(f"kb_hold(held{k}, {self.holders[one]});" for k, one in enumerate(results) if one in self.holders))

    def push(self, stmt: ir.Push) -> str:
        if stmt.kind == "scalar":
            letter, values = typed_values([stmt.tag], stmt.values)
            return f"kb_push_scalar(call, '{letter}', {self.slots(values)})"
        if stmt.kind == "constant":
            return f"kb_push_constant(call, {self.cache()}, {string_literal(stmt.tag)})"
        if stmt.kind == "again":
            return f"kb_push_again(call, {self.text(stmt.values[0])})"
        if stmt.kind != "array":
            named = f"{self.cache()}, {string_literal(stmt.tag)}" if stmt.tag else "0, 0"
            return f"kb_push_collection(call, '{stmt.kind[0]}', {self.text(stmt.values[0])}, {named})"
        argument, writable = map(self.text, stmt.values[2:4])
        new = f"kb_push_array({self.array(stmt.tag, writable, (*stmt.values[:2], *stmt.values[4:]))})"
        known = self.text.behind(stmt.values[2])
        if isinstance(known, Const) and known.value < 0:
            return new
        return f"{argument} >= 0 ? kb_push_argument(call, {argument}) : {new}"


def bytes_literal(data: bytes) -> str:
    return "\n    ".join(string_literal(data[k : k + 32]) for k in range(0, len(data) or 1, 32))


def _table(table: ir.Table) -> str:
    name, pieces = name_of(table.buffer), bytes_literal(table.data)
    return (
        f"static _Alignas(64) const char data_{name}[] =\n    {pieces};\n"
        f"static {element_type(table.buffer.dtype)} *const {name} = (void *)data_{name};"
    )


def _variants(kernel: str, kernels: Mapping[str, Sequence[ir.Kernel]], sets: Sequence[InstructionSet]) -> str:
    """The kernel to run under each instruction set: its own, or else the baseline's."""
    having = [name for name, listed in kernels.items() if any(item.name == kernel for item in listed)]
    symbols = [f"{kernel}_{isa.name if isa.name in having else having[0]}" for isa in sets]
    return (
        f"kb_kernel {', '.join(dict.fromkeys(symbols))};\n"
        f"static kb_kernel *const variants_{kernel}[] = {{{', '.join(symbols)}}};"
    )


def finish_host(
    function: ir.Function,
    printer: HostPrinter,
    declarations: Sequence[str],
    printer_for: Callable[[ir.Routine], FunctionPrinter],
) -> str:
    """C that exports `host_<name>`, a `kb_host`, which starts with what the printer holds already."""
    unit, routines = printer.unit, called_routines([function.body], function.routines)
    printer.prologue[:1] = ["kb_context *context = &call->context;"]
    printer.read_inputs(function.inputs)
    printer.block(function.body)
    return unit.text(
        *declarations,
        *(_table(table) for table in function.tables if table.buffer not in printer.pointed),
        *(printer_for(routine).routine_head(routine) + ";" for routine in routines),
        *(printer_for(routine).routine(routine) for routine in routines),
        printer.finish(f"int host_{function.name}(kb_call *call, const kb_slot *inputs)"),
    )


def host_unit(
    program: Program, instruction_sets: Sequence[InstructionSet], runtime_header: str, slots: Sequence[str | None]
) -> str:
    """The host program of kernels that run on the host's own processor."""
    function = program.host
    code = [stmt for body in bodies_of(function) for stmt in body]
    launched = dict.fromkeys(stmt.kernel for stmt in statements(code) if isinstance(stmt, ir.Launch))
    variants = (_variants(kernel, program.kernels, instruction_sets) for kernel in launched)
    printer = HostPrinter(Unit(debug=program.debug), function.body)
    printer.point_tables(function, slots)
    printer.watch(program)
    return finish_host(function, printer, [runtime_header, *variants], lambda one: HostPrinter(printer.unit, one.body))
