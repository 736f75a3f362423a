"""Testing accesses by families finds what testing every pair would."""

import itertools
import random

from kernelbuild.core.analysis.dependence import Iterations, accesses
from kernelbuild.core.analysis.facts import Facts
from kernelbuild.core.analysis.memory import Memory
from kernelbuild.core.ir import F64, ZERO, Buffer, Const, For, Load, Store, Var
from kernelbuild.core.rewrite import simplify

A, I = Buffer("a", F64), Var("i")  # noqa: E741


def test_a_loop_carries_a_dependence_exactly_if_two_iterations_share_an_element():
    rng, outcomes = random.Random(0), set()
    for _ in range(300):
        step, count = rng.choice([-7, 1, 2, 5, 9]), rng.randint(1, 3)
        writes, reads = ([rng.randint(-3, 3) for _ in range(count)] for _ in "wr")
        places = [[(simplify(I * step + offset),) for offset in offsets] for offsets in (writes, reads)]
        loop = For(I, ZERO, Const(8), tuple(Store(A, w, Load(A, r)) for w, r in zip(*places, strict=True)))
        meet = any(
            i * step + w == j * step + other
            for i, j in itertools.permutations(range(8), 2)
            for w, other in itertools.product(writes, reads + writes)
        )
        iterations = Iterations(loop, Facts(), Memory((loop,)))
        by_pairs = any(itertools.starmap(iterations.conflict, itertools.product(accesses(loop.body), repeat=2)))
        assert any(iterations.carried()) == by_pairs == meet
        outcomes.add(meet)
    assert outcomes == {False, True}
