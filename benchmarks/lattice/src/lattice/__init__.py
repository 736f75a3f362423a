"""A D3Q19 lattice-Boltzmann step, its walls and a heat equation. The build generates them into `lattice._fast`."""
