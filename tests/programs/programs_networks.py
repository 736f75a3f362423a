"""Small neural networks."""

import numpy as np


def sigmoid(z):
    return 1.0 / (1.0 + np.exp(-z))


def softmax(x, axis=-1):
    e = np.exp(x - np.max(x, axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


ACTIVATIONS = {"relu": lambda x: np.maximum(x, 0), "tanh": np.tanh, "sigmoid": sigmoid}


def train_two_layers(X, y, W1, W2, lr=0.1, epochs=3, reg=1e-3):
    N = X.shape[0]
    b1, b2 = np.zeros((1, W1.shape[1])), np.zeros((1, W2.shape[1]))
    losses = []
    for _ in range(epochs):
        hidden = np.maximum(0, np.dot(X, W1) + b1)
        probs = softmax(np.dot(hidden, W2) + b2, axis=1)
        losses.append(-np.log(probs[range(N), y]).mean() + 0.5 * reg * np.sum(W1 * W1))
        dscores = probs
        dscores[np.arange(N), y] -= 1
        dscores /= N
        dhidden = dscores.dot(W2.T)
        dhidden[hidden <= 0] = 0
        grads = [
            X.T @ dhidden + reg * W1,
            dhidden.sum(0, keepdims=True),
            hidden.T @ dscores,
            dscores.sum(0, keepdims=True),
        ]
        for param, grad in zip([W1, b1, W2, b2], grads, strict=True):
            param -= lr * grad
    return losses


def multi_head_attention(x, w_qkv, w_out, n_head, causal=True):
    T, C = x.shape
    q, k, v = np.split(x @ w_qkv, 3, axis=-1)
    q, k, v = (a.reshape(T, n_head, C // n_head).transpose(1, 0, 2) for a in (q, k, v))
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    if causal:
        mask = np.tril(np.ones((T, T), dtype=bool))
        scores = np.where(mask, scores, -np.inf)
    out = softmax(scores) @ v
    return out.transpose(1, 0, 2).reshape(T, C) @ w_out


def lstm_forward(xs, Wx, Wh, b, h0=None):
    T, N, _ = xs.shape
    H = Wh.shape[0]
    h = h0 if h0 is not None else np.zeros((N, H), xs.dtype)
    c = np.zeros_like(h)
    hs = []
    for t in range(T):
        a = xs[t] @ Wx + h @ Wh + b
        i, f, o = [sigmoid(a[:, k * H : (k + 1) * H]) for k in range(3)]
        g = np.tanh(a[:, 3 * H :])
        c = f * c + i * g
        h = o * np.tanh(c)
        hs.append(h)
    return np.stack(hs, axis=1), (h, c)


def conv_forward(x, w, b, stride=1, pad=1):
    N, _, H, W = x.shape
    F, _, HH, WW = w.shape
    Ho = 1 + (H + 2 * pad - HH) // stride
    Wo = 1 + (W + 2 * pad - WW) // stride
    xp = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], "constant")
    out = np.zeros((N, F, Ho, Wo))
    for n in range(N):
        for f in range(F):
            for i, j in np.ndindex(Ho, Wo):
                window = xp[n, :, i * stride : i * stride + HH, j * stride : j * stride + WW]
                out[n, f, i, j] = np.sum(window * w[f]) + b[f]
    return out


def max_pool_backward(x, dout, size=2):
    *lead, H, W = x.shape
    assert H % size == 0 and W % size == 0
    blocks = x.reshape(*lead, H // size, size, W // size, size)
    out = blocks.max(axis=(-3, -1))
    mask = blocks == out[..., :, None, :, None]
    dx = np.zeros_like(blocks)
    spread, _ = np.broadcast_arrays(dout[..., :, np.newaxis, :, np.newaxis], dx)
    dx[mask] = spread[mask]
    dx /= np.sum(mask, axis=(-3, -1), keepdims=True)
    return out, dx.reshape(x.shape)


def batch_norm(x, gamma, beta, running, training, momentum=0.9, eps=1e-5):
    running_mean, running_var = running
    axes = tuple(i for i in range(x.ndim) if i != 1)
    shape = [1] * x.ndim
    shape[1] = -1
    if training:
        mean, var = x.mean(axis=axes), x.var(axis=axes)
        running_mean[:] = momentum * running_mean + (1 - momentum) * mean
        running_var[...] = momentum * running_var + (1 - momentum) * var
    else:
        mean, var = running_mean, running_var
    x_hat = (x - mean.reshape(shape)) / np.sqrt(var.reshape(shape) + eps)
    return gamma.reshape(shape) * x_hat + beta.reshape(shape)


def adam_logistic(X, y, steps, **options):
    config = {"lr": 0.05, "beta1": 0.9, "beta2": 0.999}
    lr = options.get("lr", config["lr"])
    X = np.c_[np.ones(len(X)), X]
    w = np.zeros(X.shape[1])
    m = v = 0
    for t in range(1, steps + 1):
        g = X.T @ (sigmoid(X @ w) - y) / len(y)
        m = config["beta1"] * m + (1 - config["beta1"]) * g
        v = config["beta2"] * v + (1 - config["beta2"]) * g**2
        w -= lr * (m / (1 - config["beta1"] ** t)) / (np.sqrt(v / (1 - config["beta2"] ** t)) + 1e-8)
    return w, np.mean((sigmoid(X @ w) > 0.5) == y)


def embed_and_classify(tokens, table, weights, biases, activation="relu"):
    act = ACTIVATIONS[activation]
    mask = tokens != 0
    h = (table[tokens] * mask[..., None]).sum(1) / mask.sum(1, keepdims=True).clip(min=1)
    for W, b in zip(weights[:-1], biases[:-1], strict=True):
        h = act(h @ W + b)
    logits = h @ weights[-1] + biases[-1]
    grad = np.zeros_like(table)
    np.add.at(grad, tokens.ravel(), 1.0)
    return logits.argmax(axis=1), softmax(logits), grad


PROGRAMS = [
    (
        train_two_layers,
        "f64[:, :], i64[:], f64[:, :], f64[:, :]",
        lambda r: (r.normal(size=(6, 3)), r.integers(0, 3, 6), r.normal(size=(3, 4)), r.normal(size=(4, 3))),
    ),
    (
        multi_head_attention,
        "f64[:, :], f64[:, :], f64[:, :], int",
        lambda r: (r.random((3, 4)), r.random((4, 12)), r.random((4, 4)), 2),
    ),
    (
        lstm_forward,
        "f32[:, :, :], f32[:, :], f32[:, :], f32[:]",
        lambda r: tuple(r.random(s, np.float32) for s in [(3, 2, 3), (3, 8), (2, 8), 8]),
    ),
    (
        conv_forward,
        "f64[:, :, :, :], f64[:, :, :, :], f64[:], int",
        lambda r: (r.random((1, 2, 5, 5)), r.random((2, 2, 3, 3)), r.random(2), 2),
    ),
    (max_pool_backward, "f64[:, :, :], f64[:, :, :]", lambda r: (r.random((2, 4, 6)), r.random((2, 2, 3)))),
    (
        batch_norm,
        "f64[:, :, :], f64[:], f64[:], (f64[:], f64[:]), bool",
        lambda r: (r.random((3, 2, 4)), r.random(2), r.random(2), (r.random(2), r.random(2)), True),
    ),
    (adam_logistic, "f64[:, :], f64[:], int", lambda r: (r.normal(size=(7, 2)), r.integers(0, 2, 7) * 1.0, 4)),
    (
        embed_and_classify,
        "i64[:, :], f64[:, :], f64[:, :, :], f64[:, :], str",
        lambda r: (r.integers(0, 6, (3, 4)), r.random((6, 3)), r.random((3, 3, 3)), r.random((3, 3)), "tanh"),
    ),
]
