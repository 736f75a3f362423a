"""The GPU's passes, in order, and where they go in the pipeline."""

from __future__ import annotations

from itertools import pairwise

from kernelbuild.codegen.gpu.options import GridOptions
from kernelbuild.codegen.gpu.passes.devices import SplitDevices, UseQueues
from kernelbuild.codegen.gpu.passes.fission import SeparateKernels
from kernelbuild.codegen.gpu.passes.indexing import CoalesceAccesses, MapToGrid
from kernelbuild.codegen.gpu.passes.kernels import InsertBarriers, ReadImages, SizeLaunches, UnrollLoops
from kernelbuild.codegen.gpu.passes.orders import LiftParallelLoops, SweepDiagonals
from kernelbuild.codegen.gpu.passes.products import TileProducts
from kernelbuild.codegen.gpu.passes.reductions import GroupReductions, SplitLongReductions
from kernelbuild.codegen.gpu.passes.rows import GroupRows, ScheduleMatrixVector
from kernelbuild.codegen.gpu.passes.scatter import ScatterSums
from kernelbuild.codegen.gpu.passes.scratch import HoistScratch
from kernelbuild.codegen.gpu.passes.serial import JoinShortLaunches, PlaceSerialParts
from kernelbuild.codegen.gpu.passes.tensor_cores import UseTensorCores
from kernelbuild.codegen.gpu.passes.transposes import StageTransposes
from kernelbuild.codegen.gpu.passes.upcasts import LoadVectors, UpcastRows
from kernelbuild.core.transform import Pass
from kernelbuild.hooks import Placement


def grid_passes(options: GridOptions, images: bool = False) -> list[Placement]:
    """Each pass of the stage `schedule` takes the nests that suit it, and leaves the rest to those that follow."""
    on_device = options.serial == "device"
    joining = [JoinShortLaunches()] if on_device else []
    # fmt: off
    schedule: list[Pass] = [
        SweepDiagonals(), *joining, SeparateKernels(), SplitDevices(options.devices),
        UseTensorCores(), TileProducts(options.upcast),
        ScatterSums(), GroupReductions(options.grouping),
        ScheduleMatrixVector(options.upcast), SplitLongReductions(), GroupRows(options.grouping),
        CoalesceAccesses(), StageTransposes(), LoadVectors(), UpcastRows(options.upcast),
        HoistScratch(), MapToGrid(options.indexing, options.block, bool(options.grid)),
        PlaceSerialParts(on_device, options.devices == 1), UseQueues(options.streams),
    ]
    # fmt: on
    return [
        Placement(LiftParallelLoops(), "reorder", before=("promote-stores",), after=("shrink-buffers",)),
        *_in_order("schedule", schedule),
        Placement(SizeLaunches(options.grid), "split", after=("split-kernels",)),
        *_in_order("tile", [ReadImages(images), UnrollLoops(), InsertBarriers()]),
    ]


def _in_order(stage: str, steps: list[Pass]) -> list[Placement]:
    later = (Placement(step, stage, after=(previous.name,)) for previous, step in pairwise(steps))
    return [Placement(steps[0], stage), *later]
