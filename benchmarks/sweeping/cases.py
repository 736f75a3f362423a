"""What the sweep times: expressions over the names in inputs.py, each with the kinds of dtype that it is tried in.

`dtype` is the one being tried. A case with no kinds has arguments of one dtype only.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sweeping.inputs import INPUTS


@dataclass(frozen=True)
class Case:
    text: str
    kinds: str
    defined: Callable | None = None
    """Takes a result and the arguments, and gives the part of the result that NumPy defines."""

    @property
    def parameters(self):
        names = (node.id for node in ast.walk(ast.parse(self.text)) if isinstance(node, ast.Name))
        return list(dict.fromkeys(name for name in names if name in INPUTS))


def each(kinds, *texts, defined=None):
    return [Case(text, kinds, defined) for text in texts]


def calls(kinds, names, *arguments):
    return [Case(f"np.{name}({given})", kinds) for name in names.split() for given in arguments]


def _outline(result, *arguments):
    return result.shape, result.dtype


def _in_order(result, a):
    return np.take_along_axis(a, result, -1)


def _parted(result, *arguments):
    return result[..., 5], np.sort(result[..., :5]), np.sort(result[..., 5:])


UFUNCS = [
    *calls("f", "arccos arcsin arcsinh arctan arctanh cbrt cos cosh deg2rad degrees exp exp2 expm1", "a"),
    *calls("f", "log log10 log1p log2 rad2deg radians reciprocal sin sinh spacing tan tanh frexp", "a"),
    *calls("f", "ceil fabs floor modf rint signbit trunc", "signed"),
    *calls("f", "isfinite isinf isnan", "gaps"),
    *calls("f", "arccosh", "above_one"),
    *calls("f", "arctan2 copysign float_power heaviside hypot logaddexp logaddexp2 nextafter", "a, b"),
    *calls("f", "ldexp", "a, digits"),
    *calls("fi", "absolute negative positive sign square conjugate", "signed"),
    *calls("fi", "sqrt", "a"),
    *calls("fi", "subtract divide divmod floor_divide fmod remainder fmax fmin", "a, b"),
    *calls("f", "power", "a, b"),
    *calls("i", "power left_shift right_shift", "a, digits"),
    *calls("i", "gcd lcm", "a, b"),
    *calls("i", "bitwise_count", "a"),
    *calls("ib", "bitwise_and bitwise_or bitwise_xor", "a, b"),
    *calls("ib", "invert", "a"),
    *calls("fib", "add multiply maximum minimum equal not_equal less less_equal greater greater_equal", "a, b"),
    *calls("fib", "logical_and logical_or logical_xor", "a, b"),
    *calls("fib", "logical_not", "a"),
    *each("fi", "np.add(a, b, out=out)", "np.add(a, row)", "np.add(a, b, out=out, where=mask)"),
    *each("fi", "np.add.accumulate(a)", "np.maximum.accumulate(x)", "np.add.reduce(a)", "np.add.outer(row, row)"),
    *each("fi", "np.add.at(line, picks, x)", "np.add.reduceat(x, starts)"),
]

ELEMENTWISE = [
    *calls("f", "angle fix sinc", "signed"),
    *calls("f", "isneginf isposinf nan_to_num", "gaps"),
    *calls("f", "iscomplex isreal imag", "a"),
    *calls("f", "isclose", "a, b"),
    *calls("f", "allclose", "a, twin"),
    *each("f", "np.round(a, 2)", "np.polyval(taps, a)", "np.unwrap(10 * a)", "a.conj()"),
    *each("f", "np.piecewise(a, [a < 0.3, a > 0.6], [0, lambda t: 2 * t, np.sqrt])"),
    *each("fi", "np.clip(a, b, 50)", "np.select([mask, a > b], [a, b])", "np.choose(digits, (a, b, signed))"),
    *each("fib", "np.where(mask, a, b)", "np.array_equal(a, twin)", "a.astype(np.float32)"),
]

REDUCTIONS = [
    *calls("fib", "sum max argmax count_nonzero", "a", "a, axis=0", "a, axis=1"),
    *calls("fib", "min argmin mean", "a"),
    *calls("fib", "any", "blank", "a", "blank, axis=0", "blank, axis=1"),
    *calls("fib", "all", "blank == 0", "a"),
    *calls("fi", "prod cumprod", "factors"),
    *calls("fi", "var cumsum", "a", "a, axis=0", "a, axis=1"),
    *calls("fi", "std ptp trace", "a"),
    *calls("f", "nansum nanmean nanmax nanmin nanargmax nanargmin nanvar nanstd nancumsum", "gaps"),
    *calls("f", "nanprod nancumprod", "factors"),
    *calls("f", "cov corrcoef", "p"),
    *calls("f", "linalg.norm", "a", "a, axis=1"),
    *calls("f", "trapezoid gradient", "a"),
    *each("fi", "np.average(a, weights=b)", "np.diff(a)", "np.apply_along_axis(np.sum, 1, a)"),
    *each("fi", "np.convolve(x, taps)", "np.correlate(x, taps)", "sliding_window_view(x, 9).sum(axis=1)"),
    *each("fi", "np.histogram(a, 64)", "np.histogram(a, edges)", "np.histogram_bin_edges(a)"),
    *each("f", "np.histogram2d(x, y, 32)", "np.bincount(labels, x)"),
    *each("", "np.bincount(labels)"),
]

CREATION = [
    *each("fib", "np.zeros((side, side), dtype)", "np.ones(n, dtype)", "np.full(n, 1, dtype)"),
    *calls("fib", "zeros_like ones_like copy array ascontiguousarray asfortranarray", "a"),
    *each("fi", "np.full_like(a, 3)", "np.arange(n, dtype=dtype)", "np.eye(side, dtype=dtype)", "out.fill(1)"),
    *each("fi", "np.identity(side, dtype)", "np.tri(side, dtype=dtype)", "np.meshgrid(row, row)"),
    *each("f", "np.empty(n, dtype)", "np.empty_like(a)", defined=_outline),
    *calls("", "blackman hamming hanning", "n"),
    *calls("", "linspace logspace", "0, 1, n"),
    *calls("", "tril_indices triu_indices", "side"),
    *each("", "np.indices((side, side))", "np.mgrid[:side, :side]", "np.ogrid[:n, :n]", "np.diag_indices(n)"),
    *each("", "np.fromfunction(lambda i, j: i + j, (side, side))"),
    *each("", "np.unravel_index(picks, (n, 7))", "np.ravel_multi_index((picks, labels), (n, 1000))"),
]

MOVEMENT = [
    *calls("fib", "concatenate hstack stack", "(a, b)"),
    *calls("fi", "vstack dstack", "(a, b)"),
    *calls("fib", "ravel", "a"),
    *calls("fi", "tril triu", "a"),
    *calls("fi", "diag diagflat", "row"),
    *each("fi", "np.column_stack((x, y))", "np.append(x, y)", "np.r_[x, y]", "np.c_[x, y]", "np.block([[a], [b]])"),
    *each("fi", "np.delete(x, 5)", "np.delete(a, 5, axis=1)", "np.insert(x, 5, 1)", "np.fill_diagonal(out, 1)"),
    *each("fi", "a.flatten()", "a.copy()", "np.reshape(a, -1)", "a.flat[::2]", "np.copyto(out, a)"),
    *each("fib", "np.roll(a, 3, axis=1)", "np.roll(x, 3)", "np.repeat(x, 2)", "np.tile(x, 2)", "np.pad(a, 2)"),
    *each("fi", "np.repeat(a, 2, axis=0)", "np.pad(a, 2, 'reflect')", "np.pad(a, 2, 'maximum')"),
    *each("fib", "np.take(x, picks)", "np.take(a, rows, axis=0)", "np.compress(flags, x)", "np.extract(mask, a)"),
    *each("fi", "np.take_along_axis(a, columns, 1)", "np.put_along_axis(out, columns, a, 1)", "a[mask]"),
    *each("fi", "np.put(line, picks, x)", "a[np.ix_(rows, rows)]", "x.compress(flags)", "row.tolist()"),
    *calls("fib", "nonzero flatnonzero", "a", "sparse"),
    *calls("ib", "argwhere", "a"),
]

ORDERING = [
    *each("fib", "np.sort(spread)", "np.sort(a)", "np.unique(spread)"),
    *each("fi", "np.sort(a, axis=0)", "np.unique(digits + a[:, :1], axis=0)", "np.lexsort((x, y))"),
    *each("f", "np.sort_complex(x + 1j * y)"),
    *each("fi", "(np.copyto(out, a), out.sort())", "np.argsort(spread, kind='stable')"),
    *each("fi", "np.argsort(spread)", "np.argsort(a)", defined=_in_order),
    *each("fi", "np.partition(spread, 5)", "np.partition(a, 5)", defined=_parted),
    *each("fi", "((own := spread.copy()).partition(5), own[5])"),
    *each("fi", "np.argpartition(spread, 5)", defined=lambda result, a: _parted(a[result])),
    *calls("fi", "median", "a", "a, axis=1"),
    *each("fi", "np.percentile(a, 30)", "np.quantile(a, 0.3, axis=0)"),
    *each("f", "np.nanmedian(gaps)", "np.nanpercentile(gaps, 30)", "np.nanquantile(gaps, 0.3)"),
    *each("fi", "np.searchsorted(edges, x)", "np.digitize(x, edges)", "np.isin(spread, row)"),
    *calls("fi", "intersect1d setdiff1d union1d", "spread, y"),
    *each("f", "np.interp(x, edges, edges)"),
]

ALGEBRA = [
    *calls("fi", "matmul dot inner", "p, q"),
    *calls("fi", "dot", "x, y", "a, row"),
    *calls("fi", "vdot vecdot", "a, b"),
    *each("fi", "np.outer(row, row)", "np.kron(tiny, tiny)", "np.cross(points, points[::-1])"),
    *each("fi", "np.tensordot(a, b)", "np.einsum('ij,ij->i', a, b)", "np.einsum('ij,jk->ik', p, q)"),
    *calls("f", "linalg.cholesky linalg.det linalg.slogdet linalg.inv linalg.eigvalsh", "definite"),
    *calls("f", "linalg.eigh linalg.qr linalg.svd", "definite"),
    *each("f", "np.linalg.solve(definite, p)", "np.linalg.matrix_power(definite, 3)"),
]

CASES = [*UFUNCS, *ELEMENTWISE, *REDUCTIONS, *CREATION, *MOVEMENT, *ORDERING, *ALGEBRA]

NO_ARRAY_WORK = """
    np.array_split np.asanyarray np.asarray np.atleast_1d np.atleast_2d np.atleast_3d np.broadcast_arrays
    np.broadcast_shapes np.broadcast_to np.diagonal np.errstate np.expand_dims np.flip np.fliplr np.flipud np.hsplit
    np.iscomplexobj np.isrealobj np.isscalar np.matrix_transpose np.moveaxis np.ndenumerate np.ndim np.ndindex
    np.real np.result_type np.rot90 np.s_ np.shape np.size np.split np.squeeze np.swapaxes np.transpose np.vsplit
    a.item a.reshape a.transpose a.view
"""
"""These make views, or tell of shapes and types."""
