"""What targets share: C printing, the CPython extension, and compiler drivers."""
