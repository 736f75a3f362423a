"""What the target can do, and what it needs. Nothing here imports pycuda."""

from __future__ import annotations

import os
import platform
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from kernelbuild import sdk

_REMEDY = "install the CUDA toolkit or the package cuda-toolkit[nvcc,cccl,crt,cudart,nvvm], or name nvcc in CUDACXX"
_NOT_LINUX = sdk.Obstacle("it is for Linux only", "use opencl, or list cuda in `optional-targets`")


@dataclass(frozen=True)
class CudaOptions(sdk.GridOptions):
    architectures: tuple[str, ...] = ("sm_75", "sm_80", "sm_90")
    """The GPUs that get machine code. The newest also gives the PTX from which later ones compile their own."""

    def __post_init__(self) -> None:
        super().__post_init__()
        found = [re.fullmatch(r"sm_(\d{2,3})", name) for name in self.architectures]
        if not found or not all(match and int(match[1]) >= 70 for match in found):
            raise ValueError('`architectures` must be names such as "sm_80", from sm_75 on (or sm_70, with CUDA 12)')


def find_nvcc() -> str | None:
    if chosen := os.environ.get("CUDACXX"):
        return shutil.which(chosen)
    named = [os.environ[name] for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    packaged = [os.path.join(directory, "nvidia", "cu13") for directory in sys.path if directory]
    before, after = ([os.path.join(root, "bin", "nvcc") for root in roots] for roots in (named, packaged))
    return next(filter(None, map(shutil.which, [*before, "nvcc", *after, "/usr/local/cuda/bin/nvcc"])), None)


def runtime() -> sdk.DeviceRuntime:
    return sdk.DeviceRuntime.read(__package__)


_CAPABILITIES = sdk.Capabilities(threads=False, grid=sdk.Grid(local_bytes=48 * 1024, warp=32, tensor_cores=True))


@dataclass(frozen=True)
class Cuda:
    name: str = "cuda"
    summary: str = "CUDA, compiled by nvcc to a fat binary"
    capabilities: sdk.Capabilities = _CAPABILITIES

    def instruction_sets(self, machine: str) -> Sequence[sdk.InstructionSet]:
        return (sdk.InstructionSet("device", 0, fma=True),)

    def cannot_build(self, toolchain: sdk.Toolchain) -> sdk.Obstacle | None:
        if platform.system() != "Linux":
            return _NOT_LINUX
        if find_nvcc() is None:
            chosen = os.environ.get("CUDACXX")
            return sdk.Obstacle(
                f"`{chosen}`, which CUDACXX names, was not found" if chosen else "nvcc was not found", _REMEDY
            )
        if not (os.environ.get("NVCC_CCBIN") or shutil.which("g++")):
            return sdk.Obstacle("nvcc needs g++, which was not found", "install it, or name another in NVCC_CCBIN")
        return sdk.missing_c_compiler(toolchain)

    def cannot_run(self) -> sdk.Obstacle | None:
        return _NOT_LINUX if platform.system() != "Linux" else sdk.missing_device(runtime())

    def workbench(self) -> sdk.Workbench:
        from kernelbuild.plugins.cuda.workbench import CudaWorkbench

        return CudaWorkbench()
