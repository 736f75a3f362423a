"""Arithmetic on single numbers: Python's, conversions, and numbers whose type depends on the path taken."""
