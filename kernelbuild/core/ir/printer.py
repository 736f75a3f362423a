"""The IR as text. The text is Python syntax, which `parser.py` reads back.

A subexpression that a statement uses twice is written once, as a line `_1 = ...` before the statement. Such a line is
an abbreviation, not a statement: it means its text, wherever its name is used.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from kernelbuild.core.ir import statements as s
from kernelbuild.core.ir.dtypes import BOOL, F64, INT
from kernelbuild.core.ir.expressions import TRUE, Buffer, Const, Expr, Load, Op, Reduce, Symbol
from kernelbuild.core.ir.functions import ArrayInput, Function, Kernel, Routine
from kernelbuild.core.ir.ops import OPS
from kernelbuild.core.ir.walk import nodes, operands

INFIX = {
    **{"lt": ("<", 1), "le": ("<=", 1), "eq": ("==", 1), "ne": ("!=", 1)},
    **{"or": ("|", 2), "xor": ("^", 3), "and": ("&", 4), "shl": ("<<", 5), "shr": (">>", 5)},
    **{"add": ("+", 6), "sub": ("-", 6), "mul": ("*", 7), "div": ("/", 7), "floordiv": ("//", 7), "mod": ("%", 7)},
}
_PREFIX, _ATOM = 8, 9
_SHORT, _LONG = 24, 400
_LARGE = 200


class _Printer:
    def __init__(self, positions: bool = False) -> None:
        self.lines: list[str] = []
        self.positions = positions
        self.abbreviations = 0
        self.texts: dict[Expr, tuple[str, int]] = {}
        self.lasting: dict[Expr, str] = {}
        """The abbreviations within large expressions, which later statements use instead of spelling them again."""

    def prepare(self, roots: Iterable[Expr], indent: str) -> None:
        """Work out the text of these expressions, writing the abbreviations that it needs."""
        roots = list(roots)
        order = nodes(*roots, enter=lambda node: node not in self.lasting)
        uses = Counter([*roots, *(arg for node in order for arg in node.args)])
        self.texts = {node: (self.lasting[node], _ATOM) for node in uses if node in self.lasting}
        for node in order:
            text, binding = self.spell(node)
            if node.args and len(text) > (_SHORT if uses[node] > 1 else _LONG):
                self.abbreviations += 1
                self.lines.append(f"{indent}_{self.abbreviations} = {text}")
                text, binding = f"_{self.abbreviations}", _ATOM
                if len(order) > _LARGE and node.stable:
                    self.lasting[node] = text
            self.texts[node] = text, binding

    def text(self, node: Expr, binding: int = 0) -> str:
        text, own = self.texts[node]
        return text if own >= binding else f"({text})"

    def join(self, items: Iterable[Expr]) -> str:
        return ", ".join(map(self.text, items))

    def element(self, buffer: Buffer, indices: tuple[Expr, ...], mask: Expr | None) -> str:
        parts = [*map(self.text, indices), *([] if mask is None else [f"mask({self.text(mask)})"])]
        return f"{buffer.name}[{', '.join(parts) or '()'}]"

    def spell(self, node: Expr) -> tuple[str, int]:
        match node:
            case Symbol():
                return node.name, _ATOM
            case Const(value) if node.dtype in (INT, F64, BOOL):
                return repr(value), _PREFIX if repr(value).startswith("-") else _ATOM
            case Const(value):
                return f"{node.dtype}({value!r})", _ATOM
            case Load():
                return self.element(node.buffer, node.indices, node.mask), _ATOM
            case Reduce():
                loops = " ".join(
                    f"for {axis.name} in range({self.text(extent)})"
                    for axis, extent in zip(node.axes, node.extents, strict=True)
                )
                return f"reduce({node.name!r}, {node.order!r}, ({self.text(node.body)} {loops}))", _ATOM
            case Op(name, (left, right)) if name in INFIX:
                sign, binding = INFIX[name]
                return f"{self.text(left, max(binding, 2))} {sign} {self.text(right, binding + 1)}", binding
            case Op("not", (operand,)):
                return f"~{self.text(operand, _ATOM)}", _PREFIX
        assert isinstance(node, Op)
        stated = f"{node.dtype}, " if OPS[node.name].result == "?" else ""
        return f"{node.name}({stated}{self.join(node.args)})", _ATOM

    def message(self, message: s.Message) -> str:
        if not (message.types or message.values):
            return repr(message.template)
        return f"{message.template!r}, {list(message.types)}, [{self.join(message.values)}]"

    def simple(self, stmt: s.Stmt) -> str:
        match stmt:
            case s.Let(var, value):
                return f"{var.name}{'' if var.role == 'value' else ': ' + var.role} = {self.text(value)}"
            case s.Assign(var, value):
                return f"{var.name} = {self.text(value)}"
            case s.Store(buffer, indices, value, mask, streaming):
                stored = self.text(value) if streaming is None else f"streaming({self.join((value, streaming))})"
                return f"{self.element(buffer, indices, mask)} = {stored}"
            case s.Nonzero(marks, count, lists):
                return f"list_nonzero({self.join((marks, count))}, [{self.join(lists)}])"
            case s.Prefetch(buffer, indices):
                return f"prefetch({self.element(buffer, indices, None)})"
            case s.Exit(label):
                return f"exit({label}, unusual=True)" if stmt.unusual else f"exit({label})"
            case s.Reraise(clause):
                return f"reraise({clause.name})"
            case s.Check(condition, exception, message):
                caught = "" if stmt.caught_as is None else f", caught_as={stmt.caught_as!r}"
                return f"check({self.text(condition)}, {exception!r}, {self.message(message)}{caught})"
            case s.Allocate(buffer, shape, space):
                extras = f", {space!r}" if space else ""
                return f"{buffer.name} = allocate({buffer.dtype}, [{self.join(shape)}]{extras})"
            case s.Intrinsic(name, given):
                return f"{name}({self.join(given)})"
            case s.View(buffer, source, offset, shape, strides):
                layout = f"{self.text(offset)}, [{self.join(shape)}], [{self.join(strides)}]"
                return f"{buffer.name} = view({buffer.dtype}, {source.name}, {layout})"
            case s.Pointer(buffer):
                return f"{buffer.name} = pointer({buffer.dtype})"
            case s.Point(buffer, source, offset):
                return f"point({self.join((buffer, source, offset))})"
            case s.Keep(holder, slot, source, offset):
                return f"keep({self.join((holder, slot, source, offset))})"
            case s.Fetch(buffer, holder, slot):
                return f"fetch({self.join((buffer, holder, slot))})"
            case s.Drop(holder, first, end):
                return f"drop({self.join((holder, first, end))})"
            case s.Release(buffer):
                return f"release({buffer.name})"
            case s.Call(routine, arguments, results, windows, summary):
                names, types = ", ".join(result.name for result in results), ", ".join(map(_result_type, results))
                extras = f", windows=[{', '.join(f'[{self.join(one)}]' for one in windows)}]" if windows else ""
                if summary is not None:
                    extras += f", summary=may({', '.join(f'{k}={v!r}' for k, v in vars(summary).items() if v)})"
                if isinstance(stmt, s.ExternCall):
                    routine = repr(routine)
                    extras += f", {'foreign' if stmt.is_foreign else 'c'}={stmt.signature!r}"
                return f"[{names}] = call({routine}, [{types}], [{self.join(arguments)}]{extras})"
            case s.Print(message):
                return f"print({self.message(message)})"
            case s.Push(kind, tag, values):
                return f"push({kind!r}, {tag!r}, [{self.join(values)}])"
        assert isinstance(stmt, s.Launch)
        extras = "" if stmt.shared is TRUE else f", shared={self.text(stmt.shared)}"
        if stmt.uneven:
            extras += ", uneven=True"
        if stmt.grid:
            extras += f", grid=[{self.join(stmt.grid)}], block=[{self.join(stmt.block)}]"
        sizes = self.join((stmt.begin, stmt.end, stmt.work))
        return f"launch({stmt.kernel}, [{self.join(stmt.arguments)}], {sizes}{extras})"

    def block(self, body: s.Body, indent: str) -> None:
        for stmt in body:
            self.statement(stmt, indent)
        if not body:
            self.lines.append(f"{indent}pass")

    def statement(self, stmt: s.Stmt, indent: str) -> None:
        def line(text: str) -> None:
            self.lines.append(indent + text + (f"  # line {stmt.at.line}" if self.positions and stmt.at else ""))

        self.prepare(operands(stmt), indent)
        inner = indent + "    "
        match stmt:
            case s.Map(axes, extents, stores):
                line(f"for [{', '.join(axis.name for axis in axes)}] in each({self.join(extents)}):")
                self.lines += [inner + self.simple(store) for store in stores]
            case s.For(var, start, stop, body, kind, step, hints):
                bounds = self.join((start, stop)) + (f", {step}" if step != 1 else "")
                bounds += "".join(f", {name}={value!r}" for name, value in vars(hints).items() if value is not None)
                line(f"for {var.name} in {'range' if kind == 'serial' else kind}({bounds}):")
                self.block(body, inner)
            case s.While(body):
                line("while True:")
                self.block(body, inner)
            case s.Block(label, body):
                line(f"with block({label}):")
                self.block(body, inner)
            case s.Try(clause, clauses, body):
                line(f"with catching({', '.join(repr(list(classes)) for classes in clauses)}) as {clause.name}:")
                self.block(body, inner)
            case s.If(condition, then, otherwise, versioned):
                line(f"if guard({self.text(condition)}):" if versioned else f"if {self.text(condition)}:")
                self.block(then, inner)
                if otherwise:
                    self.lines.append(f"{indent}else:")
                    self.block(otherwise, inner)
            case _:
                line(self.simple(stmt))

    def function(self, function: Function) -> None:
        self.lines.append(
            f"def {function.name}({', '.join(map(_parameter, function.inputs))}) -> {function.returns!r}:"
        )
        if function.strings:
            self.lines.append(f"    strings({list(function.strings)})")
        for table in function.tables:
            contents = f"{table.buffer.dtype}, {list(table.shape)}, {table.data.hex()!r}"
            self.lines.append(f"    {table.buffer.name} = table({contents})")
        self.block(function.body, "    ")
        for routine in function.routines:
            self.lines.append("")
            self.routine(routine)
        for kernel in function.kernels:
            self.lines.append("")
            self.kernel(kernel)

    def routine(self, routine: Routine) -> None:
        marks = [] if routine.place == "any" else [repr(routine.place)]
        if not routine.may_recurse:
            marks.append("'bounded'")
        if routine.shared:
            marks.append("'shared'")
        results = [f"{result.name}={_result_type(result)}" for result in routine.results]
        self.lines.append(f"@routine({', '.join([*marks, *results])})")
        self.lines.append(f"def {routine.name}({', '.join(map(_parameter, routine.parameters))}):")
        self.block(routine.body, "    ")

    def kernel(self, kernel: Kernel) -> None:
        marks = [kernel.begin.name, kernel.end.name]
        if kernel.exclusive:
            marks.append(f"exclusive=[{', '.join(buffer.name for buffer in kernel.exclusive)}]")
        if kernel.general:
            marks.append("general=True")
        self.lines.append(f"@kernel({', '.join(marks)})")
        self.lines.append(f"def {kernel.name}({', '.join(map(_parameter, kernel.parameters))}):")
        for layout in kernel.layouts:
            self.prepare((*layout.shape, *layout.strides), "    ")
            self.lines.append(
                f"    layout({layout.buffer.name}, [{self.join(layout.shape)}], [{self.join(layout.strides)}])"
            )
        self.block(kernel.body, "    ")


def _result_type(result: Symbol) -> str:
    return f"buffer({result.dtype})" if isinstance(result, Buffer) else str(result.dtype)


def _parameter(item: Symbol | ArrayInput) -> str:
    if isinstance(item, ArrayInput):
        layout = f"{list(item.shape)}, {list(item.strides)}, {item.writable.name}"
        return f"{item.buffer.name}: array({item.buffer.dtype}, {layout})"
    if isinstance(item, Buffer):
        return f"{item.name}: buffer({item.dtype})"
    return f"{item.name}: {item.role if item.role in ('size', 'type') else item.dtype}"


def format_expression(expr: Expr) -> str:
    printer = _Printer()
    printer.prepare([expr], "")
    return "\n".join([*printer.lines, printer.text(expr)])


def format_ir(unit: Function | Kernel | s.Body, positions: bool = False) -> str:
    """The text of a function, a kernel or a block; with `positions`, each statement's source line is a comment."""
    printer = _Printer(positions)
    if isinstance(unit, Function):
        printer.function(unit)
    elif isinstance(unit, Kernel):
        printer.kernel(unit)
    else:
        printer.block(unit, "")
    return "\n".join(printer.lines) + "\n"
