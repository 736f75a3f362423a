"""A library function is plain Python. It is inlined, fused and vectorised like the kernel that calls it."""

from typing import Any

import numpy as np


def expit(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))
