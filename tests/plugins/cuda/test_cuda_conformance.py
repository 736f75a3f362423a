"""The conformance suite in emulation. Each source that it makes also goes through the real nvcc."""

import re

import cuda_emulation
import pytest

from kernelbuild import sdk
from kernelbuild.plugins.cuda.target import CudaOptions
from kernelbuild.testing.conformance import Conformance


class TestCuda(Conformance):
    target = "cuda"
    fuzzed = 2

    @pytest.fixture(autouse=True)
    def compiled_by_nvcc(self, monkeypatch, request):
        """The workloads are compiled in earnest, for the newest default architecture, and must keep to registers."""
        sources, render = [], sdk.GridRenderer.render
        monkeypatch.setattr(sdk.GridRenderer, "render", lambda *given: sources.append(render(*given)) or sources[-1])
        yield
        texts = [source.text for source in sources]
        if texts and request.node.originalname != "test_workload":
            cuda_emulation.real_nvcc(texts, "--cubin", "--gpu-architecture=sm_75", "--Ofast-compile=max")
        elif texts:
            newest = f"--gpu-architecture={CudaOptions().architectures[-1]}"
            said, _ = cuda_emulation.real_nvcc(texts, "--cubin", newest, "--resource-usage")
            spills = re.findall(r"properties for (\w+)\n.* (\d+) bytes spill stores", said)
            assert len(spills) >= len(texts) == 16
            assert not [(kernel, count) for kernel, count in spills if count != "0"]
