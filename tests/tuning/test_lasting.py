"""Stored schedules outlast respelling and unrelated passes, are migrated whole, and are never dropped in silence."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from kernelbuild import sdk
from kernelbuild.cli import main
from kernelbuild.core import ir
from kernelbuild.plugins import cpu_openmp
from kernelbuild.registry import Registry, installed
from kernelbuild.settings import lock
from kernelbuild.settings.project import load_project
from kernelbuild.tuning.selection import selected_tasks

KERNELS = 'smooth = "f64[:, :], f64[:, :]"'
KEY = ("pkg._fast", "smooth", "f64[:, :], f64[:, :]", "cpu_openmp")

HELPER = """\
def damp(values, by):
    for i in range(values.shape[0]):
        values[i] = values[i] * by + 1
"""
KERNEL = """\
def smooth(a, out):
    for row in range(a.shape[0]):
        for column in range(a.shape[1]):
            out[row, column] += a[row, column]
    damp(a[0], by=0.5)
    damp(out[:, 0], by=0.25)
    return (a * a).sum()
"""
SOURCE = f"{HELPER}\n{KERNEL}"

OLD = ("tile row 8 64", "serial row.tile", "unroll i.2 2", "scalar k.2", "set tile-time kilobytes 256")
NEW = ("tile @for 8 64", "serial @for.tile", "unroll @damp.2/for 2", "scalar @sum:add1", "set tile-time kilobytes 256")


def write_format_1(root, schedule, key=KEY):
    names = 'module = "{}"\nkernel = "{}"\nsignature = "{}"\ntarget = "{}"\n'.format(*key)
    entry = f'[[tuned]]\n{names}fingerprint = "0"\nschedule = {list(schedule)}\nnote = "twice as fast"\n'
    (root / lock.NAME).write_text(f"version = 1\n\n{entry}")


def programs(root, registry=None):
    registry = registry or installed()
    for task in selected_tasks(load_project(root, installed()), (), ["cpu_openmp"]):
        if (variant := task.variant(registry)).tuned:
            variant = replace(variant, instruction_sets=variant.instruction_sets[:1])
            yield variant.generate(variant.translate(registry), registry).program


def scheduled(program):
    """Each action on a loop that was applied, with the place of its loop."""
    remarks = (remark for remark in program.remarks if remark.text.startswith("scheduled: "))
    return {remark.text.removeprefix("scheduled: "): remark.at for remark in remarks}


def notices(program):
    return [remark.text for remark in program.remarks if remark.notice]


def rewrite(root, source, **how):
    (root / "src" / "pkg" / "kernels.py").write_text(source, **how)


@pytest.fixture
def tuned(project):
    root = project(KERNELS, SOURCE)
    write_format_1(root, OLD)
    assert main(["tune", str(root), "--migrate"]) == 0
    return root


def test_migration_names_constructs_and_keeps_the_code(project, capsys):
    root = project(KERNELS, SOURCE)
    write_format_1(root, OLD)
    [before] = programs(root)
    assert list(scheduled(before)) == list(OLD[:-1])
    assert main(["tune", str(root), "--migrate"]) == 0
    entry, [after] = lock.read_lock(root)[KEY], programs(root)
    assert (entry.schedule, entry.note, entry.fingerprint) == (NEW, "twice as fast", None)
    assert [tree.split()[0] for tree in entry.source] == ["smooth", "damp"]
    assert (after.host, after.kernels, notices(after)) == (before.host, before.kernels, [])
    text = (root / lock.NAME).read_text()
    for flag in ("--migrate", "--accept"):
        assert main(["tune", str(root), flag]) == 0
        assert capsys.readouterr().out.endswith("no entry needs that\n") and (root / lock.NAME).read_text() == text


def test_the_lock_of_the_first_release_migrates(tmp_path):
    root = shutil.copytree(Path(__file__).parents[1] / "released" / "first", tmp_path / "first")
    [before] = programs(root)
    assert main(["tune", str(root), "--migrate"]) == 0
    [after] = programs(root)
    assert list(scheduled(after)) == ["balance @div:axis0", "vectorise @sum:add0 4", "upcast @div:axis0 2"]
    assert (after.host, after.kernels) == (before.host, before.kernels)


def test_a_build_asks_for_the_migration_and_leaves_the_file(project, capsys):
    root = project(KERNELS, SOURCE)
    write_format_1(root, OLD)
    text = (root / lock.NAME).read_bytes()
    assert main(["generate", str(root), "--output", str(root / "out")]) == 0
    assert capsys.readouterr().out.count("`kernelbuild tune --migrate`") == 1
    assert (root / lock.NAME).read_bytes() == text


def test_an_action_that_cannot_be_placed_stays_and_never_applies(project):
    root = project(KERNELS, SOURCE)
    write_format_1(root, ["unroll line 2", "skip gone", "set tile-time gone 2", "serial r*", "scalar k.2"])
    assert main(["tune", str(root), "--migrate"]) == 0
    entry = lock.read_lock(root)[KEY]
    assert entry.schedule == ("skip gone", "set tile-time gone 2", "serial r*", "scalar @sum:add1")
    assert entry.unplaced == ("unroll line 2",)
    rewrite(root, SOURCE.replace("column", "line"))
    [program] = programs(root)
    assert list(scheduled(program)) == ["serial row", "scalar @sum:add1"]
    assert notices(program) == [
        "the action `unroll line 2` is left out: it named no loop when it was migrated",
        "the action `skip gone` is left out: it names no tunable pass",
        "the action `set tile-time gone 2` is left out: tile-time has no option `gone`",
        "part of its tuning is unused: run `kernelbuild tune`, or correct its entry in kernelbuild.lock",
    ]


def test_the_entry_of_a_kernel_that_does_not_compile_stays(project, capsys):
    root = project(KERNELS, SOURCE.replace(".sum()", ".nothing()"))
    write_format_1(root, OLD)
    text = (root / lock.NAME).read_text()
    assert main(["tune", str(root), "--migrate"]) == 1
    assert "nothing" in capsys.readouterr().err and (root / lock.NAME).read_text() == text


def test_a_kernel_that_is_not_optimised_for_now_migrates(project):
    root = project(KERNELS, SOURCE, top="optimize = false")
    write_format_1(root, OLD)
    assert main(["tune", str(root), "--migrate"]) == 0
    assert lock.read_lock(root)[KEY].schedule == NEW


def test_a_gpu_reports_actions_on_loops(project, capsys):
    root = project(KERNELS, SOURCE, top='optional-targets = ["opencl"]')
    write_format_1(root, ["serial row"], (*KEY[:3], "opencl"))
    assert main(["explain", "smooth", "--project", str(root), "--target", "opencl"]) == 0
    assert "`serial row` is left out: actions on loops apply only to CPU targets" in capsys.readouterr().out


RESPELT = {
    "comments": SOURCE.replace("):\n", "):  # why\n\n").replace("    damp(a", '    """Text."""\n    damp(a'),
    "locals": SOURCE.replace("row", "i").replace("column", "k").replace("values", "v").replace("by", "factor"),
    "layout": SOURCE.replace("    ", "\t").replace("(a * a).sum()", "(\n(a\n* a)\n.sum( )\n)"),
    "moved": f"import math\n\ndef unrelated(x):\n    for y in x: pass\n{KERNEL}\n\n\n{HELPER}",
}


@pytest.mark.parametrize("source", RESPELT.values(), ids=RESPELT)
def test_a_schedule_outlasts_respelling(tuned, source):
    rewrite(tuned, source, encoding="utf-8-sig", newline="\r\n")
    [program] = programs(tuned)
    assert (tuple(scheduled(program)), notices(program)) == (NEW[:-1], [])


def test_a_schedule_outlasts_moving_a_helper_to_another_module(tuned):
    (tuned / "src" / "pkg" / "helpers.py").write_text(HELPER)
    rewrite(tuned, f"from pkg.helpers import damp\n{KERNEL}")
    [program] = programs(tuned)
    assert (tuple(scheduled(program)), notices(program)) == (NEW[:-1], [])


@dataclass(frozen=True)
class AddLoops(sdk.Pass):
    """Fills a scratch array first, in loops that take the names of the kernel's own."""

    def run(self, function, context):
        scratch, added = context.names.buffer("scratch", ir.INT), []
        for name in ("row", "i", "k"):
            counter = context.names.var(name)
            added.append(ir.For(counter, ir.ZERO, ir.Const(99), (ir.Store(scratch, (counter,), counter),)))
        return replace(function, body=(ir.Allocate(scratch, (ir.Const(99),)), *added, *function.body))


def test_a_schedule_outlasts_a_pass_that_adds_loops(tuned):
    hook = sdk.hookimpl(lambda: [sdk.Placement(AddLoops(), "schedule", before=("apply-schedule",))])
    plugin = SimpleNamespace(KERNELBUILD_INTERFACE=1, kernelbuild_passes=hook)
    [before], [after] = programs(tuned), programs(tuned, Registry({"cpu": cpu_openmp, "loops": plugin}))
    assert [(loop.name, loop.at) for loop in after.loops[:3]] == [("row", None), ("i", None), ("k", None)]
    assert (scheduled(after), notices(after)) == (scheduled(before), [])
    assert [loop.constructs for loop in after.loops[3:]] == [loop.constructs for loop in before.loops]


def test_an_edit_to_a_helper_suspends_only_the_actions_in_it(tuned):
    rewrite(tuned, SOURCE.replace("by + 1", "by + 2"))
    [program] = programs(tuned)
    assert list(scheduled(program)) == ["tile @for 8 64", "serial @for.tile", "scalar @sum:add1"]
    left_out, advice = notices(program)
    assert "`unroll @damp.2/for 2` is left out: it may mean another loop after the change to damp" in left_out
    assert "`kernelbuild tune --accept`" in advice


def test_an_edit_to_the_kernel_suspends_its_actions_until_they_are_accepted(tuned, capsys):
    build = ["generate", str(tuned), "--output", str(tuned / "out")]
    assert main(build) == 0
    # This leaves the IR as it was, so the cache must not answer.
    rewrite(tuned, SOURCE.replace("    return", "    pass\n    return"))
    capsys.readouterr()
    assert main(build) == 0
    shown = capsys.readouterr().out
    assert all(f"`{action}` is left out" in shown for action in NEW[:-1]) and NEW[-1] not in shown
    assert main(["tune", str(tuned), "--accept"]) == 0
    source = tuned / "src" / "pkg" / "kernels.py"
    assert f"`serial @for.tile` is now aimed at {source}:6" in capsys.readouterr().out
    [program] = programs(tuned)
    assert (tuple(scheduled(program)), notices(program)) == (NEW[:-1], [])


def test_a_helper_that_the_compiler_no_longer_reaches_is_no_edit(tuned):
    entry = lock.read_lock(tuned)[KEY]
    lock.write_entry(tuned, KEY, replace(entry, source=(*entry.source, "unreached 0123456789abcdef")))
    [program] = programs(tuned)
    assert (tuple(scheduled(program)), notices(program)) == (NEW[:-1], [])


def test_actions_reach_a_helper_that_is_otherwise_too_large_to_copy(project):
    steps = "".join(f"    for i in range(1, len(x)):\n        x[i] += x[i - 1] * {k}\n" for k in range(40))
    root = project('both = "f64[:], f64[:]"', f"def big(x):\n{steps}def both(a, b):\n    big(a)\n    big(b)\n")
    [task] = selected_tasks(load_project(root, installed()), (), ())
    assert task.variant(installed()).translate(installed()).routines
    write_format_1(root, ["unroll i.42 2"], task.key)
    assert main(["tune", str(root), "--migrate"]) == 0
    [program] = programs(root)
    assert list(scheduled(program)) == ["unroll @big.2/for.2 2"]
