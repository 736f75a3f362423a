"""Signal and image processing."""

import cmath
import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SOBEL = np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]], dtype=np.float32)
DIFFUSION = ((0, 1, 7 / 16), (1, -1, 3 / 16), (1, 0, 5 / 16), (1, 1, 1 / 16))


def fft_radix2(x):
    n = len(x)
    if n & (n - 1):
        raise ValueError("length must be a power of two, not %d" % n)  # noqa: UP031
    bits = n.bit_length() - 1
    a = np.empty(n, dtype=complex)
    for i in range(n):
        j = 0
        for b in range(bits):
            j |= ((i >> b) & 1) << (bits - 1 - b)
        a[j] = x[i]
    size = 2
    while size <= n:
        step = cmath.exp(-2j * cmath.pi / size)
        for start in range(0, n, size):
            w = 1
            for k in range(start, start + size // 2):
                t = w * a[k + size // 2]
                a[k], a[k + size // 2] = a[k] + t, a[k] - t
                w *= step
        size <<= 1
    return a


def sos_filter(sos, x, zi=None):
    x = np.asarray(x, dtype=np.result_type(sos, x))
    if zi is None:
        zi = np.zeros((sos.shape[0], 2))
    y = x.copy()
    for s, (b0, b1, b2, _, a1, a2) in enumerate(sos):
        z1, z2 = zi[s]
        for n, xn in enumerate(y):
            yn = b0 * xn + z1
            z1 = b1 * xn - a1 * yn + z2
            z2 = b2 * xn - a2 * yn
            y[n] = yn
        zi[s] = z1, z2
    return y, zi


def find_peaks(x, height=None, distance=1):
    dx = np.diff(x)
    peaks = np.where((np.hstack([dx, 0]) < 0) & (np.hstack([0, dx]) > 0))[0]
    if height is not None:
        peaks = peaks[x[peaks] >= height]
    if peaks.size and distance > 1:
        peaks = peaks[np.argsort(x[peaks])][::-1]
        drop = np.zeros(peaks.size, dtype=bool)
        for i in range(peaks.size):
            if not drop[i]:
                drop = drop | (peaks >= peaks[i] - distance) & (peaks <= peaks[i] + distance)
                drop[i] = 0
        peaks = np.sort(peaks[~drop])
    return peaks


def dynamic_time_warping(s, t, window):
    n, m = len(s), len(t)
    w = max(window, abs(n - m))
    D = np.full((n + 1, m + 1), np.inf)
    D[0, 0] = 0
    for i in range(1, n + 1):
        for j in range(max(1, i - w), min(m, i + w) + 1):
            D[i, j] = abs(s[i - 1] - t[j - 1]) + min([D[i - 1, j], D[i, j - 1], D[i - 1, j - 1]])
    i, j = n, m
    path = []
    while (i, j) != (0, 0):
        path.append((i - 1, j - 1))
        i, j = min((i - 1, j - 1), (i - 1, j), (i, j - 1), key=lambda ij: D[ij])
    return D[n, m], path[::-1]


def spectrogram(x, size, hop):
    window = np.hanning(size)
    frames = sliding_window_view(x, size)[::hop]
    frames = (frames - frames.mean(axis=-1, keepdims=True)) * window
    k = np.arange(size // 2 + 1)
    basis = np.exp(-2j * np.pi * np.outer(np.arange(size), k) / size)
    power = np.abs(frames @ basis) ** 2
    power[:, 1:-1] *= 2
    decibels = 10 * np.log10(np.maximum(power, 1e-10))
    return decibels.T


def levinson_durbin(x, order):
    r = np.correlate(x, x, mode="full")[len(x) - 1 :]
    a = np.array([1.0])
    error = r[0]
    for k in range(1, order + 1):
        reflection = -np.dot(a, r[k:0:-1]) / error
        a = np.append(a, 0)
        a = a + reflection * a[::-1]
        error *= 1 - reflection**2
    residual = np.convolve(x, a)[: len(x)]
    return a, error, residual


def sobel_edges(image, threshold=0.3):
    if image.ndim == 3:
        image = image[..., :3] @ [0.299, 0.587, 0.114]
    padded = np.pad(image / 255, 1, mode="reflect")
    h, w = image.shape
    gx, gy = np.zeros((2, h, w))
    for dy, dx in itertools.product(range(3), repeat=2):
        patch = padded[dy : dy + h, dx : dx + w]
        gx += SOBEL[dy, dx] * patch
        gy += SOBEL.T[dy, dx] * patch
    magnitude = np.hypot(gx, gy)
    magnitude *= 1 / magnitude.max()
    return (magnitude > threshold).astype(np.uint8) * 255, np.rad2deg(np.arctan2(gy, gx)) % 180


def otsu_equalise(image):
    hist, _ = np.histogram(image.flatten(), 256, [0, 256])
    cdf = hist.cumsum()
    lut = np.round((cdf - cdf.min()) * 255 / (cdf[-1] - cdf.min())).astype("uint8")
    levels = np.arange(256)
    best, threshold = -1, 0
    for t in range(1, 256):
        w0, w1 = cdf[t - 1], image.size - cdf[t - 1]
        if not (w0 and w1):
            continue
        between = w0 * w1 * (levels[:t] @ hist[:t] / w0 - levels[t:] @ hist[t:] / w1) ** 2
        if between > best:
            best, threshold = between, t
    return lut[image], threshold


def floyd_steinberg(image, levels=2):
    out = image.astype(float) / 255
    height, width = out.shape[:2]
    for y in range(height):
        for x in range(width):
            old = out[y, x]
            new = round(old * (levels - 1)) / (levels - 1)
            out[y, x] = new
            for dy, dx, weight in DIFFUSION:
                if 0 <= y + dy < height and 0 <= x + dx < width:
                    out[y + dy, x + dx] += (old - new) * weight
    return np.uint8(np.clip(out, 0, 1) * 255)


def rotate_bilinear(image, degrees, fill=0.0):
    h, w, _ = image.shape
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    yy, xx = np.mgrid[:h, :w]
    cy, cx = (np.array(image.shape[:2]) - 1) / 2
    xs = c * (xx - cx) + s * (yy - cy) + cx
    ys = -s * (xx - cx) + c * (yy - cy) + cy
    x0 = np.clip(np.floor(xs).astype(int), 0, w - 2)
    y0 = np.clip(np.floor(ys).astype(int), 0, h - 2)
    fx, fy = np.expand_dims(xs - x0, -1), np.expand_dims(ys - y0, -1)
    top = image[y0, x0] * (1 - fx) + image[y0, x0 + 1] * fx
    bottom = image[y0 + 1, x0] * (1 - fx) + image[y0 + 1, x0 + 1] * fx
    out = top * (1 - fy) + bottom * fy
    out[np.logical_or.reduce([xs < 0, xs > w - 1, ys < 0, ys > h - 1])] = fill
    return out


def _pure_colours(rng):
    """One channel a pixel. Else the order of a sum picks between 0 and 180 degrees where the gradient cancels."""
    return rng.integers(0, 256, (5, 6, 4), np.uint8) * (rng.integers(0, 3, (5, 6, 1)) == np.arange(4))


PROGRAMS = [
    (fft_radix2, "f64[:]", lambda r: (r.random(16),)),
    (sos_filter, "f64[:, :], f32[:]", lambda r: (0.5 * r.random((2, 6)), r.random(12, np.float32))),
    (find_peaks, "f64[:], float, int", lambda r: (r.random(30), 0.3, 3)),
    (dynamic_time_warping, "f64[:], f64[:], int", lambda r: (r.random(7), r.random(9), 3)),
    (spectrogram, "f64[:], int, int", lambda r: (r.random(24), 8, 4)),
    (levinson_durbin, "f64[:], int", lambda r: (r.normal(size=14), 3)),
    (sobel_edges, "uint8[:, :, :]", lambda r: (_pure_colours(r),)),
    (otsu_equalise, "uint8[:, :]", lambda r: (r.integers(0, 256, (5, 6), np.uint8),)),
    (floyd_steinberg, "uint8[:, :]", lambda r: (r.integers(0, 256, (5, 6), np.uint8),)),
    (rotate_bilinear, "f64[:, :, :], float", lambda r: (r.random((5, 6, 3)), 25.0)),
]
