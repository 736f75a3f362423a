"""Small kernels for the tests of what a built module meets at run time."""

import numpy as np


def double(x):
    return x * 2


def halve(x):
    for i in range(len(x)):
        if x[i] < 0:
            raise ValueError(f"{x[i]} is negative")
        x[i] /= 2


def mark(x, at):
    x[at] = 7
    total = 0
    for i in range(len(x)):
        if x[i]:
            total = i
    return total


def spin(x):
    while x != 2.0:
        x = 3.9 * x * (1 - x)
    return x


def count(x, steps):
    for _ in range(steps):
        x = 3.9 * x * (1 - x)
    return x


def orbits(x, steps):
    out = np.empty(len(x))
    for i in range(len(x)):
        y, left = x[i], steps * (i == len(x) - 1)
        while left > 0:
            y, left = 3.9 * y * (1 - y), left - 1
        out[i] = y
    return out


def relax(x, steps):
    for _ in range(steps):
        x = x[::-1] * 0.5 + 1
    return x


def fibonacci(n):
    return 1.0 if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
