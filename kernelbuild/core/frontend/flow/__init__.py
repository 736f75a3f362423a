"""The walk over the syntax tree: statements, expressions, branches, loops and calls."""
