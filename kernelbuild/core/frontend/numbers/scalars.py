"""NumPy scalars that are passed for Python's numbers, and promote as they do in NumPy.

Such a parameter is a mixed number, with a code for its type among the inputs. Mostly the types come to the same loops,
and one body serves them all. A type that would cost that body something is left out, and translation starts again.
The usual types that are left out get general bodies of their own, and a call with any other raises `TypeError`.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core.frontend import limits, values
from kernelbuild.core.frontend.builder import Region, escape
from kernelbuild.core.frontend.context import Context, Restart
from kernelbuild.core.frontend.flow import routines
from kernelbuild.core.frontend.numbers import mixing
from kernelbuild.core.frontend.numpy import arrays
from kernelbuild.core.frontend.values import Mixed, Scalar, ScalarType, Value, lists
from kernelbuild.core.ir import Const, Expr, op, walk
from kernelbuild.core.ir.dtypes import TYPE_CODES
from kernelbuild.core.rewrite import simplify

_USUAL = {"b": "bool", "i": "int64 int32", "f": "float64 float32", "c": "complex128 complex64"}
_RARE = {"b": "", "i": "int8 int16 uint8 uint16 uint32 uint64", "f": "float16", "c": ""}
Types = Sequence[str]


@dataclass(frozen=True, eq=False)
class Parameter:
    name: str
    number: Scalar
    code: ir.Var
    """0 for a Python number, or else its dtype's place in `TYPE_CODES`."""

    @property
    def usual(self) -> Types:
        return _USUAL[self.number.type.kind].split()

    @property
    def rare(self) -> Types:
        return _RARE[self.number.type.kind].split()

    def has(self, types: Iterable[str]) -> Expr:
        return ir.fold("or", (op("eq", self.code, TYPE_CODES.index(name)) for name in types), ir.FALSE)

    def typed(self, name: str) -> Value:
        kind = ScalarType(np.dtype(name))
        return values.scalar(kind, *mixing.bits(self.number, kind))

    def value(self, ctx: Context, types: Types) -> Value:
        """The argument, given that it is Python's number or has one of these types."""
        flags = [~self.has(types), *(self.has([name]) for name in types)]
        return mixing.mix(ctx, flags, [self.number, *map(self.typed, types)], 0)


@dataclass
class Passed:
    """What follows from the types that are passed."""

    parameters: list[Parameter] = field(default_factory=list)
    input_count: int = 0
    """How many symbols the inputs have."""
    origins: dict[ir.Symbol, frozenset[str]] = field(default_factory=dict)
    """The parameters whose types each flag follows from."""
    when_weak: dict[ir.Symbol, Expr] = field(default_factory=dict)
    """What such flags are when Python's own numbers are passed."""
    weak_flags: dict[Expr, Expr] = field(default_factory=dict)
    splitting: frozenset[str] = frozenset()
    """The parameters whose types decide the branch that is being merged."""
    supposing: list[tuple[Expr, ScalarType]] = field(default_factory=list)
    """The enclosing branches that only NumPy's scalars lead into."""
    preconditions: dict[Expr, None] = field(default_factory=dict)
    alternatives: int = 0
    """How many translations the types have cost."""
    reporting: int = 0
    """Whether a result is being made, where a branch on a type costs nothing."""
    in_other_versions: bool = False


@dataclass
class Choices:
    """Which of NumPy's types each body takes."""

    takes_numpy_scalars: bool = True
    left_out: dict[str, set[str]] = field(default_factory=dict)
    """For each parameter that is a Python number, the NumPy types that the main body does not take."""
    apart: set[tuple[str, str]] = field(default_factory=set)
    """Those of them that give arrays another dtype."""
    blames: int = 0
    other_versions: bool = True


def _left_out(ctx: Context, parameter: Parameter) -> set[str]:
    return ctx.decisions[Choices].left_out.setdefault(parameter.code.name, set())


def _taken(ctx: Context, parameter: Parameter) -> Types:
    return [name for name in (*parameter.usual, *parameter.rare) if name not in _left_out(ctx, parameter)]


def origins(ctx: Context, *flags: Expr) -> frozenset[str]:
    """The codes of the parameters whose types these flags depend on."""
    if not ctx[Passed].origins:
        return frozenset()
    return frozenset(one for flag in flags for symbol in flag.free for one in ctx[Passed].origins.get(symbol, ()))


def if_weak(ctx: Context, flag: Expr) -> Expr:
    """A flag as it is when Python's own numbers are passed."""
    if ctx[Passed].when_weak.keys().isdisjoint(flag.free):
        return flag
    if flag not in ctx[Passed].weak_flags:
        ctx[Passed].weak_flags[flag] = simplify(walk.substitute(flag, ctx[Passed].when_weak))
    return ctx[Passed].weak_flags[flag]


def is_supposed(ctx: Context, number: Value) -> bool:
    """Whether a number is Python's own whenever the arguments are."""
    if not isinstance(number, Mixed):
        return values.is_number(number) and values.type_of(number).weak
    return all(
        kind.weak or if_weak(ctx, flag) is ir.FALSE for kind, flag in zip(number.types, number.flags, strict=True)
    )


def exact_int(ctx: Context, number: Value) -> Value:
    """The Python int that a number equals whichever types are passed, or None if it is no such number."""
    if not isinstance(number, Mixed):
        return number if values.is_number(number) and values.type_of(number) == values.INT else None
    alike = all(kind.kind in "iu" for kind in number.types) and number.types[number.main] == values.INT
    return number.alternatives[number.main] if alike and is_supposed(ctx, number) else None


def blame(ctx: Context, condition: Expr, kind: ScalarType | None = None, by_arrays: bool = False) -> None:
    """Leave out the types that decide a condition, if any do, as it costs something.

    `kind` is the likely one. If they are told apart `by_arrays`, whose dtypes differ, they cannot share fused loops.
    """
    # Within the translation for a narrow type, that is the cause of whatever differs.
    narrow_ones = [(flag, one) for flag, one in ctx[Passed].supposing if one.dtype.itemsize < 8 and one.kind != "b"]
    condition, kind = narrow_ones[0] if narrow_ones else (condition, kind)
    if ctx[Passed].reporting or not (codes := origins(ctx, condition)):
        return
    suspects = [parameter for parameter in ctx[Passed].parameters if parameter.code.name in codes]
    usual = simplify(if_weak(ctx, condition))
    guilty = [
        (parameter, name)
        for parameter in suspects
        for name in _taken(ctx, parameter)
        if simplify(
            walk.substitute(condition, {**ctx[Passed].when_weak, parameter.code: Const(TYPE_CODES.index(name))})
        )
        is not usual
    ]
    everything = [(parameter, name) for parameter in suspects for name in _taken(ctx, parameter)]
    guilty = guilty or everything
    guilty = [pair for pair in guilty if kind and pair[1] == kind.dtype.name] or guilty
    # This may be a path that only they lead to: `uint64` makes floats of the other integers.
    guilty = [pair for pair in guilty if not (kind or by_arrays) and pair[1] == "uint64"] or guilty
    ctx.decisions[Choices].apart |= {(parameter.code.name, name) for parameter, name in guilty if by_arrays}
    # Each type has a branch of its own, so the other narrow ones would be found one start at a time.
    lesser = {parameter for parameter, name in guilty if kind and name != parameter.usual[0]}
    _leave_out(ctx, [*guilty, *((parameter, name) for parameter in lesser for name in parameter.rare)])


def _leave_out(ctx: Context, pairs: Iterable[tuple[Parameter, str]]) -> None:
    pairs = [(parameter, name) for parameter, name in pairs if name not in _left_out(ctx, parameter)]
    for parameter, name in pairs:
        _left_out(ctx, parameter).add(name)
    if not pairs:
        return
    if any(name in one.usual and (one.code.name, name) not in ctx.decisions[Choices].apart for one, name in pairs):
        # One body will take them all, so it is not worth finding the other narrow types one start at a time.
        for one in ctx[Passed].parameters if ctx.decisions[Choices].blames else ():
            _left_out(ctx, one).update(one.usual[1:])
        ctx.decisions[Choices].blames += 1
    _forget(ctx)
    raise Restart


def _forget(ctx: Context) -> None:
    """Drop what was decided while more types were taken."""
    for kind in ctx.decisions[lists.Types].values():
        kind.element = None
    ctx.decisions[routines.Results].clear()


def narrow(ctx: Context, codes: frozenset[str], kept: int) -> None:
    """Take no more than the first few of the usual types for some parameters."""
    parameters = [one for one in ctx[Passed].parameters if one.code.name in codes]
    _leave_out(ctx, ((one, name) for one in parameters for name in (*one.usual[kept:], *one.rare)))


def spend(ctx: Context, alternatives: int) -> None:
    """Count translations for the types of parameters. Past a limit, fewer types are taken."""
    ctx[Passed].alternatives += alternatives
    for limit, kept in zip(limits.SCALAR_TYPES, (2, 1, 0), strict=True):
        if ctx[Passed].alternatives > limit:
            narrow(ctx, frozenset(one.code.name for one in ctx[Passed].parameters), kept)


def give_up(ctx: Context) -> bool:
    """After an error, which NumPy's types may have caused: do with less of them, and tell whether that is possible."""
    if ctx[Passed].in_other_versions and ctx.decisions[Choices].other_versions:
        ctx.decisions[Choices].other_versions = False
        return True
    taken = [(parameter, _taken(ctx, parameter)) for parameter in ctx[Passed].parameters]
    for parameter, names in taken:
        _left_out(ctx, parameter).update(names)
    _forget(ctx)
    return any(names for _, names in taken)


def repeats(ctx: Context) -> bool:
    """Whether what is being translated may run many times."""
    return bool(ctx.loop_depth or ctx.pure or ctx[routines.Routines].open)


def is_of_inputs(ctx: Context, *exprs: Expr) -> bool:
    return ctx.predates(ctx[Passed].input_count, *exprs) and all(expr.stable for expr in exprs)


def require(ctx: Context, condition: Expr) -> None:
    """Have a call raise at once unless a condition on its arguments holds: that a small NumPy integer does not wrap.

    A call whose arguments take it along another path is let through.
    """
    path = [one for one, chosen in ctx.known.items() if chosen and is_of_inputs(ctx, one)]
    ctx[Passed].preconditions[simplify(~arrays.all_of(*path) | condition)] = None


def equal_unless_wrapped(a: Expr, b: Expr) -> bool:
    """Whether two ints would be the same if no integer type had a limit."""
    exact: dict[Expr, Expr] = {}
    for node in walk.nodes(a, b):
        if isinstance(node, ir.Op) and node.dtype.is_integer and node.args[-1].dtype.is_integer:
            args = [exact.get(arg, arg) for arg in node.args]
            exact[node] = args[0] if node.name == "cast" else op(node.name, *args)
        elif node.dtype.is_integer:
            exact[node] = ir.cast(node, ir.INT)
    return simplify(exact[a]) is simplify(exact[b])


@cache
def _mark(version: int) -> ast.AST:
    """What sets the sites of one version apart from those of another."""
    return ast.Constant(version)


def versions(ctx: Context, translate: Callable[[Mapping[Scalar, Value]], ir.Body]) -> ir.Body:
    """The body for every type. `translate` gives one, with other values in the place of the parameters' own."""
    ctx[Passed].input_count = len(ctx.births)
    ctx[Passed].origins = {parameter.code: frozenset([parameter.code.name]) for parameter in ctx[Passed].parameters}
    ctx[Passed].when_weak = {parameter.code: ir.ZERO for parameter in ctx[Passed].parameters}
    with ctx.inside(Region()):
        main = translate({one.number: one.value(ctx, _taken(ctx, one)) for one in ctx[Passed].parameters})
    wraps = ir.Message("a NumPy integer that is passed for `int` would overflow: pass int(x), or list its type")
    if (fits := arrays.all_of(*ctx[Passed].preconditions)) is not ir.TRUE:
        main = (ir.Check(fits, "OverflowError", wraps), *main)
    absent = [one for one in ctx[Passed].parameters if _left_out(ctx, one)]
    if ctx.errors or not absent:
        return main
    ctx[Passed].origins, ctx[Passed].when_weak, ctx[Passed].in_other_versions, others = (
        {},
        {},
        True,
        list[tuple[Expr, ir.Body]](),
    )
    for version, (condition, given) in enumerate(_other_versions(ctx) if ctx.decisions[Choices].other_versions else ()):
        ctx.path, ctx.steps, ctx.state = (_mark(version),), [0, 0], {}
        with ctx.inside(Region()):
            others.append((condition, translate(given)))
    rest: ir.Body = ()
    for condition, body in reversed(others):
        rest = (ir.If(condition, body, rest),) if rest else body
    checks = tuple(_refusals(ctx, bool(others)))
    usual = arrays.all_of(*(~one.has(sorted(_left_out(ctx, one))) for one in absent))
    return (ir.If(usual, main, (*checks, *rest), versioned=True),) if others else (*checks, *main)


def _other_versions(ctx: Context) -> Iterator[tuple[Expr, Mapping[Scalar, Value]]]:
    """A version for each combination of types that give arrays other dtypes, if they are few; and one for the rest."""
    missing = {one: [name for name in one.usual if name in _left_out(ctx, one)] for one in ctx[Passed].parameters}
    apart = {
        one: [x for x in names if (one.code.name, x) in ctx.decisions[Choices].apart] for one, names in missing.items()
    }
    if math.prod(1 + len(names) for names in apart.values()) - 1 > limits.SCALAR_VERSIONS:
        apart = {one: [] for one in apart}
    for chosen in product(*([None, *names] for names in apart.values())):
        if any(chosen) or apart != missing:
            given, tests = {}, []
            for one, name in zip(apart, chosen, strict=True):
                rest = [x for x in one.usual if x not in apart[one]]
                given[one.number] = one.typed(name) if name else one.value(ctx, rest)
                tests.append(one.has([name]) if name else ~one.has(apart[one]))
            yield arrays.all_of(*tests), given


def _refusals(ctx: Context, has_others: bool) -> Iterator[ir.Check]:
    """The other versions take the usual types alone."""
    for parameter in ctx[Passed].parameters:
        if refused := parameter.rare if has_others else sorted(_left_out(ctx, parameter)):
            python = parameter.number.type.python.__name__
            complaint = (
                f"`{escape(parameter.name)}` is a NumPy scalar whose type would change the result, and no signature "
                f"has that type: pass {python}({escape(parameter.name)}), or list it"
            )
            yield ir.Check(simplify(~parameter.has(refused)), "TypeError", ir.Message(complaint))
