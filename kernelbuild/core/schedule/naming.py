"""The two names of each loop that a schedule can steer: one after its variable, and one after the source."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase

from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.scopes import descend
from kernelbuild.core.errors import Position
from kernelbuild.core.ir import Body, For, Names, Stmt
from kernelbuild.core.ir.names import stem
from kernelbuild.core.ir.origins import MARK
from kernelbuild.core.ir.statements import Hints
from kernelbuild.core.ir.walk import map_bodies, rewrite_statements, statements
from kernelbuild.core.program import Loop
from kernelbuild.core.transform import Unit

TILE = ".tile"


@dataclass(frozen=True)
class _Named(Hints):
    """Names travel with the hints, so that the copies of a loop answer to them too."""

    name: str = ""
    constructs: tuple[str, ...] = ()
    """The first is this loop's alone."""


def names_of(stmt: Stmt, like: str) -> tuple[str, ...]:
    """All that a statement answers to, of the same kind of name as `like`."""
    if not (isinstance(stmt, For) and isinstance(stmt.hints, _Named)):
        return ()
    return stmt.hints.constructs if like.startswith(MARK) else (stmt.hints.name,)


def name_matching(stmt: Stmt, subject: str) -> str | None:
    """What to call a loop that the subject of an action names."""
    names = names_of(stmt, subject)
    if subject in names:
        return subject
    return names[0] if any(fnmatchcase(name, subject) for name in names) else None


def with_names(body: Body, unit: Unit) -> Body:
    """Name the loops of the fast path, and list them in the context."""
    seen: Counter[str] = Counter()
    found: dict[str, tuple[For, str | None]] = {}

    def visit(stmt: Stmt, facts: Facts, outer: str | None) -> Stmt:
        if isinstance(stmt, For) and not facts.general:
            seen[name := stem(stmt.var.name)] += 1
            if seen[name] > 1:
                name += f".{seen[name]}"
            found[name] = stmt, outer
            stmt, outer = replace(stmt, hints=_Named(**vars(stmt.hints), name=name)), name
        return descend(stmt, facts, lambda inner, held: [visit(item, held, outer) for item in inner])

    def complete(stmt: Stmt) -> Body:
        if isinstance(stmt, For) and isinstance(stmt.hints, _Named):
            stmt = replace(stmt, hints=replace(stmt.hints, constructs=constructs[stmt.hints.name]))
        return (stmt,)

    named = tuple(visit(stmt, unit.facts, None) for stmt in body)
    constructs = _constructs(found, unit.names)
    for name, (loop, outer) in found.items():
        unit.context.loops.append(Loop(name, outer, not effects(*loop.body).loops, loop.at, constructs[name]))
    return rewrite_statements(named, complete)


def _constructs(loops: dict[str, tuple[For, str | None]], names: Names) -> dict[str, tuple[str, ...]]:
    """For each loop, a name that is its alone, and then the constructs that find it.

    A construct finds its own loops, or if it has none, those that it was fused into. Where it finds several, each also
    has a name that holds their number, so that it names nothing if a later compiler divides the work otherwise.
    """
    runs: dict[str, tuple[str, ...]] = {}
    first_at: dict[Position | None, str] = {}
    for loop, _ in loops.values():
        if loop.at and (constructs := names.constructs(loop.var)):
            first_at.setdefault(loop.at, constructs[0])
    for name, (loop, outer) in loops.items():
        near = runs[outer][0] if outer else first_at.get(loop.at, MARK)
        runs[name] = names.constructs(loop.var) or (_added(loop, near, names),)
    owned = {own for own, *_ in runs.values()}
    found_by = {name: [own, *(one for one in fused if one not in owned)] for name, (own, *fused) in runs.items()}
    totals = Counter(construct for constructs in found_by.values() for construct in constructs)
    seen: Counter[str] = Counter()
    result = {}
    for name, shared in found_by.items():
        seen.update(shared)
        exact = [f"{one}#{seen[one]}of{totals[one]}" if totals[one] > 1 else one for one in shared]
        result[name] = tuple(dict.fromkeys([*exact, *shared]))
    return result


def _added(loop: For, near: str, names: Names) -> str:
    """A loop that a pass has made is named after the first construct inside it, or else after one that is `near`."""
    inside = (one for stmt in statements(loop.body) if isinstance(stmt, For) for one in names.constructs(stmt.var))
    return f"{next(inside, near)}+{stem(loop.var.name)}"


def with_tiles_named(tiles: Stmt, *loops: For) -> Stmt:
    """Name a nest of loops over tiles, after the loops that were split."""
    if not loops or not isinstance(tiles, For):
        return tiles
    if isinstance(split := loops[0].hints, _Named):
        constructs = tuple(construct + TILE for construct in split.constructs)
        tiles = replace(tiles, hints=_Named(name=split.name + TILE, constructs=constructs))
    return map_bodies(tiles, lambda body: (with_tiles_named(stmt, *loops[1:]) for stmt in body))


def without_names(body: Body) -> Body:
    def strip(stmt: Stmt) -> Body:
        if isinstance(stmt, For):
            stmt = replace(stmt, hints=Hints(*(getattr(stmt.hints, field.name) for field in fields(Hints))))
        return (stmt,)

    return rewrite_statements(body, strip)
