from kernelbuild.testing.conformance import Conformance


class TestOpenCL(Conformance):
    target = "opencl"
    fuzzed = 2
