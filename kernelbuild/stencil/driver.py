"""From assignments to a kernel."""

from __future__ import annotations

from typing import Any

from kernelbuild.core.errors import BuildError
from kernelbuild.core.ir import Function, format_ir
from kernelbuild.core.target import InstructionSet
from kernelbuild.registry import installed
from kernelbuild.settings.options import keyword_options
from kernelbuild.stencil.assignments import accesses, as_steps, check_independence, check_symbols
from kernelbuild.stencil.config import CreateKernelConfig, compiler_options, setting
from kernelbuild.stencil.kernel import GpuKernel, Kernel
from kernelbuild.stencil.spaces import iteration_space
from kernelbuild.stencil.writing import Writer


class Driver:
    """Call it with assignments to get a kernel. `stages` then shows what became of them."""

    def __init__(self, config: CreateKernelConfig) -> None:
        if not isinstance(config, CreateKernelConfig):
            raise BuildError(f"{config!r} is not a CreateKernelConfig")
        self.config = config.copy()
        self._last: tuple[str, Kernel] | None = None

    def __call__(self, assignments: Any) -> Kernel:
        config, steps = self.config, as_steps(assignments)
        target, keywords = installed().target(setting(config, "target")), compiler_options(config)
        cpu, vouched = keyword_options(keywords, target).cpu, bool(setting(config, "skip_independence_check"))
        check_symbols(steps)
        if not vouched:
            check_independence(steps, bool(setting(config, "allow_double_writes")))
        writer = Writer(steps, iteration_space(config, accesses(steps)), config)
        signatures = tuple(writer.signatures(cpu.vectorize.assume_inner_stride_one))
        kind = GpuKernel if target.capabilities.grid else Kernel
        text, jit = writer.text(vouched), setting(config, "jit")
        kernel = kind(writer.name, writer.parameters(), target.name, text, signatures, keywords, jit)
        self._last = "\n".join(map(str, steps)), kernel
        return kernel

    @property
    def stages(self) -> dict[str, str]:
        """For the last kernel, in order: `assignments`, `python`, `frontend`, each stage's IR, and `source`."""
        if self._last is None:
            return {}
        assignments, kernel = self._last
        variant = kernel._variant()
        functions = {"frontend": variant.translate(installed())}

        def observe(stage: str, step: str, result: Function, instruction_set: InstructionSet | None) -> None:
            functions[stage] = result

        variant.generate(functions["frontend"], installed(), observe)
        texts = {stage: format_ir(function) for stage, function in functions.items()}
        return {"assignments": assignments, "python": kernel.python, **texts, "source": kernel.source}


def get_driver(config: CreateKernelConfig | None = None) -> Driver:
    return Driver(CreateKernelConfig() if config is None else config)


def create_kernel(assignments: Any, config: CreateKernelConfig | None = None, **options: Any) -> Kernel:
    """A kernel that does the assignments, in order, in each cell. Keywords override `config`."""
    return Driver(get_driver(config).config.copy(**options))(assignments)
