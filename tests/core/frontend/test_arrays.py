"""Indexing, views, creation and reductions."""

import numpy as np
import pytest

from kernelbuild.testing import interpreted

CUBE = np.arange(24.0).reshape(2, 3, 4) * 7 % 11 - 4
LAYOUTS = [CUBE, np.asfortranarray(CUBE), np.repeat(CUBE, 2, 2)[..., ::2], np.tile(CUBE, 2)[..., :4], CUBE[::-1]]
I = np.array([1, -1, 0])  # noqa: E741

READS = [
    lambda a: (a[1], a[-1, 2, -4], a[..., 1], a[:, None, ::-1, 1:3], a[1, 1, 1, ...], a[()], a.T[1:], a.mT),
    lambda a: a[2],
    lambda a: (a.flatten(), a.flatten("F"), a.tolist(), a[0, 0, 0].tolist()),
    lambda a: (a[I], a[:, I], a[1, :, I], a[:, I, I], a[I, :, I], a[I[:, None], I, 1], a[..., [0, 3]], a[[]]),
    lambda a: a[:, I * 3],
    lambda a: a[I, I[:2]],
    lambda a: (a[a > 0], a[a[:, :, 0] > 0], a[:, a[0, :, 0] > -9, 1:], a[1, a[0] < 0], np.where(a > 2)),
    lambda a: a[a[0] > 0],
    lambda a: (a.reshape(6, 4), a.reshape(2, -1), a.reshape(-1), a.ravel(), a.reshape(2, 3, 2, 2), a.reshape(4, 6)),
    lambda a: (a.reshape((4, 6), order="F"), a[0, 0].reshape(2, 2), a.reshape(1, *a.shape), a[:0].reshape(5, 0)),
    lambda a: a.reshape(5, -1),
    lambda a: (a.transpose(1, 0, 2), np.broadcast_to(a[:1], (3, 2, 3, 4)), a.view(np.int64), a.view(), a.real, a.imag),
    lambda a: (a.copy().view(np.complex128), a.view(np.uint8)),
    lambda a: (a.shape, a.size, a.ndim, a.strides, a.nbytes, a.flags.c_contiguous, a.dtype == np.float64, a.item(3)),
    lambda a: (a.flat[5], a.flat[-1], a.flat[2:20:5], a.flat[I], sum(a.flat), len(a.flat), 6.0 in a),
    lambda a: (np.asarray(a), np.array(a), np.asarray(a, order="C"), a.astype(float, copy=False), a.astype(np.int8)),
    lambda a: (np.array([a[0, 0], a[1, 1]]), np.array([[1, 2.5], (a[0, 0, 0], True)]), np.array(3), np.array(range(4))),
    lambda a: np.array([a[0, 0], a[0, 0, :2]]),
    lambda a: (np.zeros(a.shape, bool), np.full((2, 4), a[0, 0]), np.ones_like(a, np.int16), np.full(3, 2.7, int)),
    lambda a: np.zeros(len(a) - 3),
    lambda a: (np.arange(len(a)), np.arange(1, a[0, 0, 1], 0.3), np.arange(9, 0, -len(a), np.float32)),
    lambda a: (a.sum(), a.sum(1), a.sum((0, -1), keepdims=True), a.prod(2), a.max(0), a.min(initial=-9), a.mean(1)),
    lambda a: (a.sum(where=a > 0), a.max(1, where=a < 0, initial=-7), (a > 5).any(2), a.all(), a.sum(dtype=np.float32)),
    lambda a: (a.argmax(), a.argmin(1), a.argmax(-1, keepdims=True), a.var(0, ddof=1), a.std(), a[0, 0, 0].sum()),
    lambda a: a.sum(3),
    lambda a: a[:0].max(0),
    lambda a: (np.subtract.reduce(a, 1), np.hypot.reduce(a, None), (a + 1j).prod(2), (a * 1j).max(), (a + 1j).mean()),
    lambda a: (
        np.add.accumulate(a, 1),
        np.maximum.accumulate(a, -1),
        np.multiply.outer(a[0], I),
        np.add.accumulate(I > 0),
    ),
    lambda a: (
        a @ a[0].T,
        a[0] @ a[0, 0],
        a[0, 0] @ a.mT,
        a[0, 0] @ a[0, 1],
        a @ a[:1].mT,
        np.dot(a, a.mT),
        (a > 0) @ (a.mT > 0),
    ),
    lambda a: a @ a,
    lambda a: (np.where(a > 0, a, 0), np.where(I, 1, 2.5), np.clip(a, -1, 2), a.clip(max=1), np.round(a / 7, 2)),
    lambda a: (
        np.gcd(a.astype(int), 6),
        np.lcm(I, 4),
        np.divmod(a, 3),
        np.add(a, [1, 2, 3, 4]),
        np.add(1, 2, dtype="f4"),
    ),
]


@pytest.mark.parametrize("function", READS, ids=lambda function: f"line {function.__code__.co_firstlineno}")
def test_reading(same, function):
    same(function, *((a,) for a in LAYOUTS))


def basic_writes(a):
    a[0] = a[1, 0]
    a[1, :, ::2] *= 2
    a[..., 0] = [1, 2, 3]
    a[1, 1, 1] -= 3
    a[0, 0], a[0, 1] = a[1, 1] * 2, 7


def fancy_writes(a):
    a[I] = a[0] * 2
    a[:, I, I] += 1
    a[0, 0, I] = a[0, 0, :3]
    a[1, [0, 0], [1, 1]] = 5, 6
    np.add.at(a, (0, I * 0), 1)
    np.negative.at(a[1], I)


def masked_writes(a):
    a[a < 0] = 0
    a[a > 4] *= 3
    a[a > 1] = a[a > 1] + 0.5
    a[a[:, :, 0] > 0] -= a[0, 0]
    a[a == 0] += a.max()


def outputs(a):
    b = np.multiply(a, 2, out=a)
    np.negative(a[::-1], a, where=a > 0)
    a[0].sum(axis=0, out=a[1, 0])
    return b


def flat_writes(a):
    a.flat[::5] = 1, 2
    a.flat[-1] = 9
    b = np.zeros(24)
    c = b
    b.shape = a.shape
    return c + a


def complex_parts(a):
    z = a * (1 + 2j)
    z.real *= 2
    z.imag = a[0]
    z[0, 0, 0] = z[0, 0, 0] * 1j
    z[1] *= z[0]
    return z, z.imag[0], z.conj().T, z.reshape(-1)[3:], z[z.real > 0], abs(z[0, 1, 1])


def broadcast_is_read_only(a):
    np.broadcast_to(a, a.shape)[0] = 1


def output_cannot_grow(a):
    a[:1] += a


@pytest.mark.parametrize(
    "function",
    [
        basic_writes,
        fancy_writes,
        masked_writes,
        outputs,
        flat_writes,
        complex_parts,
        broadcast_is_read_only,
        output_cannot_grow,
    ],
)
def test_writing(same, function):
    frozen = CUBE.copy()
    frozen.flags.writeable = False
    same(function, *((a,) for a in [*LAYOUTS, frozen]))


def test_a_run_time_axis(same):
    def centred(a, axis):
        return a - a.sum(axis=axis, keepdims=True) / a.shape[axis], np.concatenate((a, a), axis)

    same(centred, *((CUBE, axis) for axis in (0, 2, -1, -3, 3, -4, 99)))


def test_every_slice(same):
    def cut(a, start, stop, step):
        return a[start:stop:step], a[start:stop], a[start::-1], a[:stop:2], list(range(5)[start:stop:step])

    bounds = (-(2**63), -6, -5, -1, 0, 2, 5, 2**63 - 1)
    same(cut, *((np.arange(5), i, j, k) for i in bounds for j in bounds for k in (-3, -1, 1, 2)))


def test_stores_convert_as_numpy_does(same):
    def store(a, value):
        a[0] = value

    numbers = [300, -1, 7, 2.9, -1.5, float("nan"), 1e30, True, np.int64(300), np.uint64(2**63), np.float32(7.5)]
    same(store, *((np.zeros(1, dtype), number) for dtype in ("i1", "u1", "i8", "u8", "f4", "?") for number in numbers))


def test_an_empty_axis_of_a_mask_fits_any_axis(same):
    def masked(a, mask):
        a[mask] = 7
        a[mask] += 1
        return a[mask]

    shapes = [(2, 0), (0, 3), (0, 0), (5, 0), (2, 3), (2, 2), (0,), (2,), (1,)]
    same(masked, *((np.zeros((2, 3)), np.ones(shape, bool)) for shape in shapes))


def set_where(a, mask):
    a[mask] = 9.0


def add_where(a, mask):
    a.reshape(a.shape)[mask] += 1.0


def copy_where(a, mask):
    np.copyto(a[::-1], 7.0, where=mask)


@pytest.mark.parametrize("function", [set_where, add_where, copy_where])
def test_a_write_through_a_mask_is_never_undone_under_another_index(same, function):
    mask, base = np.array([[True, False], [False, True]]), np.zeros((2, 2))
    same(function, (base, mask), (base.T, mask), (np.zeros((4, 6))[::2, ::-3], mask))
    same(function, (CUBE.swapaxes(0, 1), CUBE.swapaxes(0, 1) > 0))
    for strides in ((16, 0), (8, 8)):
        with pytest.raises(ValueError, match="elements overlap"):
            interpreted(function, "f64[:, :], bool[:, :]")(np.lib.stride_tricks.as_strided(base, strides=strides), mask)
    assert not base.any()
