import numpy as np

from . import levels

Image = np.ndarray[tuple[int, int], np.dtype[np.uint8]]


def gamma(image: Image, power: float = 2.2) -> Image:
    """The image with each level raised to a power."""
    if power <= 0:
        raise levels.BadCurve(f"the power is {power}")
    return levels.rounded(levels.RAMP**power)[image]


def equalise(image):
    """The image with its levels spread evenly."""
    below = np.cumsum(np.bincount(image.ravel(), minlength=levels.COUNT))
    return levels.rounded(below / image.size)[image]
