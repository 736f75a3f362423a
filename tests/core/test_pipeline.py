"""Plugins' passes take their places by their constraints and names, never by the order of registration."""

import itertools
from dataclasses import make_dataclass

import pytest

from kernelbuild import BuildError
from kernelbuild.core.runner import Pipeline
from kernelbuild.core.transform import Pass
from kernelbuild.hooks import Capabilities, Placement

Early, Late, Loose = (make_dataclass(name, [], bases=(Pass,), frozen=True)() for name in ("Early", "Late", "Loose"))


def order(*placements):
    [stage] = [stage for stage in Pipeline(Capabilities(), [], placements).stages if stage.name == "split"]
    return [step.name for step in stage.passes]


def test_registration_order_does_not_matter():
    placements = [
        Placement(Early, "split", before=("late",)),
        Placement(Late, "split", before=("pack-arguments",)),
        Placement(Loose, "split"),
    ]
    first, rest = ("use-zero-pages", "split-kernels"), ("tile-fallbacks", "release-buffers", "share-kernels")
    for shuffled in itertools.permutations(placements):
        assert order(*shuffled) == [*first, "early", "late", "pack-arguments", *rest, "loose"]


@pytest.mark.parametrize(
    ("placements", "message"),
    [
        ([Placement(Early, "split", after=("late",)), Placement(Late, "split", after=("early",))], "early -> late"),
        ([Placement(Early, "split", after=("missing",))], "early refers to missing"),
        ([Placement(Early, "nowhere")], "unknown stage, nowhere"),
    ],
)
def test_an_impossible_place_is_named(placements, message):
    with pytest.raises(BuildError, match=message):
        order(*placements)
