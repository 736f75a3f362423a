import unittest

import numpy as np
import ripples


class Waves(unittest.TestCase):
    def test_a_drop_spreads(self):
        drop = np.zeros((5, 5))
        drop[2, 2] = 1
        later = ripples.advance(drop, drop, 0.125, 1)
        np.testing.assert_array_equal(later[1:4, 1:4], [[0, 0.125, 0], [0.125, 0.5, 0.125], [0, 0.125, 0]])
        self.assertEqual(drop.sum(), 1)

    def test_sources_add_up(self):
        x, sources = np.array([0.0, 4.0]), np.array([[0.0, 3.0], [0.0, -3.0]])
        np.testing.assert_allclose(ripples.interference(x, sources), [np.cos(3) / 2, np.cos(5) / 3])
        np.testing.assert_allclose(ripples.interference(x, sources, 2.0), [np.cos(6) / 2, np.cos(10) / 3])

    def test_peaks(self):
        for dtype in (np.float32, np.float64):
            self.assertEqual(ripples.peaks(np.array([0, 2, 1, 1, 3, 0], dtype)), 2)
