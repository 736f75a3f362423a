"""The search, its child process and the lock file. Where a time would decide, it is given and not measured."""

import numpy as np
import pytest

import kernelbuild
from kernelbuild import BuildError
from kernelbuild.cli import main
from kernelbuild.codegen.compiler import find_toolchain
from kernelbuild.core.options import Options
from kernelbuild.registry import installed
from kernelbuild.settings import lock
from kernelbuild.settings.signatures import parse_signatures
from kernelbuild.testing import missing
from kernelbuild.tuning import search, trials
from kernelbuild.tuning.examples import fitted, guessed

KERNELS = 'scale = { signatures = "f64[:], float", example = [[1000], 2] }'
KEY = ("pkg._fast", "scale", "f64[:], float", "cpu_openmp")


def double(x):
    return x * 2


@pytest.fixture
def scripted(monkeypatch):
    """Takes, for each action, the factor by which it changes the time in the search and in the second measurement."""

    def script(factors):
        def ratios(self, schedule, rounds):
            found = [factors[action] for action in schedule]
            if KeyboardInterrupt in found:
                raise KeyboardInterrupt
            return [float(np.prod([pair[rounds > 3] for pair in found]))] * rounds

        monkeypatch.setattr(search, "proposals", lambda *_: list(factors))
        monkeypatch.setattr(search.Search, "ratios", ratios)
        monkeypatch.setattr(search, "_HOPELESS", float("inf"))

    return script


def new_search(function=double):
    [signature] = parse_signatures("f64[:]")
    return search.Search(function, signature, installed().target("cpu_openmp"), Options(), 2, 600)


def test_gains_are_combined_and_illegal_actions_passed_over(scripted):
    scripted({"swap i": (0.1, 0.1), "vectorise i 2": (0.8, 0.8), "serial i": (0.5, 0.5)})
    result = new_search().run((np.ones(99),))
    assert set(result.schedule) == {"vectorise i 2", "serial i"}
    assert result.speedup == pytest.approx(2.5)


def test_a_winner_must_win_again(scripted):
    scripted({"vectorise i 2": (0.5, 1.0)})
    assert new_search().run((np.ones(99),)).schedule == ()


def test_the_child_finds_wrong_answers_and_survives_hangs_and_crashes():
    def build(body):
        return new_search(body).build(())[0]

    def make(stuck, factor, far):
        def double(x):
            while stuck and x[0] > 0:
                x[0] += 1
            return x * factor + (x[int(x[0]) << 44] if far else 0)

        return double

    crashing = new_search(make(False, 2, True))
    crashing.options = Options(checks=False)
    arguments = (np.ones(99),)
    with trials.Bench("double", "cpu_openmp", arguments, trials.expected_of(double, arguments)) as bench:
        assert bench.check(build(make(False, 2.001, False)), 60)[0] == 1
        with pytest.raises(trials.Rejected, match="took too long"):
            bench.check(build(make(True, 2, False)), 0.3)
        with pytest.raises(trials.Rejected, match="crashed"):
            bench.check(crashing.build(())[0], 60)
        assert bench.check(build(double), 60)[0] == 0
        assert len(bench.ratios(build(double), build(double), 2, 60)) == 2


def test_a_candidate_with_a_wrong_answer_never_wins(scripted, monkeypatch):
    scripted({"serial i": (0.1, 0.1)})
    answers = iter([(0.0, 1.0), (0.5, 1.0)])
    monkeypatch.setattr(trials.Bench, "check", lambda *_: next(answers))
    result = new_search().run((np.ones(99),))
    assert result.schedule == ()
    assert "differ from the plain function's" in result.rejected["serial i",]


def test_an_interrupted_search_is_locked_and_used_though_the_source_changes(project, scripted, capsys):
    root = project(KERNELS)
    scripted({"scalar i": (0.5, 0.5), "serial i": KeyboardInterrupt})
    assert main(["tune", str(root)]) == 130
    assert lock.read_lock(root)[KEY].schedule == ("scalar i",)
    source = root / "src" / "pkg" / "kernels.py"
    source.write_text(source.read_text().replace("x * by", "x + by"))
    main(["explain", "scale", "--project", str(root)])
    assert "scheduled: scalar i" in capsys.readouterr().out


LEFT_OUT = {
    "unroll row 2": "it names no loop",
    "swap i": "its body is not just one loop, with the same range each time",
    "skip gone": "it names no tunable pass",
    "set tile-time gone 2": "tile-time has no option `gone`",
}


@pytest.mark.parametrize("stored", [True, False])
def test_an_action_that_applies_nowhere_gives_a_notice(project, capsys, stored):
    actions = [*LEFT_OUT, "scalar *"]
    own = [] if stored else [f"try {action}" for action in actions]
    root = project(f'scale = {{ signatures = "f64[:], float", schedule = {own} }}')
    lock.write_lock(root, {KEY: lock.Tuned("", tuple(actions))} if stored else {})
    build = ["generate", str(root), "--output", str(root / "out")]
    # The second build finds the kernel in the cache.
    for command in (["explain", "scale", "--project", str(root)], build, build):
        assert main(command) == 0
        shown = capsys.readouterr().out
        assert shown.count("is left out") == len(LEFT_OUT)
        assert all(f"the action `{action}` is left out: {why}" in shown for action, why in LEFT_OUT.items())


@pytest.mark.parametrize("part", range(4))
def test_an_entry_that_serves_no_kernel_gives_a_notice(project, capsys, part):
    root, stray = project(KERNELS), (*KEY[:part], "gone", *KEY[part + 1 :])
    lock.write_lock(root, dict.fromkeys([KEY, stray], lock.Tuned("", ("scalar i",))))
    for command in (["explain", "scale", "--project"], ["check"], ["generate", "--output", str(root / "out")]):
        assert main([*command, str(root)]) == 0
        [notice] = [line for line in "".join(capsys.readouterr()).splitlines() if "notice" in line]
        assert "{}.{}({}) on {}, which the project does not list".format(*stray) in notice


def test_an_entry_for_a_kernel_that_is_not_optimised_gives_a_notice(project, capsys):
    root = project(KERNELS, top="optimize = false")
    lock.write_lock(root, {KEY: lock.Tuned("", ("scalar i",))})
    assert main(["generate", str(root), "--output", str(root / "out")]) == 0
    assert "its tuned schedule is left out" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2\n[[other]]", "has format 2, and this kernelbuild reads format 1"),
        ("", "has no `version`"),
        ("version = 1\n[[tuned]]\nmodule = 'a'", "this entry has no `kernel`"),
        ("<<<<<<< HEAD", "invalid TOML"),
    ],
)
def test_a_lock_that_cannot_be_read_is_an_error_and_is_kept(project, capsys, text, message):
    root = project(KERNELS)
    (root / lock.NAME).write_text(text)
    assert main(["tune", str(root)]) == main(["check", str(root)]) == 1
    assert message in capsys.readouterr().err
    assert (root / lock.NAME).read_text() == text


def test_format_1_reads_and_writes(tmp_path):
    text = """\
# Schedules that `kernelbuild tune` found. Commit this file: builds read it.
version = 1

[[tuned]]
module = "pkg._fast"
kernel = "größe"
signature = "f64[:], 'wrap'"
target = "llvm"
fingerprint = "0123456789abcdef"
schedule = ["swap i", "set tile-time sweeps 4"]
note = ""
"""
    (tmp_path / lock.NAME).write_text(text, encoding="utf-8-sig", newline="\r\n")
    lock.write_lock(tmp_path, lock.read_lock(tmp_path))
    assert (tmp_path / lock.NAME).read_text(encoding="utf-8") == text


@pytest.mark.parametrize(
    ("example", "message"),
    [("[[3, 3], 2]", "fits none of its signatures"), ('"src/pkg/kernels.py:absent"', "it has no function `absent`")],
)
def test_a_bad_example_is_named(project, capsys, example, message):
    assert main(["tune", str(project(KERNELS.replace("[[1000], 2]", example)))]) == 1
    assert message in capsys.readouterr().err


def test_examples_take_each_signatures_types():
    [signature] = parse_signatures("f32[:, 3], (int, float), i32[:]")
    x, pair, index = fitted([[5, 3], [1, 2], [7]], signature)
    assert (x.dtype, x.shape, pair, type(pair[1]), index.dtype) == (np.float32, (5, 3), (1, 2), float, np.int32)
    assert fitted([[5, 4], [1, 2], [7]], signature) is None
    assert guessed(lambda x, pair, index: x[index], signature)[0].shape[0] > 12


def test_compile_tunes_in_process():
    x = np.arange(50_000.0)
    assert np.array_equal(kernelbuild.compile(double, "f64[:]", beam=1, seconds=1, example=(x,))(x), x * 2)
    with pytest.raises(BuildError, match="`beam` must be"):
        kernelbuild.compile(double, "f64[:]", beam=0)


@pytest.mark.parametrize("target", ["llvm", "opencl"])
def test_other_targets_are_tuned_too(target):
    chosen = installed().target(target)
    if obstacle := chosen.cannot_build(find_toolchain()) or chosen.cannot_run():
        missing(target, obstacle.reason)
    [signature] = parse_signatures("f64[:]")
    tuning = search.Search(double, signature, chosen, Options(), 1, 1e-3)
    tuning.spent = lambda: 2 * tuning.result.tried
    result = tuning.run((np.ones(999),))
    assert (result.tried, result.rejected) == (1, {})
