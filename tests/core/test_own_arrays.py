"""The arrays that an iteration allocates, rebinds and drops are its own, so its loop can run on threads."""

import numpy as np
import pytest

import kernelbuild
from kernelbuild.core.frontend import from_callable, translate
from kernelbuild.core.ir import Point, Store
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.options import Options
from kernelbuild.core.recursion import deep_recursion
from kernelbuild.core.runner import Pipeline
from kernelbuild.core.target import Capabilities, InstructionSet
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing import assert_same, interpreted
from kernelbuild.testing.corpus.traps import settle_rows, thin_rows

ROWS = np.arange(1.0, 1481).reshape(40, 37) % 97


def promised(starts, steps):
    out = np.empty_like(starts)
    for member in range(len(starts)):  # kernelbuild: parallel
        x = starts[member].copy()
        for _ in range(steps):
            x = x + 0.01 * np.sin(x[::-1])
        out[member] = x
    return out


def swapped(starts, steps):
    out = np.empty(len(starts))
    for member in range(len(starts)):
        x, y = starts[member] * 2, np.zeros(3)
        for step in range(steps):
            x, y = (np.concatenate((y, x[:2])), x) if x[0] > step else (x - 1, y)
        out[member] = x.sum() - y.sum()
    return out


def stacked(starts, steps):
    out = np.empty(len(starts))
    for member in range(len(starts)):
        stack = [0.0]
        for value in starts[member]:
            stack.append(value if value > steps else stack.pop() + value)
        out[member] = stack[-1] + len(stack)
    return out


def carried(starts, steps):
    x = starts[0]
    for member in range(len(starts)):
        for _ in range(steps):
            x = x * 0.5 + starts[member]
    return x


def through_a_cell(starts, steps):
    for member in range(1, len(starts)):
        x = starts[member - 1]
        for _ in range(steps):
            x = x * 0.5
        starts[member] = x


def rebinding_kernels(function, signature, capabilities):
    [types] = parse_signatures(signature, None)
    with deep_recursion():
        translated = translate(from_callable(function), types, Options())
        program = Pipeline(capabilities, [InstructionSet("wide", 256)]).run(translated, Options(), verify=True)
    kernels = [kernel for kernel in program.kernels["wide"] if not kernel.general]
    return [kernel for kernel in kernels if any(isinstance(stmt, Point) for stmt in statements(kernel.body))]


@pytest.mark.parametrize("function", [settle_rows, promised])
def test_the_outer_loop_is_threaded_and_the_inner_work_is_vectorised(function):
    (kernel,) = rebinding_kernels(function, "f64[:, :], int", Capabilities(takes=("rebinding",)))
    stores = [stmt for stmt in statements(kernel.body) if isinstance(stmt, Store)]
    assert {stmt.buffer for stmt in stores if stmt.value.dtype.lanes > 1} == {stmt.buffer for stmt in stores}


def test_a_target_gets_no_buffer_cell_in_a_kernel_unless_it_asks():
    assert not rebinding_kernels(settle_rows, "f64[:, :], int", Capabilities())


@pytest.mark.parametrize(
    ("function", "threaded"), [(swapped, True), (stacked, True), (carried, False), (through_a_cell, False)]
)
def test_only_what_no_other_iteration_sees_is_its_own(function, threaded):
    assert bool(rebinding_kernels(function, "f64[:, :], int", Capabilities(takes=("rebinding",)))) == threaded
    assert_same(function, interpreted(function, "f64[:, :], int", stage="linearise"), ROWS[:5, :9].copy(), 4)


def test_lengths_may_change_on_any_number_of_threads(same_on_any_threads):
    arguments = np.tile(ROWS, (40, 4)), np.array([5.0, 50, 70])
    assert rebinding_kernels(thin_rows, "f64[:, :], f64[:]", Capabilities(takes=("rebinding",)))
    native = kernelbuild.compile(thin_rows, "f64[:, :], f64[:]")
    assert_same(thin_rows, native, *arguments)
    same_on_any_threads(native, *arguments)
