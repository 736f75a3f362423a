"""Runs the pipeline for one target, with plugins' passes in it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from kernelbuild.core import linkage
from kernelbuild.core.analysis.effects import effects
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.analysis.routines import called_routines
from kernelbuild.core.caps import CAPS, capped
from kernelbuild.core.errors import BuildError
from kernelbuild.core.ir import ArrayInput, Buffer, Function, Routine
from kernelbuild.core.ir import verify as verifier
from kernelbuild.core.ir.walk import names_in
from kernelbuild.core.options import Options
from kernelbuild.core.passes.linearise.flatten_accesses import FlattenAccesses
from kernelbuild.core.passes.linearise.linearise import Linearise
from kernelbuild.core.passes.rangeify.lower_handlers import LowerHandlers
from kernelbuild.core.passes.schedule.apply_schedule import configure
from kernelbuild.core.pipeline import STAGES, Stage
from kernelbuild.core.placement import Placement
from kernelbuild.core.program import Loop, Program, Remark
from kernelbuild.core.target import Capabilities, InstructionSet
from kernelbuild.core.transform import SCALAR, Context, Echoes, Pass

Observer = Callable[[str, str, Function, InstructionSet | None], None]

_CPU_STAGES = ("schedule", "tile")
"""All the built-in passes of these stages plan for caches and a few threads. A target with a grid brings its own."""


def _for_grid(stage: Stage, built_in: Stage) -> Stage:
    unwanted = built_in.passes if stage.name in _CPU_STAGES else ()
    return replace(stage, passes=tuple(step for step in stage.passes if not step.cpu_only and step not in unwanted))


def _with_plugins(stage: Stage, placements: Sequence[Placement]) -> Stage:
    """A stage with plugins' passes in it. Their order depends on their constraints and names alone."""
    own = len(stage.passes)
    steps = [*stage.passes, *(placement.step for placement in placements)]
    graph: dict[int, set[int]] = {at: set() for at in range(len(steps))}
    for earlier, later in pairwise(range(own)):
        graph[later].add(earlier)
    for at, placement in enumerate(placements, own):
        for name in (*placement.before, *placement.after):
            if not any(step.name == name for step in steps):
                raise BuildError(f"the pass {placement.step.name} refers to {name}, which is not in stage {stage.name}")
        for other, step in enumerate(steps):
            if step.name in placement.after:
                graph[at].add(other)
            if step.name in placement.before:
                graph[other].add(at)
    sorter, order, ready = TopologicalSorter(graph), [], list[int]()
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " -> ".join(steps[at].name for at in error.args[1])
        raise BuildError(f"the passes of stage {stage.name} must each run before the next: {cycle}") from None
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()])
        order.append(ready.pop(0))
        sorter.done(order[-1])
    return replace(stage, passes=tuple(steps[at] for at in order))


class Pipeline:
    """The stages for one target."""

    def __init__(
        self,
        capabilities: Capabilities,
        instruction_sets: Sequence[InstructionSet],
        placements: Sequence[Placement] = (),
    ) -> None:
        self.capabilities, self.instruction_sets = capabilities, instruction_sets
        known = [stage.name for stage in STAGES]
        for placement in placements:
            if placement.stage not in known:
                message = f"the pass {placement.step.name} names an unknown stage, {placement.stage}"
                raise BuildError(message, help=f"the stages are {', '.join(known)}")
        self.guests = [placement.step for placement in placements]
        """Plugins' passes, which are always verified."""
        ordered = sorted(placements, key=lambda placement: placement.step.name)
        self.stages = tuple(_with_plugins(s, [p for p in ordered if p.stage == s.name]) for s in STAGES)
        if capabilities.grid:
            self.stages = tuple(map(_for_grid, self.stages, STAGES))

    def run(
        self,
        function: Function,
        options: Options,
        observe: Observer | None = None,
        verify: bool = False,
        link: bool = False,
    ) -> Program:
        """With `link`, what other functions may have too is left to units of its own, where nothing observes it."""
        remarks = list[Remark]()
        steps = [capped(step, f"{step.name}.") for stage in (*STAGES, *self.stages) for step in stage.passes]
        run = _Run(self, options, configure(steps, options.schedule, remarks), verify, observe, remarks)
        recipe = repr((replace(options, layout=None, convert=False), self.capabilities, steps, CAPS))
        if self.capabilities.takes_routines:
            # A library routine whose errors are caught must have its jumps before it is optimised.
            function = LowerHandlers().run(function, run.context(function))
            function = linkage.with_library_optimised(function, recipe, run.unseen().optimise)
        own, units = run.split(function), list[Function]()
        if link and not (options.debug or self.capabilities.grid):
            own, units = linkage.separated(own, recipe, run.context(own))
        lowered = {machine.name: run.lower(own, machine) for machine in self.instruction_sets}
        library = {
            machine.name: {
                unit.name: linkage.once(partial(run.unseen().lower, machine=machine), unit, machine, at == 0)
                for unit in linkage.needed(units, lowered[machine.name])
            }
            for at, machine in enumerate(self.instruction_sets)
        }
        first, unwritten = lowered[self.instruction_sets[0].name], _unwritten(function)
        return Program(
            replace(first, kernels=(), routines=tuple(called_routines([first.body], first.routines))),
            {name: result.kernels for name, result in lowered.items()},
            tuple(dict.fromkeys(remarks)),
            convertible=unwritten if options.convert else (),
            loops=tuple(run.loops),
            unwritten=unwritten,
            routines={name: _called_by_kernels(result) for name, result in lowered.items()},
            library=library,
        )


@dataclass(frozen=True)
class _Run:
    """The passes of a pipeline, as the options of one function set them."""

    pipeline: Pipeline
    options: Options
    configured: Mapping[str, Pass | None]
    verify: bool
    observe: Observer | None = None
    remarks: list[Remark] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    echoes: Echoes = field(default_factory=dict)

    def unseen(self) -> _Run:
        return _Run(self.pipeline, self.options, self.configured, self.verify)

    def context(self, function: Function, machine: InstructionSet = SCALAR) -> Context:
        notes = self.remarks, self.loops, self.echoes, self.configured
        return Context(names_in(function), self.options, self.pipeline.capabilities, machine, *notes)

    def optimise(self, function: Function) -> Function:
        return self.through(function, [stage for stage in self.pipeline.stages if stage.level in ("array", "loops")])

    def split(self, function: Function) -> Function:
        return self.through(function, [stage for stage in self.pipeline.stages if not stage.per_instruction_set])

    def lower(self, function: Function, machine: InstructionSet) -> Function:
        """The host program and the general kernels are lowered with the first instruction set alone."""
        if machine is not self.pipeline.instruction_sets[0]:
            function = replace(function, body=(), kernels=tuple(one for one in function.kernels if not one.general))
            exported = (routine for routine in function.routines if routine.external and routine.body)
            function = replace(function, routines=(*exported, *_called_by_kernels(function)))
        stages = [stage for stage in self.pipeline.stages if stage.per_instruction_set]
        return linkage.for_instruction_set(self.through(function, stages, machine), machine.name)

    def through(self, function: Function, stages: Sequence[Stage], machine: InstructionSet | None = None) -> Function:
        context, options = self.context(function, machine or SCALAR), self.options
        level: verifier.Level = "kernels" if machine else "array"
        flat = False
        for stage in stages:
            for at, step in enumerate(stage.passes, 1):
                before, chosen = function, context.chosen(step)
                if chosen and (options.optimize or not step.optional):
                    function = chosen.run(function, context)
                # Nodes that a stage removes may last until its end; those that it brings in are legal at once.
                if at == len(stage.passes) or stage.level == "kernels":
                    level = stage.level
                # No level describes what lies between flattening and linearising.
                flat = flat or isinstance(step, FlattenAccesses)
                level = "linear" if isinstance(step, Linearise) else level
                due = (self.verify or step in self.pipeline.guests) and (level == "linear" or not flat)
                if due and (at == len(stage.passes) or function != before):
                    _verify(function, level, step)
                if self.observe:
                    self.observe(stage.name, step.name, function, machine)
        context.forget()
        return function


def _called_by_kernels(function: Function) -> tuple[Routine, ...]:
    return tuple(called_routines([kernel.body for kernel in function.kernels], function.routines))


def _unwritten(function: Function) -> tuple[Buffer, ...]:
    memory = Memory.of_function(function)
    written = {root for buffer in effects(*function.body).writes for root in memory.roots(buffer)}
    return tuple(item.buffer for item in function.inputs if isinstance(item, ArrayInput) and item.buffer not in written)


def _verify(function: Function, level: verifier.Level, step: Pass) -> None:
    try:
        if not isinstance(function, Function):
            raise verifier.InvalidIR(f"it returned {type(function).__name__}, and not a function")
        verifier.verify(function, level)
    except verifier.InvalidIR as error:
        raise verifier.InvalidIR(f"after the pass {step.name}: {error}") from None
