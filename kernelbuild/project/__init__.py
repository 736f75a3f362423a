"""A user's project: its settings and signatures, and the packages that are built from them."""
