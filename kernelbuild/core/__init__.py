"""The compiler proper. It knows no target, and no file formats but its own."""
