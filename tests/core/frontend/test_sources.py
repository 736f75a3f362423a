"""Functions and constants from files, which are never imported."""

import textwrap

import numpy as np
import pytest

from kernelbuild.core.errors import BuildError
from kernelbuild.core.frontend import load_function, translate
from kernelbuild.core.ir import format_ir
from kernelbuild.core.ir.interpret import interpret
from kernelbuild.core.ir.verify import verify
from kernelbuild.core.ir.walk import names_in
from kernelbuild.core.options import Options
from kernelbuild.core.passes.rangeify.lower_handlers import LowerHandlers
from kernelbuild.core.signature import PythonScalar
from kernelbuild.core.transform import Context


@pytest.fixture
def load(tmp_path):
    def write(source, name="f", **others):
        package = tmp_path / "src" / "pkg"
        package.mkdir(parents=True, exist_ok=True)
        for module, text in {"__init__": "", "kernels": source, **others}.items():
            data = text if isinstance(text, bytes) else textwrap.dedent(text).encode()
            (package / f"{module}.py").write_bytes(data)
        return load_function(package / "kernels.py", name, [tmp_path, tmp_path / "src"])

    return write


def translated(function, **plugins):
    made = translate(function, (PythonScalar("int"),), Options(), plugins)
    verify(made, "array")
    return made


def run(function, n, **plugins):
    return interpret(translated(function, **plugins), (n,), "array")


def test_every_spelling_of_import(load):
    function = load(
        """
        import numpy, math as m, pkg.helpers, not_installed
        from numpy import *
        from . import helpers as h
        from .helpers import double as twice, SCALE
        from pkg import triple
        try:
            from numba import njit, prange
        except ImportError:
            pass

        @njit(fastmath=True)
        def f(n, offset=SCALE * 2):
            "Adds things."
            from math import floor
            import numpy.linalg
            total = offset
            for i in prange(n):
                total += twice(i) + h.double(1) + pkg.helpers.SCALE + triple(i)
            return total, floor(m.pi), int(sqrt(numpy.float32(16)))

        def unused():
            class Anything: ...
            yield open("file")

        raise SystemExit
        """,
        helpers="SCALE = 10\ndef double(x):\n    return 2 * x\ntriple = lambda x: 3 * x",
        __init__="from .helpers import *\nfrom . import kernels",
    )
    assert run(function, 2) == (49, 3, 4)
    assert (function.docstring, str(function.parameters)) == ("Adds things.", "(n, offset=20)")
    assert sorted(path.name for path in function.files()) == ["__init__.py", "helpers.py", "kernels.py"]


def test_constants_are_evaluated_with_numpy(load):
    function = load("""
        import collections, typing
        import numpy as np

        def _squares(n: Undefined):
            table = np.zeros(n, dtype=np.int32)
            for i in range(n):
                table[i] = i * i
            return table

        N, STEP = 5, 0.25
        GRID: np.ndarray = np.linspace(0, 1, N) / STEP
        SQUARES = _squares(N).cumsum()
        CUBES = [k**3 for k in range(N)]
        EPS = np.finfo(float).eps
        Pair = collections.namedtuple("Pair", "a b")
        ORIGIN = Pair(0, 1)
        FUNCTIONS = {"neg": lambda x: -x, "root": np.sqrt}

        class Point(typing.NamedTuple):
            x: int
            y: int = 4

        def f(n):
            return GRID[n], SQUARES[n], CUBES[n], EPS, ORIGIN.b + Point(n).y, FUNCTIONS["root"](n + 1)

        if __name__ == "__main__":
            N = 7
        """)
    assert run(function, 3) == (3.0, 14, 27, 2.0**-52, 5, 2.0)


@pytest.mark.parametrize(
    ("setup", "complaint"),
    [
        ("K = 1\nK = 2", "more than once"),
        ("K = 1\ndef configure():\n    global K\n    K = 2", "more than once"),
        ("K = np.zeros(3)\nK[0] = 1", "may be changed"),
        ("K = np.zeros((3, 3))\nnp.fill_diagonal(K, 1)", "may be changed"),
        ("K = []\ndef add(x):\n    K.append(x)", "may be changed"),
        ("J = np.zeros(3)\nK = J[1:]\nK2 = K\nK2 += 1", "may be changed"),
        ("K = np.zeros(3)\ndef fill(a):\n    a[0] = 1\n    return 1\nDONE = fill(K)", "may be changed"),
        ("K = np.random.rand(3)", "not known to be pure"),
        ("K = open('x').read()", "not known to be pure"),
        ("K = list(map(open, ['x']))", "not known to be pure"),
        ("K = 1 / 0", "ZeroDivisionError"),
        ("K = sum(1 for _ in range(10**12))", "steps"),
        ("if np.pi:\n    K = 1", "only by running"),
        ("K = J\nJ = K", "NameError"),
    ],
)
def test_what_is_not_a_constant(load, setup, complaint):
    with pytest.raises(BuildError, match=complaint):
        translated(load(f"import numpy as np\n{setup}\ndef f(n):\n    return K\n"))


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbfdef f(n):\r\n    return '\xc3\xa9', undefined\r\n",
        b"# coding: latin-1\ndef f(n):\n    return '\xe9', undefined\n",
    ],
)
def test_encodings(load, data):
    with pytest.raises(BuildError) as caught:
        translated(load(data))
    at = caught.value.at
    assert (at.text, at.text[at.column : at.end_column]) == ("    return 'é', undefined", "undefined")


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("def fun(n): pass", "did you mean fun"),
        ("def fn(n):\n    break", "outside loop"),
        (b"\xff\xfe\x00", "cannot decode"),
        ("fn = 3", "not a function"),
        ("@timed\ndef fn(n): pass", "decorator"),
    ],
)
def test_a_function_that_cannot_be_loaded(load, source, complaint):
    with pytest.raises(BuildError, match=complaint):
        load(source, "fn")


def test_the_projects_own_exception_is_named_by_its_module(load):
    function = load("from .errors import Bad\ndef f(n):\n    raise Bad(n)", errors="class Bad(ValueError): pass")
    assert "'pkg.errors:Bad(...)'" in format_ir(translated(function))


def test_the_projects_own_exceptions_are_caught_by_their_bases(load):
    source = """
        from . import errors
        class Worse(errors.Bad, KeyError): pass
        def f(n):
            try:
                raise Worse(n) if n else errors.Bad(n)
            except LookupError:
                return 1
            except errors.Bad:
                return 2
    """
    function = load(source, errors="class Bad(ValueError): pass")
    lowered = LowerHandlers().run(made := translated(function), Context(names_in(made)))
    assert [interpret(lowered, (n,)) for n in (1, 0)] == [1, 2]


def test_an_unread_star_import_may_hide_a_built_in(load):
    with pytest.raises(BuildError, match="may give sum another meaning"):
        translated(load("from pylab import *\ndef f(n):\n    return sum(range(n))"))


def test_a_plugin_adds_a_function(load):
    def expit(x):
        return 1 / (1 + np.exp(-x))

    function = load("from scipy import special\ndef f(n):\n    return special.expit(n)")
    assert run(function, 0, **{"scipy.special.expit": expit}) == 0.5


def test_a_loop_can_be_vouched_for(load):
    function = load("""
        import numpy as np
        def f(n):
            a = np.zeros(n)
            for i in range(n):  # kernelbuild: parallel
                a[i * 7 % n] = i
            return a
        """)
    assert "independent(" in format_ir(translated(function))


def source_of(statements):
    step = """
    a = a[::-1] * {0} + b
    if a[0] > {0}:
        b = b + a[1]
    for i in range(n):
        b += a[i]
"""
    body = "".join(step.format(k) for k in range(statements // 5))
    return f"import numpy as np\ndef f(n):\n    a, b = np.ones(n), 0.5\n{body}    return a, b\n"


def test_the_ir_grows_linearly(load):
    short, long = (len(format_ir(translated(load(source_of(count)))).splitlines()) for count in (50, 500))
    assert long < 11 * short


def test_nested_loops_do_not_multiply_the_work(load):
    lines = ["def f(n):"]
    for depth in range(1, 19):
        lines += [f"{' ' * depth}s{depth} = 0", f"{' ' * depth}for i in range(n):"]
    lines += [f"{' ' * 19}s19 = 1", *(f"{' ' * (depth + 1)}s{depth} += s{depth + 1}" for depth in range(18, 0, -1))]
    assert run(load("\n".join([*lines, " return s1"])), 1) == 1


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("    t = (n,) * 999\n    for a in t:\n        for b in t:\n            pass", "statements once"),
        ("    return f((n,))", "calls itself"),
        ("    return 2 ** 2 ** 40", "too large"),
        ("    t = ()\n    for i in range(n):\n        t += (i,)\n    return t", "types after a branch or loop"),
    ],
)
def test_limits(load, body, complaint):
    with pytest.raises(BuildError, match=complaint):
        translated(load(f"def f(n):\n{body}\n"))
