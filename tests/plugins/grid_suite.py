"""What both GPU targets must do, beyond conformance."""

import threading
from unittest import mock

import grid_kernels
import numpy as np
import pytest
from grid_kernels import CASES, ramp, single

import kernelbuild
from kernelbuild.driver.variants import Variant
from kernelbuild.testing import assert_same, require_target


def build(target, function, signature, table=None, **options):
    """The compiled function, and what the compiler made on the way."""
    made, generate = [], Variant.generate
    with mock.patch.object(Variant, "generate", lambda *args, **more: made.append(generate(*args, **more)) or made[-1]):
        return kernelbuild.compile(function, signature, target, **options, **{target: table or {}}), made[0]


def check(target, case, **table):
    compiled, generated = build(target, case.function, case.signature, case.table | table, **case.options)
    said = "\n".join(remark.text for remark in generated.program.remarks)
    for words in case.remarks:
        assert words in said
    for arguments in case.calls():
        assert_same(case.function, compiled, *arguments, rtol=case.rtol)
    return compiled


def views(a):
    a[::2] += 1
    table = np.array([3.0, 1.0, 2.0])
    twice = a * table[1]
    return a, a[3:], twice, twice, twice[::-2], a.sum()


def two_queries(a, out):
    for i in range(len(out)):
        out[i] = 2 * a[i]
    out[3] = out[1] + out[len(out) - 1]
    print(out[3])
    return out * 2


def first_half(a, out):
    n = len(out) // 2
    out[:n] = a[:n] + out[:n]
    print(out[0])
    out[:n] *= 2


def during_print(action):
    """Stands for another thread, which acts while a kernel that prints is under way."""
    return mock.patch("sys.stdout", mock.Mock(write=lambda text: action()))


class GridSuite:
    target: str

    @pytest.fixture(autouse=True, scope="class")
    @classmethod
    def available(cls):
        require_target(cls.target)

    @pytest.mark.parametrize("name", CASES)
    def test_schedule(self, name):
        check(self.target, CASES[name])

    def test_a_long_loop_gives_up_only_for_a_failure(self):
        def decays(x, out):
            total = np.float64(0)
            for i in range(len(x)):
                value = x[i]
                if value < 0:
                    raise ValueError("negative")
                while value > 1.0:
                    value *= 0.999
                total += value
            for i in range(len(x)):
                value = x[i]
                while value > 2.0:
                    value *= 0.999
                out[i] = int(value)
            return total

        compiled, _ = build(self.target, decays, "f64[::1], f64[::1]")
        for second in (1.0, -1.0, np.nan):
            assert_same(decays, compiled, np.array([9.0, second, *range(40)]), np.zeros(42))

    def test_a_loop_that_vectors_leave_short_is_still_a_kernel(self):
        def first(a, out):
            out[:20] = a[:20] * 2

        compiled, _ = build(self.target, first, "f32[9000], f32[9000]")
        assert_same(first, compiled, np.arange(9000, dtype=np.float32), np.zeros(9000, np.float32))

    def test_a_grid_beyond_the_limits_is_launched_in_pieces(self):
        table = {"indexing": "linear3d", "block": (1, 1, 1)}
        compiled, _ = build(self.target, grid_kernels.fill, "f64[:, :, :, ::1]", table, checks=False)
        for shape in [(1, 1, 66_000, 1), (33_000, 2, 1, 1)]:
            assert_same(grid_kernels.fill, compiled, np.zeros(shape))

    def test_long_sums_are_accurate_and_repeatable(self):
        compiled, _ = build(self.target, grid_kernels.totals, "f32[:, :]")
        a = np.full((1, 3_000_001), 0.1, np.float32)
        assert compiled(a)[0] == compiled(a)[0] == pytest.approx(3_000_001 * float(np.float32(0.1)), rel=3e-7)

    def test_only_the_elements_of_an_argument_are_written_back(self):
        """Another thread writes between them while the call is under way."""
        memory = np.zeros(200_000)

        compiled, _ = build(self.target, two_queries, "f64[:], f64[:]")
        with during_print(lambda: memory[1::2].fill(7)):
            result = compiled(np.arange(100_000.0), memory[::2])
        expected = np.zeros(100_000)
        np.testing.assert_array_equal(result, two_queries(np.arange(100_000.0), expected))
        np.testing.assert_array_equal(memory[::2], expected)
        assert (memory[1::2] == 7).all()

    @pytest.mark.parametrize(("signature", "dtype", "devices"), [("f64[:]", "f8", 2), ("uint8[:]", "u1", 1)])
    def test_what_another_thread_writes_to_an_argument_is_kept(self, signature, dtype, devices):
        compiled, _ = build(self.target, first_half, f"{signature}, {signature}", {"devices": devices})
        # Of the doubles there are more than are compared in one piece.
        for size in (6, 1_200_002):
            a, out = np.arange(size).astype(dtype), np.ones(size, dtype)
            expected = np.append((a[: size // 2] + 1) * 2, np.full(size // 2, 7, dtype))
            with during_print(lambda rest=out[size // 2 :]: rest.fill(7)):
                compiled(a, out)
            np.testing.assert_array_equal(out, expected)

    def test_memory_that_is_mapped_read_only_is_never_written(self, tmp_path):
        compiled, _ = build(self.target, two_queries, "f64[:], f64[:]")
        np.zeros(5000).tofile(tmp_path / "data")
        with pytest.raises(ValueError, match="read-only"):
            compiled(ramp(5000), np.memmap(tmp_path / "data", np.float64, "r"))

    def test_the_first_bad_index_is_reported(self):
        compiled, _ = build(self.target, grid_kernels.histogram, "i64[:], i64[:], i64[:]")
        bins = np.arange(5000) - 3
        for _ in range(2):
            with pytest.raises(IndexError, match="index 700 is out of bounds for axis 0 with size 700"):
                compiled(bins, bins, np.zeros(700, np.int64))

    def test_threads_call_at_once(self):
        compiled, _ = build(self.target, grid_kernels.softmax, "f32[:, :]")
        inputs, results = [single(5, 40 + k) for k in range(4)], {}

        def work(k):
            results[k] = [compiled(inputs[k]) for _ in range(10)]

        threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        for k, given in enumerate(inputs):
            np.testing.assert_allclose(results[k], [grid_kernels.softmax(given)] * 10, rtol=1e-5)

    def test_choosing_a_device_that_is_not_there(self):
        compiled, _ = build(self.target, views, "f64[:]")
        with pytest.raises(RuntimeError, match=r"device matches 'no such'.*the devices are 0 \("):
            compiled.__self__.select_device("no such")
        assert_same(views, compiled, ramp(3000))
