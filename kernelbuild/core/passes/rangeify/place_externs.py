"""Decides where the calls of external functions may run."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernelbuild.core.analysis.routines import map_code
from kernelbuild.core.ir import Body, ExternCall, Function, Stmt
from kernelbuild.core.ir.walk import rewrite_statements
from kernelbuild.core.limits import UnsupportedError
from kernelbuild.core.transform import Context, Pass


@dataclass(frozen=True)
class PlaceExterns(Pass):
    """Keep external calls in the host program, with the loops around them, unless the target's kernels take them."""

    optional = False

    def run(self, function: Function, context: Context) -> Function:
        def place(stmt: Stmt) -> Body:
            if not isinstance(stmt, ExternCall):
                return (stmt,)
            if context.capabilities.grid:
                complaint = f"a GPU target cannot call {stmt.routine.replace(':', '.')}, which runs on the CPU"
                raise UnsupportedError(complaint, stmt.at, help="call it outside the kernel, or use a CPU target")
            return (replace(stmt, summary=replace(stmt.may, host=True)),)

        if context.capabilities.takes_externs:
            return function
        return map_code(function, lambda body: rewrite_statements(body, place))
