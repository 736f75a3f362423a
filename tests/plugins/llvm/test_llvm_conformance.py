from kernelbuild.testing.conformance import Conformance


class TestLlvm(Conformance):
    target = "llvm"
    # test_operations.py tries each instruction set, at less cost.
    every_instruction_set = False
