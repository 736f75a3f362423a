"""Finding source, what its global names mean, and which of them a kernel has read."""
