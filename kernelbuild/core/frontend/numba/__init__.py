"""What code that was written for Numba declares, and where it would mean something else there."""
