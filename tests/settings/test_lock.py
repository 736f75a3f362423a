"""The text of kernelbuild.lock: what is refused, and what writing leaves alone."""

from dataclasses import replace

import pytest

from kernelbuild.cli import main
from kernelbuild.settings import lock

NAMES = 'module = "pkg._fast"\nkernel = "scale"\nsignature = "f64[:], float"\ntarget = "cpu_openmp"\n'
SOURCE = 'source = ["scale 0123456789abcdef"]\n'
ENTRY = f'[[tuned]]\n{NAMES}{SOURCE}schedule = ["scalar @mult:axis0"]\n'
KEY = ("pkg._fast", "scale", "f64[:], float", "cpu_openmp")
NEW = lock.Tuned(source=("scale 0123456789abcdef",), schedule=("serial @for",), note="new")

FORMAT_1 = """\
# Ours. Do not delete.
version = 1

[[tuned]]
module = "pkg._fast"
kernel = "größe"
signature = "f64[:], 'wrap'"
target = "llvm"
fingerprint = "0123456789abcdef"
schedule = [
    "swap i",  # by far the larger gain
    "set tile-time sweeps 4",
]
machine = "the cluster"
"""


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        ("version = 3\n[[other]]", "has format 3, and this kernelbuild reads formats 1 to 2", 1),
        ("version = 0", "has format 0", 1),
        ("version = '2'", "`version` must be a whole number", 1),
        ("", "has no `version`", None),
        ("<<<<<<< HEAD", "invalid TOML", 1),
        ("version = 2\ntuned = 3", "`tuned` must be a list", 2),
        ("version = 2\ntuned = [3]", "an item of `tuned` must be a table", 2),
        ("version = 1\n[[tuned]]\nmodule = 'a'", "this entry has no `kernel`", 2),
        (f"version = 1\n{ENTRY}", "this entry has no `fingerprint`", 2),
        (f"version = 2\n{ENTRY.replace(SOURCE, '')}", "this entry has no `source`", 2),
        (f"version = 2\n{ENTRY.replace('0123', '')}", "must be a function's name and its hash", 7),
        (f"version = 2\n{ENTRY.replace('scalar', 'scaler')}", "is not a schedule action", 8),
        (f"version = 2\n{ENTRY}unplaced = [1]", "an item of `unplaced` must be a string", 9),
        (f"version = 2\n{ENTRY}{ENTRY}", "this is a second entry for scale(f64[:], float)", 9),
    ],
)
def test_a_lock_that_cannot_be_read_is_an_error_and_is_kept(project, capsys, text, message, line):
    root = project()
    (root / lock.NAME).write_text(text)
    for command in (["tune"], ["tune", "--migrate"], ["tune", "--accept"], ["check"]):
        assert main([*command, str(root)]) == 1
        shown = capsys.readouterr().err
        assert message in shown and "Traceback" not in shown
        assert line is None or f"{lock.NAME}:{line}:" in shown
    assert (root / lock.NAME).read_text() == text


def test_writing_one_entry_leaves_the_rest_of_the_file(tmp_path):
    (tmp_path / lock.NAME).write_text(FORMAT_1, encoding="utf-8-sig", newline="\r\n")
    before = lock.read_lock(tmp_path)
    lock.write_entry(tmp_path, KEY, NEW)
    assert lock.read_lock(tmp_path) == before | {KEY: NEW}
    lock.write_entry(tmp_path, KEY, None)
    assert (tmp_path / lock.NAME).read_text(encoding="utf-8").strip() == FORMAT_1.replace("= 1", "= 2").strip()


def test_changing_an_entry_keeps_its_comments_and_unknown_keys(tmp_path):
    (tmp_path / lock.NAME).write_text(FORMAT_1, encoding="utf-8")
    [(key, old)] = lock.read_lock(tmp_path).items()
    lock.write_entry(tmp_path, key, new := replace(old, fingerprint=None, source=NEW.source))
    assert lock.read_lock(tmp_path) == {key: new}
    text = (tmp_path / lock.NAME).read_text(encoding="utf-8")
    assert "# by far the larger gain" in text and 'machine = "the cluster"' in text


def test_removing_an_entry_keeps_the_comment_above_the_next(tmp_path):
    following = f"# Tuned on the cluster.\n{ENTRY.replace('scale', 'shift')}"
    (tmp_path / lock.NAME).write_text(f"version = 2\n\n{ENTRY}\n{following}")
    lock.write_entry(tmp_path, KEY, None)
    assert (tmp_path / lock.NAME).read_text() == f"version = 2\n\n{following}"


def test_the_text_does_not_depend_on_the_order_of_tuning(tmp_path):
    texts = set()
    for order in ("abc", "cba", "bca", "acb"):
        (root := tmp_path / order).mkdir()
        for kernel in order:
            lock.write_entry(root, ("m", kernel, "int", "llvm"), NEW)
        texts.add((root / lock.NAME).read_text())
    [text] = texts
    assert text.count("\n\n[[tuned]]\n") == 3


@pytest.mark.parametrize("tables", ["", "tuned = []", f"tuned = [{{ {', '.join(ENTRY.splitlines()[1:])} }}]"])
def test_any_spelling_of_the_list_can_be_added_to(tmp_path, tables):
    (tmp_path / lock.NAME).write_text(f"version = 2\n{tables}")
    before, key = lock.read_lock(tmp_path), ("a", "b", "int", "llvm")
    lock.write_entry(tmp_path, key, NEW)
    assert lock.read_lock(tmp_path) == before | {key: NEW}


def test_in_format_1_the_later_of_two_entries_holds(tmp_path):
    entry = f'[[tuned]]\n{NAMES}fingerprint = ""\n'
    (tmp_path / lock.NAME).write_text(f'version = 1\n{entry}schedule = "swap i"\n{entry}schedule = "serial i"')
    assert lock.read_lock(tmp_path)[KEY].schedule == ("serial i",)
    lock.write_entry(tmp_path, KEY, NEW)
    assert lock.read_lock(tmp_path) == {KEY: NEW}
