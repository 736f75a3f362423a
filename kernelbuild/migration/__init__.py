"""`kernelbuild init`: what a source file says about its functions' types, as tables of pyproject.toml."""
