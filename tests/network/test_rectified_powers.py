"""ReLU^k networks are exact, small and shallow (Remark 3.8)."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from lognormal_uq.chaos import HermiteChaos
from lognormal_uq.network import AccuracyError, compile_layers


@given(st.integers(2, 5), st.integers(0, 10**6))
def test_any_expansion_is_exact_whatever_the_tolerance(truth, power, seed):
    rng = np.random.default_rng(seed)
    indices = np.unique(rng.integers(0, 4, (15, 4)) * (rng.random((15, 4)) < 0.5), axis=0)
    c = rng.standard_normal((len(indices), 2)) * 10.0 ** rng.integers(-6, 1, (len(indices), 1))
    chaos, y = HermiteChaos(indices, c), rng.standard_normal((50, 4))
    network = compile_layers(chaos, 0.1, f"relu{power}")
    assert network.activation == f"relu{power}"
    assert_allclose(truth.loop(network, y), chaos(y), atol=1e-9 * abs(c).max())


@pytest.mark.parametrize(("power", "degree"), [(2, 30), (2, 64), (3, 30), (4, 12)])
def test_high_degrees_with_their_tails(truth, power, degree):
    chaos, (x, w) = HermiteChaos(np.arange(degree + 1)[:, None], np.ones(degree + 1)), truth.line()
    network = compile_layers(chaos, 1e-9, f"relu{power}")
    assert truth.error(network(x), chaos(x), w, chaos.variance) <= 1e-9
    assert network.depth <= 2 * np.log2(degree)


def test_size_is_linear_and_depth_logarithmic(truth):
    for n_terms in (30, 300, 3000):
        chaos = truth.chaos(200, n_terms)
        network = compile_layers(chaos, 1e-6, "relu2")
        assert network.size <= 100 * n_terms and network.depth <= np.log2(n_terms) + 1


@pytest.mark.parametrize("tol", [1e-2, 1e-7])
@pytest.mark.parametrize(("power", "cap"), [(2, 9.0), (3, 9.0), (2, 2.0)])
def test_exp_is_emulated(truth, power, cap, tol):
    chaos, output_map = truth.chaos(4, 20, 2), truth.output_map([-1, 0], 3.0, 0.8, cap)
    network, (y, w) = compile_layers(chaos, tol, f"relu{power}", output_map), truth.samples(4)
    assert truth.error(network(y), output_map(chaos(y)), w).max() <= tol


@pytest.mark.parametrize("power", [2, 3, 4])
def test_an_exponent_far_beyond_its_cap_stays_capped(truth, power):
    chaos, output_map = HermiteChaos([[1], [12]], [1.0, 1e-5]), truth.output_map([1])
    network, (x, w) = compile_layers(chaos, 1e-4, f"relu{power}", output_map), truth.line()
    assert truth.error(network(x), output_map(chaos(x)), w) <= 1e-4
    assert abs(network(x)).max() < 1.1 * np.exp(9)


def test_round_off_is_not_hidden():
    with pytest.raises(AccuracyError, match="attainable"):
        compile_layers(HermiteChaos([[3, 2]], [1.0]), 1e-18, "relu3")
    with pytest.raises(AccuracyError, match="no correct digit"):
        compile_layers(HermiteChaos([[300]], [1.0]), 1e-2, "relu4")
