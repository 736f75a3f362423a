"""Shading, erosion and interpolation of elevation grids."""

import math

import numpy as np

from terrain import _fast

__all__ = ["erode", "from_survey", "hillshade"]


def _grid(elevation):
    z = np.asarray(elevation)
    if z.ndim != 2:
        raise ValueError(f"an elevation grid has 2 axes, not {z.ndim}")
    return z if z.dtype == np.float32 else z.astype(np.float64, copy=False)


def hillshade(elevation, spacing=1.0, azimuth=315.0, altitude=45.0):
    """Shaded relief of the inner cells, from 0 to 1. The sun's angles are in degrees, clockwise from north and up."""
    if spacing <= 0:
        raise ValueError("the spacing must be positive")
    return _fast.hillshade(_grid(elevation), float(spacing), math.radians(azimuth), math.radians(altitude))


def erode(elevation, rate=0.2, steps=10):
    """The grid after some steps of hillslope diffusion."""
    if not 0 <= rate <= 0.25:
        raise ValueError("the rate must be from 0 to 0.25, or the steps are unstable")
    z = _grid(elevation).copy()
    _fast.erode(z, float(rate), steps)
    return z


def from_survey(points, columns, rows):
    """An elevation grid at these coordinates, from rows of (x, y, height)."""
    x, y, height = np.ascontiguousarray(np.transpose(points), dtype=np.float64)
    return _fast.inverse_distance(x, y, height, np.asarray(columns, np.float64), np.asarray(rows, np.float64))
