"""Large helpers and the library's routines are compiled once, and a routine's loops are optimised like any others."""

from dataclasses import replace

import numpy as np
import pytest

from kernelbuild.core import linkage
from kernelbuild.core.analysis.routines import calls_in
from kernelbuild.core.caps import lowered
from kernelbuild.core.frontend import from_callable, translate
from kernelbuild.core.ir import Buffer
from kernelbuild.core.options import Options
from kernelbuild.core.runner import Pipeline
from kernelbuild.core.target import Capabilities
from kernelbuild.driver.variants import Variant
from kernelbuild.live.modules import LiveModule
from kernelbuild.registry import installed
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing import assert_same, interpreted

RANDOM = np.random.default_rng(0)


def variant(function, signature):
    target = installed().target("cpu_openmp")
    [types], sets = parse_signatures(signature, None), target.instruction_sets("x86_64")
    return Variant(from_callable(function), types, Options(), target, sets[1:2], "f")


def translated(function, signature):
    return variant(function, signature).translate(installed())


def _rates(u):
    flux = np.abs(u) * u
    return np.roll(flux, 1) - flux


def midpoint(u, steps):
    for _ in range(steps):
        u = u + 0.1 * _rates(u + 0.05 * _rates(u))
    return u


def midpoint_of_rows(a, steps):
    for i in range(len(a)):
        a[i] += _rates(a[i] + _rates(a[i]))


@pytest.mark.parametrize(
    ("function", "signature", "limit", "calls"),
    [
        (midpoint, "f64[:], int", 1, 2),
        (midpoint, "f64[:], int", 20, 0),
        (midpoint, "f64[3], int", 1, 0),
        (midpoint_of_rows, "f64[:, :], int", 1, 0),
        (lambda u, steps: _rates(u), "f64[:], int", 1, 0),
    ],
    ids=["large", "small", "tiny arrays", "parallel loop", "called once"],
)
def test_a_helper_is_inlined_unless_it_is_large_repeated_and_cold(function, signature, limit, calls):
    with lowered({"copied_loops": limit}):
        made, compiled = translated(function, signature), interpreted(function, signature, stage="linearise")
    assert (len(calls_in(made.body)), len(made.routines)) == (calls, bool(calls))
    assert_same(function, compiled, RANDOM.random((3,) * (1 + signature.count(":, :"))), 2)


def _relax(u):
    u[1:-1] = 0.5 * (u[2:] + u[:-2])
    return u if len(u) < 4 else np.repeat(_relax(u[::2] * 2), 2)[: len(u)] + u


def _reverse(row, low, high):
    if low < high:
        row[low], row[high] = row[high], row[low]
        _reverse(row, low + 1, high - 1)


def reverse_rows(a):
    for i in range(len(a)):
        _reverse(a[i], 0, a.shape[1] - 1)


def program(function, signature, capabilities=None):
    one = variant(function, signature)
    pipeline = Pipeline(capabilities or one.target.capabilities, one.instruction_sets)
    # What the frontend makes by default is what any target can take.
    function = translate(one.function, one.signature, Options()) if capabilities else one.translate(installed())
    return pipeline.run(function, Options(), verify=True)


def applied(made):
    return {remark.source for remark in made.remarks if remark.applied}


def test_the_loops_of_a_recursive_function_get_threads_and_vectors():
    assert {"thread-loops", "vectorise-loops"} <= applied(program(lambda u: _relax(u), "f64[:]"))


def test_a_loop_of_calls_on_rows_gets_threads():
    assert "thread-loops" in applied(program(reverse_rows, "f64[:, :]"))


def test_a_target_that_takes_no_routines_gets_only_the_sort():
    def both(a):
        reverse_rows(a)
        return np.sort(a > 0), np.linalg.det(a * 1j)

    made = program(both, "f64[:, :]", Capabilities())
    [(routine,)] = made.routines.values()
    assert routine.name == "quicksort" and not routine.external
    assert any(one.may_recurse and any(isinstance(x, Buffer) for x in one.parameters) for one in made.host.routines)


def ranks(a, b):
    return np.partition(a @ b, 1), np.linalg.solve(b, a)


def medians(weights, x):
    y = weights @ x
    return np.median(y, axis=0), y, np.linalg.inv(x)


def test_a_second_kernel_finds_the_library_done(monkeypatch):
    def units(function):
        one = replace(variant(function, "f64[:, :], f64[:, :]"), symbol=function.__name__)
        sources = one.generate(one.translate(installed()), installed(), link=True).sources
        return {source for source in sources.values() if not source.name.startswith(function.__name__)}

    first = units(ranks)
    kinds = {source.name.partition("_")[0] for source in first}
    assert kinds == {"select", "sort", "eliminate", "finish", "substitute", "take", "product"}
    once = linkage.once
    monkeypatch.setattr(linkage, "once", lambda lower, *rest: once(lambda unit: pytest.fail(unit.name), *rest))
    assert units(medians) == first


@pytest.mark.slow
def test_one_module_links_a_unit_once():
    with LiveModule(installed().target("cpu_openmp"), Options(), installed()) as module:
        for function in (ranks, medians):
            module.add(function, ["f64[:, :], f64[:, :]"])
        loaded = module.load()
    for function in (ranks, medians):
        assert_same(function, getattr(loaded, function.__name__), RANDOM.random((9, 9)), np.eye(9) + 0.1)
