"""The search, its child process and what it stores. Where a time would decide, it is given and not measured."""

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


def test_an_interrupted_search_is_locked_and_used_after_a_local_is_renamed(project, scripted, capsys):
    root = project(KERNELS)
    scripted({"scalar @mult:axis0": (0.5, 0.5), "serial @mult:axis0": KeyboardInterrupt})
    assert main(["tune", str(root)]) == 130
    assert lock.read_lock(root)[KEY].schedule == ("scalar @mult:axis0",)
    source = root / "src" / "pkg" / "kernels.py"
    source.write_text(source.read_text().replace("by", "factor"))
    main(["explain", "scale", "--project", str(root)])
    assert "scheduled: scalar @mult:axis0" in capsys.readouterr().out


def test_the_actions_that_are_proposed_name_constructs():
    program = new_search().build(())[1]
    assert {action.split()[1] for action in search.proposals(program, ())} == {"@mult:axis0"}


def test_tuning_one_kernel_migrates_the_others_and_keeps_strays(project, scripted):
    root = project(
        f'{KERNELS}\nother = "f64[:]"', "def scale(x, by):\n    return x * by\ndef other(x):\n    return -x\n"
    )
    other, stray = ("pkg._fast", "other", "f64[:]", "cpu_openmp"), ("pkg._fast", "gone", "f64[:]", "cpu_openmp")
    old = lock.Tuned(fingerprint="0", schedule=("serial i", "swap row"), note="from the cluster")
    for key in (other, stray):
        lock.write_entry(root, key, old)
    scripted({"scalar @mult:axis0": (0.5, 0.5)})
    assert main(["tune", str(root), "--kernel", "scale"]) == 0
    entries = lock.read_lock(root)
    assert entries[KEY].schedule == ("scalar @mult:axis0",) and entries[stray] == old
    assert (entries[other].schedule, entries[other].unplaced) == (("serial @usub:axis0",), ("swap row",))
    assert entries[other].note == "from the cluster"


def test_tuning_again_starts_from_the_actions_that_still_apply(project, scripted, capsys):
    root = project(KERNELS)
    lock.write_entry(root, KEY, lock.Tuned(fingerprint="0", schedule=("skip gone", "scalar i", "swap row")))
    scripted({"scalar @mult:axis0": (0.5, 0.5)})
    assert main(["tune", str(root)]) == 0
    tuned = lock.read_lock(root)[KEY]
    assert (tuned.schedule, tuned.unplaced) == (("scalar @mult:axis0",), None)
    assert "its entry no longer has ['skip gone', 'swap row']" in capsys.readouterr().out
    assert new_search().usable(("skip gone", "scalar i", "swap i", "serial i")) == ("scalar i", "serial i")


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
    lock.write_entry(root, KEY, lock.Tuned(fingerprint="0", schedule=tuple(actions)) if stored else None)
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
    lock.write_entry(root, stray, lock.Tuned(fingerprint="0", schedule=("scalar i",)))
    for command in (["explain", "scale", "--project"], ["check"], ["generate", "--output", str(root / "out")]):
        assert main([*command, str(root)]) == 0
        [notice] = [line for line in "".join(capsys.readouterr()).splitlines() if "notice" in line]
        assert "{}.{}({}) on {}, which the project does not list".format(*stray) in notice


def test_an_entry_for_a_kernel_that_is_not_optimised_gives_a_notice(project, capsys):
    root = project(KERNELS, top="optimize = false")
    lock.write_entry(root, KEY, lock.Tuned(fingerprint="0", schedule=("scalar i",)))
    assert main(["generate", str(root), "--output", str(root / "out")]) == 0
    assert "its tuned schedule is left out" in capsys.readouterr().out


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
