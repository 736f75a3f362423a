"""The hash and the labels of a syntax tree follow its meaning, and not its spelling."""

import ast

import pytest

from kernelbuild.core.frontend.source.trees import tree_of

SOURCE = """\
def f(a, n=2):
    s = 0.0
    for i in range(n):
        t = a[i] - s
        s += t
    for i in range(len(a)):
        t = helper(a, width=i)
        a[i] = t
    def inner(y):
        nonlocal s
        s = y + late
    late = [i * 2 for i in a if i]
    try:
        inner(np.sum(a, axis=0))
    except ValueError as error:
        print(f"{error!r:>{n}} {s=}", error)
    return sorted(late, key=lambda v: -v), {**TABLE, "é": None}
"""


def read(text):
    tree = tree_of(ast.parse(text).body[0])
    return tree.digest, list(tree.labels.values())


def edited(*pairs):
    text = SOURCE
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def test_the_hash_is_the_one_that_lock_files_hold():
    """On every version of Python. If it changes, all users' tuning is lost."""
    digest, labels = read(SOURCE)
    assert digest == "acbd3e4022db2004"
    assert {"for", "for.2", "sub", "update", "store", "helper", "call", "sum", "comprehension"} <= set(labels)


@pytest.mark.parametrize(
    "pairs",
    [
        ("    s = 0.0\n", '    """A docstring."""\n\n    # A comment.\n    s = (\n0.\n)\n'),
        ("def f(a, n=2):", "@decorated\ndef g(a: np.ndarray, n: int = 0x2) -> tuple:"),
        ("(y):\n", "(z):\n        'Why.'\n", "y + late", "z + late"),
        ("late", "early", "inner", "nested", "error", "fault", "v: -v", "w: -w"),
        (" s ", " q ", "- s", "- q", "nonlocal s", "nonlocal q", "{s=}", "{q=}"),
        ("i in range(n):\n        t = a[i]", "row in range(n):\n        t = a[row]"),
        ("t = a[i] - s\n        s += t", "gap = a[i] - s\n        s += gap"),
        ("i * 2 for i in a if i", "x * 2 for x in a if x"),
        ("width=", "reach="),
        ('"é"', "u'\\xe9'"),
    ],
)
def test_spelling_changes_nothing(pairs):
    assert read(edited(*pairs)) == read(SOURCE)


@pytest.mark.parametrize(
    "pairs",
    [
        ("a[i] - s", "s - a[i]"),
        ("range(n)", "range(a)"),
        ("s += t", "t += t"),
        ("0.0", "0"),
        ("axis=0", "keepdims=0"),
        ("helper", "other"),
        ("        a[i] = t", "    a[i] = t"),
        ("    s = 0.0\n", "    s = 0.0\n    for _ in a: pass\n"),
    ],
)
def test_an_edit_changes_the_hash(pairs):
    assert read(edited(*pairs))[0] != read(SOURCE)[0]


def test_loops_that_change_places_change_the_hash():
    text = "def f(a, n):\n for {} in range(n):\n  for {} in range(n):\n   a[i, j] = 0"
    assert read(text.format("i", "j"))[0] != read(text.format("j", "i"))[0]
