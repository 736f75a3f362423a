"""The target `cuda` on the arrays of the real CuPy, PyTorch and JAX. It needs a GPU, so scripts/gpu.py runs it."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest

import kernelbuild


def doubled(a):
    return a * 2, a.sum()


def add_to(a, out):
    out += a


def tail_and_square(a):
    return a[1:], a * a


def gather(a, places):
    return a[places]


def compiled(function, signature):
    return kernelbuild.compile(function, signature, "cuda")


def keep_busy(library, x):
    """The same values, at the end of some tenths of a second of queued work."""
    product = library.ones((4096, 4096), dtype=x.dtype, **({"device": "cuda"} if library.__name__ == "torch" else {}))
    for _ in range(40):
        product = product @ product / 4096
    return x * product[0, 0]


@pytest.fixture(params=["cupy", "torch", "jax.numpy"])
def library(request):
    module = pytest.importorskip(request.param)
    if request.param == "torch":
        there, back = (lambda a: module.as_tensor(a, device="cuda")), (lambda a: a.cpu().numpy())
        return SimpleNamespace(
            module=module, there=there, back=back, stream=lambda: module.cuda.stream(module.cuda.Stream())
        )
    cupy = pytest.importorskip("cupy")
    if request.param == "cupy":
        stream = lambda: cupy.cuda.Stream(non_blocking=True)  # noqa: E731
        return SimpleNamespace(module=cupy, there=cupy.asarray, back=cupy.asnumpy, stream=stream)
    return SimpleNamespace(module=module, there=module.asarray, back=lambda a: cupy.asarray(a).get(), stream=None)


def table():
    return np.arange(300 * 70, dtype=np.float32).reshape(300, 70) % 17


class Libraries:
    @pytest.mark.parametrize(
        "view",
        [lambda a: a, lambda a: a.T, lambda a: a[3::2, 1:], lambda a: a[:0]],
        ids=["whole", "T", "gaps", "empty"],
    )
    def test_views_are_read_where_they_are(self, library, view):
        twice, total = compiled(doubled, "f32[:, :]")(view(library.there(table())))
        np.testing.assert_array_equal(library.back(twice), view(table()) * 2, strict=True)
        assert total == view(table()).sum()

    def test_an_argument_is_written_unless_its_library_forbids_it(self, library):
        function, out, expected = compiled(add_to, "f32[:, :], f32[:, :]"), library.there(table()), table()
        if library.stream is None:
            with pytest.raises(ValueError, match="read-only"):
                function(out, out)
        else:
            function(out[:-1, ::2], out[1:, ::2])
            add_to(expected[:-1, ::2], expected[1:, ::2])
        np.testing.assert_array_equal(library.back(out), expected)

    def test_a_call_waits_for_the_work_that_fills_its_argument(self, library):
        function, given = compiled(doubled, "f32[:, :]"), library.there(table())
        function(keep_busy(library.module, given))
        assert function(keep_busy(library.module, given + 1))[1] == (table() + 1).sum()
        if library.stream is not None:
            with library.stream():
                twice, total = function(keep_busy(library.module, given + 2))
                np.testing.assert_array_equal(library.back(twice), (table() + 2) * 2)
            assert total == (table() + 2).sum()

    def test_results_outlive_the_arguments_and_later_calls(self, library):
        function, host = compiled(tail_and_square, "f32[:, :]"), table()
        results = [function(library.there(host + k)) for k in range(6)]
        gc.collect()
        for k, (tail, square) in enumerate(results):
            np.testing.assert_array_equal(library.back(tail), (host + k)[1:])
            np.testing.assert_array_equal(library.back(square), (host + k) ** 2)

    def test_a_result_that_queued_work_still_reads_is_not_used_again(self, library):
        if library.stream is None:
            pytest.skip("JAX copies a result")
        function, given = compiled(doubled, "f32[:, :]"), library.there(table())
        twice = function(given)[0]
        with library.stream():
            late = keep_busy(library.module, twice)
            del twice
            function(table() + 5)
            np.testing.assert_array_equal(library.back(late), table() * 2)

    def test_an_error_leaves_the_library_usable(self, library):
        function, given = compiled(gather, "f32[:], int32[:]"), library.there(table()[0])
        with pytest.raises(IndexError, match="index 70 is out of bounds"):
            function(given, library.there(np.arange(71, dtype=np.int32)))
        np.testing.assert_array_equal(library.back(function(given, np.int32([-1, 2]))), table()[0, [-1, 2]])

    def test_lazy_tensors_are_refused(self):
        torch = pytest.importorskip("torch")
        given = torch.full((5,), 1 + 2j, dtype=torch.complex64, device="cuda")
        function = compiled(doubled, ["complex64[:]", "f32[:]"])
        for lazy in (given.conj(), given.conj().imag):
            with pytest.raises(TypeError, match="resolve_conj"):
                function(lazy)
        assert function(given.conj().resolve_conj())[1] == 5 - 10j
