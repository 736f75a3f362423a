"""`fallback = "python"`: where nothing can be compiled, modules of the same names that run the plain functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from kernelbuild.codegen.compiler import CCompiler, python_headers
from kernelbuild.codegen.compiler.cache import StorageError
from kernelbuild.codegen.devices import runtime_text
from kernelbuild.codegen.extension import Entry
from kernelbuild.codegen.extension.globals import Description, globals_python
from kernelbuild.codegen.extension.ufuncs import operand_dtypes, preference
from kernelbuild.core.errors import BuildError, BuildErrors
from kernelbuild.core.frontend.source.modules import load_module, lookup_dotted
from kernelbuild.core.program import Program
from kernelbuild.core.signature import FunctionType
from kernelbuild.driver.variants import compiling
from kernelbuild.hooks import Obstacle, Source, Toolchain
from kernelbuild.settings.generated import marked
from kernelbuild.settings.project import KernelSettings, ModuleSettings, Project
from kernelbuild.wheels.builder import Build, Package, build_project
from kernelbuild.wheels.extraction import Extract, ufunc_call
from kernelbuild.wheels.plan import Plan
from kernelbuild.wheels.tasks import translate_task


def reason_to_fall_back(project: Project, toolchain: Toolchain, includes: Sequence[Path] = ()) -> str | None:
    """Why nothing can be compiled here, if that is so and the project allows for it."""
    if project.fallback != "python":
        return None
    try:
        CCompiler(toolchain, python_headers(includes)).compile(Source("a test", "#include <stdlib.h>\nint probe;\n"))
    except StorageError:
        raise
    except BuildError as error:
        return error.message
    return None


def build_or_fall_back(
    project: Project, toolchain: Toolchain, say: Callable[[str], None], includes: Sequence[Path] = ()
) -> Build:
    if reason := reason_to_fall_back(project, toolchain, includes):
        return build_plain(project, reason, say)
    return build_project(project, toolchain, python_headers(includes), say)


def build_plain(project: Project, reason: str, say: Callable[[str], None]) -> Build:
    """The frontend still runs: a faulty kernel is an error on every machine, and stubs need the results' types."""
    say(f"notice: {reason}, so this build is pure Python, and its kernels will be slow")
    skipped = dict.fromkeys(project.optional_targets, Obstacle(reason, "install a C compiler"))
    plan, errors = Plan(project, project.targets, skipped, "x86_64"), list[BuildError]()
    for task in plan.tasks:
        try:
            _, function, report = translate_task(task)
            plan.add(task, Program(function, {}), report, say)
        except BuildError as error:
            errors.append(error)
    if errors:
        raise BuildErrors(errors)
    packages = []
    for module in project.modules:
        with compiling(f"the plain functions of {module.name}"):
            plain = _plain(module, plan, project.targets[0])
        names = ", ".join(kernel.name for kernel in module.kernels)
        files = {
            "_plain.py": plain,
            "_support.py": runtime_text("support.py"),
            "_globals.py": globals_python(),
            "_adapters.py": runtime_text("adapters.py"),
            **{f"{target}.py": f"from ._plain import {names}\n" for target in project.targets},
        }
        packages.append(Package(module.name, plan.python_files(module, "python") | marked(files), ()))
    return Build(tuple(packages), tuple(sorted(plan.inputs)))


def _plain(module: ModuleSettings, plan: Plan, target: str) -> str:
    source = load_module(module.source, module.roots)
    extract, exports = Extract(source, [kernel.name for kernel in module.kernels]), []
    entries = plan.entries(module, target)
    read = Description(entries, compared=True)
    exports.append(f"_look = _globals.Globals(__name__, {read.text!r}, {tuple(read.memory)!r})\n")
    exports.append("def __record__(home, items):\n    return _look.record(home, items)\n")
    for index, (kernel, entry) in enumerate(zip(module.kernels, entries, strict=True)):
        function = extract.function(source.lookup(kernel.name))
        constants = {
            kind.value: kind for one in kernel.signatures for kind in one if isinstance(kind, FunctionType)
        }.values()
        if entry.layout:
            function = _ufunc(function, kernel, entry)
        elif constants:
            known = {
                f"{name!r}: {extract.function(lookup_dotted(source, kind.value))}": None
                for kind in constants
                for name in (kind.value, kind.name, f"{kind.module} {kind.name}")
            }
            places = sorted(
                {at for one in kernel.signatures for at, kind in enumerate(one) if isinstance(kind, FunctionType)}
            )
            function = f"_adapters.naming({function}, {places}, {{{', '.join(known)}}})"
        if any(overload.globals.read or overload.globals.records for overload in entry.overloads):
            function = f"_adapters.guarded({function}, _look, {index})"
        exports.append(f"{kernel.name} = _adapters.exported({function}, {kernel.name!r})\n")
    return f"{extract}\n\n{''.join(exports)}"


def _ufunc(function: str, kernel: KernelSettings, entry: Entry) -> str:
    layout = entry.layout
    assert layout
    pairs = zip(kernel.signatures, entry.overloads, strict=True)
    loops = [(signature, operand_dtypes(overload.program.host, layout)) for signature, overload in pairs]
    loops.sort(key=lambda loop: preference(loop[1], layout))
    return ufunc_call(function, layout, loops, entry.fixed)
