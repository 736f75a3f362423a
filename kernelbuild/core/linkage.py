"""Takes the code that many functions have in common out of each, so that it is optimised and compiled once.

Such a *unit* is named by a hash of its IR and of all that steers the passes. The process remembers what the passes made
of it. Its source is then the same for every caller too, so the cache has its object file, and a module links one copy.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256

from kernelbuild.core.analysis.routines import called_routines, map_code, rewrite_calls
from kernelbuild.core.ir import Body, Call, Function, Kernel, Launch, Routine, Stmt, format_ir
from kernelbuild.core.ir.names import stem
from kernelbuild.core.ir.walk import rewrite_statements, statements
from kernelbuild.core.passes.split.kernel_forms import Instance, instance_of, is_product
from kernelbuild.core.transform import Context

Lowering = Callable[[Function], Function]


def once(lower: Lowering, unit: Function, *key: object) -> Function:
    """What some passes make of a unit. The key tells which passes, as far as the unit's name does not."""
    if not (place := _place(unit.name, *key)):
        place.append(lower(unit))
    return place[0]


@lru_cache(maxsize=256)
def _place(*key: object) -> list[Function]:
    return []


def _named(unit: Function, recipe: str) -> str:
    return f"{unit.name}_{sha256((recipe + format_ir(unit)).encode()).hexdigest()[:16]}"


def _alone(routine: Routine, recipe: str) -> Function:
    """A unit of one routine, which has the unit's name."""
    name = _named(Function(stem(routine.name), (), (), routines=(replace(routine, name="routine"),)), recipe)
    return Function(name, (), (), routines=(replace(routine, name=name),))


def with_library_optimised(function: Function, recipe: str, optimise: Lowering) -> Function:
    """The function with the passes that come before `split` done for each of the library's routines."""

    def optimised(routine: Routine) -> Routine:
        (done,) = once(optimise, _alone(routine, recipe)).routines
        return replace(done, name=routine.name)

    return replace(function, routines=tuple(optimised(one) if one.shared else one for one in function.routines))


def separated(function: Function, recipe: str, context: Context) -> tuple[Function, list[Function]]:
    """A function whose kernels have been split from it, and its units. What they hold has no body in the function."""
    function, units = _without_kernels(function, recipe, context)
    if not context.capabilities.takes_routines:
        return function, units
    library = (routine for routine in function.routines if routine.shared and routine.place == "kernel")
    alone = {routine.name: _alone(replace(routine, external=True), recipe) for routine in library}
    routines = tuple(replace(one, body=(), external=True) if one.name in alone else one for one in function.routines)
    function = _renamed(replace(function, routines=routines), {old: unit.name for old, unit in alone.items()})
    return function, [*units, *alone.values()]


def _without_kernels(function: Function, recipe: str, context: Context) -> tuple[Function, list[Function]]:
    """Each matrix product is a unit, however it was written. So are the kernels of a library routine, together."""
    left = {kernel.name: kernel for kernel in function.kernels}
    groups = [("product", [left.pop(one.name)]) for one in function.kernels if is_product(one, context)]
    for routine in (routine for routine in function.routines if routine.shared):
        launched = (stmt.kernel for stmt in statements(routine.body) if isinstance(stmt, Launch))
        groups.append((stem(routine.name), [left.pop(name) for name in launched if name in left]))
    units, moved = dict[str, Function](), dict[str, tuple[Instance, Kernel]]()
    for title, kernels in (group for group in groups if group[1]):
        instances = [instance_of(kernel, context) for kernel in kernels]
        forms = tuple(replace(one.form(), name=f"k{at}") for at, one in enumerate(instances))
        name = _named(Function(title, (), (), kernels=forms), recipe)
        units[name] = Function(name, (), (), kernels=tuple(replace(one, name=f"{name}_{one.name}") for one in forms))
        moved |= {one.original.name: (one, new) for one, new in zip(instances, units[name].kernels, strict=True)}

    def redirect(stmt: Stmt) -> Body:
        if not isinstance(stmt, Launch) or stmt.kernel not in moved:
            return (stmt,)
        instance, new = moved[stmt.kernel]
        return instance.launch_of(new.name, instance.parameters, stmt, context.names)

    if moved:
        stubs = (replace(kernel, body=()) for unit in units.values() for kernel in unit.kernels)
        function = map_code(
            replace(function, kernels=(*left.values(), *stubs)), lambda x: rewrite_statements(x, redirect)
        )
    return function, list(units.values())


def needed(units: Iterable[Function], lowered: Function) -> list[Function]:
    """The units that hold something of a function, as it is for one instruction set."""
    called = called_routines([kernel.body for kernel in lowered.kernels], lowered.routines)
    names = [*(routine.name for routine in called), *(kernel.name for kernel in lowered.kernels)]
    return [unit for unit in units if any(name.startswith(unit.name) for name in names)]


def for_instruction_set(function: Function, name: str) -> Function:
    """One module holds the routines of all instruction sets, so the external ones get names that differ."""
    return _renamed(function, {one.name: f"{one.name}_{name}" for one in function.routines if one.external})


def _renamed(function: Function, names: Mapping[str, str]) -> Function:
    """Other names for some of the routines that kernels call."""

    def redirect(call: Call) -> Body:
        return (replace(call, routine=names.get(call.routine, call.routine)),)

    if not names:
        return function
    routines = (
        replace(x, name=names.get(x.name, x.name), body=rewrite_calls(x.body, redirect)) for x in function.routines
    )
    kernels = (replace(kernel, body=rewrite_calls(kernel.body, redirect)) for kernel in function.kernels)
    return replace(function, routines=tuple(routines), kernels=tuple(kernels))
