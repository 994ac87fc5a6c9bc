"""The products with psi and the exponential, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from lognormal_uq.linalg import LANES
from lognormal_uq.linalg.modes import POINTS, contract, exponentials


def test_exp_is_right_to_round_off_over_its_whole_range():
    mean = np.r_[np.linspace(-699.9, 699.9, 3000 * POINTS), np.linspace(-1, 1, 1000 * POINTS)]
    a, bad = np.empty((1, len(mean), LANES)), np.zeros((1, LANES))
    y = np.zeros((1, 1, LANES))
    y[0, 0, 1:4] = 0.2, -0.2, np.nan
    exponentials(np.ones((len(mean), 1)), mean, y, a, bad)
    assert_allclose(a[0, :, 0], np.exp(mean), rtol=6e-16)
    assert np.isnan(bad[0, :4]).tolist() == [False, True, True, True]
    assert np.isnan(a[0, :, 1:4]).any(axis=0).all()


@given(blocks=st.integers(1, 20), modes=st.integers(1, 9), groups=st.integers(1, 5))
def test_products_with_psi(blocks, modes, groups):
    rng = np.random.default_rng(0)
    psi, mean = rng.standard_normal((blocks * POINTS, modes + 2)), rng.random(blocks * POINTS)
    y, a = rng.standard_normal((groups, modes, LANES)), np.empty((groups, len(psi), LANES))
    exponentials(psi, mean, y, a, np.zeros((groups, LANES)))
    assert_allclose(a, np.exp(mean[:, None] + psi[:, :modes] @ y), rtol=1e-13)
    sums = np.zeros_like(y)
    contract(psi, a, sums)
    assert_allclose(sums, psi[:, :modes].T @ a, atol=1e-13 * a.sum())
