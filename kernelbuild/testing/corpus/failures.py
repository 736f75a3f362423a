"""Functions that raise from inside their loops, with the exception and the very message that Python gives.

PYTEST_DONT_REWRITE, or pytest would add to the message of an `assert`.
"""

import math

import numpy as np


class Rejected(Exception):
    pass


def gather(a, index):
    out = np.empty(len(index))
    for i in range(len(index)):
        out[i] = a[index[i]]
    return out


def scatter(a, index):
    for i in range(len(index)):
        a[index[i]] = 1.0


def validate(a, counts):
    for i in range(len(a)):
        if a[i] < 0:
            raise Rejected(f'"{a[i]}" at {i} \\ é, {counts[i]} times: {counts[i] > 2}')
        a[i] += 1


def asserts(m):
    total = 0.0
    for i in range(m.shape[0]):
        for j in range(m.shape[1]):
            assert m[i, j] < 50, "too large"
            total += m[i, j]
    return total


def reciprocals(a):
    for i in range(len(a)):
        a[i] = 1.0 / float(a[i])


def factorials(a):
    for i in range(len(a)):
        a[i] = math.factorial(int(a[i]))


def scratch(a, sizes):
    for i in range(len(a)):
        row = np.ones(sizes[i])
        for j in range(1, len(row)):
            row[j] += row[j // 2]
        a[i] = row.sum()


def depth(n):
    return 0 if n == 0 else 1 + depth(n - 1)


def recurse(a):
    for i in range(len(a)):
        a[i] = depth(int(a[i]))


def collatz(a):
    for i in range(len(a)):
        n, steps = a[i], 0
        while n != 1:
            if steps > 200:
                raise RuntimeError("no end in sight")
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        a[i] = steps
