from kernelbuild.testing.conformance import Conformance


class TestCpuOpenMP(Conformance):
    target = "cpu_openmp"
    fuzzed = 2
