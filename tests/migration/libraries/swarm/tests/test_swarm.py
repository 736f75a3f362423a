import unittest

import numpy as np
import swarm


class Particles(unittest.TestCase):
    def test_energy(self):
        points = np.array([[0.0, 0, 0], [3, 4, 0]])
        self.assertAlmostEqual(swarm.energy(points, np.array([2.0, 5])), -10 / np.sqrt(25.001))

    def test_centre(self):
        states = np.random.default_rng(0).random((50_000, 6))
        np.testing.assert_allclose(swarm.centre(states), states.mean(axis=0))

    def test_density(self):
        x = np.random.default_rng(1).random(200_000)
        np.testing.assert_array_equal(swarm.density(x, 8), np.histogram(x, 8, (0, 1))[0])
        with self.assertRaisesRegex(ValueError, "needs a bin"):
            swarm.density(x, 0)

    def test_trail(self):
        tracks, expected = np.array([[0.0, 4, 4], [8, 0, 0]]), np.array([[0, 2, 3], [8, 4, 2]])
        np.testing.assert_array_equal(swarm.trail(tracks, 0.5), expected)
        np.testing.assert_array_equal(swarm.trail(tracks.T, 0.5, axis=0), expected.T)
        out = np.empty((2, 3))
        swarm.trail(tracks[0], [0.5, 0], out=out)
        np.testing.assert_array_equal(out, [expected[0], tracks[0]])

    def test_soften(self):
        np.testing.assert_allclose(swarm.soften([[3], [0]], [4.0, 4.0]), [[2.4, 2.4], [0, 0]])
