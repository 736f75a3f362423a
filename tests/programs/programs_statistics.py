"""Estimators, tests and clustering."""

import math

import numpy as np


def kmeans(X, k, max_iter=10):
    centres = X[:k].copy()
    labels = None
    for _ in range(max_iter):
        distances = np.linalg.norm(X[:, None] - centres[None], axis=2)
        new_labels = distances.argmin(1)
        if labels is not None and np.array_equal(labels, new_labels):
            break
        labels = new_labels
        centres = np.array([X[labels == j].mean(axis=0) for j in range(k)])
    return centres, labels


def welford(values, ddof=1):
    count, mean, m2 = 0, 0.0, 0.0
    low, high = math.inf, -math.inf
    for value in values:
        if math.isnan(value):
            continue
        count += 1
        delta = value - mean
        mean += delta / count
        m2 += delta * (value - mean)
        low, high = min(low, value), max(high, value)
    if count <= ddof:
        return None
    return mean, m2 / (count - ddof), low, high


def _rank(a):
    sorter = np.argsort(a, kind="mergesort")
    inv = np.empty(sorter.size, dtype=np.intp)
    inv[sorter] = np.arange(sorter.size, dtype=np.intp)
    a = a[sorter]
    obs = np.r_[True, a[1:] != a[:-1]]
    dense = obs.cumsum()[inv]
    count = np.r_[np.nonzero(obs)[0], len(obs)]
    return 0.5 * (count[dense] + count[dense - 1] + 1)


def spearman(x, y):
    rho = np.corrcoef(_rank(x), _rank(y))[0, 1]
    t = rho * math.sqrt((len(x) - 2) / (1 - rho**2))
    return rho, math.erfc(abs(t) / math.sqrt(2))


def gaussian_mixture(x, means, iterations):
    K = len(means)
    weights = np.full(K, 1 / K)
    variances = np.ones(K) * np.var(x)
    for _ in range(iterations):
        log_p = np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + np.subtract.outer(x, means) ** 2 / variances)
        total = np.logaddexp.reduce(log_p, axis=1)
        resp = np.exp(log_p - total[:, None])
        Nk = resp.sum(axis=0)
        means = resp.T @ x / Nk
        variances = np.array([np.average((x - means[k]) ** 2, weights=resp[:, k]) for k in range(K)])
        weights = Nk / x.size
    return weights, means, variances, float(total.sum())


def kaplan_meier(durations, observed):
    times = np.unique(durations[observed])
    survival = []
    s = 1
    for t in times:
        at_risk = (durations >= t).sum()
        deaths = np.count_nonzero((durations == t) & observed)
        s *= 1 - deaths / at_risk
        survival.append(s)
    below = [t for t, p in zip(times, survival, strict=True) if p <= 0.5]
    median = below[0] if below else np.nan
    return times, np.asarray(survival), median


def sigma_clip(data, sigma=2.0, maxiters=5):
    kept = data[np.isfinite(data)].ravel()
    for _ in range(maxiters):
        centre = np.median(kept)
        spread = 1.4826 * np.median(np.abs(kept - centre))
        inside = np.abs(kept - centre) <= sigma * spread
        if inside.all():
            break
        kept = kept[inside]
    q1, q3 = np.percentile(kept, [25, 75])
    return kept.mean(), kept.std(ddof=1), q3 - q1, data.size - kept.size


def viterbi(obs, start, trans, emit):
    T, S = len(obs), len(start)
    score = np.log(start) + np.log(emit[:, obs[0]])
    back = np.zeros((T, S), dtype=int)
    for t, o in enumerate(obs[1:], start=1):
        candidates = score[:, None] + np.log(trans)
        back[t] = np.argmax(candidates, axis=0)
        score = np.max(candidates, axis=0) + np.log(emit[:, o])
    path = [int(score.argmax())]
    for t in range(T - 1, 0, -1):
        path.insert(0, back[t, path[0]])
    return path, score.max()


def best_split(X, y, classes):
    def gini(labels):
        p = np.bincount(labels, minlength=classes) / len(labels)
        return 1 - np.sum(p**2)

    best = (np.inf, -1, 0.0)
    for feature in range(X.shape[1]):
        column = X[:, feature]
        for threshold in sorted(column)[:-1]:
            left = column <= threshold
            cost = left.sum() * gini(y[left]) + (~left).sum() * gini(y[~left])
            if cost < best[0] - 1e-9:
                best = (cost, feature, threshold)
    return best


def mutual_information(x, y, bins=4):
    def discretise(v):
        edges = np.linspace(v.min(), v.max(), bins + 1)
        return np.digitize(v, edges[1:-1])

    joint = np.zeros((bins, bins))
    for i, j in zip(discretise(x), discretise(y), strict=True):
        joint[i, j] += 1
    joint /= joint.sum()
    independent = joint.sum(1)[:, None] * joint.sum(0)[None, :]
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = joint * np.log2(joint / independent)
    return np.nansum(terms)


PROGRAMS = [
    (kmeans, "f64[:, :], int", lambda r: (r.random((12, 2)), 3)),
    (welford, "f64[:]", lambda r: (np.append(r.random(8), np.nan),)),
    (spearman, "f64[:], f64[:]", lambda r: (r.random(12).round(1), r.random(12))),
    (gaussian_mixture, "f64[:], f64[:], int", lambda r: (r.normal(size=12), np.array([-1.0, 1.0]), 3)),
    (kaplan_meier, "f64[:], bool[:]", lambda r: (r.integers(1, 9, 14) * 1.0, r.random(14) < 0.7)),
    (sigma_clip, "f64[:, :]", lambda r: (r.standard_cauchy((4, 6)),)),
    (
        viterbi,
        "i64[:], f64[:], f64[:, :], f64[:, :]",
        lambda r: (r.integers(0, 4, 7), r.random(3), r.random((3, 3)), r.random((3, 4))),
    ),
    (best_split, "f64[:, :], i64[:], int", lambda r: (r.random((8, 2)), r.integers(0, 3, 8), 3)),
    (mutual_information, "f64[:], f64[:]", lambda r: (r.random(20), r.random(20))),
]
