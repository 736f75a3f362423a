"""Finds the kernels that differ in their names alone, so that each is lowered and compiled once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.nests import contraction
from kernelbuild.core.analysis.polynomial import is_ring, polynomial
from kernelbuild.core.analysis.routines import map_code
from kernelbuild.core.ir import (
    Body,
    Buffer,
    Expr,
    For,
    Function,
    Kernel,
    Launch,
    Layout,
    Let,
    Names,
    Stmt,
    Store,
    Symbol,
    Var,
)
from kernelbuild.core.ir.expressions import Role
from kernelbuild.core.ir.walk import (
    clone,
    expressions,
    free_symbols,
    in_order,
    nodes,
    rewrite_expressions,
    rewrite_statements,
    substitute,
    substituter,
    transformer,
)
from kernelbuild.core.passes.base import Context, Pass, Unit


@dataclass(frozen=True)
class ShareKernels(Pass):
    """Launch one kernel in place of several that do the same to different arrays.

        launch(k0, [a, n]); launch(k1, [b, m])
        def k0(a, n): for i in range(0, n): a[i] = 0      =>      launch(k0, [a, n]); launch(k0, [b, m])
        def k1(b, m): for j in range(0, m): b[j] = 0

    General kernels and matrix products gain nothing from knowing which of their extents and strides are equal, so
    they are shared even if they differ in that.
    """

    cpu_only = True

    def run(self, function: Function, context: Context) -> Function:
        # A debugger must find each kernel at its own lines.
        if context.options.debug:
            return function
        groups: dict[Kernel, list[Instance]] = defaultdict(list)
        for kernel in function.kernels:
            instance = instance_of(kernel, context)
            groups[instance.form()].append(instance)
        kernels, shared = [], dict[str, tuple[Instance, Instance]]()
        for first, *others in groups.values():
            kernels.append(first.kernel if others else first.original)
            shared |= {one.original.name: (one, first) for one in (first, *others) if others}
            for other in others:
                context.echo_remarks(first.kernel, other.kernel)

        def redirect(stmt: Stmt) -> Body:
            if not isinstance(stmt, Launch) or stmt.kernel not in shared:
                return (stmt,)
            own, chosen = shared[stmt.kernel]
            mine = dict(zip(chosen.parameters, own.parameters, strict=True))
            return own.launch_of(
                chosen.kernel.name, [mine[one] for one in chosen.kernel.parameters], stmt, context.names
            )

        return map_code(replace(function, kernels=tuple(kernels)), lambda body: rewrite_statements(body, redirect))


def instance_of(kernel: Kernel, context: Context) -> Instance:
    loose = kernel.general or is_product(kernel, context)
    return _opened(kernel, context.names) if loose else Instance(kernel, kernel, {})


class _Numbered(Names):
    """Names that depend on nothing but how many came before."""

    def fresh(self, hint: str) -> str:
        return super().fresh("x")


@dataclass
class Instance:
    """A kernel as one case of a form."""

    original: Kernel
    kernel: Kernel
    values: dict[Symbol, Expr]
    """What each parameter that the original lacks stands for."""

    def __post_init__(self) -> None:
        layouts = {layout.buffer: layout for layout in self.kernel.layouts}
        used = [node for node in nodes(*expressions(self.kernel.body)) if isinstance(node, Symbol)]
        buffers = [symbol for symbol in used if symbol in layouts]
        self.layouts = [layouts[buffer] for buffer in dict.fromkeys([*buffers, *layouts])]
        # The terms of a sum are in the order of their names, so sums have the last say.
        sizes = nodes(*(size for layout in self.layouts for size in (*layout.shape, *layout.strides)))
        met = dict.fromkeys([*buffers, *sizes, *used, *self.kernel.parameters])
        own = set(self.kernel.parameters)
        self.parameters = [symbol for symbol in met if isinstance(symbol, Symbol) and symbol in own]
        """In an order that does not depend on their names."""

    def form(self) -> Kernel:
        """The kernel, with its symbols numbered. Kernels of one form do the same, given `parameters` in order."""
        kernel, names = self.kernel, _Numbered()
        begin, end = names.like(kernel.begin), names.like(kernel.end)
        numbered = {symbol: names.like(symbol) for symbol in self.parameters}
        rename = substituter(numbered)
        tidy = transformer(lambda node: polynomial(node).expression() if is_ring(node) else node)

        def sizes(old: tuple[Expr, ...]) -> tuple[Expr, ...]:
            return tuple(tidy(rename(size)) for size in old)

        body = clone(kernel.body, names, {kernel.begin: begin, kernel.end: end, **numbered})
        layouts = tuple(Layout(_buffer(rename(x.buffer)), sizes(x.shape), sizes(x.strides)) for x in self.layouts)
        exclusive = tuple(_buffer(numbered[symbol]) for symbol in self.parameters if symbol in kernel.exclusive)
        body = rewrite_expressions(body, tidy)
        return Kernel("", tuple(numbered.values()), begin, end, body, exclusive, kernel.general, layouts)

    def launch_of(self, name: str, order: Sequence[Symbol], launch: Launch, names: Names) -> Body:
        """A launch of the original, as one of a kernel of the same form that takes `parameters` in some order."""
        given = substituter(dict(zip(self.original.parameters, launch.arguments, strict=True)))
        before, arguments = list[Stmt](), []
        for parameter in order:
            value = given(self.values.get(parameter, parameter))
            if not isinstance(value, Symbol):
                before.append(Let(var := names.var("given", value.dtype), value, at=launch.at))
                value = var
            arguments.append(value)
        return (*before, replace(launch, kernel=name, arguments=tuple(arguments)))


def _buffer(symbol: Expr) -> Buffer:
    assert isinstance(symbol, Buffer)
    return symbol


def is_product(kernel: Kernel, context: Context) -> bool:
    unit = Unit(kernel, context, "share-kernels")
    return any(isinstance(stmt, For) and contraction(stmt, unit.facts, unit.memory) for stmt in kernel.body)


def _opened(kernel: Kernel, names: Names) -> Instance:
    """The kernel with a parameter of its own for each extent, stride and hint, and each use in a loop's bound."""
    values: dict[Symbol, Expr] = {}
    outer = set(kernel.parameters)

    def opened(value: Expr, role: Role = "value") -> Expr:
        if not (value.stable and value.free and value.free <= outer):
            return value
        values[var := names.var("given", value.dtype, role)] = value
        return var

    def bound(value: Expr) -> Expr:
        """Its form stays, as that tells whether a loop may outlast a pass over an array."""
        numbers = [symbol for symbol in nodes(value) if isinstance(symbol, Var) and symbol in outer]
        return substitute(value, {symbol: opened(symbol, symbol.role) for symbol in numbers})

    def open_statement(stmt: Stmt) -> Body:
        if isinstance(stmt, Store) and stmt.streaming is not None:
            return (replace(stmt, streaming=opened(stmt.streaming)),)
        return (replace(stmt, start=bound(stmt.start), stop=bound(stmt.stop)) if isinstance(stmt, For) else stmt,)

    body = rewrite_statements(kernel.body, open_statement)
    layouts = tuple(
        Layout(x.buffer, tuple(map(opened, x.shape)), tuple(map(opened, x.strides))) for x in kernel.layouts
    )
    sizes = (size for layout in layouts for size in (layout.buffer, *layout.shape, *layout.strides))
    used = free_symbols(body).union(*(size.free for size in sizes)) - {kernel.begin, kernel.end}
    return Instance(kernel, replace(kernel, parameters=tuple(in_order(used)), body=body, layouts=layouts), values)
