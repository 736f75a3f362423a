"""Prints kernels in linear form. What OpenCL C and CUDA spell differently is a macro of the plugin's prelude."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from kernelbuild.codegen.c.messages import failure_text
from kernelbuild.codegen.c.statements import FunctionPrinter
from kernelbuild.codegen.c.unit import element_type, name_of
from kernelbuild.codegen.gpu.expressions import DeviceExpressions, DeviceUnit
from kernelbuild.codegen.gpu.interface import Interface
from kernelbuild.codegen.gpu.options import THREADS, GridOptions
from kernelbuild.core import ir
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.endings import is_endless, may_hang
from kernelbuild.core.caps import CAPS
from kernelbuild.core.ir import Buffer, Const, Expr, For, Kernel, Routine, Symbol
from kernelbuild.core.ir.dtypes import integer
from kernelbuild.core.ir.statements import is_grid
from kernelbuild.core.ir.walk import statements
from kernelbuild.hooks import InstructionSet, Source

_VECTORS = {"f32": "float", "f64": "double", "i32": "int", "u32": "uint", "i64": "long", "u64": "ulong", "int": "long"}


@dataclass(frozen=True)
class GridRenderer:
    """A `hooks.Renderer`. It names each kernel as the IR does."""

    language: str
    prelude: str
    options: GridOptions
    shrinks: bool = False
    """Whether a device may allow fewer threads in a group than a launch asks for."""
    flags: tuple[str, ...] = ()

    def render(
        self, name: str, kernels: Sequence[Kernel], routines: Sequence[Routine], instruction_set: InstructionSet
    ) -> Source:
        unit = DeviceUnit()
        printed = [_KernelPrinter(unit, kernel, self).kernel() for kernel in kernels]
        parts = [
            "".join(f"#define KB_USES_{feature}\n" for feature in sorted(unit.uses)) + self.prelude,
            files(__package__).joinpath("common.h").read_text(encoding="utf-8"),
            *unit.definitions.values(),
            "",
            *printed,
        ]
        return Source(name, "\n".join(parts), self.language, self.flags)


class _KernelPrinter(FunctionPrinter):
    interruptible = False

    def __init__(self, unit: DeviceUnit, kernel: Kernel, renderer: GridRenderer) -> None:
        super().__init__(unit)
        self.owner, self.renderer, self.uses, self.interface = kernel, renderer, unit.uses, Interface.of(kernel)
        self.text = self.expressions = DeviceExpressions(unit)
        self.spaces: dict[Expr, str] = {}
        self.group = "0"
        self.escape = "return;"
        """How a thread that has failed stops."""
        self.threads: list[For] = []
        self.widths: dict[str, list[float | None]] = {}
        # Compilers take it that pointers to different types never meet, and neither language can turn that off.
        buffers = [x for x in self.interface.parameters if isinstance(x, Buffer)]
        views = [x for x in statements(kernel.body) if isinstance(x, ir.View) and x.buffer.dtype is not x.source.dtype]
        unsure = [x for x in buffers if views or x not in kernel.exclusive]
        self.punned = bool(views)
        self.volatile = set(unsure) if views or len({x.dtype for x in unsure}) > 1 else set()

    def kernel(self) -> str:
        interface = self.interface
        if interface.doubles:
            self.uses.add("DOUBLE")
        parameters = [self.parameter(symbol, letter) for symbol, letter in interface.parameters.items()]
        parameters += [f"int64_t first_{axis}" for axis in "xyz" if not interface.strided]
        if interface.failures:
            self.uses.add("FAILURES")
            parameters.append("KB_GLOBAL uint32_t *status")
        if interface.failures and interface.together:
            self.prologue += ["int failed = 0;", "KB_SHARED(int, kb_vote, 1);"]
        self.block(self.owner.body)
        sizes = [None if None in widths else max(filter(None, widths)) for widths in self.widths.values()]
        most = max(THREADS, math.prod(self.renderer.options.block)) if None in sizes else math.prod(filter(None, sizes))
        head = f"KB_KERNEL({int(most)}) {self.owner.name}(\n    " + ",\n    ".join(parameters) + "\n) {"
        return "\n".join([head, *(f"    {line}" for line in self.prologue), *self.lines, "}\n"])

    def parameter(self, symbol: Symbol, letter: str) -> str:
        name, element = name_of(symbol), element_type(symbol.dtype)
        if not isinstance(symbol, Buffer):
            return f"{element} {name}"
        qualifiers = "" if letter == "w" else "const "
        if symbol in self.volatile:
            qualifiers += "volatile "
        qualified = qualifiers + element
        # Through a barrier, other threads change what a restricted pointer shows.
        apart = symbol in self.owner.exclusive and not (letter == "w" and self.interface.together)
        self.spaces[symbol] = f"KB_GLOBAL {qualifiers}"
        self.prologue.append(f"KB_OPEN({qualified}, {name})")
        image = f", KB_IMAGE_PARAMETER({name})" if letter == "i" else ""
        restrict = "KB_RESTRICT" if apart else ""
        return f"KB_BUFFER({qualified}, {restrict}, {name}){image}"

    def statement(self, stmt: ir.Stmt) -> None:
        match stmt:
            case For() if is_grid(stmt):
                self.groups(stmt)
            case For() if stmt.kind.startswith("threads"):
                self.each_thread(stmt)
            case For(kind="unrolled"):
                start, stop = (self.text.constant(bound) for bound in (stmt.start, stmt.stop))
                is_short = start is not None and stop is not None and stop - start <= 16
                self.lines.append("#pragma unroll" if is_short else "#pragma unroll 4")
                super().statement(stmt)
            case ir.While(body) if self.threads and self.interface.failures and is_endless(stmt):
                count = self.fresh("trips")
                self.line(f"for (int64_t {count} = 1;; {count}++) {{")
                self.line(
                    f"    if (kb_gives_up(status, {self.group}, {count}, {CAPS.patient_trips})) {{ {self.escape} }}"
                )
                self.nested("", body)
                self.line("}")
            case ir.If(condition, then, otherwise, True):
                super().statement(ir.If(condition, then, otherwise))
            case ir.View(buffer, source, offset):
                self.spaces[buffer] = self.spaces[source]
                pointer = f"{self.spaces[buffer]}{element_type(buffer.dtype)} *"
                self.line(f"{pointer}{name_of(buffer)} = ({pointer})({name_of(source)} + {self.text(offset)});")
            case ir.Allocate():
                self.allocate(stmt)
            case ir.Intrinsic(name, operands):
                self.intrinsic(name, operands)
            case _:
                super().statement(stmt)

    def groups(self, loop: For) -> None:
        name, axis, stop = name_of(loop.var), loop.kind[-1], self.text(loop.stop)
        self.group = name
        if not self.interface.strided:
            self.line(f"int64_t {name} = first_{axis} + kb_group({axis});")
            self.block(loop.body)
            return
        # Where threads wait for each other they must all stop together, so they cannot each look at the status.
        polls = self.interface.failures and not self.interface.together and axis == "x"
        test = f"{name} < {stop}"
        if polls:
            test += f" && !kb_superseded(status, {name})"
        self.nested(f"for (int64_t {name} = kb_group({axis}); {test}; {name} += kb_groups({axis}))", loop.body)

    def each_thread(self, loop: For) -> None:
        name, axis, stop, interface = name_of(loop.var), loop.kind[-1], self.text(loop.stop), self.interface
        self.widths.setdefault(axis, []).append(self.text.constant(loop.stop))
        waits = interface.failures and may_hang(loop)
        votes = not self.threads and interface.together and (effects(loop).raises or waits)
        if votes:
            self.escape = f"failed = 1; goto {(label := self.fresh('vote'))};"
        self.threads.append(loop)
        self.expressions.thread = loop.var
        if interface.divisible or (self.renderer.shrinks and not interface.exact):
            self.lines.append("#pragma unroll 1")
            head = f"for (int64_t {name} = kb_thread({axis}); {name} < {stop}; {name} += kb_threads({axis}))"
        else:
            self.prologue.append(f"const int64_t {name} = kb_thread({axis});")
            head = f"if ({name} < {stop})"
        self.nested(head, loop.body)
        self.threads.pop()
        if votes:
            self.line(f"{label}:;", "KB_VOTE(failed);", "if (failed) return;")
            self.escape = "return;"

    def check(self, condition: str, exception: str, message: ir.Message) -> None:
        text, values = failure_text(exception, message)
        shown = [Const(self.interface.failures.index(text), ir.U64), *map(_bits, values)]
        self.line(
            f"if (!{condition}) {{",
            f"    if (kb_claim(status, {self.group})) {{",
            *(f"        kb_report(status, {self.group}, {k}, {self.text(value)});" for k, value in enumerate(shown)),
            "    }",
            f"    {self.escape}",
            "}",
        )

    def allocate(self, stmt: ir.Allocate) -> None:
        name, element, count = name_of(stmt.buffer), element_type(stmt.buffer.dtype), self.text.fixed_count(stmt)
        assert count is not None, "a kernel has scratch memory of unknown size"
        volatile = "volatile " if self.punned else ""
        self.spaces[stmt.buffer] = f"KB_LOCAL {volatile}" if stmt.space == "local" else volatile
        if stmt.space == "local":
            self.prologue.append(f"KB_SHARED({element}, {name}, {count});")
        elif stmt.space == "registers":
            self.expressions.registers.add(stmt.buffer)
            self.line(f"{element} {name} = 0;")
        elif stmt.space == "fragments":
            calls = (x.operands for x in statements(self.owner.body) if isinstance(x, ir.Intrinsic))
            factor = next(given[2] for given in calls if given[:1] == (stmt.buffer,) and len(given) > 2)
            self.line(f"kb_tile_{factor.dtype} {name};")
        else:
            self.line(f"{volatile}{element} {name}[{count}] KB_ALIGNED(16);")

    def intrinsic(self, name: str, operands: Sequence[Expr]) -> None:
        texts = [self.text(operand) for operand in operands]

        def pointer(at: int) -> str:
            return f"{texts[at]} + {texts[at + 1]}"

        match name:
            case "barrier":
                self.line("kb_barrier();")
            case "image":
                self.uses.add("IMAGES")
                self.expressions.images.add(operands[0])
            case "move":
                vector = f"{_VECTORS[operands[0].dtype.name]}{self.text.constant(operands[4])}"
                target, source = (f"*({self.spaces[operands[at]]}{vector} *)({pointer(at)})" for at in (0, 2))
                if operands[2] in self.expressions.images and vector == "float4":
                    source = f"kb_pixel(KB_IMAGE({texts[2]}), {texts[3]})"
                self.line(f"{target} = {source};")
            case "atomic_add":
                dtype = operands[0].dtype if operands[0].dtype.is_float else integer("u", operands[0].dtype.bits)
                self.uses.add(f"ATOMIC_{dtype.name.upper()}")
                self.line(f"kb_add_{dtype}((KB_GLOBAL {element_type(dtype)} *)({pointer(0)}), {texts[2]});")
            case "clear_tile":
                self.line(f"kb_clear_tile({texts[0]});")
            case "multiply_tiles":
                self.uses.add(f"TILES_{operands[2].dtype.name.upper()}")
                self.line(f"kb_multiply_tiles({texts[0]}, {pointer(2)}, {texts[4]}, {pointer(5)}, {texts[7]});")
            case "store_tile":
                self.line(f"kb_store_tile({pointer(0)}, {texts[2]}, {texts[3]});")
            case _:
                raise ValueError(f"a kernel cannot hold {name}")


def _bits(value: Expr) -> Expr:
    """A value as the runtime's slot holds it."""
    return ir.cast(ir.bitcast(value, integer("u", value.dtype.bits)), ir.U64)
