"""Plugins are found, told apart and blamed by name, in any order."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from kernelbuild import BuildError, hooks
from kernelbuild.core.passes.base import Pass
from kernelbuild.plugins import cpu_openmp
from kernelbuild.project.live import compile_function
from kernelbuild.registry import Registry


class Current:
    KERNELBUILD_INTERFACE = 1


class Another(Current):
    def __init__(self, name):
        self.name = name

    @hooks.hookimpl
    def kernelbuild_targets(self):
        return [replace(cpu_openmp.CpuOpenMP(), name=self.name)]


class Raising(Current):
    @hooks.hookimpl
    def kernelbuild_targets(self):
        raise ImportError("no driver")


class Misspelt(Current):
    @hooks.hookimpl
    def kernelbuild_target(self):
        return []


def test_the_order_of_registration_does_not_matter():
    plugins = {"z": Another("first"), "cpu": cpu_openmp, "a": Another("last")}
    for order in (plugins, dict(reversed(plugins.items()))):
        registry = Registry(order)
        assert list(registry.targets) == ["cpu_openmp", "first", "last"]
        assert registry.providers["first"] == "z"


def test_a_broken_plugin_stops_only_those_who_need_it():
    registry = Registry({"gpu": Raising(), "odd": Misspelt(), "cpu": cpu_openmp})
    assert sorted(registry.broken) == ["gpu", "odd"]
    assert registry.renderer(registry.target("cpu_openmp")) is not None
    with pytest.raises(BuildError, match="the plugin `gpu` is broken: ImportError: no driver"):
        registry.target("gpu")


def test_two_plugins_cannot_share_a_target():
    registry = Registry({"b": Another("same"), "a": Another("same")})
    assert registry.broken == {"b": "it claims the name `same`, which the plugin `a` has taken"}


def double(x):
    return 2 * x


def test_a_fault_in_a_pass_is_an_internal_error_that_names_the_kernel():
    @dataclass(frozen=True)
    class Faulty(Pass):
        def run(self, function, context):
            raise KeyError("lost")

    class Plugin(Current):
        @hooks.hookimpl
        def kernelbuild_passes(self, target):
            return [hooks.Placement(Faulty(), "simplify")]

    registry = Registry({"cpu": cpu_openmp, "faulty": Plugin()})
    with pytest.raises(BuildError, match=r"internal error while compiling double\(f64\[:\]\): KeyError"):
        compile_function(double, "f64[:]", "cpu_openmp", None, {}, registry)


def test_a_plugin_adds_functions():
    class Plugin(Current):
        @hooks.hookimpl
        def kernelbuild_functions(self):
            return {"numpy.i0": double}

    def kernel(x):
        return np.i0(x)

    registry = Registry({"cpu": cpu_openmp, "more": Plugin()})
    assert compile_function(kernel, "f64[:]", "cpu_openmp", None, {}, registry)(np.ones(2)).tolist() == [2, 2]
