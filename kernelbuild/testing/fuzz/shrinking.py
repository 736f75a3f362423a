"""Reduces a failure to a small kernel and input, and finds the earliest part of the compiler that shows it."""

from __future__ import annotations

import ast
import builtins
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kernelbuild.core.pipeline import STAGES
from kernelbuild.testing.fuzz.backends import Backend, Interpreter, Native
from kernelbuild.testing.fuzz.inputs import Input
from kernelbuild.testing.fuzz.kernels import Kernel
from kernelbuild.testing.fuzz.oracle import Verdict
from kernelbuild.testing.fuzz.trials import attempt, build, call

_GLOBALS = ("np", *vars(builtins))
_INTERPRETABLE = 5000
"""The most elements of an argument that the reference interpreter gets through quickly."""


@dataclass(frozen=True)
class Failure:
    backend: Backend
    kernel: Kernel
    given: Input
    verdict: Verdict
    origin: str = "not traced"

    def report(self) -> str:
        kernel = self.kernel
        notes = [f"FAULT: {self.verdict.kind} (seed {kernel.seed}; {self.origin})", *self.verdict.detail.splitlines()]
        arguments = ", ".join(one.name for one in kernel.parameters)
        tolerance = ", rtol=0" if kernel.math == "strict" else ""
        caps = f"with kernelbuild.core.caps.lowered({dict(kernel.caps)}): " if kernel.caps else ""
        return "\n".join(
            [
                *(f"# {note}" for note in notes),
                "import numpy as np, kernelbuild.testing" + (", kernelbuild.core.caps" if caps else ""),
                kernel.source + self.given.source(kernel),
                f"{caps}compiled = {self.backend.spelling(kernel)}",
                f"kernelbuild.testing.assert_same({kernel.name}, compiled, {arguments}{tolerance})",
            ]
        )


def reduce(failure: Failure, seconds: float) -> Failure:
    """Tracing comes before the source shrinks, since an interpreter tries candidates much faster than a C compiler."""
    deadline = time.monotonic() + seconds
    failure = _trace(_shrink_input(failure, deadline))
    return _shrink_input(_shrink_source(failure, deadline), deadline + seconds / 4)


def _trace(failure: Failure) -> Failure:
    kernel, given, backend = failure.kernel, failure.given, failure.backend
    small = all(getattr(one, "size", 1) <= _INTERPRETABLE for one in given.arguments(kernel))
    suspects: list[tuple[Backend, str]] = [(Interpreter(), "already in the frontend's IR")] if small else []
    origin = "in the pipeline"
    if isinstance(backend, Native):
        origin = "only optimised, in native code" if small else "only optimised"
        suspects.append((replace(backend, optimize=False), "with optimize=False too"))
    if small and backend != Interpreter() and not failure.verdict.kind.startswith("internal"):
        suspects += [(Interpreter(stage.name), f"optimised, from stage {stage.name} on") for stage in STAGES]
    for suspect, name in suspects:
        verdict = attempt(suspect, kernel, given)
        if verdict.fault and verdict.kind != "hang":
            return Failure(suspect, kernel, given, verdict, name)
    return replace(failure, origin=origin)


def _shrink_input(failure: Failure, deadline: float) -> Failure:
    (built,) = build(failure.backend, [failure.kernel])
    while time.monotonic() < deadline:
        for given in failure.given.simpler():
            verdict = built if isinstance(built, Verdict) else call(built, failure.kernel, [given])[-1]
            if verdict.kind == failure.verdict.kind:
                failure = replace(failure, given=given, verdict=verdict)
                break
        else:
            break
    return failure


def _shrink_source(failure: Failure, deadline: float) -> Failure:
    tried = {failure.kernel}
    # Going on from the same place spares a second try at every edit that has just failed.
    place, progress = 0, False
    while time.monotonic() < deadline:
        candidates = list(smaller(failure.kernel))
        for at, kernel in enumerate(candidates[place:], place):
            if kernel in tried or time.monotonic() > deadline or not _sound(kernel):
                continue
            tried.add(kernel)
            verdict = attempt(failure.backend, kernel, failure.given)
            if verdict.kind == failure.verdict.kind:
                failure, place, progress = replace(failure, kernel=kernel, verdict=verdict), at, True
                break
        else:
            if not progress:
                break
            place, progress = 0, False
    return failure


def _sound(kernel: Kernel) -> bool:
    """Whether a candidate is worth building: Python accepts it, and finds the names that it uses."""
    try:
        kernel.function()
    except SyntaxError:
        return False
    nodes = list(ast.walk(ast.parse(kernel.body)))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)} | {one.name for one in kernel.parameters}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    return all(node.id in bound or node.id in _GLOBALS for node in names)


def smaller(kernel: Kernel) -> Iterator[Kernel]:
    """The kernel after each single edit, the larger edits first."""
    for step in dict.fromkeys(max(len(kernel.caps) >> halvings, 1) for halvings in range(7)):
        for at in range(0, len(kernel.caps), step):
            yield replace(kernel, caps=kernel.caps[:at] + kernel.caps[at + step :])
    tree = ast.parse(kernel.body)
    nodes = list(ast.walk(tree))
    for node in nodes:
        if not isinstance(
            node, ast.Module | ast.FunctionDef | ast.If | ast.For | ast.While | ast.Try | ast.ExceptHandler
        ):
            continue
        for block in (node.body, node.orelse) if isinstance(node, ast.If) else (node.body,):
            whole = list(block)
            for at, statement in reversed(list(enumerate(whole))):
                for instead in _statements_for(statement):
                    block[:] = [*whole[:at], *instead, *whole[at + 1 :]]
                    if block or block is not node.body:
                        yield replace(kernel, body=ast.unparse(tree))
            block[:] = whole
    used = {node.id for node in nodes if isinstance(node, ast.Name)}
    needed = {one.indexes for one in kernel.parameters}
    kept = tuple(one for one in kernel.parameters if one.name in used or needed & set(one.axes))
    if kept and kept != kernel.parameters:
        yield replace(kernel, parameters=kept)
    for node in nodes:
        for name, old in ast.iter_fields(node):
            for at, child in enumerate(old if isinstance(old, list) else [old]):
                for part in _parts(child):
                    setattr(node, name, [*old[:at], part, *old[at + 1 :]] if isinstance(old, list) else part)
                    yield replace(kernel, body=ast.unparse(tree))
                    setattr(node, name, old)


def _statements_for(statement: ast.stmt) -> Iterator[Sequence[ast.stmt]]:
    yield []
    match statement:
        case ast.If(_, body, other):
            yield from (body, other)
        case ast.Try(body, handlers, other, final):
            yield from (body, [ast.Try(body, handlers, [], [])] if handlers and (other or final) else final)
        case ast.For(body=body) | ast.While(body=body):
            yield body
        case ast.Return(ast.Tuple(items)):
            yield from ([ast.Return(item)] for item in items)


def _parts(node: object) -> list[ast.expr]:
    match node:
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            return [left, right]
        case ast.UnaryOp(_, operand):
            return [operand]
        case ast.BoolOp(_, values):
            return values
        case ast.Call(ast.Name("range")):
            return []
        case ast.Call(ast.Attribute(ast.Name("np")) | ast.Name() | ast.Lambda(), arguments):
            return arguments
        case ast.Call(ast.Attribute(owner)) | ast.Attribute(owner, "real" | "imag"):
            return [owner]
    return []
