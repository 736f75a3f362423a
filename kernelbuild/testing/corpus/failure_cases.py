"""Inputs for failures.py. In each list a call fails, and then the same function must work."""

import numpy as np

from kernelbuild.testing.corpus.trap_cases import BIG, A, ramp


def indices(*faults):
    index = np.arange(BIG) % 18 - 9
    for at, value in faults:
        index[at] = value
    return index


CASES = {
    "gather": lambda: [(ramp(9), indices(*faults)) for faults in ([(BIG - 1, 9)], [(5, -10)], [])],
    "scatter": lambda: [(ramp(9), indices((70, 2**40))), (ramp(9), indices())],
    "validate": lambda: [(A([1, -2.5, 3], np.float32), A([1, 200, 3], np.uint8)), (np.ones(3, "f4"), np.ones(3, "u1"))],
    "asserts": lambda: [(ramp(9, 40),), (ramp(5, 7),)],
    "reciprocals": lambda: [(np.arange(-40.0, 40),), (ramp(99),)],
    "factorials": lambda: [(A([3, -1]),), (A([0, 5, 20]),)],
    "scratch": lambda: [(ramp(3), A(sizes)) for sizes in ([3, -1, 2], [3, 2**62, 2], [3, 500, 0])],
    "recurse": lambda: [(A([3, -1]),), (A([0, 5, 20]),)],
    "collatz": lambda: [(np.arange(40),), (np.arange(1, 90),)],
}
