"""The variables of enclosing functions that a call can reach, which a routine is given as further arguments."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache

from kernelbuild.core.frontend.context import Closure, Context, Frame, Key
from kernelbuild.core.frontend.source.liveness import liveness_of, mentioned_in
from kernelbuild.core.frontend.source.sources import Definition
from kernelbuild.core.frontend.values import UNBOUND, DynamicList, ListType, Mutable, StaticDict, Value, forms, kind_of
from kernelbuild.core.frontend.values.lists import ListForm


def reachable(ctx: Context, roots: Iterable[Value]) -> dict[Key, bool]:
    """The variables and dicts that code among these values can read, each with whether it may also assign them."""
    found: dict[Key, bool] = {}
    for key, assigned in _mentions(ctx, roots):
        found[key] = found.get(key, False) or assigned
    return found


def wiring(ctx: Context, roots: Iterable[Value]) -> tuple[int, ...]:
    """Which of the `reachable` each mention means. It tells `(f, g, f)` from `(f, g, g)`, which reach the same."""
    numbers: dict[Key, int] = {}
    return tuple(numbers.setdefault(key, len(numbers)) for key, _ in _mentions(ctx, roots))


def _mentions(ctx: Context, roots: Iterable[Value]) -> Iterator[tuple[Key, bool]]:
    seen, pending = set[Key | ListType](), list(roots)
    for value in pending:
        if isinstance(value, DynamicList | ListForm) and value.type not in seen:
            seen.add(value.type)
            pending.append(value.type.element)
        pending += _held(ctx, value)
        for key, assigned in _keys(value):
            pending += [] if key in seen else [ctx.state.get(key, UNBOUND)]
            seen.add(key)
            yield key, assigned


def _held(ctx: Context, value: Value) -> Iterable[Value]:
    """What a value holds that is not in the state. A function in a run-time list is held by the form of its items."""
    match value:
        case Closure():
            return value.defaults.values()
        case forms.Fixed(fixed):
            return (fixed,)
        case forms.Compound(items=items) | forms.UnionForm(items):
            return items
        case forms.Form() | Mutable():
            return ()
    return kind_of(value).parts(ctx, value)


def _keys(value: Value) -> list[tuple[Key, bool]]:
    if isinstance(value, StaticDict) and value.frozen is None:
        return [(value, False)]
    if not isinstance(value, Closure):
        return []
    node = value.function.node
    owners = ((_owner(value.frame, name), name) for name in sorted(mentioned_in(node) - liveness_of(node).locals))
    return [((frame, name), name in _nonlocals(node)) for frame, name in owners if frame]


def _owner(frame: Frame | None, name: str) -> Frame | None:
    while frame is not None and name not in frame.liveness.locals:
        frame = frame.parent
    return frame


@lru_cache(maxsize=4096)
def _nonlocals(node: Definition) -> frozenset[str]:
    return frozenset(name for item in ast.walk(node) if isinstance(item, ast.Nonlocal) for name in item.names)
