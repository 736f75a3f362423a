"""A host program for a GPU. Its pointers are the host's, and the runtime mirrors each array on the device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kernelbuild.codegen.c.expressions import Expressions
from kernelbuild.codegen.c.statements import FunctionPrinter, slot_member
from kernelbuild.codegen.c.unit import Unit, element_type, name_of, string_literal
from kernelbuild.codegen.extension.host import HostPrinter, finish_host
from kernelbuild.codegen.gpu.interface import Interface
from kernelbuild.core import ir
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.analysis.routines import bodies_of
from kernelbuild.core.ir import Buffer, Const, Expr
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.program import Program


class _MirroredExpressions(Expressions):
    """An element of an array that has an owner may have to come from the device first."""

    def __init__(self, unit: Unit, owners: Mapping[Expr, str]) -> None:
        super().__init__(unit)
        self.owners = owners

    def element(self, buffer: Buffer, index: Expr, writes: bool) -> str:
        plain = super().element(buffer, index, writes)
        if buffer not in self.owners:
            return plain
        return f"KB_ELEMENT({element_type(buffer.dtype)}, {self.owners[buffer]}, &{plain}, {int(writes)})"


def _written(body: ir.Body, interfaces: Mapping[str, Interface], kernels: Mapping[str, ir.Kernel]) -> set[Buffer]:
    """The buffers that the host or a kernel may write, through any view."""
    written, memory = set(effects(*body).writes), Memory(body)
    for stmt in statements(body):
        if isinstance(stmt, ir.Launch):
            letters = interfaces[stmt.kernel].parameters
            given = zip(kernels[stmt.kernel].parameters, stmt.arguments, strict=True)
            written |= {x for parameter, x in given if isinstance(x, Buffer) and letters.get(parameter) == "w"}
    return {source for buffer in written for source in memory.sources(buffer)}


class _DeviceHostPrinter(HostPrinter):
    def __init__(
        self,
        unit: Unit,
        body: ir.Body,
        interfaces: Mapping[str, Interface],
        kernels: Mapping[str, ir.Kernel],
        routines: Sequence[ir.Routine],
    ) -> None:
        super().__init__(unit, body)
        self.interfaces, self.kernels = interfaces, kernels
        self.unaware = {routine.name for routine in routines if routine.place == "kernel"}
        """The routines that know nothing of mirrors."""
        self.written = _written(body, interfaces, kernels)
        self.text = _MirroredExpressions(unit, self.owners)

    def read_inputs(self, inputs: Sequence[ir.Var | ir.ArrayInput]) -> None:
        super().read_inputs(inputs)
        for item in inputs:
            if isinstance(item, ir.ArrayInput) and item.buffer in self.written:
                self.attempt(f"kb_may_write({self.owners[item.buffer]})")

    def allocate(self, stmt: ir.Allocate) -> None:
        size = self.fresh("bytes")
        self.line(
            f"int64_t {size} = {self.byte_count(stmt)};",
            f"{self.declaration(stmt.buffer)} = kb_renew_mirrored(call, &{self.holder(stmt.buffer)}, {size});",
        )
        self.require_memory(stmt.buffer, size)

    def mirror(self, table: ir.Table) -> None:
        self.owners[table.buffer] = owner = self.fresh("table")
        self.line(f"kb_owner *{owner} = kb_mirror_table(call, {name_of(table.buffer)}, {len(table.data)});")
        self.attempt(f"!{owner}")

    def statement(self, stmt: ir.Stmt) -> None:
        match stmt:
            case ir.Launch():
                self.launch(stmt)
            case ir.Intrinsic("use_queues"):
                pass
            case ir.Intrinsic("use_device", (index, _)):
                self.attempt(f"kb_use_device(call, {self.text(index)})")
            case ir.Intrinsic(name, (buffer, first, end)):
                ends = ", ".join(f"{self.text(buffer)} + {self.text(offset)}" for offset in (first, end))
                self.attempt(f"kb_declare({self.owners[buffer]}, {ends}, {int(name == 'will_write')})")
            case ir.Call(routine) if routine in self.unaware:
                written = stmt.chosen(stmt.may.writes)
                arguments = tuple(self.on_host(value, value in written) for value in stmt.arguments)
                FunctionPrinter.call(self, replace(stmt, arguments=arguments))
            case _:
                super().statement(stmt)

    def on_host(self, value: Expr, writes: bool) -> Expr:
        """A pointer to a copy that is wholly the host's."""
        if not isinstance(value, Buffer) or value not in self.owners:
            return value
        copy = Buffer(self.fresh("0host"), value.dtype)
        self.line(f"{self.declaration(copy)} = kb_take({self.owners[value]}, {name_of(value)}, {int(writes)});")
        self.attempt(f"!{name_of(copy)}")
        return copy

    def launch(self, stmt: ir.Launch) -> None:
        given = dict(zip(self.kernels[stmt.kernel].parameters, stmt.arguments, strict=True))
        slots = []
        for value in (given[parameter] for parameter in self.interfaces[stmt.kernel].parameters):
            slots.append(f"{{.{slot_member(value)} = {self.text(value)}}}")
            slots += [f"{{.pointer = {self.owners[value]}}}"] if isinstance(value, Buffer) else []
        sizes = f"(const int64_t[]){{{', '.join(map(self.text, (*stmt.grid, *stmt.block)))}}}"
        self.attempt(
            f"kb_launch_grid(call, &kernel_{stmt.kernel}, (const kb_slot[]){{{', '.join(slots) or '{0}'}}}, {sizes})"
        )


def _describe(name: str, index: int, interface: Interface) -> str:
    texts = ", ".join(map(string_literal, interface.failures))
    failures = f"(const char *const[]){{{texts}}}" if texts else "0"
    flags = (int(flag) for flag in (interface.strided, interface.exact, interface.divisible))
    fields = [string_literal("".join(interface.parameters.values())), failures, index, *flags]
    return f"static const kb_device_kernel kernel_{name} = {{{', '.join(map(str, fields))}}};"


def _most(function: ir.Function, intrinsic: str) -> int:
    code = [stmt for body in bodies_of(function) for stmt in body]
    calls = [stmt for stmt in statements(code) if isinstance(stmt, ir.Intrinsic) and stmt.name == intrinsic]
    return max((count.value for stmt in calls if isinstance(count := stmt.operands[-1], Const)), default=1)


def device_host_unit(program: Program, runtime_header: str, slots: Sequence[str | None]) -> str:
    """C that exports `host_<name>`. The kernels' code is in another object, as `gpu.embedding` leaves it."""
    function, unit = program.host, Unit()
    ((instruction_set, listed),) = program.kernels.items()
    kernels = {kernel.name: kernel for kernel in listed}
    interfaces = {name: Interface.of(kernel) for name, kernel in kernels.items()}
    symbol = f"{function.name}_{instruction_set}"
    fields = [
        f"code_{symbol}, &size_{symbol}" if kernels else "0, 0",
        string_literal(" ".join(kernels)),
        _most(function, "use_device"),
        _most(function, "use_queues"),
        int(any(interface.doubles for interface in interfaces.values())),
    ]
    declarations = [
        f"extern const char code_{symbol}[];\nextern const long long size_{symbol};",
        f"static const kb_device_program program = {{{', '.join(map(str, fields))}}};",
        *(_describe(name, index, interface) for index, (name, interface) in enumerate(interfaces.items())),
    ]

    def printer_for(routine: ir.Routine) -> FunctionPrinter:
        if routine.place == "kernel":
            return FunctionPrinter(unit)
        return _DeviceHostPrinter(unit, routine.body, interfaces, kernels, function.routines)

    printer = _DeviceHostPrinter(unit, function.body, interfaces, kernels, function.routines)
    printer.point_tables(function, slots)
    printer.watch(program)
    printer.attempt("kb_open_session(call, &program)")
    for table in function.tables:
        printer.mirror(table)
    return finish_host(function, printer, [runtime_header, *declarations], printer_for)
