"""The stage `split`: the function becomes a host program and its kernels."""
