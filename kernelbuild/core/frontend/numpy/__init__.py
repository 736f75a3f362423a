"""NumPy's arrays: views, indexing, ufuncs and memory order."""
