"""Each kind of simplification, as text in and text out."""

import pytest

from kernelbuild.core.ir import For, Let, Op, format_ir
from kernelbuild.core.ir.parser import parse_ir
from kernelbuild.core.ir.walk import names_in
from kernelbuild.core.options import Options
from kernelbuild.core.passes.linearise.linearise import Linearise
from kernelbuild.core.pipeline import TIDY
from kernelbuild.core.transform import Context

HEAD = "def f(a: array(f64, [n], [1], w), m: size, x: f64, y: f64, k: i32, b: u8, i: int, p: bool) -> 'None':\n"


def after(text, passes=TIDY, math="strict"):
    function = parse_ir(HEAD + "".join(f"    {line}\n" for line in text.splitlines()))
    context = Context(names_in(function), Options(math=math))
    for step in passes:
        function = step.run(function, context)
    return function


EXPRESSIONS = {
    "constants": ("sqrt(4.0) * 3.0 + cast(f64, 7 // 2)", "9.0"),
    "constants wrap": ("u8(200) + u8(100)", "u8(44)"),
    "identities": ("(x * 1.0 - 0.0) / 1.0", "x"),
    "zeros": ("k * i32(0) + (k & i32(0)) + i32(0) // k", "i32(0)"),
    "a float zero stays": ("x * 0.0 + 0.0", "x * 0.0 + 0.0"),
    "an operand meets itself": ("(k - k) | (k ^ k) | min(k, k)", "k"),
    "constants meet": ("(k + i32(3) - i32(1)) * i32(2) * i32(5)", "(k + i32(2)) * i32(10)"),
    "like terms": ("i * 3 + (m - i) * 2 - m - m", "i"),
    "like terms that wrap": ("k * i32(3) + k * i32(4) + k", "k * i32(8)"),
    "exact division": ("(n * 12 + 8) // 4", "n * 3 + 2"),
    "division of a part": ("(n * 8 + m) % 4", "m % 4"),
    "a product that may wrap stays": ("k * i32(4) // i32(4)", "k * i32(4) // i32(4)"),
    "quotient from a range": ("(cast(int, b) + 512) // 256", "2"),
    "remainder from a range": ("cast(i32, b) % i32(300)", "cast(i32, b)"),
    "comparisons": ("(n < n + 1) & (cast(i32, b) <= i32(255)) & ~(k != k) & p", "p"),
    "selects": ("select(~p, select(p, x, y), x)", "select(p, x, y)"),
    "a select that is a minimum": ("select(i < n, i, n)", "min(i, n)"),
    "casts": ("cast(f64, cast(i64, cast(i32, b)))", "cast(f64, b)"),
    "a cast that loses bits stays": ("cast(i32, cast(u8, k))", "cast(i32, cast(u8, k))"),
}


@pytest.mark.parametrize(("before", "expected"), EXPRESSIONS.values(), ids=EXPRESSIONS)
def test_expression(before, expected):
    assert repr(after(f"push('scalar', 'float', [{before}])").body[0].values[0]) == expected


def test_fast_math_does_more():
    text = "push('scalar', 'float', [(x * 2.0 * 3.0 + y * 0.0) / 4.0])"
    assert repr(after(text, math="fast").body[0].values[0]) == "x * 1.5"


STATEMENTS = {
    "dead branch": ("if n < 0:\n    a[0] = x\nelse:\n    a[0] = y", "a[0] = y"),
    "dead loop": ("for j in range(n, 0):\n    a[j] = x\na[0] = y", "a[0] = y"),
    "loop with no effect": ("s: cell = x\nfor j in range(0, n):\n    s = s + a[j]\na[0] = y", "a[0] = y"),
    "overwritten store": ("a[0] = x\na[0] = y", "a[0] = y"),
    "unread store": ("t = allocate(f64, [n])\nt[0] = x\na[0] = y", "a[0] = y"),
    "division from loop bounds": (
        "for j in range(0, m):\n    a[(j + m * 3) % m] = cast(f64, (j + m * 3) // m)",
        "for j in range(0, m):\n    a[j] = 3.0",
    ),
}


@pytest.mark.parametrize(("before", "expected"), STATEMENTS.values(), ids=STATEMENTS)
def test_statements(before, expected):
    assert format_ir(after(before)) == format_ir(after(expected, ()))


def operations_by_depth(body):
    found = [[stmt.value.name for stmt in body if isinstance(stmt, Let) and isinstance(stmt.value, Op)]]
    return found + [level for stmt in body if isinstance(stmt, For) for level in operations_by_depth(stmt.body)]


def test_a_value_is_computed_once_for_each_change_of_its_inputs():
    text = """for r in range(0, m):
    for j in range(0, n):
        a[j] = a[j] * exp(x) + (sin(cast(f64, r)) - exp(x)) / sin(cast(f64, r))"""
    outside, rows, elements = operations_by_depth(after(text, (*TIDY, Linearise())).body)
    assert (outside, rows, elements) == (["exp"], ["cast", "sin", "sub", "div"], ["mul", "add"])
