"""Compiles functions in the running process: `kernelbuild.compile` and `kernelbuild.jit`."""
