from kernelbuild.testing.conformance import Conformance


class TestCpuOpenMP(Conformance):
    target = "cpu_openmp"
    # test_operations.py tries each instruction set, at less cost.
    every_instruction_set = False
