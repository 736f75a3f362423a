"""Particles in a box."""

from .core import centre, density, energy, soften, trail

__all__ = ["centre", "density", "energy", "soften", "trail"]
