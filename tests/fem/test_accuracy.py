"""Round-off: balance, units, levels, contrast, constant outputs and signs."""

import numpy as np
import pytest
import skfem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lognormal_uq as lq

FLOWS = [lq.Outflow(name) for name in ("west", "east", "south", "north", "river")]
Y = np.random.default_rng(0).standard_normal((40, 7))


def west(x):
    return x[0] == 0


def east(x):
    return x[0] == 1


@given(degree=st.sampled_from([1, 2]), power=st.integers(-12, 6), cut=st.floats(0.2, 0.8))
def test_any_partition_of_the_boundary_balances_the_sources(aquifer, degree, power, cut):
    parts = [lq.Outflow(lambda x: x.sum(0) < cut), lq.Outflow(lambda x: x.sum(0) >= cut), FLOWS[-1]]
    flows = aquifer(parts, degree, scale=10.0**power, level=1e3)(Y) / 10.0**power
    assert (np.abs(flows.sum(axis=1) + 0.5) < 1e-13 * np.abs(flows).sum(axis=1)).all()


@pytest.mark.parametrize("level", [1e3, 1e6, -1e6])
def test_units_and_levels_cost_no_digits(aquifer, level):
    outputs = [*FLOWS, lq.Functional(lambda v, _: v.grad[0]), lq.PointValues([0.4, 0.6])]
    values, jacobians = aquifer(outputs).value_and_jacobian(Y)
    site = aquifer(outputs, scale=1e-9, level=level).value_and_jacobian(Y)
    units = np.r_[[1e-9] * 5, 1, 1]
    assert_allclose(site[0][:, :-1] / units[:-1], values[:, :-1], atol=1e-12)
    assert_allclose(site[0][:, -1], values[:, -1] + level, rtol=4e-16)
    assert_allclose(site[1] / units[:, None], jacobians, atol=1e-12)


@pytest.mark.parametrize("contrast", [1e6, 1e20, 1e100])
def test_a_conducting_island_at_any_contrast(contrast):
    """A plain Cholesky factorisation loses log10(contrast) digits here."""
    mesh = skfem.MeshQuad().refined(4)
    modes = lq.KLModes(mesh, lambda x: (np.abs(x[:1] - 0.5) < 0.25) * 1.0)
    pde = lq.Diffusion(dirichlet={west: 1.0, east: 0.0})
    model = lq.ResponseMap(modes, [lq.Outflow(east), lq.Outflow(west)], pde)
    flow = 1 / (0.5 + 0.5 / contrast)
    assert_allclose(model([np.log(contrast)]), [flow, -flow], rtol=1e-13)


def test_a_layered_block_by_multigrid_keeps_its_digits():
    """Sand between layers of clay, with heads near 1e3, has the flow of its mean conductivity."""
    mesh = skfem.MeshTet.init_tensor(*[np.linspace(0, 1, 25)] * 3)
    modes = lq.KLModes(mesh, lambda x: (np.abs(x[2:] - 0.5) < 0.25) * 1.0, np.log(1e-9))
    outputs = [lq.Outflow(east), lq.Outflow(west), lq.PointValues([0.25, 0.3, 0.9])]
    model = lq.ResponseMap(modes, outputs, lq.Diffusion(dirichlet={west: 1001.0, east: 1000.0}))
    contrast = np.array([1e-3, 1.0, 1e5])
    values, jacobians = model.value_and_vjp(np.log(contrast)[:, None], [1, 0, 0])
    assert model.method == "multigrid"
    assert_allclose(values[:, 0], 1e-9 * (1 + contrast) / 2, rtol=1e-12)
    assert_allclose(values[:, 1], -values[:, 0], rtol=1e-13)
    assert_allclose(values[:, 2], 1000.75, rtol=1e-15)
    assert_allclose(jacobians[:, 0], 1e-9 * contrast / 2, rtol=1e-10)


def test_a_weak_robin_boundary_is_not_singular():
    mesh = skfem.MeshTri().refined(4)
    pde = lq.Diffusion(source=1.0, robin=(1e-18, 0.0))
    model = lq.ResponseMap(lq.KLModes(mesh, lambda x: x), [lq.Average(), lq.Outflow()], pde)
    assert_allclose(model([0.5, -1.0]), [1e18 / 4, 1.0], rtol=1e-13)


@pytest.mark.parametrize("degree", [1, 2])
def test_round_off_tells_constants_from_small_variations(aquifer, degree):
    outputs = [lq.Outflow(), FLOWS[-1], lq.PointValues([[0.0, 0.3], [0.5, 0.5]])]
    matrix = [[1, 1, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
    model = aquifer(outputs, degree, scale=1e-9, level=1e6).project(matrix)
    values = model(2 * Y)
    spread, round_off = np.ptp(values, axis=0), model.round_off(values)
    assert (spread[:2] <= round_off[:2]).all()
    assert (spread[2:] > 1e6 * round_off[2:]).all()


@pytest.mark.parametrize(
    ("pde", "expected"),
    [
        (lq.Diffusion(source=1.0, dirichlet={west: 0.0, east: 0.0}), [1, 0, 1, 1, 1]),
        (lq.Diffusion(source=-1.0, dirichlet={west: -2.0, east: -2.0}), [-1, -1, -1, -1, -1]),
        (lq.Diffusion(source=1.0, dirichlet={west: -0.02, east: -0.02}), [0, 0, 0, 1, 1]),
        (lq.Diffusion(dirichlet={west: 12.0, east: 10.0}), [1, 1, 1, -1, 1]),
        (lq.Diffusion(source=1.0, dirichlet={west: 1.0, east: 0.0}), [1, 1, 1, 0, 1]),
        (lq.Diffusion(dirichlet={west: 12.0, east: 10.0}, degree=2), [0, 0, 0, -1, 1]),
        (lq.Diffusion(source=1.0, dirichlet={west: 0.0}, wells=([0.5, 0.5], -0.1)), [0] * 5),
    ],
)
def test_signs_are_claimed_only_where_they_hold(pde, expected):
    modes = lq.KLModes(skfem.MeshTri().refined(3), lambda x: np.cos(np.outer(range(7), 3 * x[0])))
    outputs = [lq.PointValues([[0.5, 0.4], [0, 0.5]]), lq.Average(), *map(lq.Outflow, (west, east))]
    model = lq.ResponseMap(modes, outputs, pde)
    claimed = model.signs != 0
    assert model.signs.tolist() == expected
    assert (np.sign(model(Y)) == model.signs)[:, claimed].all()
