"""Write NumPy, ship native wheels."""
