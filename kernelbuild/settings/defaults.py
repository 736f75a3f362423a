"""The target that is built where none is named."""

DEFAULT_TARGET = "cpu_openmp"
