"""Waves on a grid."""

from ._waves import advance, interference, peaks

__all__ = ["advance", "interference", "peaks"]
