"""Reading and writing names: locals, those of enclosing functions, globals and built-ins."""

from __future__ import annotations

import ast
import builtins
import importlib

from kernelbuild.core import ir
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import values
from kernelbuild.core.frontend.context import Abandoned, Context, Frame
from kernelbuild.core.frontend.numba import divergence
from kernelbuild.core.frontend.source import constants
from kernelbuild.core.frontend.source.modules import FileModule
from kernelbuild.core.frontend.source.sources import TRUSTED, suggestion
from kernelbuild.core.frontend.values import POISON, UNBOUND, Misuse, Union, Value


def _owner(ctx: Context, name: str) -> Frame | None:
    frame: Frame | None = ctx.frame
    while frame is not None and name not in frame.liveness.locals:
        frame = frame.parent
    return frame


def read(ctx: Context, name: str) -> Value:
    frame = _owner(ctx, name)
    if frame is None:
        return _global(ctx, name)
    value = ctx.state.get((frame, name), UNBOUND)
    complaint = f"cannot access local variable {name!r} where it is not associated with a value"
    if value is POISON:
        raise Abandoned
    if value is UNBOUND:
        if frame not in ctx.frames:
            raise BuildError(f"this function outlives {name}, which it reads", help="pass the value as an argument")
        raise Misuse(complaint, "UnboundLocalError", help="assign it before this line")
    if type(value) is Union and any(item is UNBOUND for item in value.alternatives):
        gap = next(index for index, item in enumerate(value.alternatives) if item is UNBOUND)
        ctx.check(ir.op("ne", value.tag, gap), "UnboundLocalError", complaint)
        rest = value.alternatives[:gap] + value.alternatives[gap + 1 :]
        return rest[0] if len(rest) == 1 else Union(ir.select(value.tag > gap, value.tag - 1, value.tag), rest)
    return value


def write(ctx: Context, name: str, value: Value, node: ast.AST | None = None) -> None:
    frame = _owner(ctx, name)
    if frame is None and value is not POISON:
        raise BuildError(f"a kernel cannot assign the global {name}", help="return the value instead")
    if frame is not None:
        divergence.check_local(frame.function, name, value)
        ctx.state[frame, name] = value
        if node is not None and node not in frame.assigned.setdefault(name, []):
            frame.assigned[name].append(node)


def _global(ctx: Context, name: str) -> Value:
    namespace = ctx.frame.function.namespace
    try:
        return adopt(ctx, namespace.lookup(name))
    except KeyError:
        if hasattr(builtins, name):
            return getattr(builtins, name)
    known = [*namespace.names(), *ctx.frame.liveness.locals, *dir(builtins)]
    raise BuildError(f"the name {name} is not defined", help=suggestion(name, known))


def adopt(ctx: Context, constant: object) -> Value:
    """A real object as a value. Its arrays, lists and dicts cannot be changed."""
    kind = next((kind for kind in values.kinds().values() if isinstance(constant, kind.adopts)), None)
    return constant if kind is None else kind.adopt(ctx, constant)


def import_names(ctx: Context, node: ast.Import | ast.ImportFrom) -> None:
    namespace = ctx.frame.function.namespace
    for alias in node.names:
        name = alias.asname or alias.name.partition(".")[0]
        if isinstance(namespace, FileModule):
            found = namespace.imported(node, name)
        else:
            if isinstance(node, ast.ImportFrom):
                module = node.module or ""
            else:
                module = alias.name if alias.asname else name
            found = importlib.import_module(module) if module.partition(".")[0] in TRUSTED else values.Foreign(module)
            found = constants.member(found, alias.name) if isinstance(node, ast.ImportFrom) else found
        write(ctx, name, adopt(ctx, found), node)
