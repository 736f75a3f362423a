"""`compile` and `jit` see every change to what a function reads from outside."""

import gc
import importlib.util
import itertools
import textwrap
import weakref

import numpy as np
import pytest

import kernelbuild
from kernelbuild.driver.variants import Variant
from kernelbuild.testing import assert_same

_numbers = itertools.count()


@pytest.fixture
def module(tmp_path):
    def load(source):
        path = tmp_path / f"live_{next(_numbers)}.py"
        path.write_text("import collections, types\nimport numpy as np\n" + textwrap.dedent(source))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(made := importlib.util.module_from_spec(spec))
        return made

    return load


@pytest.fixture
def compilations(monkeypatch):
    made, generate = [], Variant.generate
    monkeypatch.setattr(
        Variant, "generate", lambda self, *more, **named: made.append(self) or generate(self, *more, **named)
    )
    return made


EVERYTHING = """
    GAIN, MODEL, STEPS, ODD = 2.0, {"inner": [1.0, 2.0]}, collections.OrderedDict(a=1, b=2), {1, 3}
    SMALL = np.array([1.0, 2.0])
    settings = types.ModuleType("settings")
    settings.RATE = 3.0

    class Config:
        level, on = 4.0, True
        doubled = property(lambda self: 2 * self.level)
        def __bool__(self):
            return self.on

    config = Config()

    def helper(x, by=5.0, *, plus=[6.0]):
        return x * by + plus[0]

    def other(x, by=5.0, *, plus=[6.0]):
        return -x

    def make(cell):
        def f(x, last=7.0):
            first = [value for value in STEPS.values()][0]
            return (
                GAIN, MODEL["inner"][-1], first, 3 in ODD, SMALL[1], settings.RATE, Config.level, config.doubled,
                1 if config else 2, helper(x), cell, last, abs(x),
            )
        return f

    f = make(8.0)
"""
CHANGES = [
    "GAIN = -0.0",
    "GAIN = 0.0",
    "GAIN = 0",
    "MODEL['inner'][1] = 9.0",
    "MODEL['inner'].append(3.0)",
    "MODEL['inner'] = [4.0]",
    "STEPS.move_to_end('a')",
    "ODD.discard(3)",
    "SMALL[1] = 9",
    "SMALL = np.array([5, 6], np.int32)",
    "settings.RATE = 9.0",
    "Config.level = 9.0",
    "config.level = 10.0",
    "config.on = False",
    "helper.__defaults__ = (9.0,)",
    "helper.__kwdefaults__['plus'][0] = 9.0",
    "helper.__code__ = other.__code__",
    "helper = lambda_free",
    "f.__closure__[0].cell_contents = 9.0",
    "f.__defaults__ = (9.0,)",
    "abs = other",
]


def test_each_kind_of_change_is_seen_by_the_next_call(module):
    source = module(EVERYTHING + "    def lambda_free(x):\n        return x + 100\n")
    fast = kernelbuild.compile(source.f, "float")
    for change in ("pass", *CHANGES):
        exec(change, vars(source))
        for _ in range(2):
            assert repr(fast(1.5)) == repr(source.f(1.5)), change
    del source.GAIN
    with pytest.raises(kernelbuild.BuildError, match="GAIN is not defined"):
        fast(1.5)


def test_only_new_code_is_compiled(module, compilations):
    source = module("GAIN, CONFIG = 2.0, {'used': 1, 'calls': 0}\ndef f(x):\n    return x * GAIN * CONFIG['used']")
    fast = kernelbuild.jit(source.f)
    for gain in (2.0, 3.0, 2.0, 3.0):
        source.GAIN, source.unrelated = gain, gain
        source.CONFIG["calls"] += 1
        assert fast(1.0) == gain
    assert len(compilations) == 2


@pytest.mark.parametrize("view", ["", ".T", "[::2, ::-1]"])
def test_a_table_is_read_where_it_lives(module, compilations, view):
    source = module(f"T = (np.arange(1200.0).reshape(40, 30) * 1j){view}\ndef f(i):\n    return T[i].sum() + T[0, 0]")
    fast = kernelbuild.compile(source.f, "int")
    for change in ("pass", "T[1, 2] = 5", "T[0, 0] = 7", f"T = np.ones((40, 30), complex){view}", "T *= 2"):
        exec(change, vars(source))
        assert fast(1) == source.f(1), change
    assert len(compilations) == 1
    source.T = source.T.copy()
    assert fast(1) == source.f(1)
    source.T.shape = source.T.shape[::-1]
    assert fast(1) == source.f(1)


def test_a_folded_table_that_changes_is_folded_no_more(module, compilations):
    source = module("W = np.ones((3, 2))[:, 0]\ndef f(x):\n    return x * W[0] + W[2]")
    fast = kernelbuild.compile(source.f, "float")
    for step in range(5):
        assert fast(2.0) == source.f(2.0)
        source.W[2] += step + 1
    assert len(compilations) == 2


def test_a_recursive_function_sees_its_table_change(module):
    source = module("T = np.ones(99)\ndef f(n):\n    return T[n] + (f(n - 1) if n else 0)")
    fast = kernelbuild.compile(source.f, "int")
    assert fast(5) == 6
    source.T[2] = 10
    assert fast(5) == 15


def test_a_change_made_while_compiling_is_seen(module, monkeypatch):
    source, generate = module("GAIN, W = 2.0, [1.0]\ndef f(x):\n    return x * GAIN + W[0]"), Variant.generate

    def meanwhile(self, *more, **named):
        source.GAIN += 1
        source.W[0] += 10
        return generate(self, *more, **named)

    monkeypatch.setattr(Variant, "generate", meanwhile)
    fast = kernelbuild.compile(source.f, "float")
    # Each call gives what was true when it began, and ends though the globals never rest.
    assert [fast(1.0), fast(1.0)] == [3 + 11, 4 + 21]


def test_a_folded_table_that_changes_while_compiling_is_seen(module, monkeypatch):
    source, generate = module("W = np.ones(2)\ndef f():\n    return W[0]"), Variant.generate
    monkeypatch.setattr(
        Variant, "generate", lambda self, *more, **named: source.W.fill(5) or generate(self, *more, **named)
    )
    assert kernelbuild.compile(source.f, "")() == 5


def test_functions_that_share_a_library_keep_their_own_globals():
    def make(table):
        return lambda i: table[i]

    a, b = np.ones(99), np.ones(99)
    first, second = (kernelbuild.compile(make(table), "int") for table in (a, b))
    assert first.__self__.__spec__.origin == second.__self__.__spec__.origin
    a[3] = 5
    assert (first(3), second(3)) == (5, 1)


def test_a_compiled_function_is_collected_with_its_module(module):
    source = module("T = np.ones(99)\ndef f(i):\n    return T[i]")
    source.fast = kernelbuild.compile(source.f, "int")
    assert source.fast(0) == 1
    table = weakref.ref(source.T)
    del source
    gc.collect()
    assert table() is None


def test_a_ufunc_sees_changes(module):
    source, x = module("GAIN = 2.0\ndef f(x):\n    return x * GAIN"), np.arange(3.0)
    fast, jitted = kernelbuild.compile(source.f, "f64", layout="()->()"), kernelbuild.jit(layout="()->()")(source.f)
    for source.GAIN in (2.0, 3.0):
        assert fast(x).tolist() == source.f(x).tolist() and jitted(x[1]) == source.GAIN
    source.GAIN = 1j
    assert jitted(x[1]) == 1j
    with pytest.raises(TypeError, match="a global of f has changed its results' dtypes"):
        fast(x)


def test_a_returned_table_is_the_global_itself(module):
    source = module("""
        A, B = np.arange(6.0).reshape(2, 3), np.ones((2, 3)).T
        C = A[:, 0]
        def f(first):
            either = A if first else B
            return either, either[1], C
        def part():
            return C[1:]
    """)
    fast = kernelbuild.compile(source.f, "bool")
    for first, table in ((True, source.A), (False, source.B)):
        whole, row, column = fast(first)
        row[1] = 9
        assert whole is table and column is source.C and table[1, 1] == 9
    source.A.flags.writeable = False
    assert not fast(True)[1].flags.writeable
    with pytest.raises(ValueError, match="cannot return a part of the global C"):
        kernelbuild.compile(source.part, "")()


def test_writing_to_a_table_through_an_argument_is_refused(module):
    source = module("M = np.ones((3, 2))\nT = M[:, 0]\ndef f(out, x):\n    out[0] = x[0] + 1\n    out[1] = T[0]")
    fast = kernelbuild.compile(source.f, "f64[:], f64[:]")
    assert_same(source.f, fast, np.zeros(2), source.T)
    fast(source.M[:, 1], source.T)
    assert source.M[:, 1].tolist() == [2, 1, 1]
    with pytest.raises(ValueError, match="shares memory with the global T"):
        fast(source.T, source.T)


def test_a_global_of_a_subclass_of_arrays_is_refused(module):
    source = module("T = np.ma.array([1.0, 2.0], mask=[0, 1])\ndef f():\n    return T.sum()")
    with pytest.raises(kernelbuild.BuildError, match="cannot read a MaskedArray"):
        kernelbuild.compile(source.f, "")
