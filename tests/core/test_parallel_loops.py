"""A loop that its author calls parallel gives what Python gives, wherever it can be seen not to be."""

import textwrap

import numpy as np
import pytest

import kernelbuild
from kernelbuild.cli import main
from kernelbuild.core.frontend import from_callable, translate
from kernelbuild.core.frontend.source.reads import Findings
from kernelbuild.core.ir import For
from kernelbuild.core.ir.walk import statements
from kernelbuild.core.options import Options
from kernelbuild.core.recursion import deep_recursion
from kernelbuild.core.runner import Pipeline
from kernelbuild.core.target import Capabilities, InstructionSet
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing import assert_same, interpreted
from kernelbuild.testing.fuzz.kernels import Kernel, Parameter

PARAMETERS = (
    *(Parameter(name, "float64", ("n",)) for name in ("x", "out")),
    *(Parameter(name, "int64", ("n",)) for name in ("at", "count")),
    Parameter("grid", "float64", ("n", "n")),
    Parameter("k", "int"),
)
SMALL_PARTS = ["set thread-loops grain 1"]


def loop(body, bounds="len(x)", word="parallel"):
    head = f"n, best = len(x), x[0]\nfor i in range({bounds}):  # kernelbuild: {word}\n"
    return Kernel(0, PARAMETERS, f"{head}{textwrap.indent(body, '    ')}\nreturn best", "default")


def outcome(kernel, **options):
    """Whether the loop keeps its author's word, whether it is threaded, and the warnings."""
    [types], findings, chosen = parse_signatures(kernel.signature, None), Findings(), Options(**options)
    with deep_recursion():
        function = translate(from_callable(kernel.function()), types, chosen, findings=findings)
        remarks = Pipeline(Capabilities(), [InstructionSet("scalar", 0)]).run(function, chosen).remarks
    kind = next(stmt.kind for stmt in statements(function.body) if isinstance(stmt, For))
    threaded = any(one.text == "threaded" and one.at.line == 3 for one in remarks)
    return kind == "independent", threaded, [one.message for one in findings.warnings]


def awkward(seed, length=90):
    """Ties between zeros, and NaN here and there."""
    random = np.random.default_rng(seed)
    x = random.choice([0.0, -0.0, np.nan, -np.inf, (-1.0) ** seed], length, p=[0.3, 0.3, 0.1, 0.1, 0.2])
    x *= [1, 1, -1][seed % 3]
    out = random.choice([0.0, -0.0, np.nan, np.inf, -np.inf], 4)
    return x, out, random.integers(-4, 4, length), random.integers(-9, 9, length), np.zeros((4, 3)), 0


def exactly(function):
    def call(x, out, *rest):
        values = np.append(out, function(x, out, *rest))
        return np.append(out, values[-1]), np.signbit(np.append(out, values[-1]))

    return call


EXTREMES = [
    "if x[i] > {0}:\n    {0} = x[i]",
    "if {0} > x[i]:\n    {0} = x[i]",
    "if x[i] >= {0}:\n    {0} = x[i]",
    "if x[i] <= {0}:\n    {0} = x[i]",
    "if not x[i] <= {0}:\n    {0} = x[i]",
    "if x[i] > {0}:\n    continue\n{0} = x[i]",
    "if count[i] > 0 and x[at[i]] > {0}:\n    {0} = x[at[i]]",
    "if x[i] < {0} and count[i] > 0:\n    {0} = x[i]",
    "{0} = x[i] if x[i] > {0} else {0}",
    "{0} = {0} if {0} >= x[i] else x[i]",
    "{0} = max(x[i], {0})",
    "{0} = min({0}, x[i])",
]


@pytest.mark.parametrize("total", ["best", "out[at[i]]"])
@pytest.mark.parametrize("form", EXTREMES)
def test_every_spelling_of_an_extreme_is_a_reduction(form, total):
    kernel = loop(form.format(total))
    assert outcome(kernel)[1:] == (True, [])
    compiled = interpreted(kernel.function(), kernel.signature, stage="linearise", schedule=SMALL_PARTS)
    for seed in range(6):
        assert_same(exactly(kernel.function()), exactly(compiled), *awkward(seed))


@pytest.mark.parametrize(
    "body",
    [
        "if at[i] >= count[at[i]]:\n    count[at[i]] = at[i]",
        "if x[i] > out[0]:\n    out[0] = x[i]",
        "out[at[i]] += x[i]",
        "grid[at[i]] += x[i]",
        "out[i // 8] += x[i]",
        "for j in range(i + 1, n):\n    out[j] -= x[i]",
        "for j in range(k):\n    out[i + j] += x[i]",
    ],
)
def test_a_reduction_into_an_array_is_proved_and_not_taken_on_trust(body):
    assert outcome(loop(body)) == (False, True, [])


@pytest.mark.parametrize(("body", "math"), [("out[at[i]] += x[i]", "strict"), ("out[at[i]] *= x[i]", "default")])
def test_a_reduction_that_may_not_be_reordered_runs_in_order(body, math):
    assert outcome(loop(body), math=math) == (False, False, [])


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("out[i] += out[i - 1]", "would race"),
        ("out[i] = out[n - 1 - i]", "would race"),
        ("out[i] /= out[0]", "would race"),
        ("out[0] = x[i]", "would race"),
        ("out[i % 7] = x[i]", "would race"),
        ("out[i] = x[i]\nout[i + 1] = 0", "would race"),
        ("for j in range(n):\n    grid[i, j] = grid[j, i]", "would race"),
        ("grid[i + 1] = grid[i] * 2", "would race"),
        ("out[count[0]] = x[i]\ncount[0] += 1", "would race"),
        ("out[at[i]] = out[at[i]] / 2 + x[i]", "may race"),
        ("if x[i] > out[at[i]]:\n    out[at[i]] = x[i]\n    count[at[i]] = i", "may race"),
        ("grid[at[i], count[at[i]]] = x[i]\ncount[at[i]] += 1", "may race"),
        ("best = best / 2 + x[i]", "`best` passes from one iteration to the next"),
    ],
)
def test_a_loop_that_can_be_seen_to_race_runs_in_order_with_a_warning(body, said):
    # These two make other loops of it, which keep its order and may have threads.
    _, threaded, [warning] = outcome(loop(body), schedule=("skip tile-time", "skip split-at-pivots"))
    assert said in warning and not threaded


@pytest.mark.parametrize(
    ("body", "bounds"),
    [
        ("out[at[i]] = x[i]", "n"),
        ("out[i] += out[i + k]", "k"),
        ("out[i], out[n - 1 - i] = out[n - 1 - i], out[i]", "n // 2"),
        ("out[2 * i] = out[2 * i + 1]", "n // 2"),
        ("out[(i + 1) % n] += 1", "n"),
        ("grid[i // k, i % k] = grid[i // k, i % k] / 2 + 1", "n"),
        ("for j in range(3):\n    out[i * k + j] = out[i * k + j] / 2 + 1", "n"),
        ("grid[i, at[i]] = grid[i, at[i]] / 2 + 1", "n"),
        ("out[at[i] : at[i + 1]] *= x[i]", "n - 1"),
        ("j = at[i]\nwhile j < at[i + 1]:\n    out[j] *= x[i]\n    j += 1", "n - 1"),
        ("for j in range(i + 1, n):\n    grid[j, i] = grid[i, j]", "n"),
        ("for j in range(n):\n    if j > i:\n        grid[i, j] = grid[j, i]", "n"),
        ("for j in range(1 + (i + k) % 2, n, 2):\n    grid[i, j] = grid[i - 1, j]", "1, n"),
        ("for j in range(n):\n    if (i + j) % 2 == k:\n        grid[i, j] = grid[i - 1, j]", "1, n"),
        ("for j in range(n):\n    grid[i, j] = min(grid[i, j], grid[i, k] + grid[k, j])", "n"),
    ],
)
def test_the_authors_word_stands_where_no_race_can_be_seen(body, bounds):
    assert outcome(loop(body, bounds)) == (True, True, [])


def test_the_author_may_say_that_chosen_elements_are_distinct():
    assert outcome(loop("out[at[i]] = out[at[i]] / 2 + x[i]", word="parallel, distinct")) == (True, True, [])


def test_peaks_keep_every_update_in_any_layout(same_on_any_threads):
    kernel = loop("if x[i] > out[at[i]]:\n    out[at[i]] = x[i]\nbest = max(x[i], best)")
    native = kernelbuild.compile(kernel.function(), kernel.signature)
    x, out, at, *rest = awkward(1, 200_000)
    for weights in (x, np.arange(len(x), 0, -1.0), np.arange(len(x), 0, -0.5)[::2]):
        for peaks in (out, np.zeros(8)[::2], weights[:4]):
            same_on_any_threads(native, weights, peaks, at, *rest)
        assert_same(exactly(kernel.function()), exactly(native), weights, out, at, *rest)


def test_the_authors_word_does_not_cover_arguments_that_overlap(same_on_any_threads):
    kernel = loop("out[i] = x[i - 1] + 1", "1, n")
    native, both = kernelbuild.compile(kernel.function(), kernel.signature), np.zeros(400_000)
    same_on_any_threads(native, both, both, *awkward(0)[2:])
    assert both[-1] == 0 and native(both, both, *awkward(0)[2:]) == 0 and both[-1] == len(both) - 1


def test_every_way_in_shows_the_warning(project, capsys):
    kernel = loop("out[i] += out[i - 1]")
    root = project(f'{kernel.name} = "{kernel.signature}"', kernel.source)
    main(["check", str(root)])
    assert "would race" in "".join(capsys.readouterr())
    with pytest.warns(match="would race"):
        kernelbuild.compile(kernel.function(), kernel.signature)
    with pytest.warns(match="would race"):
        kernelbuild.jit(kernel.function())(*awkward(0, 4))
