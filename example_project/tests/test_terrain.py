import numpy as np
import pytest
import terrain
from terrain import _fast, kernels


@pytest.fixture(params=[np.float32, np.float64])
def hills(request):
    return np.random.default_rng(0).uniform(0, 10, (37, 53)).astype(request.param)


def test_flat_ground_is_lit_by_the_suns_height_alone():
    np.testing.assert_allclose(terrain.hillshade([[7] * 4] * 3, altitude=30), [[0.5, 0.5]])


def test_a_slope_is_brightest_facing_the_sun():
    rising_eastwards = np.tile(np.arange(5.0), (5, 1))
    np.testing.assert_allclose(terrain.hillshade(rising_eastwards, azimuth=270), 1)
    np.testing.assert_allclose(terrain.hillshade(rising_eastwards, azimuth=90), 0, atol=1e-12)


def test_erosion_smooths_and_leaves_its_input_alone(hills):
    before = hills.copy()
    eroded = terrain.erode(hills)
    assert eroded.dtype == hills.dtype
    assert eroded.std() < hills.std() / 2
    np.testing.assert_array_equal(hills, before)


def test_an_unstable_rate_is_refused(hills):
    with pytest.raises(ValueError, match="unstable"):
        terrain.erode(hills, rate=0.3)


def test_the_grid_passes_through_the_survey():
    grid = terrain.from_survey([(0, 0, 10), (2, 0, 30)], columns=[0, 1, 2], rows=[0])
    np.testing.assert_allclose(grid, [[10, 20, 30]])


def test_compiled_and_plain_agree(hills):
    arguments = hills[::-1, ::2], 2.0, 1.0, 0.5
    np.testing.assert_allclose(_fast.hillshade(*arguments), kernels.hillshade(*arguments), atol=1e-5, strict=True)


@pytest.mark.parametrize("target", ["opencl", "cuda"])
def test_a_gpu_agrees_where_there_is_one(target, hills):
    expected = hills.copy()
    kernels.erode(expected, 0.2, 5)
    try:
        getattr(_fast, target).erode(hills, 0.2, 5)
    except (ImportError, RuntimeError) as error:
        if not any(words in str(error) for words in ("was built without", "was found")):
            raise
        pytest.skip(str(error))
    np.testing.assert_allclose(hills, expected, rtol=1e-5)
