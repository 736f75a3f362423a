"""Statistics, sorting and searching. A parameter's name picks its samples: see conftest.py."""

import numpy as np
import pytest

from kernelbuild.core.library.quicksort import _heap_sort
from kernelbuild.testing import interpreted

CASES = [
    lambda odd, x: (np.unwrap(odd * 2), np.unwrap(odd, x, period=2.0)),
    lambda m: (np.unwrap(m * 3, axis=0), np.unwrap(m, period=4), np.unwrap(m, period=7)),
    lambda ints: (np.unwrap(ints, period=4), np.unwrap(ints, period=5), np.unwrap(ints)),
    lambda m: (np.ptp(m), np.ptp(m, -1, keepdims=True)),
    lambda m: (np.count_nonzero(m > 0), np.count_nonzero(m, 0), np.cumsum(m), m.cumsum(0), m.cumprod(-1, float)),
    lambda typed: (typed.cumsum(), np.cumprod(typed), np.median(typed), np.average(typed), np.nanmean(typed)),
    lambda m: (np.average(m, 1, m[0] + 9), np.average(m, None, m * m + 1.0, True), np.average(m, 0, returned=True)),
    lambda v, w: np.average(v, weights=w),
    lambda c: np.average(c, (2, 0), c[:, 0].T ** 2, keepdims=True),
    lambda m: (np.cov(m.T), np.cov(m, rowvar=False, bias=True)) if len(m) > 1 else None,
    lambda v: (np.cov(v), np.cov(v, v * v, ddof=0), np.corrcoef(v, v * v), np.corrcoef(v)),
    lambda z: (np.cov(z, z * z), np.corrcoef(z, z * z), np.nanvar(z), np.nansum(z)),
    lambda m: (np.apply_along_axis(np.cumsum, 0, m), np.apply_along_axis(lambda row, k: row[k], 1, m, 1)),
    lambda holes: (np.nansum(holes), np.nanprod(holes, 0), np.nancumsum(holes, 1), np.nancumprod(holes)),
    lambda holes: (
        np.nanmean(holes, -1),
        np.nanvar(holes, 0, ddof=1),
        np.nanstd(holes),
        np.nanmean(holes, keepdims=True),
    ),
    lambda holes: (np.nanmax(holes), np.nanmin(holes, 1), np.nanargmax(holes)),
    lambda holes: np.nanargmin(holes, 1),
    lambda odd: (np.nanmax(odd), np.nanmin(odd), np.nanvar(odd)),
    lambda odd: (np.median(odd), np.nanmedian(odd)),
    lambda holes: (np.median(holes, 0), np.nanmedian(holes, -1, keepdims=True)),
    lambda c: np.median(c, (0, 1), keepdims=True),
    lambda v, x: np.quantile(v, x),
    lambda m: (np.percentile(m, 30), np.percentile(m, [0, 45.5, 100], 1, keepdims=True)),
    lambda typed: (np.quantile(typed, np.linspace(0, 1, 11)), np.quantile(typed, 1)),
    lambda ints: (np.quantile(ints, 0.4, method="lower"), np.percentile(ints, [25, 75], method="nearest")),
    lambda v: (np.quantile(v, 0.4, method="higher"), np.quantile(v, [0.4, 0.5], method="midpoint")),
    lambda holes: (np.quantile(holes, 0.5, 1), np.nanpercentile(holes, 40, 1)),
    lambda holes: np.nanquantile(holes, [0.3, 0.5], 1) if len(holes) else None,
    lambda odd: np.nanquantile(odd, 0.3),
    lambda odd: odd.sort(),
    lambda m: (m[:, :2].sort(0), m[:, 2:].sort(kind="stable")),
    lambda odd, n: (np.partition(odd, n)[n], odd[np.argpartition(odd, n)[n]]),
    lambda m: np.partition(m, (0, 2), 0)[0:3:2],
    lambda ints: np.lexsort((-ints, ints % 2)),
    lambda odd: (np.searchsorted(np.sort(odd), odd), np.sort(odd).searchsorted(odd[None], "right")),
    lambda v, x: (np.searchsorted(v, x, sorter=np.argsort(v)), np.digitize(x, np.sort(v))),
    lambda v, w: (np.digitize(v, w[:2]), np.digitize(v, -w[:2], True)),
    lambda odd: (np.digitize(odd, [0, 1]), np.digitize(odd, [2, 0])),
    lambda odd: (np.unique(odd), np.unique(odd, True, True, True), np.unique(odd, equal_nan=False)),
    lambda typed: np.unique(typed, return_counts=True),
    lambda m: np.unique(m // 2, return_inverse=True),
    lambda m: np.unique(m > 0, True, True, True, axis=1),
    lambda holes: np.unique(holes // 4, return_counts=True, axis=0),
    lambda c: np.unique(c // 9, axis=-1),
    lambda ints: (np.unique(ints, True, True, True), np.isin(ints, np.arange(-3, 40, 2))),
    lambda z, odd: (np.sort(z), np.argsort(z.round(-1), stable=True), np.unique(z.round(-1)), np.sort_complex(odd)),
    lambda odd, ints: (np.isin(odd, ints), np.isin(ints, odd, invert=True), np.isin(2, ints)),
    lambda v, w: (np.union1d(v, w), np.intersect1d(v, w), np.setdiff1d(v, w)),
    lambda ints, n: np.bincount(ints, minlength=n),
    lambda ints: np.bincount(ints, ints * 0.5, 3),
    lambda odd, n: np.histogram(odd, n),
    lambda odd, x: np.histogram(odd, 5, (x, 1), True),
    lambda ints: (np.histogram(ints), np.histogram(ints, 3, (0, 6), weights=ints), np.histogram_bin_edges(ints, 2)),
    lambda odd, w: np.histogram(odd, w),
    lambda v, n: np.histogram2d(v, v * v, n),
    lambda odd: np.histogram2d(odd, odd[::-1], (3, [0, 1, 2]), ((-1, 2), None), True, np.ones(len(odd))),
    lambda m: np.histogram(m, [-1, 0, 0, 0.5, 40], density=True, weights=m * 0.5),
    lambda odd, w: np.interp(odd, np.sort(w), w),
    lambda x, odd: np.interp(x, np.arange(len(odd)) - 0.25, odd, -1, right=7.5),
]

ERRORS = [
    lambda v: np.average(v, weights=v * 0),
    lambda m: np.average(m, 0, m[0]),
    lambda c: np.cov(c),
    lambda m: np.cumsum(m, 2),
    lambda m: np.median(m, 2),
    lambda v: np.percentile(v, 101),
    lambda v: np.partition(v, 1.0),
    lambda v: np.broadcast_to(v, v.shape).sort(),
    lambda v: np.searchsorted(v, 1, "middle"),
    lambda v: np.digitize(v, v),
    lambda v: np.bincount(v),
    lambda ints: np.bincount(ints, ints[1:]),
    lambda v: np.interp(1, v, v[1:]),
    lambda v: np.histogram2d(v, v[1:]),
    lambda m: np.unique(m, axis=2),
]

REFUSALS = [
    (lambda z: np.median(z), "complex"),
    (lambda z: np.searchsorted(z, 1), "complex"),
    (lambda v: np.quantile(v, 0.5, method="hazen"), "methods"),
    (lambda v: np.histogram(v, "auto"), "count of bins"),
    (lambda m: np.cov(m, aweights=m[0]), "aweights"),
]

RAMP = np.arange(90)
LONG = [np.random.default_rng(1).permutation(90), RAMP, RAMP[::-1], RAMP % 3, RAMP * 0, np.minimum(RAMP, 90 - RAMP)]


def test_long_lines_are_sorted_and_selected_from(agrees):
    agrees(lambda a: (np.median(a), np.percentile(a, [10, 80]), a.sort()), [(line,) for line in LONG])


def test_short_lines_are_sorted_side_by_side(agrees):
    rows = np.random.default_rng(1).choice([np.nan, *range(20)], (11, 11))
    agrees(lambda a: (np.sort(a), np.median(a, 0), np.nanquantile(a, 0.3, 1), a.sort(0)), [(rows,), (rows[:, :3],)])


def test_complex_numbers_with_nans_are_sorted(agrees):
    parts = np.array([np.nan, 1, -2, np.nan, 1])
    pairs = np.stack(np.meshgrid(parts, parts), -1).view(complex).ravel()
    agrees(lambda a: (np.argsort(a, stable=True), np.sort(a).real, np.sort(a).imag), [(pairs,)])


def test_a_partition_keeps_every_element_on_its_side():
    partition = interpreted(lambda a, k: np.partition(a, k), "i64[:], int")
    for line in LONG:
        result, ordered = partition(line, 31), np.sort(line)
        assert [*sorted(result[:31]), result[31], *sorted(result[32:])] == list(ordered)


def test_the_sort_of_last_resort():
    heap_sort = interpreted(lambda a: _heap_sort(a, 3, 40), "f64[:]")
    for original in LONG:
        heap_sort(line := original.astype(float))
        assert list(line) == [*original[:3], *sorted(original[3:40]), *original[40:]]


def test_points_on_the_edges_of_bins_fall_as_in_numpy(agrees):
    agrees(lambda a: np.histogram(a, 30), [(np.linspace(0.1, 0.7, 31),), (np.arange(31, dtype="f4") / 10,)], rtol=0)


def test_a_matrix_of_one_variable_is_not_given_the_wrong_rank():
    with pytest.raises(ValueError, match="1-d array"):
        interpreted(lambda m: np.cov(m), "f64[:, :]")(np.ones((1, 4)))


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_numpy(agrees, case):
    agrees(case)


@pytest.mark.parametrize("case", ERRORS)
def test_raises_as_numpy_does(fails_alike, case):
    fails_alike(case)


@pytest.mark.parametrize(("case", "words"), REFUSALS)
def test_refuses_what_it_cannot_do(refused, case, words):
    refused(case, words)
