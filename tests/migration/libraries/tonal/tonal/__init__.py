"""Tones of grey images, in plain NumPy, with no build at all."""

from .curves import equalise, gamma

__all__ = ["equalise", "gamma"]
