import numpy as np

COUNT = 256
RAMP = np.linspace(0, 1, COUNT)


class BadCurve(ValueError):
    pass


def rounded(curve):
    return np.rint(curve * (COUNT - 1)).astype(np.uint8)
