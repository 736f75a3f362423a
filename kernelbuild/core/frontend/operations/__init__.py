"""Python's operations on values of any kind. Each takes unions apart, and then asks the kind."""
