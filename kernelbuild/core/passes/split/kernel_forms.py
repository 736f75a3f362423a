"""What a kernel is apart from its names, and apart from what it gains nothing by knowing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.dependence import accesses
from kernelbuild.core.analysis.temporaries import only_accessed, redirect
from kernelbuild.core.ir import (
    INT,
    MAX_SIZE,
    Body,
    Buffer,
    Expr,
    For,
    Kernel,
    Launch,
    Layout,
    Let,
    Load,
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
    replacer,
    rewrite_expressions,
    rewrite_statements,
    statements,
    substitute,
    substituter,
    transformer,
)
from kernelbuild.core.rewrite import simplify
from kernelbuild.core.rewrite.polynomial import Polynomial, is_ring, polynomial
from kernelbuild.core.rewrite.ranges import interval
from kernelbuild.core.transform import Context, Unit


def instance_of(kernel: Kernel, context: Context) -> Instance:
    opener = _Opener(kernel, context.names)
    if is_product(kernel, context):
        return opener.product()
    return opener.general() if kernel.general else Instance(kernel, kernel, {})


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
    return any(isinstance(stmt, For) and unit.nest(stmt, unit.facts).is_stack_of_products for stmt in kernel.body)


class _Opener:
    """Gives a kernel parameters in place of what it gains nothing from knowing, so that more kernels have its form."""

    def __init__(self, kernel: Kernel, names: Names) -> None:
        self.kernel, self.names, self.outer = kernel, names, frozenset(kernel.parameters)
        self.values: dict[Symbol, Expr] = {}

    def general(self) -> Instance:
        def bound(value: Expr) -> Expr:
            """Its form stays, as that tells whether a loop may outlast a pass over an array."""
            numbers = [symbol for symbol in nodes(value) if isinstance(symbol, Var)]
            return substitute(value, {symbol: self.opened(symbol, symbol.role) for symbol in numbers})

        return self.instance(self.loops(bound), self.kernel.layouts)

    def product(self) -> Instance:
        """Products are the most code, so they also share whatever their operands' offsets and orders."""

        def bound(value: Expr) -> Expr:
            """With a parameter for each largest part that does not vary in the kernel."""
            parts: dict[Expr, Expr] = {}

            def enter(node: Expr) -> bool:
                if node.free <= self.outer:
                    low, high = interval(node)
                    is_size = node.dtype is INT and low >= 0 and high <= MAX_SIZE
                    parts[node] = parts[node] if node in parts else self.opened(node, "size" if is_size else "value")
                return node not in parts

            nodes(value, enter=enter)
            return replacer(parts)(value)

        body, layouts = self.loops(bound), {layout.buffer: layout for layout in self.kernel.layouts}
        loops = (stmt for stmt in statements(body) if isinstance(stmt, For))
        depths: dict[Expr, int] = {loop.var: at for at, loop in enumerate(loops)}
        uses, places = accesses(body), dict[tuple[Buffer, tuple[Expr, ...]], Load]()
        for buffer in only_accessed(body, layouts):
            own, layout = list(dict.fromkeys(use.indices for use in uses if use.buffer is buffer)), layouts[buffer]
            if len(own) == 1 and all(index.stable for index in own[0]):
                axes = list(range(len(own[0])))
                if all(stride.free for stride in layout.strides):
                    axes.sort(key=[max((depths.get(x, -1) for x in at.free), default=-1) for at in own[0]].__getitem__)
                places[buffer, own[0]] = Load(buffer, [self.shifted(own[0][axis]) for axis in axes])
                layouts[buffer] = Layout(buffer, *(tuple(x[k] for k in axes) for x in (layout.shape, layout.strides)))
        body = redirect(body, [buffer for buffer, _ in places], lambda buffer, indices: places[buffer, indices])
        return self.instance(body, tuple(layouts.values()))

    def shifted(self, index: Expr) -> Expr:
        """An index as what varies in the kernel, plus one parameter."""
        terms = polynomial(index).terms.items()
        varying = Polynomial({atoms: n for atoms, n in terms if not all(x.free <= self.outer for x in atoms)})
        if not varying.terms:
            return index
        return simplify(varying.expression() + self.parameter((polynomial(index) - varying).expression()))

    def parameter(self, value: Expr, role: Role = "value") -> Var:
        self.values[var := self.names.var("given", value.dtype, role)] = value
        return var

    def opened(self, value: Expr, role: Role = "value") -> Expr:
        return self.parameter(value, role) if value.stable and value.free and value.free <= self.outer else value

    def loops(self, bound: Callable[[Expr], Expr]) -> Body:
        """The body with its bounds opened in some way, and a parameter for each hint."""

        def visit(stmt: Stmt) -> Body:
            if isinstance(stmt, Store) and stmt.streaming is not None:
                return (replace(stmt, streaming=bound(stmt.streaming)),)
            return (replace(stmt, start=bound(stmt.start), stop=bound(stmt.stop)) if isinstance(stmt, For) else stmt,)

        return rewrite_statements(self.kernel.body, visit)

    def instance(self, body: Body, layouts: Sequence[Layout]) -> Instance:
        """With a parameter of its own for each extent and stride."""
        kernel = self.kernel
        layouts = [Layout(x.buffer, *(tuple(map(self.opened, y)) for y in (x.shape, x.strides))) for x in layouts]
        sizes = (size for layout in layouts for size in (layout.buffer, *layout.shape, *layout.strides))
        used = free_symbols(body).union(*(size.free for size in sizes)) - {kernel.begin, kernel.end}
        new = replace(kernel, parameters=tuple(in_order(used)), body=body, layouts=tuple(layouts))
        return Instance(kernel, new, self.values)
