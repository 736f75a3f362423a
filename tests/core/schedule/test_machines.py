"""Plans for machines other than the one that runs the tests: many cores, and each width of vector."""

import platform

import numpy as np
import pytest
from compiling import program_of

import kernelbuild
from kernelbuild.codegen.processors import AVX2, NEON
from kernelbuild.core import ir
from kernelbuild.core.ir.walk import statements
from kernelbuild.testing import assert_same

RANDOM = np.random.default_rng(0)


def long_sum(x):
    return np.exp(x).sum()


def scatter(where, x, table):
    for i in range(len(x)):
        table[where[i], i % 3] += np.exp(x[i])


def test_a_long_sum_in_hundreds_of_parts_keeps_its_bits_and_its_accuracy(same_on_any_threads):
    native, x = kernelbuild.compile(long_sum, "f32[:]"), np.full(5_000_003, 0.1, np.float32)
    same_on_any_threads(native, x)
    assert native(x) == pytest.approx(float(native(x[:1])) * len(x), rel=3e-7)


@pytest.mark.parametrize("rows", [1, 5, 700])
def test_many_copies_of_a_table_are_merged_in_strips(same_on_any_threads, rows):
    native = kernelbuild.compile(scatter, "i64[:], f64[:], f64[:, :]")
    where, x, table = RANDOM.integers(rows, size=900_001), RANDOM.random(900_001), RANDOM.random((rows, 4))
    same_on_any_threads(native, where, x, table)
    expected = table.copy()
    np.add.at(expected, (where, np.arange(len(x)) % 3), np.exp(x))
    native(where, x, table)
    np.testing.assert_allclose(table, expected, rtol=1e-12)


def vector_operations(function, signature, instruction_set):
    """The names of the operations in the vector loop that has the most."""
    kernels = program_of(function, signature, instruction_set).kernels[instruction_set.name]
    loops = (x for kernel in kernels for x in statements(kernel.body) if isinstance(x, ir.For))
    values = ([x.value for x in loop.body if isinstance(x, ir.Let)] for loop in loops)
    return max(([x.name for x in one if isinstance(x, ir.Op) and x.dtype.lanes > 1] for one in values), key=len)


@pytest.mark.parametrize("instruction_set", [AVX2, NEON], ids=["avx2", "neon"])
def test_the_copies_of_a_long_chain_take_turns(instruction_set):
    def chain(x):
        return np.exp(x) / (1 + np.exp(x))

    names = " ".join(vector_operations(chain, "f64[:]", instruction_set))
    assert "shr shr shr shr" in names and "div div div div" in names


def test_the_interior_of_a_padded_array_is_vectorised():
    def fastest(x):
        padded = np.pad(x, 1, mode="edge")
        return padded, np.sqrt(padded).max()

    assert "sqrt" in vector_operations(fastest, "f64[:]", AVX2)
    native = kernelbuild.compile(fastest, "f64[:]")
    for length in (1, 2, 3, 50):
        assert_same(fastest, native, RANDOM.random(length))


def offer(best, taken, weight, value):
    for room in range(len(best) - 1, weight - 1, -1):
        if best[room - weight] + value > best[room]:
            best[room] = best[room - weight] + value
            taken[room] = True


def closest_shift(a, b, levels):
    out = np.zeros(a.shape[1], np.int64)
    for x in range(levels, a.shape[1] - 2):
        least = 1 << 40
        for d in range(levels):
            cost = np.int32(0)
            for v in range(len(a)):
                for u in range(x, x + len(a) // 2):
                    cost += abs(np.int32(a[v, u]) - np.int32(b[v, u - d]))
            if cost < least:
                least, out[x] = cost, d
    return out


@pytest.mark.parametrize("isa", ["baseline", "avx2", ""])
def test_masks_that_run_backwards_and_values_of_two_registers(monkeypatch, isa):
    if isa == "avx2" and platform.machine() != "x86_64":
        pytest.skip("AVX2 is x86's")
    monkeypatch.setenv("KERNELBUILD_ISA", isa)
    native = kernelbuild.compile(offer, "i64[:], bool[:], int, int")
    for weight in (0, 1, 7, 99):
        assert_same(offer, native, RANDOM.integers(9, size=101), np.zeros(101, bool), weight, 1)
    a, b = RANDOM.integers(256, size=(2, 5, 90), dtype=np.uint8)
    assert_same(closest_shift, kernelbuild.compile(closest_shift, "uint8[:, :], uint8[:, :], int"), a, b, 4)
