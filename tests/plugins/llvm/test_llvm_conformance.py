from kernelbuild.testing.conformance import Conformance


class TestLlvm(Conformance):
    target = "llvm"
    fuzzed = 4
