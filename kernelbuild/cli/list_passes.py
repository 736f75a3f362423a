"""List the stages and passes of a target's pipeline, in order."""

from __future__ import annotations

import argparse
import platform
from dataclasses import fields

from kernelbuild.settings.defaults import DEFAULT_TARGET


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", default=DEFAULT_TARGET, help="by default, %(default)s")


def run(arguments: argparse.Namespace) -> int:
    from kernelbuild.core.runner import Pipeline
    from kernelbuild.registry import installed

    target = installed().target(arguments.target)
    sets = target.instruction_sets(platform.machine())
    added = installed().passes(target)
    stages = Pipeline(target.capabilities, sets, [one for placements in added.values() for one in placements]).stages
    origins = {id(one.step): f" (plugin {plugin})" for plugin, placements in added.items() for one in placements}
    width = max(len(step.name) for stage in stages for step in stage.passes)
    for stage in stages:
        repeated = ", for each instruction set" if stage.per_instruction_set else ""
        print(f"{stage.name} (leaves {stage.level} IR{repeated})")
        for step in stage.passes:
            print(f"  {step.name:{width}}  {step.summary}{origins.get(id(step), '')}")
            if step.tunable:
                options = ", ".join(f"{field.name} {getattr(step, field.name)}" for field in fields(step))
                note = f"tunable: {options}" if options else "tunable"
                print(f"  {'':{width}}    {note}")
    return 0
