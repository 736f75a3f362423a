import unittest

import numpy as np
import tonal
from tonal.levels import BadCurve


class Curves(unittest.TestCase):
    def test_gamma(self):
        image = np.array([[0, 51], [102, 255]], np.uint8)
        self.assertEqual(tonal.gamma(image, power=2.0).tolist(), [[0, 10], [41, 255]])
        self.assertRaises(BadCurve, tonal.gamma, image, 0.0)

    def test_equalise(self):
        self.assertEqual(tonal.equalise(np.array([[7, 8, 9]], np.uint8)).tolist(), [[85, 170, 255]])
