"""The interpreter gives each statement its meaning, and catches IR that strays."""

import numpy as np
import pytest

from kernelbuild.core.ir.interpret import interpret
from kernelbuild.core.ir.parser import parse_ir
from kernelbuild.core.ir.storage import IllegalAccess


def run(body, *arguments, level="array"):
    lines = "".join(f"    {line}\n" for line in body)
    return interpret(parse_ir(f"def f(a: array(f64, [n], [s], w)) -> 'None':\n{lines}"), arguments, level)


def test_a_whole_array_assignment_reads_before_it_writes():
    a = np.arange(8.0)
    run(["for [i] in each(n - 1):", "    a[i + 1] = a[i]"], a[::-2])
    assert a.tolist() == [0, 3, 2, 5, 4, 7, 6, 7]


def test_a_loop_runs_in_order():
    a = np.arange(4.0)
    run(["for i in range(0, n - 1):", "    a[i + 1] = a[i] + 2.0"], a)
    assert a.tolist() == [0, 2, 4, 6]


def test_vectors_in_the_linear_form_take_flat_indices():
    a = np.arange(8.0)
    run(["a[ramp(intx4, 0, s)] = a[ramp(intx4, 0, s)] * splat(f64x4, 2.0)"], a[::2], level="linear")
    assert a.tolist() == [0, 1, 4, 3, 8, 5, 12, 7]


def test_new_buffers_hold_junk():
    a = np.zeros(1)
    run(["b = allocate(f64, [n])", "a[0] = b[0]"], a)
    assert a[0] > 1e200


def test_a_failed_check_raises():
    with pytest.raises(ValueError, match="read-only"):
        run(["check(w, 'ValueError', 'read-only')"], np.broadcast_to(1.0, 3))


@pytest.mark.parametrize("level", ["array", "linear"])
@pytest.mark.parametrize("line", ["a[n] = 1.0", "a[0] = a[-1]"])
def test_an_access_out_of_range_is_caught(line, level):
    with pytest.raises(IllegalAccess):
        run([line], np.zeros(5)[1:4], level=level)
