"""Run named passes on saved IR, and print the result."""

from __future__ import annotations

import argparse
import platform
import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelbuild.core.errors import BuildError
from kernelbuild.core.suggestions import suggest
from kernelbuild.settings.defaults import DEFAULT_TARGET

if TYPE_CHECKING:
    from collections.abc import Sequence

    from kernelbuild.core.pipeline import Stage
    from kernelbuild.core.transform import Pass


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="IR as `show --stage` prints it, or - for standard input")
    parser.add_argument(
        "passes", nargs="*", metavar="pass", help="NAME or NAME:OPTION=VALUE,... from list-passes, or stage:NAME"
    )
    parser.add_argument("--target", default=DEFAULT_TARGET, help="by default, %(default)s")
    parser.add_argument("--isa", help="the instruction set; by default, the target's baseline")
    parser.add_argument("--math", choices=("strict", "default", "fast"), default="default")
    parser.add_argument("--remarks", action="store_true", help="tell standard error what the passes did and declined")


def run(arguments: argparse.Namespace) -> int:
    from kernelbuild.cli.saved import legal_levels, read_ir
    from kernelbuild.core.ir import format_ir
    from kernelbuild.core.ir.walk import names_in
    from kernelbuild.core.options import Options
    from kernelbuild.core.runner import Pipeline
    from kernelbuild.core.transform import Context
    from kernelbuild.driver.variants import compiling
    from kernelbuild.registry import installed

    target = installed().target(arguments.target)
    sets = {one.name: one for one in target.instruction_sets(platform.machine())}
    isa = arguments.isa or next(iter(sets))
    if isa not in sets:
        raise BuildError(f"unknown instruction set `{isa}`", help=suggest(isa, sets))
    stages = Pipeline(target.capabilities, [sets[isa]], installed().placements(target)).stages
    steps = [step for text in arguments.passes for step in _named(text, stages)]
    function, levels = read_ir(arguments.file)
    with compiling(str(arguments.file)):
        context = Context(names_in(function), Options(math=arguments.math), target.capabilities, sets[isa])
        for step in steps:
            # No level describes what lies between flattening and linearising.
            if levels and set(taken := _levels_for(step, stages)).isdisjoint(levels):
                complaint = f"{step.name} takes IR at level {' or '.join(taken)}, but this is at level {levels[0]}"
                raise BuildError(complaint, help="`kernelbuild list-passes` gives the order")
            function = step.run(function, context)
            levels = legal_levels(function)
        print(format_ir(function), end="")
    for remark in dict.fromkeys(context.remarks) if arguments.remarks else ():
        place = f"{remark.at.file}:{remark.at.line}: " if remark.at else ""
        print(f"{place}{remark.source}{'' if remark.applied else ' declined'}: {remark.text}", file=sys.stderr)
    return 0


def _levels_for(step: Pass, stages: Sequence[Stage]) -> list[str]:
    """The levels of IR that the pipeline may give a pass."""
    found: list[str] = []
    for before, stage in zip((stages[0], *stages), stages, strict=False):
        if any(other.name == step.name for other in stage.passes):
            found += [before.level, stage.level] if stage.level != "linear" else [before.level]
    return list(dict.fromkeys(found))


def _named(text: str, stages: Sequence[Stage]) -> Sequence[Pass]:
    name, _, settings = text.partition(":")
    if name == "stage":
        whole = {stage.name: stage.passes for stage in stages}
        if settings not in whole:
            raise BuildError(f"unknown stage `{settings}`", help=suggest(settings, whole))
        return whole[settings]
    passes = {step.name: step for stage in stages for step in stage.passes}
    if name not in passes:
        raise BuildError(f"unknown pass `{name}`", help=suggest(name, passes, "`kernelbuild list-passes` names them"))
    step = passes[name]
    known = {field.name: getattr(step, field.name) for field in fields(step)}
    chosen = {}
    for setting in filter(None, settings.split(",")):
        key, _, value = setting.partition("=")
        if (key := key.replace("-", "_")) not in known:
            offered = f"it has {', '.join(known) or 'none'}"
            raise BuildError(f"the pass {name} has no option `{key}`", help=suggest(key, known, offered))
        chosen[key] = _value(value, known[key], f"the option {key} of {name}")
    return [replace(step, **chosen)]


def _value(text: str, usual: Any, what: str) -> Any:
    if isinstance(usual, str):
        return text
    if isinstance(usual, bool):
        if text not in ("true", "false"):
            raise BuildError(f"{what} is true or false, not `{text}`")
        return text == "true"
    try:
        if (number := float(text) if isinstance(usual, float) else int(text)) >= 0:
            return number
    except ValueError:
        pass
    raise BuildError(f"{what} is a number such as {usual}, not `{text}`")
