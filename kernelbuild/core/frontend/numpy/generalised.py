"""Functions with a layout, applied along the leading axes of their operands.

The function either returns its results, or takes its outputs after its inputs and fills them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from kernelbuild.core import ir
from kernelbuild.core import signature as types
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import boundary, values
from kernelbuild.core.frontend.builder import Region, Unreachable
from kernelbuild.core.frontend.context import Abandoned, Context
from kernelbuild.core.frontend.flow import calls, control
from kernelbuild.core.frontend.numba.decorators import Prototype
from kernelbuild.core.frontend.numbers import casts, mixing
from kernelbuild.core.frontend.numpy import arrays, indexing, nested, orders
from kernelbuild.core.frontend.source.sources import SourceFunction
from kernelbuild.core.frontend.values import Array, DType, ScalarType, Shape, Value
from kernelbuild.core.layout import Core, Layout
from kernelbuild.core.options import Options

_MOST_VERSIONS = 3
Outputs = Callable[[Sequence[DType]], Sequence[Array]]


def layout_of(function: SourceFunction, options: Options) -> Layout | None:
    text = options.layout or (function.declared and function.declared.layout)
    return Layout.parse(text) if text else None


def _dtype(kind: types.ArgumentType) -> DType:
    if isinstance(kind, types.PythonScalar):
        return np.dtype(kind.kind)
    if isinstance(kind, types.NumpyScalar | types.ArrayType):
        return kind.dtype
    raise BuildError(f"a kernel with a layout takes numbers and arrays, not `{kind}`", help="give it as a default")


def _dtypes(prototype: Prototype) -> list[DType]:
    if any(len(declared.kinds) != 1 for declared in prototype.arguments):
        raise BuildError(f"a kernel with a layout takes numbers and arrays, not {prototype}")
    return [_dtype(declared.kinds[0]) for declared in prototype.arguments]


class _Application:
    def __init__(self, ctx: Context, function: SourceFunction, layout: Layout, kinds: types.Signature) -> None:
        self.ctx, self.function, self.layout, self.kinds = ctx, function, layout, kinds
        self.fills = len(kinds) == len(layout.operands)
        self.extents: dict[str, ir.Expr] = {}
        if not self.fills and len(kinds) != len(layout.inputs):
            raise BuildError(
                f"the layout `{layout}` does not fit a signature of {len(kinds)} types",
                help="list a type for each input; and for each output too, if the function fills its outputs",
            )
        for at, (kind, core) in enumerate(zip(kinds, layout.operands, strict=False)):
            rank = len(kind.axes) if isinstance(kind, types.ArrayType) else None
            _dtype(kind)
            if core:
                fits = rank == len(core)
            else:
                is_input = at < len(layout.inputs)
                fits = rank in (0, 1) or (rank is None and is_input)
            if not fits:
                raise BuildError(
                    f"`{kind}` does not fit `({','.join(core)})` in the layout `{layout}`",
                    help="a signature gives the core axes alone; a scalar that is filled is `f64[:]`, set as out[0]",
                )
        self.results = self._declared_results()

    def _declared_results(self) -> list[DType] | None:
        own = [_dtype(kind) for kind in self.kinds]
        declared = self.function.declared
        prototypes = declared.prototypes if declared and declared.layout else ()
        found = [one for one in prototypes if _dtypes(one) == own]
        if prototypes and not found:
            raise BuildError(
                f"the declared signature of {self.function.name} would change these arguments",
                notes=[(f"it is declared as {' and '.join(map(str, prototypes))}", self.function.position)],
                help="list the declared types, or take the signature out of the decorator",
            )
        if self.fills:
            return own[len(self.layout.inputs) :]
        return [found[0].result.dtype] if found and found[0].result and hasattr(found[0].result, "dtype") else None

    def shared(self, array: Array, core: Core, check: bool) -> Array:
        """An operand whose core axes have the extents that their names have elsewhere."""
        leading, shape = array.shape[: array.ndim - len(core)], []
        if array.ndim < len(core):
            raise values.Misuse(
                f"an operand of {self.function.name} has too few axes for `{self.layout}`", "ValueError"
            )
        for name, own in zip(core, array.shape[len(leading) :], strict=True):
            shape.append(self.extent(name, own))
            if check or isinstance(own, ir.Const):
                self._require(own, shape[-1], f"the core axis {name}")
        return replace(array, shape=(*leading, *shape))

    def extent(self, name: str, own: ir.Expr | None = None) -> ir.Expr:
        if name.isdigit():
            return ir.Const(int(name))
        if own is None and name not in self.extents:
            raise BuildError(f"no input gives the extent of {name} in `{self.layout}`", help="pass the output")
        return self.extents[name] if own is None else self.extents.setdefault(name, own)

    def _require(self, own: ir.Expr, wanted: ir.Expr, what: str) -> None:
        complaint = f"{self.function.name}: {what} has extent {{}}, but should have {{}}"
        self.ctx.check(ir.op("eq", own, wanted), "ValueError", complaint, own, wanted)

    def item(self, array: Array, core: Core, shape: Shape, index: Shape) -> Array:
        for position in arrays.stretched(array.shape[: array.ndim - len(core)], shape, index):
            array = indexing.row(array, position)
        return array

    def argument(self, item: Array, kind: types.ArgumentType) -> Value:
        if isinstance(kind, types.ArrayType):
            for axis, own in zip(kind.axes, item.shape, strict=False):
                if axis.extent is not None:
                    self._require(own, ir.Const(axis.extent), "a core axis")
            if len(kind.axes) > item.ndim:
                return arrays.derive(item, (ir.ONE,), (arrays.still(item),))
            pairs = zip(kind.axes, item.shape, strict=True)
            return arrays.derive(item, [ir.Const(a.extent) if a.extent else own for a, own in pairs], item.steps)
        number = ScalarType(item.dtype, weak=isinstance(kind, types.PythonScalar))
        return values.scalar(number, *casts.cast(values.parts_of(arrays.read(self.ctx, item, ())), number))

    def run(self, shape: Shape, inputs: Sequence[Array], outputs: Outputs, fixed: Mapping[int, Value]) -> None:
        """One call for each index. `outputs` is asked as soon as the dtypes are known."""
        ctx, layout = self.ctx, self.layout
        operands = [*inputs, *(outputs(self.results or ()) if self.fills else ())]
        with ctx.each(shape) as index, suppress(Unreachable):
            given = [
                fixed[at] if at in fixed else self.argument(self.item(array, core, shape, index), kind)
                for at, (array, core, kind) in enumerate(zip(operands, layout.operands, self.kinds, strict=False))
            ]
            if self.fills and not any(layout.operands):
                # NumPy lets an output of an elementwise function be an input, which must outlast the first store.
                given[: len(inputs)] = map(self._snapshot, given[: len(inputs)])
            made = calls.inline(ctx, self.function, calls.bind_arguments(ctx, self.function, given, {}))
            if made is values.POISON or ctx.errors:
                raise Abandoned
            if self.fills:
                return self._refuse_idle_output(made)
            results = made if isinstance(made, tuple) else (made,)
            if len(results) != len(layout.outputs):
                raise BuildError(f"{self.function.name} returns {values.describe(made)}, which does not fit `{layout}`")
            targets = outputs(self.results or [np.result_type(*self._leaves(result)) for result in results])
            for target, core, result in zip(targets, layout.outputs, results, strict=True):
                control.split(ctx, partial(self._store, self.item(target, core, shape, index)), result)

    def _refuse_idle_output(self, result: Value) -> None:
        first = [*self.function.parameters.parameters.values()][len(self.layout.inputs)]
        if result is not None and first.default is not first.empty and first.name != "out":
            raise BuildError(
                f"the layout `{self.layout}` makes `{first.name}` an output, but the function returns its result",
                help="to pass it, add it to the layout's inputs",
            )

    def _snapshot(self, value: Value) -> Value:
        if not isinstance(value, Array):
            return value
        return replace(values.expect(calls.call(self.ctx, np.copy, value), Array), writable=value.writable)

    def _leaves(self, result: Value) -> list[DType]:
        if isinstance(result, values.Mixed):
            dtype = values.type_of(mixing.widened(self.ctx, result)).dtype
            constants = [one for one in result.alternatives if type(one) is int and dtype.kind in "iu"]
            return [dtype, *(np.min_scalar_type(one) for one in constants if not casts.fits(one, dtype))]
        if isinstance(result, values.Union):
            return [dtype for one in result.alternatives for dtype in self._leaves(one)]
        if not (isinstance(result, Array) or values.is_number(result)):
            raise BuildError(
                f"with the layout `{self.layout}`, {self.function.name} cannot return {values.describe(result)}",
                help="return a number or an array for each output, or list the outputs that it fills in the signature",
            )
        return [values.type_of(result).dtype]

    def _store(self, target: Array, result: Value) -> None:
        self._leaves(result)
        kind = ScalarType(target.dtype)
        if (result.ndim if isinstance(result, Array) else 0) != target.ndim:
            raise BuildError(f"{self.function.name} returns {values.describe(result)}, unlike `{self.layout}`")
        if not isinstance(result, Array):
            return arrays.write(self.ctx, target, (), casts.cast(values.parts_of(result), kind))
        for own, wanted in zip(result.shape, target.shape, strict=True):
            self._require(own, wanted, "an axis of the result")
        arrays.fill(self.ctx, [target], lambda index: [casts.cast(arrays.load(result, index), kind)])


def inner_loop(
    ctx: Context,
    function: SourceFunction,
    layout: Layout,
    signature: types.Signature,
    inputs: list[ir.Var | ir.ArrayInput],
) -> None:
    """What NumPy calls. It takes every input and output with one leading axis, and their extents agree."""
    ctx.site = function.file, function.node
    application = _Application(ctx, function, layout, signature)
    names = [*function.parameters.parameters][: len(signature)]
    names += ["out"] * (len(layout.operands) - len(names))
    operands: list[Array] = []

    def receive(dtypes: Sequence[DType]) -> Sequence[Array]:
        for dtype in dtypes:
            core = ("", *layout.operands[len(operands)])
            kind = types.ArrayType(dtype, (types.Axis(),) * len(core))
            received = values.expect(boundary.receive(ctx, names[len(operands)], kind, inputs), Array)
            array = application.shared(received, core, False)
            operands.append(replace(array, writable=ir.Const(len(operands) >= len(layout.inputs), ir.BOOL)))
        return operands

    given = [*receive([_dtype(kind) for kind in signature[: len(layout.inputs)]])]
    shape = given[0].shape[:1]

    def outputs(dtypes: Sequence[DType]) -> Sequence[Array]:
        return (operands if len(operands) > len(given) else receive(dtypes))[len(given) :]

    # Trailing scalars are mostly the same all along the axis. The first operand may be the total of a `reduce`.
    scalars = [at for at, kind in enumerate(signature[: len(given)]) if at and not isinstance(kind, types.ArrayType)]

    def version(first: int) -> None:
        if first >= min(len(scalars), _MOST_VERSIONS) or not ctx.options.optimize:
            return application.run(shape, given, outputs, {})
        still = arrays.all_of(
            shape[0] > 0, *(ir.op("eq", arrays.strides_of(ctx, given[at])[0], 0) for at in scalars[first:])
        )
        with ctx.inside(Region()) as then:
            fixed = {
                at: application.argument(indexing.row(given[at], ir.ZERO), signature[at]) for at in scalars[first:]
            }
            application.run(shape, given, outputs, fixed)
        with ctx.inside(Region()) as otherwise:
            version(first + 1)
        ctx.emit_if(still, then, otherwise)

    version(0)
    if len(operands) == len(given):
        raise BuildError(f"{function.name} never returns, so its outputs have no type")


def call(ctx: Context, function: SourceFunction, args: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    """A kernel's call of a function under `vectorize` or `guvectorize`."""
    assert function.declared and function.declared.layout
    layout, out = Layout.parse(function.declared.layout), keywords.get("out")
    count = len(layout.inputs)
    outs = list(args[count:])
    if not outs and out is not None:
        outs = list(out) if isinstance(out, tuple) else [out]
    if set(keywords) - {"out"} or len(args) < count or len(outs) not in (0, len(layout.outputs)):
        raise BuildError(f"a kernel can call {function.name} with its {count} inputs, and all of its outputs or none")
    further = [one for one in function.parameters.parameters.values() if one.kind is not one.KEYWORD_ONLY][count:]
    if args[count:] and further and further[0].default is not further[0].empty and further[0].name != "out":
        raise BuildError(f"{function.name} is a ufunc, in which `{further[0].name}` keeps its default")
    targets = [item for item in outs if isinstance(item, Array)]
    if len(targets) < len(outs):
        raise values.Misuse(f"the outputs of {function.name} must be arrays")
    given = [item if values.is_number(item) else nested.as_array(ctx, item) for item in args[:count]]
    kinds = _chosen_types(function, layout, given, targets)
    application = _Application(ctx, function, layout, kinds)
    cast = [calls.call(ctx, np.asarray, item, _dtype(kind)) for item, kind in zip(given, kinds, strict=False)]
    pairs = zip([*cast, *targets], layout.operands, strict=False)
    operands = [application.shared(values.expect(x, Array), core, True) for x, core in pairs]
    ranks = [x.ndim - len(core) for x, core in zip(operands, layout.operands, strict=False)]
    leading = [arrays.derive(x, x.shape[:rank], x.steps[:rank]) for x, rank in zip(operands, ranks, strict=True)]
    shape = arrays.broadcast(ctx, [x.shape for x in leading])
    order, hole, made = orders.iterated(ctx, shape, leading), ctx.hole(), list[Array]()

    def outputs(dtypes: Sequence[DType]) -> Sequence[Array]:
        with ctx.inside(hole):
            for at, (dtype, core) in enumerate(zip(dtypes, layout.outputs, strict=True)):
                whole = orders.nested(order, orders.fixed(len(core)))
                made.append(orders.allocate(ctx, dtype, (*shape, *map(application.extent, core)), whole))
                if outs and application.fills:
                    calls.call(ctx, np.copyto, made[-1], outs[at], casting="unsafe")
        return made

    application.run(shape, operands[:count], outputs, {})
    if not made:
        raise BuildError(f"{function.name} never returns, so its outputs have no type")
    for target, result in zip(outs, made, strict=False):
        calls.call(ctx, np.copyto, target, result)
    results = outs or [array if array.ndim else arrays.read(ctx, array, ()) for array in made]
    return results[0] if len(results) == 1 else tuple(results)


def _chosen_types(
    function: SourceFunction, layout: Layout, given: Sequence[Value], outs: Sequence[Array]
) -> types.Signature:
    """The declared signature that NumPy would choose; or where there are none, the operands' own types."""
    assert function.declared
    own = [values.type_of(item) for item in given]
    if not function.declared.prototypes:
        fills = len(function.parameters.parameters) == len(layout.operands)
        if fills and not outs:
            raise BuildError(f"{function.name} declares no types, so a call must pass its outputs")
        return tuple(
            types.ArrayType(values.type_of(item).dtype, (types.Axis(),) * max(len(core), 1))
            if core or at >= len(given)
            else types.NumpyScalar(own[at].dtype)
            for at, (item, core) in enumerate(zip([*given, *(outs if fills else ())], layout.operands, strict=False))
        )
    weakly = not all(kind.weak for kind in own)

    def fits(kind: ScalarType, dtype: DType, exactly: bool) -> bool:
        if kind.weak and weakly:
            return bool(np.result_type(kind.python(0), dtype) == dtype)
        return kind.dtype == dtype or (not exactly and np.can_cast(kind.dtype, dtype))

    for exactly in (True, False):
        for one in function.declared.prototypes:
            if all(fits(kind, dtype, exactly) for kind, dtype in zip(own, _dtypes(one), strict=False)):
                return tuple(declared.kinds[0] for declared in one.arguments)
    raise values.Misuse(f"no declared signature of {function.name} takes {', '.join(map(values.describe, given))}")
