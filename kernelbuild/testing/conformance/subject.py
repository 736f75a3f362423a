"""The target under test, and the extensions that have been built with it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import pytest

from kernelbuild.codegen.compiler import Cache, find_toolchain
from kernelbuild.core.errors import BuildError
from kernelbuild.core.limits import UnsupportedError
from kernelbuild.driver.processors import runnable_sets
from kernelbuild.hooks import InstructionSet, Options
from kernelbuild.live.modules import LiveModule
from kernelbuild.registry import installed
from kernelbuild.settings.options import keyword_options
from kernelbuild.testing.conformance.cases import Case

Built = Callable[..., Any] | BuildError


class Subject:
    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self.target, self.options = installed().target(name), options
        self._groups: dict[str, dict[str, Built]] = {}

    def settings(self) -> Options:
        return keyword_options(self.options, self.target)

    def instruction_sets(self) -> list[InstructionSet]:
        return runnable_sets(self.target, find_toolchain(), self.settings(), Cache())

    def build(self, cases: Mapping[str, Case]) -> dict[str, Built]:
        """One extension for them all. A kernel that cannot be built gives its error, and spoils no other."""
        refused: dict[str, Built] = {}
        with LiveModule(self.target, self.settings(), installed()) as module:
            for name, case in cases.items():
                try:
                    module.add(case.function, case.signatures())
                except BuildError as error:
                    refused[name] = error
            if len(refused) == len(cases):
                return refused
            try:
                loaded = module.load()
            except BuildError as error:
                if len(cases) == 1:
                    return dict.fromkeys(cases, error)
                return {name: self.build({name: case})[name] for name, case in cases.items()}
        return {name: refused.get(name) or getattr(loaded, case.function.__name__) for name, case in cases.items()}

    def shared(self, group: str, cases: Callable[[], Mapping[str, Case]]) -> dict[str, Built]:
        """As `build`, once for each group."""
        if group not in self._groups:
            self._groups[group] = self.build(cases())
        return self._groups[group]


def usable(built: Built) -> Callable[..., Any]:
    """The compiled function. The test is skipped if the target refused it as unsupported, and fails on other errors."""
    __tracebackhide__ = True
    if isinstance(built, UnsupportedError):
        assert built.at, f"the error has no position: {built}"
        pytest.skip(f"unsupported: {built.message}")
    if isinstance(built, BuildError):
        pytest.fail(str(built), pytrace=False)
    return built
