"""Decompositions of matrices. LAPACK does these best, so each is a foreign call of NumPy's own function."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelbuild.core.library.arguments import inexact
from kernelbuild.core.library.intrinsics import foreign
from kernelbuild.core.library.registry import implements

EighResult: Any = type(np.linalg.eigh(np.empty((0, 0))))
SVDResult: Any = type(np.linalg.svd(np.empty((0, 0))))
QRResult: Any = type(np.linalg.qr(np.empty((0, 0))))


def _like(a: Any) -> Any:
    """Stand-ins for the results of a stack of matrices: such a stack, and one of real vectors."""
    rank, dtype = max(a.ndim, 2), inexact(a.dtype)
    return np.empty((0,) * rank, dtype), np.empty((0,) * (rank - 1), np.finfo(dtype).dtype)


@implements("numpy.linalg.eigh")
def eigh(a: Any, UPLO: Any = "L") -> Any:
    """Calls NumPy, on CPU targets."""
    matrices, vectors = _like(a := np.asarray(a))
    return foreign("numpy.linalg:eigh", EighResult(vectors, matrices), a, UPLO)


@implements("numpy.linalg.eigvalsh")
def eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    """Calls NumPy, on CPU targets."""
    _, vectors = _like(a := np.asarray(a))
    return foreign("numpy.linalg:eigvalsh", vectors, a, UPLO)


@implements("numpy.linalg.svd")
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    """Calls NumPy, on CPU targets."""
    matrices, vectors = _like(a := np.asarray(a))
    if compute_uv:
        return foreign("numpy.linalg:svd", SVDResult(matrices, vectors, matrices), a, full_matrices, True, hermitian)
    return foreign("numpy.linalg:svd", vectors, a, full_matrices, False, hermitian)


@implements("numpy.linalg.qr")
def qr(a: Any, mode: Any = "reduced") -> Any:
    """Calls NumPy, on CPU targets."""
    matrices, _ = _like(a := np.asarray(a))
    if mode == "r":
        return foreign("numpy.linalg:qr", matrices, a, mode)
    if mode == "raw":
        scales = np.empty((0,) * (matrices.ndim - 1), matrices.dtype)
        return foreign("numpy.linalg:qr", (matrices, scales), a, mode)
    return foreign("numpy.linalg:qr", QRResult(matrices, matrices), a, mode)
