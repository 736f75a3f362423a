"""What a user is told when a kernel cannot be compiled."""

import runpy

import numpy as np
import pytest

from kernelbuild.core.errors import BuildError, BuildErrors, InternalError
from kernelbuild.core.frontend.numpy import indexing
from kernelbuild.testing import interpreted

TABLE = np.zeros(3)
COUNT = 0


def marked(error):
    return error.at.text[error.at.column : error.at.end_column]


@pytest.mark.parametrize(
    ("function", "complaint", "source"),
    [
        (lambda x: np.fft.fft(x), "cannot call numpy.fft.fft", "np.fft.fft"),
        (lambda x: x + np.random.rand(), "pass them as an array", "np.random.rand"),
        (lambda x: np.sqrtt(x), "did you mean sqrt", "np.sqrtt"),
        (lambda x: x.shap, "did you mean shape", "x.shap"),
        (lambda x: x.tobytes(), "cannot use .tobytes", "x.tobytes"),
        (lambda x: 1 + x[0, 0], "too many indices", "x[0, 0]"),
        (lambda x: x[len(x) / 2], "divide with //", "x[len(x) / 2]"),
        (lambda x: 2 * (x << 1), "left_shift", "x << 1"),
        (lambda x: 1 + x.transpose(len(x)), "axis must be known", "x.transpose(len(x))"),
        (lambda x: np.sum(x, colour=1), "cannot call numpy.sum like this", "np.sum(x, colour=1)"),
        (lambda x: abs(x, x), "takes 1 argument", "abs(x, x)"),
        (lambda x: getattr(x, len(x)), "constant string", "getattr(x, len(x))"),
        (lambda x: x.astype(object), "dtype object", "x.astype(object)"),
        (lambda x: {x[0], x[1]}, "cannot use a set", "{x[0], x[1]}"),
        (lambda x: tuple(x), "fix the extent", "tuple(x)"),
        (lambda x: TABLE.fill(1), "module-level array", "TABLE.fill(1)"),
        (lambda x: print(x), "cannot format an array", "print(x)"),
    ],
)
def test_the_error_points_at_its_cause(refusal, function, complaint, source):
    error = refusal(function, "f64[:]")
    assert complaint in str(error)
    assert (marked(error), error.within) == (source, "<lambda>(f64[:])")


def test_independent_errors_are_reported_together(refusal):
    def helper(x):
        return np.fft.ifft(x)

    def kernel(x):
        global COUNT
        y = np.fft.fft(x)
        z = y + 1
        if z[0] > 0:
            COUNT = 1
        for _ in range(len(x)):
            try:
                x = x + 1
            except* ValueError:
                pass
        return helper(TABLE)

    error = refusal(kernel, "f64[:]")
    assert isinstance(error, BuildErrors)
    assert [marked(item) for item in error.errors] == ["np.fft.fft", "COUNT = 1", "try:", "np.fft.ifft"]
    assert "return helper(TABLE)" in str(error.errors[-1])


def test_a_type_that_never_settles_names_both_assignments(refusal):
    def kernel(x, n):
        y = x
        for _ in range(n):
            y = y[None]
        return y

    text = str(refusal(kernel, "f64[:], int"))
    assert "y = x" in text and "y = y[None]" in text


def test_an_iterator_is_used_once(refusal):
    def kernel(x):
        pairs = zip(x, x, strict=True)
        return sum(a for a, _ in pairs) + sum(b for _, b in pairs)

    assert "only once" in refusal(kernel, "f64[:]").message


def test_a_generator_function_is_refused_even_if_it_never_yields(refusal):
    def kernel(n):
        return n
        yield n

    assert marked(refusal(kernel, "int")) == "yield n"


def test_the_signature_must_fit_the_parameters(refusal):
    assert refusal(lambda x, y: x, "f64[:]").help == "give a type for each of x, y"


def test_a_fault_of_the_frontend_is_not_blamed_on_the_user(monkeypatch):
    monkeypatch.setattr(indexing, "get", lambda *_: {}["key"])
    with pytest.raises(InternalError, match=r"(?s)KeyError.*please report it") as caught:
        interpreted(lambda x: 1 + x[0], "f64[:]")
    assert marked(caught.value) == "x[0]"


PAST_A_LIMIT = {
    "20000 statements": "def f(a):\n" + "    pass\n" * 20_001,
    "inlined and unrolled": "def f(a):\n    for t in (a, 1) * 400:\n        for u in (a, 1) * 400:\n            pass",
    "1024 times": "def f(a):\n    for t in (a, 1) * 500 + (a, 1) * 500:\n        a = t",
    "48 deep": "def f(a): return h0(a)\n" + "".join(f"def h{k}(a): return h{k + 1}(a)\n" for k in range(60)),
    "too large": "def f(a): return a * 10**10**9",
}


@pytest.mark.parametrize("complaint", PAST_A_LIMIT)
def test_source_past_a_limit_is_refused(tmp_path, complaint):
    (path := tmp_path / "long.py").write_text(PAST_A_LIMIT[complaint])
    with pytest.raises(BuildError, match=complaint) as caught:
        interpreted(runpy.run_path(str(path))["f"], "f64[:]")
    assert caught.value.at.file.endswith("long.py")
