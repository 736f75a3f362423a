"""The pipeline: every pass, in order, from the frontend's array IR to the linear form that renderers print."""

from __future__ import annotations

from dataclasses import dataclass

from kernelbuild.core.ir import verify as verifier
from kernelbuild.core.passes.fuse.buffer_lines import BufferLines
from kernelbuild.core.passes.fuse.distribute_products import DistributeProducts
from kernelbuild.core.passes.fuse.fuse_loops import FuseLoops
from kernelbuild.core.passes.fuse.slide_tables import SlideTables
from kernelbuild.core.passes.fuse.split_at_pivots import SplitAtPivots
from kernelbuild.core.passes.fuse.stage_factors import StageFactors
from kernelbuild.core.passes.fuse.stop_at_fixed_points import StopAtFixedPoints
from kernelbuild.core.passes.fuse.stop_when_decided import StopWhenDecided
from kernelbuild.core.passes.fuse.summarise_calls import SummariseCalls
from kernelbuild.core.passes.fuse.tabulate_invariants import TabulateInvariants
from kernelbuild.core.passes.linearise.flatten_accesses import FlattenAccesses
from kernelbuild.core.passes.linearise.interleave_channels import InterleaveChannels
from kernelbuild.core.passes.linearise.join_masks import JoinMasks
from kernelbuild.core.passes.linearise.linearise import Linearise
from kernelbuild.core.passes.linearise.reverse_lanes import ReverseLanes
from kernelbuild.core.passes.loops.lower_maps import LowerMaps
from kernelbuild.core.passes.loops.lower_reductions import LowerReductions
from kernelbuild.core.passes.loops.roll_overlaps import RollOverlaps
from kernelbuild.core.passes.loops.tighten_loops import TightenLoops
from kernelbuild.core.passes.rangeify.bound_counters import BoundCounters
from kernelbuild.core.passes.rangeify.bound_indices import BoundIndices
from kernelbuild.core.passes.rangeify.check_sizes import CheckSizes
from kernelbuild.core.passes.rangeify.fold_index_arrays import FoldIndexArrays
from kernelbuild.core.passes.rangeify.fold_ravels import FoldRavels
from kernelbuild.core.passes.rangeify.fold_reshapes import FoldReshapes
from kernelbuild.core.passes.rangeify.inline_calls import InlineCalls
from kernelbuild.core.passes.rangeify.lower_handlers import LowerHandlers
from kernelbuild.core.passes.rangeify.lower_nonzero import LowerNonzero
from kernelbuild.core.passes.rangeify.place_externs import PlaceExterns
from kernelbuild.core.passes.rangeify.predicate_masks import PredicateMasks
from kernelbuild.core.passes.rangeify.promote_slots import PromoteSlots
from kernelbuild.core.passes.rangeify.rangeify import Rangeify
from kernelbuild.core.passes.rangeify.share_limits import ShareLimits
from kernelbuild.core.passes.rangeify.share_masks import ShareMasks
from kernelbuild.core.passes.rangeify.specialise_routines import SpecialiseRoutines
from kernelbuild.core.passes.rangeify.split_ranges import SplitRanges
from kernelbuild.core.passes.reorder.bound_positions import BoundPositions
from kernelbuild.core.passes.reorder.coalesce_cells import CoalesceCells
from kernelbuild.core.passes.reorder.defer_tails import DeferTails
from kernelbuild.core.passes.reorder.fold_stacks import FoldStacks
from kernelbuild.core.passes.reorder.free_segments import FreeSegments
from kernelbuild.core.passes.reorder.fuse_column_sums import FuseColumnSums
from kernelbuild.core.passes.reorder.merge_stores import MergeStores
from kernelbuild.core.passes.reorder.nest_conditions import NestConditions
from kernelbuild.core.passes.reorder.peel_last_values import PeelLastValues
from kernelbuild.core.passes.reorder.privatise_on_trial import PrivatiseOnTrial
from kernelbuild.core.passes.reorder.privatise_workspaces import PrivatiseWorkspaces
from kernelbuild.core.passes.reorder.promote_stores import PromoteStores
from kernelbuild.core.passes.reorder.shrink_buffers import ShrinkBuffers
from kernelbuild.core.passes.reorder.sink_updates import SinkUpdates
from kernelbuild.core.passes.reorder.speculate_loads import SpeculateLoads
from kernelbuild.core.passes.reorder.swap_loops import SwapLoops
from kernelbuild.core.passes.reorder.swap_reductions import SwapReductions
from kernelbuild.core.passes.reorder.transpose_columns import TransposeColumns
from kernelbuild.core.passes.schedule.apply_schedule import ApplySchedule
from kernelbuild.core.passes.schedule.blend_stores import BlendStores
from kernelbuild.core.passes.schedule.block_products import BlockProducts
from kernelbuild.core.passes.schedule.dot_few_rows import DotFewRows
from kernelbuild.core.passes.schedule.fuse_scans import FuseScans
from kernelbuild.core.passes.schedule.fuse_slices import FuseSlices
from kernelbuild.core.passes.schedule.halve_symmetric_products import HalveSymmetricProducts
from kernelbuild.core.passes.schedule.peel_boundaries import PeelBoundaries
from kernelbuild.core.passes.schedule.plan_loops import PlanLoops
from kernelbuild.core.passes.schedule.skew_recurrences import SkewRecurrences
from kernelbuild.core.passes.schedule.stream_stores import StreamStores
from kernelbuild.core.passes.schedule.strip_batches import StripBatches
from kernelbuild.core.passes.schedule.thread_loops import ThreadLoops
from kernelbuild.core.passes.schedule.tile_time import TileTime
from kernelbuild.core.passes.simplify.alternate_buffers import AlternateBuffers
from kernelbuild.core.passes.simplify.collapse_loads import CollapseLoads
from kernelbuild.core.passes.simplify.fuse_index_checks import FuseIndexChecks
from kernelbuild.core.passes.simplify.remove_dead_axes import RemoveDeadAxes
from kernelbuild.core.passes.simplify.simplify_reductions import SimplifyReductions
from kernelbuild.core.passes.simplify.split_buffers import SplitBuffers
from kernelbuild.core.passes.simplify.unroll_short_axes import UnrollShortAxes
from kernelbuild.core.passes.split.pack_arguments import PackArguments
from kernelbuild.core.passes.split.release_buffers import ReleaseBuffers
from kernelbuild.core.passes.split.share_kernels import ShareKernels
from kernelbuild.core.passes.split.split_kernels import SplitKernels
from kernelbuild.core.passes.split.tile_fallbacks import TileFallbacks
from kernelbuild.core.passes.split.use_zero_pages import UseZeroPages
from kernelbuild.core.passes.tidy.forward_values import ForwardValues
from kernelbuild.core.passes.tidy.remove_dead_code import RemoveDeadCode
from kernelbuild.core.passes.tidy.simplify import Simplify
from kernelbuild.core.passes.tile.batch_math import BatchMath
from kernelbuild.core.passes.tile.block_row_sums import BlockRowSums
from kernelbuild.core.passes.tile.carry_stores import CarryStores
from kernelbuild.core.passes.tile.defer_results import DeferResults
from kernelbuild.core.passes.tile.hoist_loads import HoistLoads
from kernelbuild.core.passes.tile.interleave_searches import InterleaveSearches
from kernelbuild.core.passes.tile.jam_rows import JamRows
from kernelbuild.core.passes.tile.join_rows import JoinRows
from kernelbuild.core.passes.tile.limit_streams import LimitStreams
from kernelbuild.core.passes.tile.plan_kernels import PlanKernels
from kernelbuild.core.passes.tile.prefetch_ahead import PrefetchAhead
from kernelbuild.core.passes.tile.prefetch_rows import PrefetchRows
from kernelbuild.core.passes.tile.skip_quiet_strips import SkipQuietStrips
from kernelbuild.core.passes.tile.stage_operands import StageOperands
from kernelbuild.core.passes.tile.tile_contractions import TileContractions
from kernelbuild.core.passes.tile.tile_transposes import TileTransposes
from kernelbuild.core.passes.vectorise.block_sums import BlockSums
from kernelbuild.core.passes.vectorise.branch_on_negatives import BranchOnNegatives
from kernelbuild.core.passes.vectorise.contract_products import ContractProducts
from kernelbuild.core.passes.vectorise.expand_divisions import ExpandDivisions
from kernelbuild.core.passes.vectorise.expand_math import ExpandMath
from kernelbuild.core.passes.vectorise.narrow_counts import NarrowCounts
from kernelbuild.core.passes.vectorise.narrow_integers import NarrowIntegers
from kernelbuild.core.passes.vectorise.pair_updates import PairUpdates
from kernelbuild.core.passes.vectorise.predict_choices import PredictChoices
from kernelbuild.core.passes.vectorise.predict_indices import PredictIndices
from kernelbuild.core.passes.vectorise.prefetch_scatters import PrefetchScatters
from kernelbuild.core.passes.vectorise.reduce_divisions import ReduceDivisions
from kernelbuild.core.passes.vectorise.transpose_vectors import TransposeVectors
from kernelbuild.core.passes.vectorise.vectorise_loops import VectoriseLoops
from kernelbuild.core.passes.version.reorder_axes import ReorderAxes
from kernelbuild.core.passes.version.resolve_pointers import ResolvePointers
from kernelbuild.core.passes.version.rotate_rows import RotateRows
from kernelbuild.core.passes.version.settle_cells import SettleCells
from kernelbuild.core.passes.version.unroll_rotations import UnrollRotations
from kernelbuild.core.passes.version.update_in_place import UpdateInPlace
from kernelbuild.core.passes.version.version_regions import VersionRegions
from kernelbuild.core.transform import Pass


@dataclass(frozen=True)
class Stage:
    name: str
    level: verifier.Level
    """The level of the IR that it leaves."""
    passes: tuple[Pass, ...]
    per_instruction_set: bool = False


TIDY = (ForwardValues(), Simplify(), RemoveDeadCode())

# fmt: off
STAGES = (
    # First, since calls, masks and reshapes hide the indices that every later analysis reads.
    Stage("rangeify", "array", (
        LowerHandlers(), PlaceExterns(), InlineCalls(), PromoteSlots(),
        ShareMasks(), PredicateMasks(), LowerNonzero(), CheckSizes(), FoldReshapes(),
        Rangeify(shared=False), ShareLimits(), *TIDY, FoldIndexArrays(), SpecialiseRoutines(), BoundCounters(),
        BoundIndices(), FoldRavels(), Rangeify(shared=False), SplitRanges(tails=False),
    )),
    # After the fusion that needs no guard, so that there are few arrays left for a guard to test.
    Stage("version", "array", (
        UpdateInPlace(), ResolvePointers(), RotateRows(), UnrollRotations(), ReorderAxes(), VersionRegions(), *TIDY,
        SettleCells(),
    )),
    # Under the guards, which rule out overlaps and broadcasts, and while a sum is still one node.
    Stage("simplify", "array", (
        UnrollShortAxes(), Simplify(), SplitBuffers(), Rangeify(),
        CollapseLoads(), RemoveDeadAxes(), SimplifyReductions(), RemoveDeadCode(), AlternateBuffers(), Rangeify(),
        ShareLimits(), FuseIndexChecks(),
    )),
    # Once nothing more is gained on whole arrays. From here on, `a @ b` and three `for` loops look alike.
    Stage("loops", "loops", (RollOverlaps(), LowerMaps(), LowerReductions(), SplitRanges(), TightenLoops())),
    # Before fusion, which merges only loops that run in the same order and carry no needless variable.
    Stage("reorder", "loops", (
        CoalesceCells(), MergeStores(), SpeculateLoads(), PrivatiseWorkspaces(), ShrinkBuffers(), *TIDY,
        NestConditions(), PeelLastValues(), *TIDY, BoundPositions(), DeferTails(), PrivatiseOnTrial(),
        FreeSegments(), SinkUpdates(), PromoteStores(), *TIDY, TransposeColumns(), SwapLoops(), FoldStacks(),
        FuseColumnSums(), SwapReductions(), *TIDY,
    )),
    # Before any plan, so that the plan is made for the work that really shares a loop.
    Stage("fuse", "loops", (
        SlideTables(), FuseLoops(), ShrinkBuffers(), *TIDY, SinkUpdates(fuses=True), PromoteStores(), *TIDY,
        BufferLines(), DistributeProducts(), SplitAtPivots(), StageFactors(), StopAtFixedPoints(), TabulateInvariants(),
        StopWhenDecided(), SummariseCalls(),
    )),
    # On the whole function, where a time loop and its sweeps can be seen together. Blocks go before threads.
    Stage("schedule", "loops", (
        ApplySchedule(), StripBatches(), *TIDY, FuseScans(), DotFewRows(), HalveSymmetricProducts(), PlanLoops(),
        BlockProducts(), TileTime(), SkewRecurrences(), FuseSlices(), PeelBoundaries(), ThreadLoops(), BlendStores(),
        *TIDY, StreamStores(),
    )),
    # After threads are chosen, since each threaded loop is a launch. The host program is then final.
    Stage("split", "kernels", (
        UseZeroPages(), SplitKernels(), PackArguments(), TileFallbacks(), ReleaseBuffers(), ShareKernels(),
    )),
    # First for each instruction set: its registers size the tiles, which give vectors their loops.
    Stage("tile", "kernels", (
        BatchMath(), BlockRowSums(), PlanKernels(), TileContractions(), TileTransposes(), JoinRows(), JamRows(),
        InterleaveSearches(), SkipQuietStrips(), StageOperands(), DeferResults(), ForwardValues(), HoistLoads(),
        CarryStores(), LimitStreams(), PrefetchRows(), PrefetchAhead(),
    ), per_instruction_set=True),
    # Late, since the passes before it reason about single elements.
    Stage("vectorise", "kernels", (
        NarrowCounts(), NarrowIntegers(), ExpandDivisions(), ExpandMath(), BlockSums(), ContractProducts(),
        PredictIndices(), PrefetchScatters(), VectoriseLoops(), TransposeVectors(), PairUpdates(), PredictChoices(),
        BranchOnNegatives(), ReduceDivisions(),
    ), per_instruction_set=True),
    # Last, since dependence tests need each index apart, and flat offsets lose them.
    Stage("linearise", "linear", (
        FlattenAccesses(), ReverseLanes(), InterleaveChannels(), JoinMasks(), Linearise(),
    ), per_instruction_set=True),
)
# fmt: on
