"""What a user writes: pyproject.toml, signatures, options and the lock file, read and checked."""
