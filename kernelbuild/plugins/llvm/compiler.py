"""LLVM IR to object files, with no other program."""

from __future__ import annotations

import os
import re
import sys
from functools import cache
from typing import Any

import llvmlite
from llvmlite import binding

from kernelbuild import sdk
from kernelbuild.plugins.llvm.target import ARCHITECTURES


@cache
def _start() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()


class LlvmCompiler:
    """For any machine that runs this operating system. A source's flags are LLVM's names for processor features."""

    def __init__(self, toolchain: sdk.Toolchain) -> None:
        self.architecture = ARCHITECTURES[toolchain.machine.lower()]
        system = binding.get_default_triple().partition("-")[2]
        if sys.platform == "darwin":
            # The linker warns of an object that is for a newer system than its own target.
            given = re.findall(r"-mmacosx?-version-min=(\S+)", " ".join(toolchain.flags))
            oldest = given[-1] if given else os.environ.get("MACOSX_DEPLOYMENT_TARGET")
            system = f"apple-macosx{oldest or ('11.0' if self.architecture == 'aarch64' else '10.13')}"
        self.triple = f"{self.architecture}-{system}"

    def identity(self) -> str:
        return f"llvmlite {llvmlite.__version__}, LLVM {binding.llvm_version_info}, {self.triple}"

    def compile(self, source: sdk.Source) -> bytes:
        machine, module = self._optimised(source)
        return bytes(machine.emit_object(module))

    def assembly(self, source: sdk.Source) -> str:
        machine, module = self._optimised(source)
        return str(machine.emit_assembly(module))

    def _optimised(self, source: sdk.Source) -> tuple[Any, Any]:
        _start()
        # The plainest processor, so that only the features that are tested for at import are used.
        processor = "x86-64" if self.architecture == "x86_64" else "generic"
        machine = binding.Target.from_triple(self.triple).create_target_machine(
            processor, ",".join(source.flags), opt=2, reloc="pic", codemodel="small"
        )
        # The layout must be known while parsing. A context of its own is freed with the module.
        head = f'target triple = "{self.triple}"\ntarget datalayout = "{machine.target_data}"\n'
        # Windows probes the stack with __chkstk, and LLVM would take this value for the name of another such function.
        text = source.text.replace(' "probe-stack"="inline-asm"', "") if "windows" in self.triple else source.text
        module = binding.parse_assembly(head + text, binding.create_context())
        module.verify()
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        # The scheduler has vectorised what should be, and a second attempt costs build time.
        tuning.loop_vectorization = tuning.loop_interleaving = tuning.slp_vectorization = False
        builder = binding.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(module, builder)
        return machine, module
