import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose
from scipy.stats import norm

import lognormal_uq as lq
from lognormal_uq.chaos import MappedChaos, statistics


def mapped(indices, c, signs, cap=60.0):
    n = len(signs)
    ones = np.ones(n)
    output_map = lq.OutputMap(0 * ones, ones, signs, -cap * ones, cap * ones, np.arange(n))
    return MappedChaos(lq.HermiteChaos(indices, c), output_map)


def lognormal(a, signs):
    return mapped(np.eye(len(a)), a, signs)


@pytest.mark.parametrize("size", [1e-4, 0.3, 1.0, 2.0])
def test_lognormal_outputs_have_their_closed_forms(size):
    a = 1 / np.arange(1.0, 51)
    a *= size / np.linalg.norm(a)
    g = lognormal(a, [-1])
    moments = statistics.moments(g)
    assert_allclose(moments.mean, -np.exp(size**2 / 2), rtol=1e-6)
    assert_allclose(moments.variance, np.exp(size**2) * np.expm1(size**2), rtol=1e-6)
    shares = np.array([*a**2, a[:3] @ a[:3], a[3:] @ a[3:]])
    first = np.expm1(shares) / np.expm1(size**2)
    total = 1 - np.expm1(size**2 - shares) / np.expm1(size**2)
    modes, groups = (
        statistics.sobol_indices(g, moments, x) for x in (None, [range(3), range(3, 50)])
    )
    assert_allclose(np.hstack([modes.first, groups.first])[0], first, atol=2e-3)
    assert_allclose(np.hstack([modes.total, groups.total])[0], total, atol=2e-3)
    q = np.array([1e-4, 0.05, 0.5, 0.99])
    levels, distribution = -np.exp(-size * norm.ppf(q)), statistics.Distribution(g)
    assert_allclose(np.log(-distribution.quantile(q)[0][:, 0]), np.log(-levels), atol=2e-3 * size)
    assert_allclose(1 - distribution.exceedance(levels)[0][:, 0], q, rtol=5e-3)


def test_curved_exponents_match_tensor_quadrature():
    indices = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [2, 0, 0], [1, 1, 0], [0, 1, 1], [0, 0, 2]]
    c = np.array([[0.8, 0.3, 0, -0.1, 0.1, 0.08, 0.05], [0.2, -0.5, 0.3, 0, 0.05, 0, -0.2]]).T
    g = mapped(indices, np.column_stack([c, c[:, 0]]), [1, -1, 0])
    x, w = hermegauss(60)
    w /= w.sum()
    values = g(np.stack(np.meshgrid(x, x, x, indexing="ij"), -1).reshape(-1, 3)).reshape(
        60, 60, 60, 3
    )
    mean = np.einsum("ijko,i,j,k->o", values, w, w, w)
    values -= mean
    covariance = np.einsum("ijko,ijkp,i,j,k->op", values, values, w, w, w)
    variance = np.diag(covariance)
    first, total = [], []
    for axis in range(3):
        others = np.tensordot(w, values, (0, axis))
        total.append(1 - np.einsum("ijo,i,j->o", others**2, w, w) / variance)
        first.append(
            w @ np.einsum("ijko,j,k->io", np.moveaxis(values, axis, 0), w, w) ** 2 / variance
        )

    moments = statistics.moments(g)
    assert_allclose([moments.mean[:2], moments.variance[:2]], [mean[:2], variance[:2]], rtol=1e-3)
    assert (np.abs(moments.variance - variance) <= 5 * moments.variance_error + 1e-12).all()
    assert moments.variance_error[2] == 0
    scale = np.sqrt(np.outer(variance, variance))
    assert_allclose(statistics.covariance(g, moments)[0] / scale, covariance / scale, atol=1e-3)
    for groups in (None, [[0], [1], [2]]):
        sobol = statistics.sobol_indices(g, moments, groups)
        assert_allclose([sobol.first.T, sobol.total.T], [first, total], atol=2e-3)


def test_levels_go_with_the_outputs():
    distribution = statistics.Distribution(lognormal([[1.0, 0.5], [0.0, 0.5]], [1, 0]))
    expected = norm.sf([[0, np.sqrt(2)], [np.log(2), np.sqrt(8)]])
    assert_allclose(distribution.exceedance([[1.0], [2.0]])[0], expected, rtol=1e-2)
    assert_allclose(distribution.exceedance([1.0, 2.0])[0], np.diag(expected), rtol=1e-2)
    with pytest.raises(ValueError, match="2 outputs"):
        distribution.exceedance([1.0, 2.0, 3.0])
    with pytest.raises(ValueError, match="between 0 and 1"):
        distribution.quantile(95)
