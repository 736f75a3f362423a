"""What the kernels of test_externs.py call."""

import ctypes
import ctypes.util

import numpy as np

_libm = ctypes.CDLL(ctypes.util.find_library("m"))
_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_LABEL = b"double (double, int exponent)"

cbrt, modf = _libm.cbrt, _libm.modf
__pyx_capi__ = {"ldexp": _capsule(ctypes.cast(_libm.ldexp, ctypes.c_void_p), _LABEL, None)}

SEEN = []


class Refusal(Exception):
    pass


def summary(x, scale, *, label, dtype):
    SEEN.append(x)
    if scale < 0:
        raise Refusal(label, scale)
    return np.asfortranarray(x * scale, dtype), (x.size, np.complex64(x.sum() * 1j)), bool(x.flags.writeable)


def chosen(x, kind):
    return [x.astype(np.float32), x[None].copy(), (x,), 1.0, x[::-1], x.copy()][kind]
