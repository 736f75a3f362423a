"""Complex functions at zero, at infinity, at NaN, and where a step of the usual formula overflows."""

import cmath

import numpy as np
import pytest

import kernelbuild


def grid(dtype, few=False):
    info = np.finfo(dtype)
    steep = np.log(info.max)
    sizes = [0, 1, 2.5, info.max, np.inf]
    if not few:
        sizes += [info.smallest_subnormal, 1e-20, np.pi / 2, 30, steep + 0.2, steep + 1.2, 2 * steep, info.max**0.6]
    parts = np.array([*sizes, *np.negative(sizes), np.nan], info.dtype)
    z = np.empty((len(parts), len(parts)), dtype)
    z.real, z.imag = parts[:, None], parts
    return z.ravel()


def wrong(got, wanted, ulps):
    """Where they differ, but for rounding and for the sign of a part whose partner is NaN, which C leaves open."""
    info, found = np.finfo(wanted.dtype), False
    with np.errstate(all="ignore"):
        size = np.maximum(*(np.abs(np.nan_to_num(part, posinf=0, neginf=0)) for part in (wanted.real, wanted.imag)))
        for a, b in ((got.real, wanted.real), (got.imag, wanted.imag)):
            a, b = np.where(np.isnan(wanted), np.abs([a, b]), [a, b])
            close = np.abs(a - b) <= ulps * (info.eps * size + info.smallest_subnormal)
            found |= ~(close | (a == b) | (np.isnan(a) & np.isnan(b)))
    return found


def functions(z):
    growing = np.exp(z), np.sinh(z), np.cosh(z), np.tanh(z), np.sin(z), np.cos(z), np.tan(z)
    inverse = np.log(z), np.arcsin(z), np.arccos(z), np.arctan(z), np.arcsinh(z), np.arccosh(z), np.arctanh(z)
    return (*growing, *inverse, np.sign(z), z**0.5, z**-1, z**-2, z**4)


def pairs(a, b):
    # The angle of a huge power hangs on the last bit of a logarithm.
    huge = np.finfo(b.dtype).max
    return a / b, a ** np.where((np.abs(b.real) == huge) | (np.abs(b.imag) == huge), 2, b)


@pytest.mark.parametrize("dtype", [np.complex128, pytest.param(np.complex64, marks=pytest.mark.slow)])
def test_numpys_functions(dtype):
    z, few = grid(dtype), grid(dtype, few=True)
    for function, args, ulps in (
        (functions, [z], 16),
        (pairs, [np.repeat(few, len(few)), np.tile(few, len(few))], 2000),
    ):
        with np.errstate(all="ignore"):
            wanted = function(*args)
        for k, got in enumerate(kernelbuild.jit(function)(*args)):
            assert not (bad := wrong(got, wanted[k], ulps)).any(), (k, [x[bad] for x in args], got[bad])


def of_python(which, z, w):
    if which < 7:
        return (cmath.exp, cmath.sinh, cmath.cosh, cmath.sin, cmath.cos, cmath.log, cmath.log10)[which](z)
    if which < 12:
        return (cmath.asin, cmath.acos, cmath.atan, cmath.asinh, cmath.atanh)[which - 7](z)
    if which < 15:
        # Versions of Python disagree where these are given 0 and NaN.
        return 0j if cmath.isnan(z) else (cmath.tan, cmath.tanh, cmath.acosh)[which - 12](z)
    return complex(abs(z)) if which == 15 else cmath.rect(z.real, z.imag) if which == 16 else z**w


def outcomes(function, calls):
    values, errors = np.zeros(len(calls), complex), {}
    for k, args in enumerate(calls):
        try:
            values[k] = function(*args)
        except (ValueError, ArithmeticError) as error:
            errors[repr(args)] = type(error)
    return values, errors


def test_pythons_functions():
    compiled, points = kernelbuild.compile(of_python, "int, complex, complex"), grid(complex).tolist()
    calls = [(which, z, 0j) for which in range(17) for z in points]
    calls += [(17, z, complex(w)) for z in points for w in (0, 2, -3, 0.5, -1.5, 2 + 1j) if cmath.isfinite(z)]
    (got, raised), (wanted, due) = outcomes(compiled, calls), outcomes(of_python, calls)
    assert raised == due
    assert [calls[k] for k in np.flatnonzero(wrong(got, wanted, 2000))] == []
