"""`kernelbuild.compile`: a live function to a loaded extension, with no CMake."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import itertools
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from kernelbuild.codegen.compiler import Batch, Cache, find_toolchain, python_headers
from kernelbuild.codegen.compiler.cache import loading
from kernelbuild.codegen.compiler.dialects import dialect_of
from kernelbuild.codegen.extension import Entry, Overload
from kernelbuild.codegen.extension.ufuncs import as_ufunc
from kernelbuild.core.errors import BuildError, BuildWarning
from kernelbuild.core.frontend import from_callable, layout_of
from kernelbuild.core.frontend.source.portraits import globals_of
from kernelbuild.core.frontend.source.reads import Findings
from kernelbuild.core.options import Options
from kernelbuild.core.signature import Signature
from kernelbuild.driver.linking import Binder, require
from kernelbuild.driver.processors import running_set
from kernelbuild.driver.variants import Variant, symbol_for
from kernelbuild.hooks import InstructionSet, Target
from kernelbuild.live.following import Answer, Follower, Translation
from kernelbuild.registry import Registry, installed
from kernelbuild.settings.lock import Tuned
from kernelbuild.settings.options import keyword_options, read_types
from kernelbuild.settings.signatures import live_function, parse_signatures
from kernelbuild.settings.toml import Node

_MODULE = "kernelbuild.compiled"
_warned: dict[Any, Any] = {}

Tuner = Callable[[Signature, Target, Options], tuple[str, ...]]
"""Gives the actions to add to a signature's schedule."""


def compile_function(
    function: Callable[..., Any],
    signatures: str | Sequence[str],
    target_name: str,
    types: Mapping[str, Sequence[str]] | None,
    keywords: Mapping[str, Any],
    registry: Registry | None = None,
    tune: Tuner | None = None,
    numpy_scalars: bool = True,
) -> Callable[..., Any]:
    registry = registry or installed()
    target = registry.target(target_name)
    options = keyword_options(keywords, target, registry)
    variables = read_types(Node(dict(types or {}), ("types",)))
    texts = [text.value for text in Node(signatures, ("signatures",)).strings()]
    with LiveModule(target, options, registry) as module:
        name = module.add(function, texts, variables, tune, numpy_scalars)
        for message, at, advice in dict.fromkeys((one.message, one.at, one.help) for one in module.warnings):
            assert at
            warnings.warn_explicit(f"{message}; {advice}", UserWarning, at.file, at.line, registry=_warned)
        compiled: Callable[..., Any] = getattr(module.load(), name)
    return compiled


class LiveModule:
    """Any number of functions in one extension, for the instruction set that would run here."""

    def __init__(
        self, target: Target, options: Options, registry: Registry, sets: Sequence[InstructionSet] = ()
    ) -> None:
        self.target, self.options, self.registry = target, options, registry
        self.toolchain, self.store = find_toolchain(), Cache()
        require(target, self.toolchain)
        self.sets = sets or [running_set(target, self.toolchain, options, self.store)]
        self._batch = Batch(self.store)
        self.entries: list[Entry] = []
        self._objects: list[Future[Path]] = []
        self.warnings: list[BuildWarning] = []
        self._followers: list[tuple[Follower, Answer]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._batch.__exit__()

    def add(
        self,
        function: Callable[..., Any],
        signatures: Sequence[str],
        types: Mapping[str, Sequence[str]] | None = None,
        tune: Tuner | None = None,
        numpy_scalars: bool = True,
        either_order: bool = True,
    ) -> str:
        """Start compiling a function, and give its name in the module. After a `BuildError` the module is as before."""
        schedules: dict[int, tuple[str, ...]] = {}
        target, options, registry, sets = self.target, self.options, self.registry, self.sets

        def translate(may_fold: bool = True, tune: Tuner | None = None) -> Translation:
            functions = partial(live_function, function)
            parsed = dict.fromkeys(one for text in signatures for one in parse_signatures(text, types, None, functions))
            if not parsed:
                raise BuildError("no signature was given", help='write one, such as "f64[:], int"')
            source, overloads = from_callable(function), []
            for index, signature in enumerate(parsed):
                if tune:
                    schedules[index] = tune(signature, target, options)
                tuned = Tuned(schedule=schedules[index]) if schedules.get(index) else None
                symbol = symbol_for(source.name, index)
                variant = Variant(source, signature, options, target, sets, symbol, tuned, numpy_scalars, either_order)
                overloads.append((variant, variant.translate(registry, found := Findings(), may_fold), found))
            return Translation(overloads)

        def build(again: Translation) -> tuple[ModuleType, Entry]:
            with LiveModule(target, options, registry, sets) as other:
                entry = other._compile(again)
                return other.load(), entry

        entry = self._compile(first := translate(tune=tune))
        self._followers.append((Follower(first, entry, translate, build), first.answer()))
        self.warnings += (warning for *_, findings in first.overloads for warning in findings.warnings)
        return entry.name

    def _compile(self, translation: Translation) -> Entry:
        source, overloads, objects = translation.overloads[0][0].function, [], list[Future[Path]]()
        compiler = self.registry.compiler(self.target, self.toolchain, self.options)
        for variant, function, findings in translation.overloads:
            generated = variant.generate(function, self.registry, link=True)
            overloads.append(Overload(variant.signature, generated.program, globals_of(findings)))
            objects += [self._batch.submit(compiler, unit) for unit in generated.sources.values()]
        entry = Entry(source.name, source.docstring, source.parameters, tuple(overloads))
        self.entries.append(as_ufunc(entry, layout_of(source, self.options)))
        self._objects += objects
        return self.entries[-1]

    def load(self) -> ModuleType:
        module = load_library(self.link())
        for index, (follower, answer) in enumerate(self._followers):
            module.__follow__(index, follower, answer)
        return module

    def link(self) -> Path:
        threads = self.target.capabilities.threads and self.options.parallel
        notify, device = partial(warnings.warn, stacklevel=6), self.registry.runtime(self.target)
        binder = Binder(self.toolchain, python_headers(), self.store, threads, notify, device)
        objects = [*self._objects, *binder.submit(_MODULE, self.entries, self.sets, self._batch)]
        return binder.compiler.link([one.result() for one in objects], binder.link_flags, self.store)


def load_library(library: Path) -> ModuleType:
    loader = importlib.machinery.ExtensionFileLoader(_MODULE, str(library))
    with loading(library), ExitStack() as searched:
        if sys.platform == "win32":
            # A library in the cache has no OpenMP beside it.
            for way in itertools.islice(dialect_of(find_toolchain()).openmp_ways(), 1):
                for bundled in way.bundled:
                    searched.enter_context(os.add_dll_directory(str(bundled.absolute().parent)))
        module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(_MODULE, loader, origin=str(library)))
    loader.exec_module(module)
    return module
