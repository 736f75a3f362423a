"""Finds the kernels that differ in their names alone, so that each is lowered and compiled once."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from kernelbuild.core.analysis.routines import map_code
from kernelbuild.core.ir import (
    Body,
    Function,
    Kernel,
    Launch,
    Stmt,
)
from kernelbuild.core.ir.walk import (
    rewrite_statements,
)
from kernelbuild.core.passes.split.kernel_forms import Instance, instance_of
from kernelbuild.core.transform import Context, Pass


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

        def relaunch(stmt: Stmt) -> Body:
            if not isinstance(stmt, Launch) or stmt.kernel not in shared:
                return (stmt,)
            own, chosen = shared[stmt.kernel]
            mine = dict(zip(chosen.parameters, own.parameters, strict=True))
            return own.launch_of(
                chosen.kernel.name, [mine[one] for one in chosen.kernel.parameters], stmt, context.names
            )

        return map_code(replace(function, kernels=tuple(kernels)), lambda body: rewrite_statements(body, relaunch))
