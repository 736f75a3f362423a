"""Decides how loops run: on threads, in tiles and in vectors."""
