"""The command line. Each command is a module with a docstring, `add_arguments` and `run`.

A command imports the compiler inside `run`, so that the others and `--help` start at once.
"""

from __future__ import annotations

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

import kernelbuild
from kernelbuild.cli import (
    build,
    cache,
    check,
    explain,
    generate,
    init,
    list_passes,
    list_targets,
    opt,
    schema,
    show,
    tune,
    verify,
)

_COMMANDS = (init, list_targets, list_passes, check, build, generate, show, explain, opt, verify, tune, cache, schema)


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kernelbuild", description=kernelbuild.__doc__)
    parser.add_argument("--version", action="version", version=f"kernelbuild {kernelbuild.__version__}")
    commands = parser.add_subparsers(metavar="command", required=True)
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2].replace("_", "-")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = argument_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        # Names, paths and source lines may hold letters that the locale's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *place, **more: f"warning: {message}\n"
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (kernelbuild.BuildError, OSError) as error:
        sys.stdout.flush()
        print(f"error: {error}" if isinstance(error, OSError) else error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status
