"""`kernelbuild.compile`: a live function to a loaded extension, with no CMake."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelbuild.codegen.compiler import Batch, Cache, CCompiler, find_toolchain, python_headers, supported_sets
from kernelbuild.codegen.extension import Entry, Overload
from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import from_callable
from kernelbuild.core.options import Options
from kernelbuild.core.suggestions import suggest
from kernelbuild.hooks import InstructionSet, Target, Toolchain
from kernelbuild.project.generation import Variant, symbol_for
from kernelbuild.project.linking import Binder, require
from kernelbuild.project.options import chosen_sets, keyword_options, read_types
from kernelbuild.project.signatures import parse_signatures
from kernelbuild.project.toml import Node
from kernelbuild.registry import Registry, installed

_MODULE = "kernelbuild.compiled"


def compile_function(
    function: Callable[..., Any],
    signatures: str | Sequence[str],
    target_name: str,
    types: Mapping[str, Sequence[str]] | None,
    keywords: Mapping[str, Any],
    registry: Registry | None = None,
) -> Callable[..., Any]:
    registry = registry or installed()
    target = registry.target(target_name)
    options = keyword_options(keywords, target)
    variables = read_types(Node(dict(types or {}), ("types",)))
    texts = Node(signatures, ("signatures",)).strings()
    parsed = dict.fromkeys(one for text in texts for one in parse_signatures(text.value, variables))
    if not parsed:
        raise BuildError("no signature was given", help='write one, such as "f64[:], int"')
    source, toolchain, store = from_callable(function), find_toolchain(), Cache()
    require(target, toolchain)
    sets = [running_set(target, toolchain, options, store)]
    compiler = registry.compiler(target, toolchain)
    threads = target.capabilities.threads and options.parallel
    binder = Binder(toolchain, python_headers(), store, threads, lambda text: warnings.warn(text, stacklevel=5))
    with Batch(store) as batch:
        overloads, objects = [], []
        for index, signature in enumerate(parsed):
            variant = Variant(source, signature, options, target, sets, symbol_for(source.name, index))
            generated = variant.generate(variant.translate(registry), registry)
            overloads.append(Overload(signature, generated.program))
            objects += [batch.submit(compiler, unit) for unit in generated.sources.values()]
        entry = Entry(source.name, source.docstring, source.parameters, tuple(overloads))
        objects += binder.submit(_MODULE, [entry], sets, batch)
        library = binder.compiler.link([future.result() for future in objects], binder.openmp.link_flags, store)
    compiled: Callable[..., Any] = getattr(_load(library), source.name)
    return compiled


def running_set(target: Target, toolchain: Toolchain, options: Options, store: Cache) -> InstructionSet:
    """The instruction set that a wheel would pick at import: the best here, as far as KERNELBUILD_ISA allows."""
    sets = target.instruction_sets(toolchain.machine)
    names = [one.name for one in sets]
    cap = os.environ.get("KERNELBUILD_ISA") or names[-1]
    if cap not in (*names, "baseline"):
        raise BuildError(f"KERNELBUILD_ISA names an unknown instruction set, `{cap}`", help=suggest(cap, names))
    allowed = sets[: names.index(cap) + 1 if cap in names else 1]
    wanted = chosen_sets(target, toolchain.machine, options)
    return [one for one in supported_sets(sets, CCompiler(toolchain), store) if one in allowed and one in wanted][-1]


def _load(library: Path) -> ModuleType:
    loader = importlib.machinery.ExtensionFileLoader(_MODULE, str(library))
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(_MODULE, loader, origin=str(library)))
    loader.exec_module(module)
    return module
