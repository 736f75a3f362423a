"""Builds a whole project: for a wheel, in place, or as sources for another build system."""
