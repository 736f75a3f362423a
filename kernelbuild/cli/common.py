"""Arguments that several commands take, and the kernels that they select."""

from __future__ import annotations

import argparse
import platform
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kernelbuild.core.errors import BuildError
from kernelbuild.core.suggestions import suggest
from kernelbuild.settings.defaults import DEFAULT_TARGET

if TYPE_CHECKING:
    from kernelbuild.driver.variants import Variant


def say(text: str) -> None:
    print(f"kernelbuild: {text}", flush=True)


def add_project(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("project", nargs="?", type=Path, default=Path(), help="the directory of pyproject.toml")


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kernel", help="a kernel of the project, as NAME or MODULE.NAME; or any function, as FILE:NAME")
    parser.add_argument("--project", type=Path, default=Path(), help="the directory of pyproject.toml")
    parser.add_argument("--signature", help="use this signature, and not those that are listed")
    parser.add_argument("--target", help="by default, the project's first")
    parser.add_argument("--isa", help="the instruction set; by default, the best that this processor has")
    parser.add_argument("--math", choices=("strict", "default", "fast"), help="override the option `math`")


def selected(arguments: argparse.Namespace) -> list[Variant]:
    """The overloads that `add_selection`'s arguments name, each with one instruction set."""
    from dataclasses import replace

    from kernelbuild.codegen.compiler import Cache, find_toolchain
    from kernelbuild.core.options import Options
    from kernelbuild.core.signature import spell
    from kernelbuild.driver.processors import running_set
    from kernelbuild.driver.variants import Variant, symbol_for
    from kernelbuild.registry import installed
    from kernelbuild.settings import project as settings
    from kernelbuild.settings.signatures import file_function, parse_signatures
    from kernelbuild.wheels.tasks import load_kernel

    file, _, name = arguments.kernel.rpartition(":")
    if file:
        if arguments.signature is None:
            raise BuildError("a function that no project lists needs a signature", help='add --signature "f64[:], int"')
        target = installed().target(arguments.target or DEFAULT_TARGET)
        kernel = settings.KernelSettings(name, (), {target.name: Options()})
        module = settings.ModuleSettings("", Path(file), settings.import_roots(arguments.project, Path(file)), ())
    else:
        project = settings.load_project(arguments.project, installed())
        for notice in project.notices:
            print(f"kernelbuild: notice: {notice}", file=sys.stderr)
        target = installed().target(arguments.target or project.targets[0])
        listed = {f"{m.name}.{k.name}": (m, k) for m in project.modules for k in m.kernels}
        found = [full for full in listed if f".{full}".endswith(f".{name}")]
        if not found:
            raise BuildError(
                f"the project has no kernel `{name}`", help=suggest(name, (k.name for _, k in listed.values()))
            )
        if len(found) > 1:
            raise BuildError(f"several kernels are called `{name}`", help=f"write {' or '.join(found)}")
        module, kernel = listed[found[0]]

    options = kernel.options[target.name]
    options = replace(options, math=arguments.math or options.math)
    sets = {one.name: one for one in target.instruction_sets(platform.machine())}
    if arguments.isa and arguments.isa not in sets:
        raise BuildError(f"unknown instruction set `{arguments.isa}`", help=suggest(arguments.isa, sets))
    isa = sets[arguments.isa] if arguments.isa else running_set(target, find_toolchain(), options, Cache())
    signatures = kernel.signatures
    if arguments.signature is not None:
        signatures = parse_signatures(
            arguments.signature, functions=partial(file_function, module.source, module.roots)
        )
    function = load_kernel(module, kernel)
    tuned = [module.lock.get((module.name, kernel.name, spell(one), target.name)) for one in signatures]
    return [
        Variant(function, one, options, target, [isa], symbol_for(kernel.name, k), tuned[k])
        for k, one in enumerate(signatures)
    ]
