"""One function with one signature, from its source to linked code. Wheels and live functions share it."""
