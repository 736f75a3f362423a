"""Time code that threads cannot share beside Numba's plain `@njit` of the same source.

The kernels are in the style of published libraries: recurrences, searches and small data structures, then long time
loops over tiny arrays, then scatters into targets of several sizes. Give names, or the starts of names, to time some.
"""

import copy
import statistics
import sys
import time

import numpy as np

ROUNDS = 7
CASES = {}
random = np.random.default_rng(0)


def case(arguments, suffix=""):
    def register(function):
        CASES[function.__name__ + suffix] = function, arguments
        return function

    return register


def noise(*shape):
    return random.standard_normal(shape)


def integers(end, *shape, dtype=np.int64):
    return random.integers(0, end, shape).astype(dtype)


def graph(nodes, degree):
    starts = np.concatenate([[0], np.cumsum(integers(2 * degree, nodes))])
    return starts.astype(np.int32), integers(nodes, starts[-1], dtype=np.int32)


def lower_triangle(n):
    starts, columns = graph(n, 5)
    rows = np.repeat(np.arange(n), np.diff(starts))
    return starts, np.maximum(rows - 1 - columns % 300, 0).astype(np.int32), noise(len(columns)) / 20, noise(n)


def stochastic(*shape):
    weights = random.random(shape)
    return weights / weights.sum(axis=-1, keepdims=True)


@case(lambda: (np.array([7, 5, 9, 4, 6, 8, 3, 5]), 500_000))
def odometer(radices, count):
    digits = np.zeros(len(radices), np.int64)
    checksum = 0
    for _ in range(count):
        k = len(radices) - 1
        while k >= 0:
            digits[k] += 1
            if digits[k] < radices[k]:
                break
            digits[k] = 0
            k -= 1
        checksum += digits[-1] + digits[-2]
    return checksum


@case(lambda: (integers(10_000, 700), integers(10_000, 700), 10_000))
def long_product(a, b, base):
    out = np.zeros(len(a) + len(b), np.int64)
    for i in range(len(a)):
        carry = 0
        for j in range(len(b)):
            total = out[i + j] + a[i] * b[j] + carry
            out[i + j] = total % base
            carry = total // base
        out[i + len(b)] = carry
    return out


@case(lambda: (np.array([3, 5, 11]), np.ones(17, np.int8), 300_000))
def shift_register(taps, state, length):
    bits = state.shape[0]
    out = np.empty(length, np.int8)
    at = 0
    for i in range(length):
        feedback = state[at]
        out[i] = feedback
        for k in range(len(taps)):
            feedback ^= state[(taps[k] + at) % bits]
        state[at] = feedback
        at = (at + 1) % bits
    return out


@case(lambda: (noise(500_000), 37, 0.6))
def comb_filter(x, delay, gain):
    ring = np.zeros(delay)
    out = np.empty_like(x)
    for i in range(len(x)):
        out[i] = x[i] + gain * ring[i % delay]
        ring[i % delay] = out[i]
    return out


@case(lambda: (np.sort(noise(5000)), noise(50_000)))
def bisect(edges, x):
    out = np.empty(len(x), np.int64)
    for i in range(len(x)):
        low, high = 0, len(edges)
        while low < high:
            middle = (low + high) // 2
            if edges[middle] < x[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low
    return out


@case(lambda: (noise(100_000),))
def longest_increasing(x):
    tails = np.empty(len(x))
    length = 0
    for value in x:
        low, high = 0, length
        while low < high:
            middle = (low + high) >> 1
            if tails[middle] < value:
                low = middle + 1
            else:
                high = middle
        tails[low] = value
        length = max(length, low + 1)
    return length


@case(lambda: (noise(400_000),))
def running_variance(x):
    count, mean, squares = 0, 0.0, 0.0
    for value in x:
        if not np.isnan(value):
            count += 1
            delta = value - mean
            mean += delta / count
            squares += delta * (value - mean)
    return squares / (count - 1)


@case(lambda: (noise(300_000), 50))
def rolling_variance(x, window):
    out = np.empty(len(x))
    count, mean, squares = 0, 0.0, 0.0
    for i in range(len(x)):
        new = x[i]
        if new == new:
            count += 1
            delta = new - mean
            mean += delta / count
            squares += delta * (new - mean)
        if i >= window:
            old = x[i - window]
            if old == old:
                count -= 1
                delta = old - mean
                mean -= delta / count
                squares -= delta * (old - mean)
        out[i] = squares / (count - 1) if count > 1 else np.nan
    return out


@case(lambda: (noise(300_000), 50))
def rolling_maximum(x, window):
    out, queue = np.empty(len(x)), np.empty(window + 1, np.int64)
    head = tail = 0
    for i in range(len(x)):
        while head != tail and x[queue[(tail - 1) % (window + 1)]] <= x[i]:
            tail = (tail - 1) % (window + 1)
        queue[tail] = i
        tail = (tail + 1) % (window + 1)
        if queue[head] <= i - window:
            head = (head + 1) % (window + 1)
        out[i] = x[queue[head]]
    return out


@case(lambda: (noise(400_000), 0.1, 5))
def weighted_mean(x, alpha, least):
    out = np.empty(len(x))
    mean, weight, seen = x[0], 1.0, 0
    for i in range(len(x)):
        is_observed = x[i] == x[i]
        seen += is_observed
        if mean == mean:
            weight *= 1 - alpha
            if is_observed:
                if mean != x[i]:
                    mean = (weight * mean + x[i]) / (weight + 1)
                weight += 1
        elif is_observed:
            mean = x[i]
        out[i] = mean if seen >= least else np.nan
    return out


@case(lambda: (np.array([0.1, 0.2, 0.3, 0.1]), np.array([1, -0.5, 0.2, -0.1]), noise(300_000)))
def linear_filter(b, a, x):
    order = len(b) - 1
    z, y = np.zeros(order), np.empty_like(x)
    for n in range(len(x)):
        y[n] = z[0] + b[0] * x[n]
        for k in range(order - 1):
            z[k] = z[k + 1] + b[k + 1] * x[n] - a[k + 1] * y[n]
        z[order - 1] = b[order] * x[n] - a[order] * y[n]
    return y


@case(lambda: (np.array([0.1, 0.05, 0.03, 0.8]), noise(300_000), 2, 1))
def garch(parameters, residuals, p, q):
    variance = np.empty(len(residuals))
    for t in range(len(residuals)):
        at = 0
        variance[t] = parameters[at]
        at += 1
        for j in range(p):
            if t - 1 - j < 0:
                variance[t] += parameters[at]
            else:
                variance[t] += parameters[at] * residuals[t - 1 - j] ** 2
            at += 1
        for j in range(q):
            if t - 1 - j < 0:
                variance[t] += parameters[at]
            else:
                variance[t] += parameters[at] * variance[t - 1 - j]
            at += 1
    return variance


@case(lambda: (50_000, integers(50_000, 100_000, 2)))
def union_find(n, edges):
    parent, size = np.arange(n), np.ones(n, np.int64)
    for e in range(len(edges)):
        a, b = edges[e, 0], edges[e, 1]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        if a != b:
            if size[a] < size[b]:
                a, b = b, a
            parent[b] = a
            size[a] += size[b]
    return parent


@case(lambda: (noise(30_000),))
def heap_sort(x):
    heap, out = np.empty(len(x)), np.empty(len(x))
    for n in range(len(x)):
        i = n
        while i > 0 and heap[(i - 1) // 2] > x[n]:
            heap[i] = heap[(i - 1) // 2]
            i = (i - 1) // 2
        heap[i] = x[n]
    for n in range(len(x) - 1, -1, -1):
        out[n], last, i = heap[0], heap[n], 0
        while 2 * i + 1 < n:
            child = 2 * i + 1
            if child + 1 < n and heap[child + 1] < heap[child]:
                child += 1
            if heap[child] >= last:
                break
            heap[i] = heap[child]
            i = child
        heap[i] = last
    return out


@case(lambda: (*graph(50_000, 6), 1))
def breadth_first(starts, neighbours, source):
    distance, queue = np.full(len(starts) - 1, -1, np.int32), np.empty(len(starts), np.int32)
    distance[source], queue[0] = 0, source
    head, tail = 0, 1
    while head < tail:
        node = queue[head]
        head += 1
        for e in range(starts[node], starts[node + 1]):
            other = neighbours[e]
            if distance[other] < 0:
                distance[other] = distance[node] + 1
                queue[tail] = other
                tail += 1
    return distance


@case(lambda: (integers(2, 400_000, dtype=np.uint8),))
def run_lengths(x):
    values, lengths = np.empty(len(x), x.dtype), np.empty(len(x), np.int64)
    runs, length = 0, 1
    for i in range(1, len(x)):
        if x[i] == x[i - 1]:
            length += 1
        else:
            values[runs], lengths[runs] = x[i - 1], length
            runs += 1
            length = 1
    return values[:runs], lengths[:runs]


@case(lambda: (np.sort(noise(150_000)), np.sort(noise(150_000))))
def merge(a, b):
    out = np.empty(len(a) + len(b))
    i = j = k = 0
    while i < len(a) and j < len(b):
        if a[i] <= b[j]:
            out[k] = a[i]
            i += 1
        else:
            out[k] = b[j]
            j += 1
        k += 1
    out[k : k + len(a) - i] = a[i:]
    out[k + len(a) - i :] = b[j:]
    return out


@case(lambda: (integers(256, 600_000, dtype=np.uint8), integers(2**32, 256, dtype=np.uint32)))
def crc(data, table):
    value = np.uint32(0xFFFFFFFF)
    for byte in data:
        value = table[(value ^ byte) & 0xFF] ^ (value >> np.uint32(8))
    return value


@case(lambda: (noise(400_000).round(1),))
def local_maxima(x):
    middles = np.empty(len(x) // 2, np.intp)
    found, i, last = 0, 1, len(x) - 1
    while i < last:
        if x[i - 1] < x[i]:
            ahead = i + 1
            while ahead < last and x[ahead] == x[i]:
                ahead += 1
            if x[ahead] < x[i]:
                middles[found] = (i + ahead - 1) // 2
                found += 1
                i = ahead
        i += 1
    return middles[:found]


@case(lambda: lower_triangle(100_000))
def triangular_solve(starts, columns, values, b):
    x = b.copy()
    for i in range(len(b)):
        for k in range(starts[i], starts[i + 1]):
            x[i] -= values[k] * x[columns[k]]
    return x


@case(lambda: (integers(4, 700, dtype=np.uint8), integers(4, 700, dtype=np.uint8), 2, -1, -2))
def align(a, b, match, mismatch, gap):
    score = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    way = np.zeros((len(a) + 1, len(b) + 1), np.int8)
    best = 0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            diagonal = score[i - 1, j - 1] + (match if a[i - 1] == b[j - 1] else mismatch)
            up, left = score[i - 1, j] + gap, score[i, j - 1] + gap
            if diagonal >= up and diagonal >= left and diagonal > 0:
                score[i, j], way[i, j] = diagonal, 1
            elif up >= left and up > 0:
                score[i, j], way[i, j] = up, 2
            elif left > 0:
                score[i, j], way[i, j] = left, 3
            if score[i, j] > best:
                best = score[i, j]
    return best, way


@case(lambda: (integers(3, 400_000, dtype=np.uint8), integers(3, 8, dtype=np.uint8)))
def count_matches(text, pattern):
    border, k = np.zeros(len(pattern), np.int64), 0
    for i in range(1, len(pattern)):
        while k > 0 and pattern[i] != pattern[k]:
            k = border[k - 1]
        if pattern[i] == pattern[k]:
            k += 1
        border[i] = k
    count = k = 0
    for i in range(len(text)):
        while k > 0 and text[i] != pattern[k]:
            k = border[k - 1]
        if text[i] == pattern[k]:
            k += 1
        if k == len(pattern):
            count += 1
            k = border[k - 1]
    return count


@case(lambda: (noise(2500),))
def insertion_sort(x):
    for i in range(1, len(x)):
        value, j = x[i], i - 1
        while j >= 0 and x[j] > value:
            x[j + 1] = x[j]
            j -= 1
        x[j + 1] = value
    return x


@case(lambda: (noise(100), 0.01, 5000), "_100")
@case(lambda: (noise(3), 0.01, 20_000), "_3")
def tiny_runge_kutta(y, dt, steps):
    for _ in range(steps):
        k1 = y - y**3
        k2 = (y + dt / 2 * k1) - (y + dt / 2 * k1) ** 3
        k3 = (y + dt / 2 * k2) - (y + dt / 2 * k2) ** 3
        k4 = (y + dt * k3) - (y + dt * k3) ** 3
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y


@case(lambda: (noise(40), 0.0002, 10_000), "_40")
@case(lambda: (noise(5), 0.0001, 20_000), "_5")
def tiny_lorenz(y, dt, steps):
    n = len(y)
    path, slopes, trial = np.empty((steps, n)), np.zeros((5, n)), np.empty(n)
    for t in range(steps):
        for stage in range(4):
            for i in range(n):
                trial[i] = y[i] + dt * ((stage + 1) // 2) / 2 * slopes[stage, i]
            for i in range(n):
                slopes[stage + 1, i] = (trial[(i + 1) % n] - trial[i - 2]) * trial[i - 1] - trial[i] + 8
        for i in range(n):
            y[i] += dt / 6 * (slopes[1, i] + 2 * slopes[2, i] + 2 * slopes[3, i] + slopes[4, i])
            path[t, i] = y[i]
    return path


@case(lambda: (stochastic(4, 4), noise(4), np.eye(4) / 10, noise(5000)))
def tiny_kalman(transition, observed, spread, readings):
    x, p = np.zeros(len(observed)), np.eye(len(observed))
    out = np.empty((len(readings), len(x)))
    for t in range(len(readings)):
        x = transition @ x
        p = transition @ p @ transition.T + spread
        gain = p @ observed / (observed @ p @ observed + 1)
        x = x + gain * (readings[t] - observed @ x)
        p = p - np.outer(gain, observed @ p)
        out[t] = x
    return out


@case(lambda: (stochastic(24, 24), stochastic(24, 6), integers(6, 5000)), "_24")
@case(lambda: (stochastic(3, 3), stochastic(3, 6), integers(6, 20_000)), "_3")
def tiny_forward(transition, emission, symbols):
    alpha, likelihood = np.ones(len(transition)) / len(transition), 0.0
    for symbol in symbols:
        alpha = (alpha @ transition) * emission[:, symbol]
        total = alpha.sum()
        alpha /= total
        likelihood += np.log(total)
    return likelihood


@case(lambda: (np.log(stochastic(4, 4)), noise(40_000, 4)))
def tiny_viterbi(transition, frames):
    steps, n = frames.shape
    score, back = np.zeros((steps, n)), np.zeros((steps, n), np.int32)
    for t in range(1, steps):
        for j in range(n):
            best, where = -np.inf, 0
            for i in range(n):
                if score[t - 1, i] + transition[i, j] > best:
                    best, where = score[t - 1, i] + transition[i, j], i
            score[t, j], back[t, j] = best + frames[t, j], where
    return back


def particles(side, count):
    return lambda: (integers(side, count), integers(side, count), noise(count), np.zeros((side, side)))


@case(particles(4000, 20_000), "_sparse")
@case(particles(4000, 2_000_000), "_huge")
@case(particles(500, 2_000_000), "_large")
@case(particles(50, 2_000_000), "_small")
def scatter(rows, columns, weights, grid):
    for k in range(len(weights)):
        grid[rows[k], columns[k]] += weights[k]
    return grid


@case(lambda: (integers(10**7, 2_000_000), 10**7), "_huge")
@case(lambda: (integers(10**5, 2_000_000), 10**5), "_large")
def scatter_counts(labels, length):
    return np.bincount(labels, minlength=length)


def prepare(name):
    """A case's arguments and its two compiled forms, which are checked to agree."""
    import numba

    import kernelbuild

    function, make = CASES[name]
    arguments, compiled = make(), (kernelbuild.jit(function), numba.njit(function, cache=True))
    ours, theirs = (one(*copy.deepcopy(arguments)) for one in compiled)
    for mine, other in zip(*((x if isinstance(x, tuple) else (x,)) for x in (ours, theirs)), strict=True):
        np.testing.assert_allclose(mine, other, rtol=1e-7, atol=1e-9, err_msg=name)
    return arguments, compiled


def measure(name, arguments, compiled):
    """Prints and gives how many times as fast as Numba a case is."""
    best = [np.inf, np.inf]
    for _ in range(ROUNDS):
        for at, one in enumerate(compiled):
            own = copy.deepcopy(arguments)
            start = time.perf_counter()
            one(*own)
            best[at] = min(best[at], time.perf_counter() - start)
    print(f"{name:24}{best[0] * 1e3:9.3f} ms, Numba {best[1] * 1e3:8.3f} ms{best[1] / best[0]:8.2f}", flush=True)
    return best[1] / best[0]


if __name__ == "__main__":
    names = [name for name in CASES if name.startswith(tuple(sys.argv[1:]) or "")]
    ratios = [measure(name, *prepare(name)) for name in names]
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
