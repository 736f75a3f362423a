import numpy as np


def _laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


# pythran export advance(float64[:,:] order(C), float64[:,:] order(C),
#                       float, int)
def advance(before, now, courant, steps):
    """The surface some steps later."""
    before, now = before.copy(), now.copy()
    for _ in range(steps):
        before[1:-1, 1:-1] = 2 * now[1:-1, 1:-1] - before[1:-1, 1:-1] + courant * _laplacian(now)
        before, now = now, before
    return now


# pythran export interference(float64[], float64[][], float?)
def interference(x, sources, wavenumber=1.0):
    """The height along a line, from point sources."""
    height = np.zeros(len(x))
    for i in range(len(x)):
        for k in range(len(sources)):
            distance = np.sqrt((x[i] - sources[k, 0]) ** 2 + sources[k, 1] ** 2)
            height[i] += np.cos(wavenumber * distance) / (1 + distance)
    return height


# pythran export peaks(float32[] or float64[])
def peaks(height):
    """How many samples are above both their neighbours."""
    count = 0
    for i in range(1, len(height) - 1):
        if height[i - 1] < height[i] and height[i] > height[i + 1]:
            count += 1
    return count
