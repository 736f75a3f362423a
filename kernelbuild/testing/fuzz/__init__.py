"""A differential fuzzer: random kernels, compiled and compared with plain Python.

    python -m kernelbuild.testing.fuzz --target cpu_openmp --seed 0 --count 200

`statements` and `expressions` write a kernel and `inputs` its arguments. `backends` builds it, `trials` calls it in a
child process, and `oracle` judges the outcome by `reference`. `shrinking` reduces what fails.
"""
