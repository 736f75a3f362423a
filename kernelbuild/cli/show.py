"""Print a kernel at any stage: IR, generated source or assembly."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from kernelbuild.cli.common import add_selection, selected
from kernelbuild.core.errors import BuildError
from kernelbuild.core.suggestions import suggest

if TYPE_CHECKING:
    from kernelbuild.core.ir import Function
    from kernelbuild.driver.variants import Generated, Variant

_OUTPUTS = ("source", "binding", "assembly")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument(
        "--stage",
        default="source",
        help="frontend; a stage or pass from list-passes; all, for each pass that changes the IR; "
        "source (the default), such as C or LLVM IR; binding, for the host program's C; or assembly",
    )


def run(arguments: argparse.Namespace) -> int:
    from kernelbuild.driver.variants import compiling

    for variant in selected(arguments):
        with compiling(str(variant)):
            _show(variant, arguments.stage)
    return 0


def _show(variant: Variant, stage: str) -> None:
    from kernelbuild.core.ir import format_ir
    from kernelbuild.core.runner import Pipeline
    from kernelbuild.registry import installed

    registry, target = installed(), variant.target
    stages = Pipeline(
        target.capabilities, variant.instruction_sets, registry.placements(target, variant.options)
    ).stages
    names = ["frontend", *(one.name for one in stages), "all", *_OUTPUTS]
    passes = [step.name for one in stages for step in one.passes]
    if stage not in (*names, *passes):
        advice = suggest(stage, [*names, *passes], f"the stages are {', '.join(names)}")
        raise BuildError(f"unknown stage `{stage}`", help=advice)
    title = f"{variant} for {target.name}, {variant.instruction_sets[0].name}"
    function = latest = variant.translate(registry)
    if stage in ("frontend", "all"):
        print(f"# {title}, from the frontend\n{format_ir(function)}")
    if stage == "frontend":
        return

    def observe(stage_name: str, pass_name: str, result: Function, instruction_set: object) -> None:
        nonlocal latest
        if (stage == "all" and result != latest) or (stage == pass_name and stage not in names):
            print(f"# {title}, after {pass_name} in {stage_name}\n{format_ir(result)}")
        if stage in (stage_name, "all"):
            latest = result

    generated = variant.generate(function, registry, observe)
    if stage in _OUTPUTS:
        print(_output(variant, generated, stage, title))
    elif stage in names and stage != "all":
        print(f"# {title}, after {stage}\n{format_ir(latest)}")


def _output(variant: Variant, generated: Generated, stage: str, title: str) -> str:
    from kernelbuild.codegen.compiler import find_toolchain
    from kernelbuild.codegen.extension import Entry, Overload, extension_sources
    from kernelbuild.driver.linking import require
    from kernelbuild.registry import installed

    sources = list(generated.sources.values())
    if stage == "binding":
        function, overload = variant.function, Overload(variant.signature, generated.program)
        entry = Entry(function.name, function.docstring, function.parameters, (overload,))
        device = installed().runtime(variant.target)
        sources = extension_sources(variant.target.name, [entry], variant.instruction_sets, threads=True, device=device)
    heading = f"/* {title} */"
    if not sources:
        return f"{heading}\n/* It has no loops, so no kernels: see --stage binding. */"
    if stage != "assembly":
        return "\n".join([f"; {title}" if sources[0].language == "ll" else heading, *(one.text for one in sources)])
    require(variant.target, toolchain := find_toolchain())
    compiler = installed().compiler(variant.target, toolchain, variant.options).compiler
    if not hasattr(compiler, "assembly"):
        raise BuildError(f"the target `{variant.target.name}` cannot show assembly", help="use --stage source")
    return "\n".join([heading, *map(compiler.assembly, sources)])
