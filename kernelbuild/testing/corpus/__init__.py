"""Plain kernels, as users write them, and their inputs. The conformance suite and the benchmarks share them."""
