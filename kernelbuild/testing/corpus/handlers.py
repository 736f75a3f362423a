"""Functions that catch exceptions. What a handler sees of their arrays and variables must be as Python left it."""

import math

import numpy as np


def gather_until(a, index):
    out, done = np.zeros(len(index)), -1
    try:
        for i in range(len(index)):
            out[i] = 2 * a[index[i]]
            done = i
    except IndexError:
        out[0] = -1
    return out, done


def safe_logs(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        try:
            out[i] = math.log(x[i]) + 1 / float(x[i] - 2)
        except ValueError:
            out[i] = -1
        except ArithmeticError:
            out[i] = -2
    return out


def _spread(cells, at, steps):
    if cells[at] < 0:
        raise ValueError(f"cell {at} holds {cells[at]}")
    cells[at] += 1
    return np.zeros(1) if steps == 0 else np.append(_spread(cells, at + 1, steps - 1), at)


def spread_or_undo(cells, steps, log):
    try:
        path = _spread(cells, 0, steps)
    except IndexError:
        path = cells * 2
        cells -= 1
    finally:
        log[0] += 1
    return path


CASES = {
    "gather_until": lambda: [
        (np.arange(9.0), np.where(np.arange(200_003) == bad, 9, np.arange(200_003) % 18 - 9)) for bad in (0, 70_001, -1)
    ],
    "safe_logs": lambda: [(np.arange(-40.0, 41),), (np.arange(200_003.0) % 7 - 2,)],
    "spread_or_undo": lambda: [(np.array([1.0, 2, last]), n, np.zeros(1)) for last in (3, -3) for n in (1, 2, 5)],
}
