"""Small kernels whose time is all in one inner loop. `SIGNATURES` lists those to judge."""

import numpy as np


def product(a, b):
    return a @ b


def matrix_vector(a, x):
    return a @ x


def stencil(u, v):
    v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def total(x):
    return x.sum()


def dot(x, y):
    return (x * y).sum()


def greatest(x):
    return x.max()


def count(x):
    return np.count_nonzero(x > 0)


def exp(x):
    return np.exp(x)


def log(x):
    return np.log(x)


def sin(x):
    return np.sin(x)


def tanh(x):
    return np.tanh(x)


def length(x, y):
    return np.sqrt(x * x + y * y)


def quantise(x):
    return np.clip(np.rint(x * 255), 0, 255).astype(np.uint8)


def brighten(image, gain):
    return image.astype(np.float32) * gain


SIGNATURES = [
    (product, "f32[:, :], f32[:, :]"),
    (product, "f64[:, :], f64[:, :]"),
    (matrix_vector, "f32[:, :], f32[:]"),
    (stencil, "f64[:, :], f64[:, :]"),
    (total, "f32[:]"),
    (dot, "f64[:], f64[:]"),
    (greatest, "f32[:]"),
    (count, "f32[:]"),
    (exp, "f32[:]"),
    (exp, "f64[:]"),
    (log, "f64[:]"),
    (sin, "f32[:]"),
    (tanh, "f32[:]"),
    (length, "f32[:], f32[:]"),
    (quantise, "f32[:]"),
    (brighten, "uint8[:], f32"),
]
