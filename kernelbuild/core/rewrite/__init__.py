"""Algebra: declarative pattern rules, and the engine that runs them to a fixed point."""

from kernelbuild.core.rewrite.engine import simplify

__all__ = ["simplify"]
