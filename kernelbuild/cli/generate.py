"""Write a project's C sources, their flags and a depfile, for any build system."""

from __future__ import annotations

import argparse
import time
from dataclasses import replace
from pathlib import Path

from kernelbuild.cli.common import add_project, say
from kernelbuild.core.errors import BuildError
from kernelbuild.core.suggestions import suggest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="where the files go")
    stage = parser.add_mutually_exclusive_group()
    stage.add_argument("--objects", action="store_true", help="compile too, and write objects in place of sources")
    stage.add_argument("--link", metavar="MODULE", help="compile and link too, so that DIR is this module's package")
    parser.add_argument("--depfile", type=Path, metavar="FILE", help="by default, DIR/manifest.d, or none with --link")
    parser.add_argument("--editable", action="store_true", help="with --objects or --link: rebuild on import")
    parser.add_argument("--this-processor", action="store_true", help="with --editable: for one instruction set only")
    parser.add_argument("--if-stale", action="store_true", help="with --link --editable: only if a source has changed")
    parser.add_argument("--cc", help="the C compiler; by default, that of the variable CC")
    parser.add_argument("--cflags", help="its flags, as one command line; by default, the variable CFLAGS")
    parser.add_argument("--machine", help="the processor family that it compiles for; by default, this one")
    parser.add_argument("--python-include", type=Path, action="append", metavar="DIR", help="where Python.h is")
    parser.add_argument("--report", metavar="FILE", help="write an error to this file, and do not print it")


def run(arguments: argparse.Namespace) -> int:
    from kernelbuild.codegen.compiler.cache import write_atomically

    try:
        (_refresh if arguments.if_stale else _generate)(arguments)
    except BuildError as error:
        # A build directory that is kept may name a report whose reader is long gone.
        if not (arguments.report and Path(arguments.report).parent.is_dir()):
            raise
        try:
            write_atomically(Path(arguments.report), str(error).encode())
        except BuildError:
            raise error from None
        return 1
    return 0


def _refresh(arguments: argparse.Namespace) -> None:
    from kernelbuild.wheels.editable import alone_with
    from kernelbuild.wheels.rebuilding import _why_stale

    if not (arguments.link and arguments.editable):
        raise BuildError("--if-stale needs --link and --editable")
    with alone_with(arguments.output):
        if reason := _why_stale(arguments.output, arguments.project):
            say(f"rebuilding {arguments.link}, because {reason}")
            _generate(arguments)


def _generate(arguments: argparse.Namespace) -> None:
    from kernelbuild.codegen.compiler.toolchain import compiler_command, find_toolchain, python_headers, split_flags
    from kernelbuild.registry import installed
    from kernelbuild.settings.project import load_project
    from kernelbuild.wheels.builder import build_project
    from kernelbuild.wheels.editable import editable, for_this_processor
    from kernelbuild.wheels.fallback import build_or_fall_back
    from kernelbuild.wheels.outputs import in_place_directory, write_for_cmake, write_package
    from kernelbuild.wheels.sources import write_depfile, write_sources

    toolchain, output, includes = find_toolchain(), arguments.output, arguments.python_include or ()
    if cc := arguments.cc:
        toolchain = replace(toolchain, command=compiler_command(cc, "--cc"))
    if arguments.cflags is not None:
        toolchain = replace(toolchain, flags=split_flags(arguments.cflags, "--cflags"))
    toolchain = replace(toolchain, machine=arguments.machine or toolchain.machine)
    started = time.time()
    project = load_project(arguments.project, installed())
    if arguments.this_processor:
        if not arguments.editable:
            raise BuildError("--this-processor needs --editable, which checks the processor on import")
        project = for_this_processor(project, toolchain)
    if arguments.link:
        modules = {module.name: module for module in project.modules}
        if arguments.link not in modules:
            raise BuildError(f"the project has no module `{arguments.link}`", help=suggest(arguments.link, modules))
        project = replace(project, modules=(modules[arguments.link],))
        build = build_or_fall_back(project, toolchain, say, includes)
        in_place = output.resolve() == in_place_directory(project.root, arguments.link).resolve()
        build = editable(build, project, toolchain, started, in_place) if arguments.editable else build
        write_package(build.packages[0], toolchain, output, ignored=False)
        if arguments.depfile:
            write_depfile(arguments.depfile, output, build.inputs)
        return
    if arguments.objects:
        build = build_project(project, toolchain, python_headers(includes), say)
        write_for_cmake(editable(build, project, toolchain, started) if arguments.editable else build, output)
        inputs = list(build.inputs)
    else:
        inputs = write_sources(project, toolchain, output, say)
    write_depfile(arguments.depfile or output / "manifest.d", output / "manifest.json", inputs)
