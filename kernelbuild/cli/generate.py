"""Write a project's objects, Python files and a manifest, for a build system to link and install."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from kernelbuild.cli.common import add_project, say
from kernelbuild.core.errors import BuildError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_project(parser)
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="where the files go")
    parser.add_argument("--cc", help="the C compiler; by default, that of the variable CC")
    parser.add_argument("--cflags", help="its flags, as one command line; by default, the variable CFLAGS")
    parser.add_argument("--machine", help="the processor family that it compiles for; by default, this one")
    parser.add_argument("--python-include", type=Path, action="append", metavar="DIR", help="where Python.h is")
    parser.add_argument("--report", metavar="FILE", help="write an error to this file, and do not print it")


def run(arguments: argparse.Namespace) -> int:
    from kernelbuild.codegen.compiler.toolchain import find_toolchain, python_headers, split_flags
    from kernelbuild.project.builder import build_project
    from kernelbuild.project.outputs import write_for_cmake
    from kernelbuild.project.settings import load_project
    from kernelbuild.registry import installed

    try:
        toolchain = find_toolchain()
        if arguments.cc:
            toolchain = replace(toolchain, command=(arguments.cc,))
        if arguments.cflags is not None:
            toolchain = replace(toolchain, flags=split_flags(arguments.cflags, "--cflags"))
        toolchain = replace(toolchain, machine=arguments.machine or toolchain.machine)
        project, headers = load_project(arguments.project, installed()), python_headers(arguments.python_include or ())
        write_for_cmake(build_project(project, toolchain, headers, say), arguments.output)
    except BuildError as error:
        # A build directory that is kept may name a report whose reader is long gone.
        if not (arguments.report and Path(arguments.report).parent.is_dir()):
            raise
        Path(arguments.report).write_text(str(error), encoding="utf-8")
        return 1
    return 0
